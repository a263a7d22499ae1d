// Entry point of the review screen: commands, keyboard shortcuts and click handling.
import { isTyping } from "../page.js";
import { showNotice } from "../server.js";
import { controller } from "./controller.js";
import { openCorrectionDialog } from "./correction_dialog.js";
import { clearDecision, clearDisplayedDecision, editNote, editReason, setPresetReason, submitDecision, undoDecision } from "./decisions.js";
import { toggleFullText } from "./differences.js";
import { showFirstUnsettledRow } from "./footer.js";
import { openDetails, openModelView } from "./inspector.js";
import { toggleErrorMark, toggleMask } from "./step_decisions.js";
import { fitToViewport, openZoom, panBy, toggleHighlight, zoomBy } from "./zoom.js";

const ZOOM_FACTOR = 1.5;
const PAN_PIXELS = 120;
const REASON_KEYS = [1, 2, 3, 4, 5];

const { unit, isUnpaired } = controller;

function getOpenDialog() {
  return [...document.querySelectorAll("dialog[open]")].at(-1);
}

function toggleView(view) {
  controller.updatePair((pair) => (pair.view = pair.view === view ? "steps" : view));
}

function updateInStepsView(mutate) {
  return controller.updatePair((pair) => {
    mutate?.(pair);
    pair.view = "steps";
  });
}

function moveStep(offset) {
  const { pair } = controller;
  const dialog = getOpenDialog();
  // A dialog shows only the active side, so the arrow keys follow that side's steps.
  const mutate = () => pair.moveBy(offset, { activeSideOnly: Boolean(dialog) });
  if (pair.view === "sheet") return controller.updatePair(mutate);
  return updateInStepsView(() => {
    if (pair.view !== "endings") return mutate();
    // An ending follows the last step, but the inspector shows that step already.
    pair.selectStep(pair.side, pair.displayedStep);
    if (dialog?.id === "inspector" || !Number.isFinite(offset)) mutate();
  });
}

function selectSide(side) {
  return controller.updatePair((pair) => pair.selectSide(side));
}

// An unpaired run has no verdict, so it is flagged on the side that its return puts it on.
function submitVeto(event) {
  if (isUnpaired) submitDecision("flag", controller.pair.article.dataset.returnSide, event);
  else if (unit === "pair") submitDecision("veto", undefined, event);
}

// Keyed by the `data-do` attribute of the element that triggers the command.
const COMMANDS = {
  keep: (event) => (unit === "pair" ? submitDecision("keep", undefined, event) : submitDecision("approve", "chosen", event)),
  veto: submitVeto,
  "flag-chosen": (event) => submitDecision("flag", "chosen", event),
  "flag-rejected": (event) => unit === "run" || submitDecision("flag", "rejected", event),
  clear: () => clearDecision("clear"),
  unflag: ({ target }) => clearDecision("unflag", target.closest("[data-slot]").dataset.slot),
  "clear-displayed": clearDisplayedDecision,
  undo: undoDecision,
  ...Object.fromEntries(REASON_KEYS.map((key) => [`reason-${key}`, () => setPresetReason(key - 1)])),
  "write-reason": editReason,
  note: () => editNote(controller.pair.side, controller.pair.displayedStep),
  mask: toggleMask,
  "mark-error": toggleErrorMark,
  correct: openCorrectionDialog,
  next: () => controller.showNextRow(),
  previous: () => (getOpenDialog()?.close(), controller.showPreviousRow()),
  "first-unsettled": showFirstUnsettledRow,
  "next-step": () => moveStep(1),
  "previous-step": () => moveStep(-1),
  "first-step": () => moveStep(-Infinity),
  "last-step": () => moveStep(Infinity),
  divergence: () => updateInStepsView((pair) => pair.selectInitialColumn()),
  chosen: () => selectSide("chosen"),
  rejected: () => selectSide("rejected"),
  "other-side": () => selectSide(controller.pair.side === "chosen" ? "rejected" : "chosen"),
  unlink: () => controller.updatePair((pair) => pair.toggleLink()),
  unfold: () => controller.updatePair((pair) => pair.article.classList.toggle("unfolded")),
  steps: () => updateInStepsView(),
  endings: () => toggleView("endings"),
  sheet: () => toggleView("sheet"),
  expand: toggleFullText,
  "page-down": ({ shiftKey }) => controller.pair.scrollText(shiftKey ? -1 : 1),
  "page-up": () => controller.pair.scrollText(-1),
  zoom: openZoom,
  "zoom-in": () => zoomBy(ZOOM_FACTOR),
  "zoom-out": () => zoomBy(1 / ZOOM_FACTOR),
  "zoom-fit": fitToViewport,
  "pan-up": () => panBy(0, PAN_PIXELS),
  "pan-down": () => panBy(0, -PAN_PIXELS),
  highlight: toggleHighlight,
  "model-view": openModelView,
  details: openDetails,
  task: () => controller.pair.article.querySelector("[data-task]").click(),
  help: () => document.getElementById("help").showModal(),
  close: () => getOpenDialog().close(),
};

const STEP_SHORTCUTS = { ArrowRight: "next-step", ArrowLeft: "previous-step" };
const LAST_DECISION_SHORTCUTS = { u: "undo", w: "write-reason", k: "previous", ...Object.fromEntries(REASON_KEYS.map((key) => [key, `reason-${key}`])) };
// Keyed by the id of the open dialog.
const SHORTCUTS = {
  none: {
    ...STEP_SHORTCUTS,
    ...LAST_DECISION_SHORTCUTS,
    ...{ a: "keep", v: "veto", f: "flag-chosen", r: "flag-rejected", n: "note", j: "next", t: "task" },
    ...{ b: "mask", g: "mark-error", p: "correct" },
    ...{ Home: "first-step", End: "last-step", d: "divergence", ArrowUp: "chosen", ArrowDown: "rejected", l: "unlink", x: "unfold" },
    ...{ Backspace: "clear-displayed", Delete: "clear-displayed", PageDown: "page-down", " ": "page-down", PageUp: "page-up" },
    ...{ o: "expand", e: "endings", c: "sheet", z: "zoom", m: "model-view", i: "details", "?": "help", Escape: "steps" },
  },
  zoom: { ...STEP_SHORTCUTS, "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "zoom-fit", ArrowUp: "pan-up", ArrowDown: "pan-down", s: "other-side", h: "highlight", p: "correct", z: "close" },
  inspector: { ...STEP_SHORTCUTS, s: "other-side", m: "close", i: "close" },
  help: { "?": "close" },
  "queue-end": LAST_DECISION_SHORTCUTS,
};
const REPEATABLE_COMMANDS = new Set(["next", "previous", "next-step", "previous-step", "zoom-in", "zoom-out", "pan-up", "pan-down", "page-up", "page-down"]);
// The second click of a double click would apply these to another pair or decision.
const SINGLE_CLICK_COMMANDS = new Set(["keep", "veto", "flag-chosen", "flag-rejected", "undo", "clear", "unflag", "mask", "mark-error"]);

async function runCommand(command, event) {
  try {
    await COMMANDS[command](event);
  } catch (error) {
    showNotice(error.message);
  }
}

function isKeyForControl(event) {
  if (event.key === " " && event.target.closest?.("button, select")) return true;
  if ([" ", "PageUp", "PageDown"].includes(event.key) && event.target.closest?.(".differences")) return true;
  // The queue menu retains the focus after it closes. `:is` ignores `:open` in a browser that lacks it.
  return event.target.id === "queue-kind" ? event.target.matches(":is(:open)") : isTyping(event);
}

document.addEventListener("keydown", (event) => {
  // Shift is allowed for symbols, which some keyboard layouts require it for. Caps Lock is ignored.
  const isSymbol = event.key.length === 1 && !/\p{L}/u.test(event.key);
  if (isKeyForControl(event) || event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && !isSymbol)) return;
  const shortcuts = SHORTCUTS[document.querySelector("#writing[open]")?.id ?? getOpenDialog()?.id ?? "none"];
  const command = shortcuts?.[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  if (!command) return;
  event.preventDefault();
  if (!event.repeat || REPEATABLE_COMMANDS.has(command)) runCommand(command, event);
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const isBackdropClick = target.matches("dialog:not(#zoom, #writing, #correction)");
  if (isBackdropClick || target.closest("[data-close]")) return target.closest("dialog").close();
  const stepLink = target.closest("[data-go-step]")?.dataset;
  const step = target.closest(".step[data-step]:not(.current)")?.dataset;
  const side = target.closest("[data-side]")?.dataset.side;
  if (stepLink) event.preventDefault();
  if (target.matches(".iteration-count")) COMMANDS.unfold();
  else if (stepLink) updateInStepsView((pair) => pair.selectStep(stepLink.goSide, Number(stepLink.goStep)));
  else if (step) controller.updatePair((pair) => pair.selectStep(step.side, Number(step.step)));
  else if (side) selectSide(side);
  const command = target.closest("[data-do]")?.dataset.do;
  if (command && !(event.detail > 1 && SINGLE_CLICK_COMMANDS.has(command))) runCommand(command, event);
});

// Reload a partial queue when the dataset's import finishes.
document.addEventListener("htmx:after:swap", async () => {
  if (controller.queue.isComplete !== false || !document.querySelector("[data-import-ended]")) return;
  await controller.queue.loadRows();
  await controller.refreshProgress();
});

controller.start().catch((error) => showNotice(error.message));
