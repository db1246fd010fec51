const SIZE = 64, ONE = 65536, BLACK = 16, MAX_PIXELS = 4096 * 4096;
const byId = (id) => document.getElementById(id);
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const data = JSON.parse(byId("data").textContent);
const engine = (await WebAssembly.instantiate(bytes(data.engine))).instance.exports;
const memory = engine.memory.buffer;
let frame, timer;

// The next three do what capsulelib/data/view.py does, down to Pillow's rounding.
function litSpan(length, across, lit) {
  const some = (i) => Array.from({ length: across }, (_, j) => lit(i, j)).filter(Boolean).length / across > 0.05;
  const places = [...Array(length).keys()].filter(some);
  return places.length ? [places[0], places.at(-1) + 1 - places[0]] : null;
}

function squeeze(length, others, pixel) {  // one axis down to SIZE; the result is (others, SIZE, 3)
  const out = new Uint8Array(others * SIZE * 3), scale = length / SIZE, width = Math.max(scale, 1);
  for (let i = 0; i < SIZE; i++) {
    const centre = (i + 0.5) * scale, taps = [];
    const end = Math.min(length, Math.trunc(centre + width / 2 + 0.5));
    for (let at = Math.max(0, Math.trunc(centre - width / 2 + 0.5)); at < end; at++) {
      const away = (at - centre + 0.5) * (1 / width);
      if (away > -0.5 && away <= 0.5) taps.push(at);
    }
    const weight = Math.round(2 ** 22 / taps.length);
    for (let j = 0; j < others * 3; j++) {
      const other = Math.floor(j / 3), sum = taps.reduce((s, at) => s + pixel(at, other, j % 3), 0);
      out[(other * SIZE + i) * 3 + (j % 3)] = Math.min(255, (sum * weight + 2 ** 21) >> 22);
    }
  }
  return out;
}

function shrink({ data: rgba, width, height }) {
  const pixel = (x, y, c) => rgba[(y * width + x) * 4 + c];
  const lit = (x, y) => Math.max(pixel(x, y, 0), pixel(x, y, 1), pixel(x, y, 2)) > BLACK;
  const spans = [litSpan(width, height, lit), litSpan(height, width, (y, x) => lit(x, y))];
  const [[left, columns], [top, rows]] = spans.includes(null) ? [[0, width], [0, height]] : spans;
  const narrow = squeeze(columns, rows, (x, y, c) => pixel(left + x, top + y, c));
  const turned = squeeze(rows, SIZE, (y, x, c) => narrow[(y * SIZE + x) * 3 + c]);
  return turned.map((_, i) => turned[(((i / 3 | 0) % SIZE) * SIZE + (i / 3 / SIZE | 0)) * 3 + (i % 3)]);
}

async function take(file, name) {
  try {
    const picture = await createImageBitmap(file, { colorSpaceConversion: "none" });
    if (picture.width * picture.height > MAX_PIXELS) throw new Error("it is over 4096 × 4096 pixels");
    const context = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
    context.drawImage(picture, 0, 0);
    frame = shrink(context.getImageData(0, 0, picture.width, picture.height));
  } catch (error) {
    clearInterval(timer);
    byId("status").textContent = `Cannot use ${name}: ${error.message}`;
    return;
  }
  byId("name").textContent = name;
  run();
}

function paint(canvas, colour) {
  const picture = new ImageData(SIZE, SIZE);
  for (let cell = 0; cell < SIZE * SIZE; cell++) picture.data.set([...colour(cell), 255], 4 * cell);
  canvas.width = canvas.height = SIZE;
  canvas.getContext("2d").putImageData(picture, 0, 0);
}

function draw(done) {
  const lane = (index) => new Int8Array(memory, engine.lane(index), SIZE * SIZE).slice();
  const rgb = (cell) => [...frame.subarray(3 * cell, 3 * cell + 3)], answer = lane(0);
  const depth = byId("model").value === "depth";
  const marked = (cell) => (answer[cell] > 0 ? [0, 230, 255].map((v, c) => (v + rgb(cell)[c]) >> 1) : rgb(cell));
  paint(byId("input"), rgb);
  paint(byId("output"), depth ? (cell) => Array(3).fill(2 * answer[cell]) : marked);
  byId("legend").textContent = depth ? "Depth: dark is far" : "Blood, in cyan";
  byId("hidden").replaceChildren(...Array.from({ length: engine.lanes() - 1 }, (_, index) => {
    const canvas = document.createElement("canvas"), values = lane(index + 1);
    paint(canvas, (cell) => [128 + values[cell], 128 - Math.abs(values[cell]) / 2, 128 - values[cell]]);
    return canvas;
  }));
  byId("status").textContent = `${done ? "Done after step" : "Step"} ${engine.steps()}, on a grid of ` +
    `${engine.grid()}: ${engine.updates().toLocaleString("en")} cell updates.`;
}

function reset() {
  clearInterval(timer);
  const model = data.models[byId("model").value], blob = bytes(model.blob);
  const threshold = byId("threshold").valueAsNumber, below = byId("below").valueAsNumber;
  byId("exit").hidden = byId("model").value !== "bleeding";
  const exit = !byId("exit").hidden && below > -8;
  const [first, second] = document.querySelectorAll("output");
  [first.value, second.value] = [threshold || "never", exit ? below : "never"];
  const patience = model.levels === 1 ? [10, 5] : [1, 1];  // a cascade's levels are too short to wait
  const options = [0, Math.ceil(threshold * ONE), ...patience, exit, below * ONE];  // nca_options
  new Int32Array(memory, engine.options_at()).set(options);
  new Uint8Array(memory, engine.blob_at()).set(blob);
  new Uint8Array(memory, engine.frame_at()).set(frame);
  if (engine.start(blob.length)) throw new Error("The engine refuses the model.");
  draw(false);
}

function step() {
  const more = engine.step();
  if (!more) clearInterval(timer);
  draw(!more);
}

function run() {
  reset();
  timer = setInterval(step, data.models[byId("model").value].levels === 1 ? 30 : 120);
}

byId("model").append(...Object.keys(data.models).map((name) => new Option(name)));
const buttons = data.frames.map(([category, png]) => {
  const button = document.createElement("button"), name = `Synthetic: ${category.replace("_", " ")}`;
  button.append(Object.assign(new Image(), { src: `data:image/png;base64,${png}`, alt: name }));
  button.onclick = () => take(new Blob([bytes(png)]), name);
  return button;
});
byId("frames").append(...buttons);
byId("file").onchange = ({ target: { files: [file] } }) => file && take(file, file.name);
document.ondragover = (drag) => drag.preventDefault();
document.ondrop = (drop) => {
  drop.preventDefault();
  const [file] = drop.dataTransfer.files;
  if (file) take(file, file.name);
};
byId("step").onclick = () => { clearInterval(timer); step(); };
byId("reset").onclick = reset;
byId("run").onclick = byId("model").onchange = byId("threshold").oninput = byId("below").oninput = run;
buttons[0].click();
