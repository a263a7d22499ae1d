// The zoom dialog: the full-size screenshot with zoom and pan, and the regions that changed since the previous one.
import { createElement, requestJson, root } from "../server.js";
import { controller } from "./controller.js";

const MARGIN_PIXELS = 12;
const MAX_SCALE = 8;

const dialog = document.getElementById("zoom");
const viewport = dialog.querySelector(".viewport");
const getLabel = (name) => dialog.querySelector(`[data-${name}]`);
const pointerPositions = new Map();
let screenshot = null;
let imageSize = { width: 0, height: 0 };
let transform = { x: 0, y: 0, scale: 1 };

export function openZoom() {
  if (!controller.pair.getScreenshot()) return;
  dialog.showModal();
  imageSize = { width: 0, height: 0 };
  renderDialog();
}

// `setTransform` centers an image that fits.
export function fitToViewport() {
  setTransform(0, 0, computeFitScale());
}

// The viewport point (x, y) is the fixed point of the zoom. By default, it is the overlay if that is in view.
export function zoomBy(factor, [x, y] = getOverlayPositions().find(isInViewport) ?? getViewportCenter()) {
  const minScale = computeFitScale();
  const scale = Math.max(minScale, Math.min(transform.scale * factor, MAX_SCALE));
  setTransform(x - ((x - transform.x) * scale) / transform.scale, y - ((y - transform.y) * scale) / transform.scale, scale);
}

export function panBy(deltaX, deltaY) {
  setTransform(transform.x + deltaX, transform.y + deltaY, transform.scale);
}

export function toggleHighlight() {
  dialog.querySelector("[data-do=highlight]").ariaPressed = !viewport.classList.toggle("plain");
}

function getViewportCenter() {
  return [viewport.clientWidth / 2, viewport.clientHeight / 2];
}

function isInViewport([x, y]) {
  return x >= 0 && y >= 0 && x <= viewport.clientWidth && y <= viewport.clientHeight;
}

function getOverlayPositions() {
  const points = [...viewport.querySelectorAll(".overlay:not(.off) .point")].map((point) => point.getBoundingClientRect());
  return points.map(({ left, top, width, height }) => getViewportPosition({ clientX: left + width / 2, clientY: top + height / 2 }));
}

function panToOverlay() {
  const [position] = getOverlayPositions();
  if (position && !isInViewport(position)) panBy(...getViewportCenter().map((center, axis) => center - position[axis]));
}

function computeFitScale() {
  return Math.min((viewport.clientWidth - 2 * MARGIN_PIXELS) / imageSize.width, (viewport.clientHeight - 2 * MARGIN_PIXELS) / imageSize.height);
}

function clampOffset(offset, imageLength, viewportLength) {
  if (imageLength <= viewportLength) return (viewportLength - imageLength) / 2;
  return Math.min(MARGIN_PIXELS, Math.max(offset, viewportLength - imageLength - MARGIN_PIXELS));
}

function setTransform(x, y, scale) {
  const [width, height] = [imageSize.width * scale, imageSize.height * scale];
  transform = { x: clampOffset(x, width, viewport.clientWidth), y: clampOffset(y, height, viewport.clientHeight), scale };
  if (screenshot) Object.assign(screenshot.style, { left: `${transform.x}px`, top: `${transform.y}px`, width: `${width}px` });
  getLabel("scale").textContent = `${Math.round(scale * 100)}%`;
}

function renderDialog() {
  const { pair } = controller;
  const isEnding = pair.view === "endings";
  const steps = pair.steps[pair.side];
  const step = steps[pair.activeStep];
  const runLabel = controller.isUnpaired ? `Row ${pair.row}` : { chosen: "Chosen", rejected: "Rejected" }[pair.side];
  getLabel("title").className = controller.isUnpaired ? "" : `side ${pair.side}`;
  getLabel("title").textContent = `${runLabel}, ${isEnding ? "last screen" : `step ${pair.activeStep + 1} of ${steps.length}`}`;
  getLabel("action").textContent = isEnding ? "" : (step?.querySelector(".action-text") ?? step?.querySelector(".calls"))?.textContent;
  getLabel("changes").textContent = "";
  screenshot = pair.getScreenshot()?.cloneNode(true) ?? null;
  viewport.replaceChildren(screenshot ?? createElement("p", { className: "empty" }, "No screenshot at this step"));
  if (!screenshot) return;
  const image = Object.assign(screenshot.querySelector("img"), { loading: "eager", src: `${root}/screenshots/${screenshot.dataset.key}` });
  const [width, height] = ["width", "height"].map((name) => Number(image.getAttribute(name)));
  const isResized = width !== imageSize.width || height !== imageSize.height;
  imageSize = { width, height };
  if (isResized) fitToViewport();
  else panBy(0, 0);
  panToOverlay();
  highlightChangedRegions(screenshot, getPreviousKey(pair, isEnding));
}

function getPreviousKey(pair, isEnding) {
  const keys = pair.steps[pair.side].map((step) => step.querySelector(".shot")?.dataset.key);
  if (!isEnding) return keys[pair.activeStep - 1];
  return keys.at(-1) === screenshot.dataset.key ? keys.at(-2) : keys.at(-1);
}

async function highlightChangedRegions(targetScreenshot, previousKey) {
  if (!previousKey) return;
  const regions = await requestJson("GET", `/changes/${previousKey}/${targetScreenshot.dataset.key}`).catch(() => null);
  if (targetScreenshot !== screenshot) return;
  getLabel("changes").textContent = !regions ? "The change could not be worked out" : regions.length ? "Boxed: changed since the previous screen" : "No change since the previous screen";
  for (const [x, y, width, height] of regions ?? []) {
    const rectangle = document.createElementNS("http://www.w3.org/2000/svg", "rect");
    const attributes = { class: "change", x: x * imageSize.width, y: y * imageSize.height, width: width * imageSize.width, height: height * imageSize.height };
    for (const [name, value] of Object.entries(attributes)) rectangle.setAttribute(name, value);
    screenshot.querySelector("svg").prepend(rectangle);
  }
}

function getViewportPosition({ clientX, clientY }) {
  const { left, top } = viewport.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

controller.addEventListener("pairchange", () => dialog.open && renderDialog());
addEventListener("resize", () => dialog.open && fitToViewport());
viewport.addEventListener("dblclick", (event) => {
  if (transform.scale > computeFitScale() * 1.01) fitToViewport();
  else zoomBy(Math.max(2, 1 / transform.scale), getViewportPosition(event));
});
viewport.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomBy(Math.exp(-event.deltaY / 400), getViewportPosition(event));
});
viewport.addEventListener("pointerdown", (event) => {
  viewport.setPointerCapture(event.pointerId);
  pointerPositions.set(event.pointerId, getViewportPosition(event));
});
// A single pointer pans; two pointers pinch to zoom.
viewport.addEventListener("pointermove", (event) => {
  const previousPosition = pointerPositions.get(event.pointerId);
  if (!previousPosition) return;
  const position = getViewportPosition(event);
  const anchor = [...pointerPositions].find(([id]) => id !== event.pointerId)?.[1];
  pointerPositions.set(event.pointerId, position);
  const getAnchorDistance = ([x, y]) => Math.hypot(x - anchor[0], y - anchor[1]) || 1;
  if (anchor) zoomBy(getAnchorDistance(position) / getAnchorDistance(previousPosition), anchor);
  else panBy(position[0] - previousPosition[0], position[1] - previousPosition[1]);
});
for (const type of ["pointerup", "pointercancel"]) viewport.addEventListener(type, ({ pointerId }) => pointerPositions.delete(pointerId));
