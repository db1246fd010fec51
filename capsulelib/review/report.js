// Every name goes into the page as textContent, never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const list = byId("events"), byTime = byId("by-time");
const count = (number) => number.toLocaleString("en");

function clock(seconds) {
  const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60];
  return parts.map((part) => String(Math.floor(part)).padStart(2, "0")).join(":");
}

function when(event) {
  return event.seconds === null ? `frame ${count(event.key)}` : clock(event.seconds);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function figures(pictures, captions) {
  return captions.filter(([kind]) => pictures[kind]).map(([kind, caption]) =>
    element("figure", {}, element("img", { src: pictures[kind], alt: caption }),
      element("figcaption", {}, caption)));
}

function show() {
  if (!data.events.length) return;
  const rank = Number(list.value), event = data.events[rank], pictures = event.pictures ?? {};
  byId("heading").textContent = `Event ${rank + 1}, at ${when(event)}`;
  byId("facts").textContent = `${event.name}: anomaly score ${event.score.toFixed(2)}, blood on ` +
    `${(100 * event.blood).toFixed(1)}% of the frame. The event spans frames ` +
    `${count(event.first)} to ${count(event.last)}.` +
    (event.pictures ? "" : ` Only the first ${data.pictured} events have pictures.`);
  byId("key").replaceChildren(...figures(pictures,
    [["frame", "Key frame"], ["mask", "Blood, in cyan"], ["depth", "Depth: dark is far"]]));
  byId("neighbours").replaceChildren(...figures(pictures, [["-2", "2 before"], ["-1", "1 before"],
    ["frame", "Key frame"], ["+1", "1 after"], ["+2", "2 after"]]));
  byId("cursor").setAttribute("d", `M${(1000 * (event.key + 0.5)) / data.frames} 0V200`);
}

function fillList() {
  const chosen = list.value || "0", ranks = [...data.events.keys()];
  if (byTime.checked) ranks.sort((a, b) => data.events[a].key - data.events[b].key);
  const options = document.createDocumentFragment();
  for (const rank of ranks) {
    const event = data.events[rank];
    const blood = event.blood > 0.01 ? `, blood ${(100 * event.blood).toFixed(0)}%` : "";
    options.append(new Option(`${rank + 1}. ${when(event)}, score ${event.score.toFixed(2)}${blood}`, rank));
  }
  list.replaceChildren(options);
  list.value = chosen;
  show();
}

function area(values, floor) {
  const steps = values.map((v, i) => `V${floor - 98 * v}H${(1000 * (i + 1)) / values.length}`);
  return `M0 ${floor}${steps.join("")}V${floor}Z`;
}

document.title = byId("title").textContent = `Review of ${data.name}`;
byId("summary").textContent = `${count(data.frames)} frames, counted from 0. ` +
  `${count(data.events.length)} events, the most urgent first.`;
byId("start").textContent = data.duration === null ? "0" : clock(0);
byId("end").textContent = data.duration === null ? count(data.frames - 1) : clock(data.duration);
byId("score").setAttribute("d", area(data.score, 99));
byId("blood").setAttribute("d", area(data.blood.map(Math.sqrt), 200));
if (data.failed) {
  const problems = Object.assign(byId("problems"), { hidden: false });
  problems.firstChild.textContent = `This review is incomplete: ${count(data.failed)} of the rows ` +
    "in frames.csv have an error.";
  problems.lastChild.append(...data.errors.map(([frame, error]) => element("li", {}, `${frame}: ${error}`)));
}

list.onchange = show;
byTime.onchange = fillList;
byId("timeline").onclick = ({ clientX, currentTarget }) => {
  const box = currentTarget.getBoundingClientRect();
  const away = (rank) => Math.abs(data.events[rank].key - ((clientX - box.x) / box.width) * data.frames);
  list.value = [...data.events.keys()].reduce((a, b) => (away(b) < away(a) ? b : a), 0);
  show();
};
document.onkeydown = (press) => {
  if (press.ctrlKey || press.metaKey || press.altKey) return;
  const move = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1, End: Infinity, Home: -Infinity }[press.key];
  if (press.key === "t") byTime.click();
  else if (!move) return;
  else list.selectedIndex = Math.max(0, Math.min(list.length - 1, list.selectedIndex + move));
  press.preventDefault();
  show();
};
fillList();
