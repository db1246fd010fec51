// The address names the open event, and CSS shows it. This script adds the player and decisions.
const byId = (id) => document.getElementById(id);
const events = [...document.querySelectorAll("article")];
const panel = byId("panel"), position = byId("position"), fields = panel.elements;
const span = (event) => event.dataset.span.split(" ").map(Number); // first, last and key row
let current = null, clip = [], timer = null, startRow = null;

// Decisions belong to these frames of this frames.csv, whatever the event's rank or the file's name.
const slot = (event) => `capsule review 1 ${document.body.dataset.identity} ${event.dataset.span}`;
const decisions = new Map();

function stored(act) {
  try {
    return act(localStorage);
  } catch {
    byId("unsaved").hidden = false;
  }
}

function load() {
  for (const event of events) {
    const saved = stored((storage) => JSON.parse(storage.getItem(slot(event))));
    decisions.set(event, saved ?? { decision: "undecided", note: "" });
    label(event);
  }
  tally();
}

function label(event) {
  const { decision, note } = decisions.get(event);
  event.querySelector(".decision").textContent = decision === "undecided" ? "" : `(${decision})`;
  event.querySelector(".note").textContent = note;
  if (event === current) [fields.decision.value, fields.note.value] = [decision, note];
}

function tally() {
  const count = (word) => [...decisions.values()].filter(({ decision }) => decision === word).length;
  byId("tally").textContent = !events.length ? "" :
    `Confirmed: ${count("confirmed")}. Rejected: ${count("rejected")}. Undecided: ${count("undecided")}.`;
}

function save(decision = fields.decision.value) {
  decisions.set(current, { decision, note: fields.note.value });
  stored((storage) => storage.setItem(slot(current), JSON.stringify(decisions.get(current))));
  label(current);
  tally();
}

function exportCsv() {
  // A spreadsheet would take these beginnings for a formula.
  const cell = (value, guard) =>
    `"${String(value).replace(/^(?=\s*[=+\-@])/, guard).replaceAll('"', '""')}"`;
  const lines = events.map((event) => {
    const { decision, note } = decisions.get(event);
    const cells = JSON.parse(event.dataset.cells).map((value) => cell(value, "./"));
    return [...cells, decision, cell(note, "'")].join();
  });
  const text = ["\ufefffirst,last,key,finding,score,key_seconds,decision,note", ...lines, ""].join("\r\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.csv" }).click();
}

function show(index) {
  if (!clip.length) return;
  position.value = index = (index + clip.length) % clip.length;
  const { row, title, picture } = clip[index], [first, last] = span(current);
  const place = row < first ? ", before the event" : row > last ? ", after the event" : "";
  current.querySelector(".screen").replaceChildren(picture);
  byId("showing").textContent = `Picture ${index + 1} of ${clip.length}${place}. ${title}`;
}

const showRow = (row) => show(Math.max(0, clip.findIndex((frame) => frame.row === row)));

function play(on) {
  clearInterval(timer);
  timer = on ? setInterval(() => show(position.valueAsNumber + 1), 200) : null;
  byId("play").textContent = on ? "Pause" : "Play";
}

function step(by) {
  play(false);
  show(position.valueAsNumber + by);
}

function rewind() {
  play(false);
  if (current) showRow(span(current)[2]);
}

function follow() {
  rewind();
  current = events.find((event) => `#${event.id}` === location.hash);
  panel.hidden = !current;
  if (!current) return;
  const frames = [...current.querySelector("template").content.cloneNode(true).children];
  clip = frames.filter((frame) => !(byId("skip").checked && "repeat" in frame.dataset)).map((frame) => ({
    row: Number(frame.dataset.row),
    title: frame.title,
    picture: frame.firstChild ?? current.querySelector(".picture"), // the key frame's is on the page
  }));
  position.max = clip.length - 1;
  byId("showing").textContent = "";
  current.querySelector(".note").after(panel);
  label(current);
  showRow(startRow ?? span(current)[2]);
  startRow = null;
  current.scrollIntoView();
}

function move(by) {
  const shown = events.filter((event) => event.offsetParent);
  if (byId("by-time").checked) shown.sort((a, b) => span(a)[0] - span(b)[0]);
  const next = shown[Math.max(0, Math.min(shown.length - 1, shown.indexOf(current) + by))];
  if (next) location.hash = next.id;
}

// The event under the pointer. A narrow one is also hit from a few pixels away.
byId("timeline").onclick = (click) => {
  click.preventDefault();
  const box = byId("timeline").getBoundingClientRect(), perPixel = document.body.dataset.total / box.width;
  const row = (click.clientX - box.x) * perPixel;
  const away = (event) => Math.max(0, span(event)[0] - row, row - span(event)[1] - 1);
  const [nearest] = events.filter((event) => away(event) <= 8 * perPixel).sort((a, b) => away(a) - away(b));
  if (nearest) location.hash = nearest.id;
};
byId("gallery").onclick = ({ target }) => {
  const link = target.closest("a[href^='#event']");
  startRow = link && link.hash !== location.hash ? Number(link.dataset.row) : null;
  if (link?.hash === location.hash) showRow(Number(link.dataset.row));
};
byId("skip").onchange = follow;
panel.oninput = ({ target }) => (target === position ? step(0) : save());

const buttons = {
  back: () => step(-1), on: () => step(1), play: () => play(!timer),
  previous: () => move(-1), next: () => move(1), close: () => (location.hash = "gallery"),
  toggle: () => byId("overlays").click(), export: exportCsv, print: () => print(),
};
for (const [id, act] of Object.entries(buttons)) byId(id).onclick = act;

const anywhere = {
  j: buttons.next, k: buttons.previous, o: buttons.toggle, t: () => byId("by-time").click(),
  s: () => byId("skip").click(),
};
const inEvent = {
  ArrowDown: buttons.next, ArrowUp: buttons.previous, Home: () => move(-Infinity), End: () => move(Infinity),
  ArrowLeft: buttons.back, ArrowRight: buttons.on, p: buttons.play, Escape: buttons.close,
  c: () => save("confirmed"), x: () => save("rejected"),
};
document.onkeydown = (press) => {
  const act = anywhere[press.key] ?? (current && inEvent[press.key]);
  if (!act || press.ctrlKey || press.metaKey || press.altKey || press.target === fields.note) return;
  press.preventDefault();
  act();
};

addEventListener("hashchange", follow);
addEventListener("storage", load); // another tab has decided
addEventListener("beforeprint", rewind);
document.querySelector(".scripted").hidden = false;
load();
follow();
