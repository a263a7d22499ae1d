// Toggles the mask or the error mark of the displayed step, and shows these decisions on the steps and in the timeline.
import { createElement, showNotice } from "../server.js";
import { controller } from "./controller.js";
import { enqueueSave, isPairDecidable, saveStepDecision } from "./decisions.js";

const MARKER_SYMBOLS = { mask: "⊘", error: "✕", correction: "✓", suggestion: "?" };
const renderedSlots = new WeakSet();

const getSlot = (pair) => pair.article.querySelector("[data-slot=step-decisions]");

export const toggleMask = () => toggleDecision("mask", "unmask", "[data-kind=mask]");
export const toggleErrorMark = () => toggleDecision("mark_error", "unmark_error", ":not([data-kind=mask])");

// Returns the displayed step of the active side, or null if it accepts no decision.
export function getStepTarget() {
  const { row, identity, side, displayedStep: step } = controller.pair;
  return isPairDecidable() && step >= 0 ? { row, identity, side, step } : null;
}

function toggleDecision(action, clearAction, kindSelector) {
  const [{ pair }, target] = [controller, getStepTarget()];
  if (!target) return;
  // The state is read in the queue, so that a second key press sees the result of the first.
  enqueueSave(async () => {
    const isActive = getSlot(pair).querySelector(`[data-own][data-run-side=${target.side}][data-run-step="${target.step}"]${kindSelector}`);
    const correction = action === "mark_error" && getSlot(pair).querySelector(`[data-own][data-run-side=${target.side}][data-kind=correction]`);
    await saveStepDecision({ action: isActive ? clearAction : action, ...target }, pair);
    if (correction) showNotice(`This removed your correction of step ${Number(correction.dataset.runStep) + 1}. Press u to restore it.`);
  }, `Step ${target.step + 1} is unchanged.`);
}

function renderStepDecisions() {
  const { pair } = controller;
  const slot = getSlot(pair);
  if (renderedSlots.has(slot)) return;
  renderedSlots.add(slot);
  for (const element of pair.article.querySelectorAll(".step-decisions, .step-markers, .shot .correction-overlays")) element.remove();
  for (const button of pair.article.querySelectorAll(".step-tools [aria-pressed]")) button.ariaPressed = null;
  for (const item of slot.children) renderItem(pair, item);
}

function renderItem(pair, item) {
  const { kind, runSide: side, runStep: index } = item.dataset;
  const step = pair.steps[side][index];
  if (!step) return;
  const ending = step === pair.steps[side].at(-1) ? pair.article.querySelector(`.ending.${side}`) : null;
  for (const element of ending ? [step, ending] : [step]) {
    ensureContainer(element.querySelector(".calls, .last-steps"), "step-decisions").append(item.cloneNode(true));
  }
  const overlays = item.querySelector(".correction-overlays");
  if (overlays) step.querySelector(".shot > svg").append(overlays.cloneNode(true));
  if ("own" in item.dataset) step.querySelector(`.step-tools [data-do=${kind === "mask" ? "mask" : "mark-error"}]`)?.setAttribute("aria-pressed", true);
  for (const tile of pair.article.querySelectorAll(`.tile.${side}[data-go-step="${index}"]`)) {
    const markers = ensureContainer(tile.lastElementChild, "step-markers");
    if (!markers.querySelector(`.${kind}`)) markers.append(createElement("span", { className: kind, role: "img", ariaLabel: kind }, MARKER_SYMBOLS[kind]));
  }
}

// Returns the container beside `sibling`, which is created after it if there is none.
function ensureContainer(sibling, className) {
  return sibling.parentElement.querySelector(`.${className}`) ?? sibling.insertAdjacentElement("afterend", createElement("span", { className }));
}

for (const name of ["pairchange", "statuschange"]) controller.addEventListener(name, renderStepDecisions);
