// A file's pixels as `read_image` gives them. What a browser would read otherwise is refused.
const MAX_PIXELS = 4096 * 4096;
const ELSEWHERE = "which a browser misreads. The capsule command can read it";

const damaged = () => { throw new Error("it is damaged"); };

// An <img> knows its size before it is decoded.
async function countPixels(blob) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
  await new Promise((loaded) => image.onload = image.onerror = loaded);
  URL.revokeObjectURL(image.src);
  return image.naturalWidth * image.naturalHeight;
}

// `plainJpeg` is a file with the standard's Huffman tables.
async function decode(blob, plainJpeg) {
  const head = new Uint8Array(await blob.slice(0, 25).arrayBuffer());
  const format = { 0x8950: "PNG", 0xffd8: "JPEG" }[head[0] << 8 | head[1]];
  if (!format) throw new Error("it is neither a PNG nor a JPEG");
  if (format === "PNG" && head[24] === 16) throw new Error(`it has over 8 bits a colour, ${ELSEWHERE}`);
  if (await countPixels(blob) > MAX_PIXELS) throw new Error("it is over 4096 × 4096 pixels");
  const picture = await createImageBitmap(blob, { colorSpaceConversion: "none" }).catch(damaged);
  if (format === "JPEG") checkJpeg(new Uint8Array(await blob.arrayBuffer()), checkJpeg(plainJpeg));
  const context = new OffscreenCanvas(picture.width, picture.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(picture, 0, 0);
  const image = context.getImageData(0, 0, picture.width, picture.height), rgba = image.data;
  let opaque = 0, clear = 0;  // a canvas keeps no exact colour under any other alpha
  for (let at = 3; at < rgba.length; at += 4) rgba[at] === 255 ? opaque++ : rgba[at] === 0 && clear++;
  if (!opaque || 4 * (opaque + clear) < rgba.length) throw new Error(`it is transparent, ${ELSEWHERE}`);
  return image;
}
