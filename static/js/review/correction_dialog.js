// The correction dialog. An action from the pointer and the fields, or an edited response, is checked and drawn by the server.
import { createElement, fetchFragment } from "../server.js";
import { controller, unitQuery } from "./controller.js";
import { saveStepDecision, waitForSaves } from "./decisions.js";
import { getStepTarget } from "./step_decisions.js";

const DEBOUNCE_MS = 250;
const MIN_DRAG_PIXELS = 16;
const POINTER_HINTS = ["", "Click on the screenshot.", "Drag, or click the start and then the end."];

const dialog = document.getElementById("correction");
const correctionsPath = `${controller.datasetPath}/corrections`;
let form;
let target;
// In the screenshot's pixels.
let points;
// True if the fields define the correction; false if the response's text does.
let isFromAction;
let pointerStart;
let latestRequestId = 0;
let debounceTimer;
let isSaving = false;

const getKindOption = () => form.elements.kind.selectedOptions[0];
const getPointCount = () => Number(getKindOption().dataset.pointCount);
const showError = (message) => (form.querySelector(".error-text").textContent = message);

export async function openCorrectionDialog() {
  target = getStepTarget();
  if (!target) return;
  const [{ row, side, step }, requestId] = [target, cancelPreview()];
  document.getElementById("zoom").close();
  // The dialog opens empty, so that text typed while it loads triggers no shortcut.
  dialog.replaceChildren();
  dialog.showModal();
  await waitForSaves();
  const result = await fetchFragment(`${correctionsPath}/form?${new URLSearchParams({ row, side, step })}&${unitQuery}`).catch((error) => error);
  if (requestId !== latestRequestId || !dialog.open) return;
  if (result instanceof Error) {
    dialog.close();
    throw result;
  }
  dialog.append(result);
  [form, isFromAction] = [dialog.querySelector("form"), false];
  points = JSON.parse(form.dataset.points);
  renderKindFields();
  form.elements[form.elements.text.hidden ? "description" : "text"].focus();
}

function renderKindFields() {
  const { textLabel, choices } = getKindOption().dataset;
  const { text, choice } = form.elements;
  Object.assign(text, { hidden: !textLabel || Boolean(choices), placeholder: textLabel, ariaLabel: textLabel });
  Object.assign(choice, { hidden: !choices, ariaLabel: textLabel });
  choice.replaceChildren(...choices.split(" ").map((value) => createElement("option", { selected: value.toLowerCase() === text.value.toLowerCase() }, value)));
  Object.assign(form.querySelector("[data-hint]"), { hidden: !getPointCount(), textContent: POINTER_HINTS[getPointCount()] });
}

// Returns the request's `response` or `correction`, or null if the action lacks a point or its text.
function buildInput() {
  const { kind, text, choice, description, response } = form.elements;
  if (!isFromAction) return { response: response.value };
  if (points.length < getPointCount() || !(text.hidden || text.value)) return null;
  const [point, endPoint] = points.slice(0, getPointCount()).map(convertToFractions);
  return { correction: { kind: kind.value, point, end_point: endPoint, text: (text.hidden ? choice : text).value, description: description.value } };
}

function convertToFractions([x, y]) {
  const { width, height } = form.querySelector(".correction-screen svg").viewBox.baseVal;
  return [x / width, y / height].map((fraction) => Math.max(0, Math.min(fraction, 1)));
}

async function updatePreview() {
  const [requestId, input] = [cancelPreview(), buildInput()];
  if (!input) return clearPreview("");
  const { row, side, step } = target;
  const body = new Blob([JSON.stringify({ row, side, step, ...input })], { type: "application/json" });
  const result = await fetchFragment(`${correctionsPath}/preview`, body).catch((error) => error);
  if (requestId !== latestRequestId) return;
  if (result instanceof Error) return clearPreview(result.message);
  showError("");
  if (isFromAction) form.elements.response.value = result.querySelector("[name=response]").value;
  for (const part of result.querySelectorAll("[data-part]")) form.querySelector(`[data-part=${part.dataset.part}]`).replaceWith(part);
}

// Returns the id of the next request.
function cancelPreview() {
  clearTimeout(debounceTimer);
  return ++latestRequestId;
}

function clearPreview(errorMessage) {
  showError(errorMessage);
  form.querySelector("[data-part=label]").textContent = "…";
  for (const overlays of form.querySelectorAll(".correction-overlays")) overlays.replaceChildren();
}

async function saveCorrection(input) {
  if (isSaving) return;
  cancelPreview();
  isSaving = true;
  try {
    await saveStepDecision({ action: "mark_error", ...target, ...input }, controller.pair);
    dialog.close();
  } catch (error) {
    showError(`Not saved. ${error.message}`);
  }
  isSaving = false;
}

// The screenshot and its close-up are both SVG elements whose user units are the screenshot's pixels.
function getImagePoint(area, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(area.getScreenCTM().inverse());
  return [x, y];
}

dialog.addEventListener("pointerdown", (event) => {
  const area = event.button === 0 && event.target.closest("[data-pointer-area]");
  pointerStart = area && { area, point: getImagePoint(area, event), clientX: event.clientX, clientY: event.clientY };
});

dialog.addEventListener("pointerup", (event) => {
  if (!pointerStart) return;
  const { area, point, clientX, clientY } = pointerStart;
  const isDrag = area.isConnected && Math.hypot(event.clientX - clientX, event.clientY - clientY) >= MIN_DRAG_PIXELS;
  const { kind, description } = form.elements;
  pointerStart = null;
  if (isDrag || !getPointCount()) kind.querySelector(`[data-point-count="${isDrag ? 2 : 1}"]`).selected = true;
  if (isDrag) points = [point, getImagePoint(area, event)];
  else points = points.length < getPointCount() ? [...points, point] : [point];
  isFromAction = true;
  renderKindFields();
  if (points.length < getPointCount()) form.querySelector("[data-hint]").textContent = "Now click the end.";
  description.focus();
  updatePreview();
});

dialog.addEventListener("input", ({ target: { name } }) => {
  if (name === "is_zoomed") return [...form.querySelectorAll(".correction-screen .point")].at(-1)?.scrollIntoView({ block: "center", inline: "center" });
  if (name === "kind") {
    if (getPointCount() === 2) points = [];
    renderKindFields();
  }
  isFromAction = name !== "response";
  cancelPreview();
  debounceTimer = setTimeout(updatePreview, DEBOUNCE_MS);
});

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  const input = buildInput();
  if (input) saveCorrection(input);
  else showError(`Not saved. ${POINTER_HINTS[getPointCount()] || `Enter ${getKindOption().dataset.textLabel.toLowerCase()}.`}`);
});

dialog.addEventListener("click", ({ target: { name } }) => name === "clear" && saveCorrection({}));
// A field that retained the focus would swallow the next shortcut.
dialog.addEventListener("beforetoggle", () => dialog.open && document.activeElement.blur());
