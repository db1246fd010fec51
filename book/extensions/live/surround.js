// The first tests of capsulelib/data/surround.py. It changes no frame that fails both.
const BLACK = 16, INK = 96, MOST_INK = 0.002;
const range = (length, step = 1) => Array.from({ length: Math.ceil(length / step) }, (_, i) => i * step);
const count = (values, test) => values.filter(test).length;

function mayHaveBorder(pixel, width, height) {
  const corners = [0, height - 1].flatMap((y) => [pixel(0, y), pixel(width - 1, y)]);
  const edge = [...range(width).flatMap((x) => [pixel(x, 0), pixel(x, height - 1)]),
    ...range(height).flatMap((y) => [pixel(0, y), pixel(width - 1, y)])];
  const lit = corners.filter((colour) => Math.max(...colour) > BLACK);
  return lit.length > 1 && lit.some((colour) => {
    const warm = colour[0] > colour[2] + 24, noise = Math.max(6, Math.max(...colour) >> 3);
    const near = (most) => (other) => other.every((value, c) => Math.abs(value - colour[c]) <= most);
    return count(corners, near(noise)) > 1 && count(edge, near(warm ? 1 : noise >> 1)) / edge.length >= (warm ? 0.6 : 0.2);
  });
}

function mayHaveText(pixel, fullWidth, fullHeight) {
  const step = Math.max(1, Math.floor(Math.min(fullWidth, fullHeight) / 48));
  const levels = range(fullHeight, step).flatMap((y) => range(fullWidth, step).map((x) => Math.max(...pixel(x, y))));
  const width = Math.ceil(fullWidth / step), height = levels.length / width, places = range(levels.length);
  const row = (i) => Math.floor(i / width), column = (i) => i % width, not = (mask) => mask.map((on) => !on);
  const grown = (mask) => mask
    .map((on, i) => on || mask[i - width] || mask[i + width])
    .map((on, i, tall) => !!(on || (column(i) > 0 && tall[i - 1]) || (column(i) < width - 1 && tall[i + 1])));

  const bright = levels.map((level) => level > BLACK);
  let core = not(grown(not(bright)));
  for (const [line, length] of [[row, height], [column, width], [row, height]]) {
    const counts = Array(length).fill(0), areas = Array(length + 1).fill(0);
    core.forEach((on, i) => counts[line(i)] += on);
    let band = 0;
    const bands = counts.map((n) => (areas[band += !n] += n, band)), largest = Math.max(...areas);
    core = core.map((on, i) => on && areas[bands[line(i)]] >= largest / 32);
  }
  const body = grown(core), sharp = grown(levels.map((level) => level <= INK / 2));
  const ink = places.filter((i) => levels[i] > INK && sharp[i] && !body[i]), most = (MOST_INK / 4) * levels.length;
  if (ink.length <= most || !body.includes(true)) return false;

  let picture = body;
  for (const _ of range(Math.min(width, height) >> 2)) picture = grown(picture).map((on, i) => on && bright[i]);
  const span = (line) => body.reduce(([from, to], on, i) => (on ? [Math.min(from, line(i)), Math.max(to, line(i) + 1)] : [from, to]), [Infinity, 0]);
  const [[top, bottom], [left, right]] = [span(row), span(column)];
  const away = (i) => Math.hypot(2 * row(i) - top - bottom, 2 * column(i) - left - right);
  return count(ink, (i) => !picture[i] && away(i) > Math.max(bottom - top, right - left)) > most;
}

function refuseSurround({ data, width, height }) {
  const pixel = (x, y) => data.subarray(4 * (y * width + x), 4 * (y * width + x) + 3);
  if (mayHaveBorder(pixel, width, height) || mayHaveText(pixel, width, height))
    throw new Error("it seems to have a border or text around the picture, which only the capsule command removes");
}
