// Web worker: decodes the screenshot at `url` and replies with JPEG blobs of a downscaled copy and of `cropBox`.
// Replies with an empty array on failure.

const JPEG_QUALITY = 0.93;

function encodeRegion(bitmap, [left, top, width, height], scale) {
  const canvas = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.imageSmoothingQuality = "medium";
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, left, top, width, height, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });
}

onmessage = async ({ data: { url, scale, cropBox }, ports: [replyPort] }) => {
  try {
    const bitmap = await createImageBitmap(await (await fetch(url)).blob());
    const blobs = [encodeRegion(bitmap, [0, 0, bitmap.width, bitmap.height], scale), cropBox && encodeRegion(bitmap, cropBox, 1)];
    bitmap.close();
    replyPort.postMessage(await Promise.all(blobs));
  } catch {
    replyPort.postMessage([]);
  }
};
