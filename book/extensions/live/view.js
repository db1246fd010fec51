// capsulelib/data/view.py in JavaScript, down to Pillow's rounding.
const SIZE = 64;

// For each of `to` places: the first of the `from` places that it mixes, and their weights.
function taps(from, to, support, filter) {
  const scale = from / to, width = Math.max(scale, 1);
  return Array.from({ length: to }, (_, i) => {
    const centre = (i + 0.5) * scale, first = Math.max(0, Math.trunc(centre - support * width + 0.5));
    const length = Math.min(from, Math.trunc(centre + support * width + 0.5)) - first;
    const weights = Array.from({ length }, (_, j) => filter((j + first - centre + 0.5) * (1 / width)));
    const sum = weights.reduce((a, b) => a + b);
    return { first, weights: weights.map((weight) => weight / sum) };
  });
}
const box = (from, to) => taps(from, to, 0.5, (away) => +(away > -0.5 && away <= 0.5));
const bilinear = (from, to) => taps(from, to, 1, (away) => Math.max(0, 1 - Math.abs(away)));

function mix({ first, weights }, values, start, stride) {
  let sum = 0;
  for (let i = 0; i < weights.length; i++) sum += weights[i] * values[start + (first + i) * stride];
  return sum;
}

// The picture without its bars, and whether a pixel lies in the field of view.
function survey({ data, width, height }) {
  const lines = (length) => ({
    count: new Int32Array(length), first: new Int32Array(length), last: new Int32Array(length).fill(-1),
  });
  const rows = lines(height), columns = lines(width);
  for (let y = 0, at = 0; y < height; y++)
    for (let x = 0; x < width; x++, at += 4) {
      if (data[at] <= BLACK && data[at + 1] <= BLACK && data[at + 2] <= BLACK) continue;
      if (!rows.count[y]++) rows.first[y] = x;
      if (!columns.count[x]++) columns.first[x] = y;
      rows.last[y] = x;
      columns.last[x] = y;
    }
  const span = ({ count }, across) => [count.findIndex((n) => n / across > 0.05), count.findLastIndex((n) => n / across > 0.05)];
  const spans = [...span(columns, height), ...span(rows, width)];
  const [left, right, top, bottom] = spans.includes(-1) ? [0, width - 1, 0, height - 1] : spans;
  const inside = (x, y) => left <= x && x <= right && top <= y && y <= bottom &&
    ((rows.first[y] <= x && x <= rows.last[y]) || (columns.first[x] <= y && y <= columns.last[x]));
  return { left, top, columns: right + 1 - left, rows: bottom + 1 - top, inside };
}

function shrink({ data, width }, { left, top, columns, rows }) {
  const fixed = ({ first, weights }) => ({ first, weights: weights.map((weight) => Math.round(weight * 2 ** 22)) });
  const across = box(columns, SIZE).map(fixed), down = box(rows, SIZE).map(fixed);
  const pass = (height, sum) => new Uint8Array(height * SIZE * 3).map((_, i) =>
    Math.min(255, (sum(Math.floor(i / 3) % SIZE, Math.floor(i / 3 / SIZE), i % 3) + 2 ** 21) >> 22));
  const narrow = pass(rows, (x, y, c) => mix(across[x], data, 4 * ((top + y) * width + left) + c, 4));
  return pass(SIZE, (x, y, c) => mix(down[y], narrow, 3 * x + c, 3 * SIZE));
}

// A model's map at the frame's size, as a function of x and y. It is NaN outside the view.
function enlarge(values, { left, top, columns, rows, inside }) {
  const across = bilinear(SIZE, columns), down = bilinear(SIZE, rows);
  const wide = new Float32Array(SIZE * columns).map((_, i) => mix(across[i % columns], values, SIZE * Math.floor(i / columns), 1));
  return (x, y) => (inside(x, y) ? Math.fround(mix(down[y - top], wide, x - left, columns)) : NaN);
}
