// Downscaled previews of screenshots. The browser decodes and scales a full-size screenshot on every paint, which takes
// tens of milliseconds, so the panes show a copy that a web worker scales in advance. The zoom dialog shows the original.

// At a larger scale, a preview saves no time.
const MAX_PREVIEW_SCALE = 0.75;
const workers = [0, 1].map(() => new Worker(new URL("preview_worker.js", import.meta.url)));
const previewPromises = new WeakMap();
let jobCount = 0;

// Resolves when the `screenshot` element's image is decoded. An image that fails to decode shows its alt text.
export function loadPreview(screenshot) {
  if (!screenshot) return undefined;
  if (!previewPromises.has(screenshot)) previewPromises.set(screenshot, createPreview(screenshot));
  return previewPromises.get(screenshot);
}

// Revokes the blob URLs in `article`, which must not be displayed again.
export function releasePreviews(article) {
  for (const image of article.querySelectorAll("[src^='blob:'], [href^='blob:']")) URL.revokeObjectURL(image.src ?? image.getAttribute("href"));
}

async function createPreview(screenshot) {
  const image = screenshot.querySelector("img");
  const closeUp = screenshot.closest(".step").querySelector(".close-up svg");
  const [width, height] = ["width", "height"].map((name) => Number(image.getAttribute(name)));
  const scale = devicePixelRatio * Math.min((0.66 * innerWidth) / width, (0.9 * innerHeight) / height);
  const cropBox = closeUp?.getAttribute("viewBox").split(" ").map(Number);
  const isVisible = image.isConnected && image.checkVisibility();
  const [previewBlob, cropBlob] = scale < MAX_PREVIEW_SCALE && !isVisible ? await runInWorker({ url: image.src, scale, cropBox }) : [];
  const attributes = cropBlob ? { href: URL.createObjectURL(cropBlob), x: cropBox[0], y: cropBox[1], width: cropBox[2], height: cropBox[3] } : { href: image.src };
  for (const [name, value] of Object.entries(attributes)) closeUp?.querySelector("image").setAttribute(name, value);
  if (previewBlob) image.src = URL.createObjectURL(previewBlob);
  image.loading = "eager";
  await image.decode().catch(() => {});
}

function runInWorker(job) {
  const { port1, port2 } = new MessageChannel();
  workers[jobCount++ % workers.length].postMessage(job, [port2]);
  return new Promise((resolve) => {
    port1.onmessage = ({ data }) => (port1.close(), resolve(data));
  });
}
