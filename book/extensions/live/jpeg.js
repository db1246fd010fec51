// A browser paints over a JPEG's corrupt data, and does not tell. So this walks through the file's
// codes (ITU-T T.81) and throws where `check_jpeg` would. It computes no pixel.
const [BASELINE, EXTENDED, PROGRESSIVE, HUFFMAN] = [0xc0, 0xc1, 0xc2, 0xc4];
const [RESTART, END, SCAN, INTERVAL] = [0xd0, 0xd9, 0xda, 0xdd];

class JpegReader {
  at = 2;
  left = 0;  // bits of `byte`

  constructor(bytes) {
    this.bytes = bytes;
  }

  // What follows 0xff and any more of them: 0 within the data, and otherwise a marker.
  escaped() {
    while (this.bytes[this.at] === 0xff) this.at++;
    return this.bytes[this.at++] ?? damaged();
  }

  marker() {
    this.left = 0;
    while (this.bytes[this.at] === 0) this.at++;  // some cameras pad with zeros
    if (this.bytes[this.at] !== 0xff) damaged();
    return this.escaped() || damaged();
  }

  segment() {
    const start = this.at;
    this.at += word(this.bytes, start);
    return this.bytes.subarray(start + 2, this.at);
  }

  bits(count) {
    let value = 0;
    for (let i = 0; i < count; i++) {
      if (!this.left) {
        this.byte = this.bytes[this.at++] ?? damaged();
        if (this.byte === 0xff && this.escaped()) damaged();
        this.left = 8;
      }
      value = value << 1 | this.byte >> --this.left & 1;
    }
    return value;
  }

  // A Huffman table is the number of codes of each length from 1 to 16, and then their symbols.
  symbol(table) {
    let code = 0, index = 16;
    for (let length = 0; length < 16; length++) {
      code = code << 1 | this.bits(1);
      if (code < table[length]) return table[index + code];
      code -= table[length];
      index += table[length];
    }
    damaged();
  }
}

const word = (bytes, at) => bytes[at] << 8 | bytes[at + 1];

// It returns the file's Huffman tables. `usual` are those for a frame of Motion JPEG, which has none.
function checkJpeg(bytes, usual = {}) {
  const reader = new JpegReader(bytes), tables = { ...usual };
  let picture, interval = 0;
  for (let marker = reader.marker(); marker !== END; marker = reader.marker()) {
    if (marker >= RESTART && marker < RESTART + 8) continue;
    const segment = reader.segment();
    if ([BASELINE, EXTENDED, PROGRESSIVE].includes(marker)) picture = jpegLayout(segment, marker === PROGRESSIVE);
    if (marker === INTERVAL) interval = word(segment, 0);
    if (marker === SCAN) walkScan(reader, segment, picture ?? damaged(), tables, interval);
    for (let at = 0; marker === HUFFMAN && at < segment.length;) {
      const size = 17 + segment.subarray(at + 1, at + 17).reduce((a, b) => a + b, 0);
      tables[segment[at]] = segment.subarray(at + 1, at + size);
      at += size;
    }
  }
  return tables;
}

// How many blocks each colour has: in all, and in one unit of a scan that interleaves the colours.
function jpegLayout(segment, progressive) {
  const height = word(segment, 1), width = word(segment, 3);
  const listed = Array.from({ length: segment[5] }, (_, i) => segment.subarray(6 + 3 * i));
  const colours = listed.map(([id, factors]) => ({ id, across: factors >> 4, down: factors & 15 }));
  const [unitWidth, unitHeight] = ["across", "down"].map((way) => 8 * Math.max(...colours.map((each) => each[way])));
  const count = (across, down) => Math.ceil(width * across / unitWidth) * Math.ceil(height * down / unitHeight);
  for (const colour of colours) {
    colour.blocks = count(colour.across, colour.down);
    colour.nonzero = progressive && new Uint8Array(64 * colour.blocks);
  }
  return { colours, progressive, units: count(1, 1) };
}

function walkScan(reader, header, picture, tables, interval) {
  const unused = [...picture.colours], count = header[0];  // some files give two colours one id
  const parts = Array.from({ length: count }, (_, i) => {
    const [id, numbers] = header.subarray(1 + 2 * i);
    const [colour] = unused.splice(unused.findIndex((each) => each.id === id), 1);
    return { colour, dc: tables[numbers >> 4], ac: tables[16 + (numbers & 15)] };
  });
  const [first, last, precision] = picture.progressive ? header.subarray(1 + 2 * count) : [0, 63, 0];
  const scan = { first: Math.max(first, 1), last, refines: precision > 15, empty: 0 };
  const units = count > 1 ? picture.units : parts[0].colour.blocks;
  for (let unit = 0; unit < units; unit++) {
    if (interval && unit && unit % interval === 0) {
      if (reader.marker() !== RESTART + (unit / interval - 1) % 8) damaged();
      scan.empty = 0;
    }
    for (const { colour, dc, ac } of parts) {
      for (let block = count > 1 ? colour.across * colour.down : 1; block > 0; block--) {
        if (first === 0) reader.bits(scan.refines ? 1 : reader.symbol(dc ?? damaged()));
        if (last > 0) walkBlock(reader, scan, ac ?? damaged(), colour.nonzero, 64 * unit);
      }
    }
  }
}

// A block's AC coefficients. A progressive file can say that the next blocks are `empty`. A scan that
// `refines` has a bit for each coefficient that is `nonzero` already, and its runs count only the others.
function walkBlock(reader, scan, table, nonzero, offset) {
  let k = scan.first;
  const pass = (zeros) => {
    if (!scan.refines) return k += zeros;
    for (; k <= scan.last; k++) {
      if (nonzero[offset + k]) reader.bits(1);
      else if (zeros-- === 0) break;
    }
  };
  while (k <= scan.last && !scan.empty) {
    const symbol = reader.symbol(table), zeros = symbol >> 4, size = symbol & 15;
    if (size || zeros === 15) {
      if (scan.refines && size > 1) damaged();
      reader.bits(size);
      pass(zeros);
      if (size && nonzero) nonzero[offset + Math.min(k, 63)] = 1;
      k++;
    } else {
      scan.empty = nonzero ? (1 << zeros) + reader.bits(zeros) : 1;
    }
  }
  if (scan.empty) {
    pass(64);
    scan.empty--;
  }
}
