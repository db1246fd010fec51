// A file's pixels as `read_image` gives them. What a browser would read otherwise is refused.
const MAX_PIXELS = 4096 * 4096;
const ELSEWHERE = "which a browser misreads. The capsule command can read it";

function pngHeader(file) {
  if (file.getUint8(24) === 16) throw new Error(`it has over 8 bits a colour, ${ELSEWHERE}`);
  return [file.getUint32(16), file.getUint32(20)];
}

function jpegHeader(file) {
  let at = 2;  // skip segments up to the start of frame
  while (![0xffc0, 0xffc1, 0xffc2].includes(file.getUint16(at))) at += 2 + file.getUint16(at + 2);
  if (file.getUint8(at + 9) === 4) throw new Error(`it is in CMYK, ${ELSEWHERE}`);
  return [file.getUint16(at + 7), file.getUint16(at + 5)];
}

async function decode(blob) {
  const file = new DataView(await blob.arrayBuffer());
  const header = file.byteLength > 24 && { 0x8950: pngHeader, 0xffd8: jpegHeader }[file.getUint16(0)];
  if (!header) throw new Error("it is neither a PNG nor a JPEG");
  let picture;
  try {
    const [width, height] = header(file);
    if (width * height > MAX_PIXELS) throw new Error("it is over 4096 × 4096 pixels");
    picture = await createImageBitmap(blob, { colorSpaceConversion: "none" });
  } catch (error) {
    throw error.name === "Error" ? error : new Error("it is damaged");
  }
  const context = new OffscreenCanvas(picture.width, picture.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(picture, 0, 0);
  const image = context.getImageData(0, 0, picture.width, picture.height), rgba = image.data;
  let opaque = 0, clear = 0;  // a canvas keeps no exact colour under any other alpha
  for (let at = 3; at < rgba.length; at += 4) rgba[at] === 255 ? opaque++ : rgba[at] === 0 && clear++;
  if (!opaque || 4 * (opaque + clear) < rgba.length) throw new Error(`it is transparent, ${ELSEWHERE}`);
  return image;
}
