// Saves decisions, reasons and notes, and undoes them. The queue advances only after the server confirms the save.
import { clearNotice, createElement, generateId, requestJson, showNotice } from "../server.js";
import { controller } from "./controller.js";
import { openTextDialog } from "./text_dialog.js";

// After an automatic advance, a decision is ignored within DEBOUNCE_MS of the previous key press
// or within MIN_DISPLAY_MS of painting the pair.
const DEBOUNCE_MS = 250;
const MIN_DISPLAY_MS = 120;
const TIMEOUT_MS = 15000;
const ACTION_LABELS = { keep: "Kept", veto: "Vetoed", flag: "Flagged", approve: "Approved", clear: "Cleared", unflag: "Cleared", note: "Noted" };
const STEP_ACTION_LABELS = { mask: "Masked", unmask: "Unmasked", mark_error: "Marked the error at", unmark_error: "Cleared the error mark at" };
const UNDONE_ACTION_LABELS = { mark_error: "error mark", unmark_error: "clearing of the error mark" };

const presetReasons = JSON.parse(document.getElementById("stage").dataset.presets);
let saveQueue = Promise.resolve();
// Pairs that a pending decision or undo is about to replace on the screen.
const pendingPairs = new Set();
let lastPressTime = -Infinity;
// The pair of the last decision, which the queue advances from.
let decidedPair = null;
// The `{ request, result }` that a reason applies to.
let lastDecision = null;

export function submitDecision(action, side, event) {
  const { pair, paintTime } = controller;
  const isAutoAdvanced = decidedPair !== null && decidedPair !== pair;
  const isBounce = isAutoAdvanced && event.timeStamp - lastPressTime < DEBOUNCE_MS;
  const isDisplayed = paintTime !== null && event.timeStamp >= paintTime + (isAutoAdvanced ? MIN_DISPLAY_MS : 0);
  lastPressTime = event.timeStamp;
  if (pendingPairs.has(pair) || isBounce || !isDisplayed) return;
  decidedPair = pair;
  enqueueNavigatingSave(async () => {
    // A queue without unsettled rows, such as `is:vetoed`, is being reviewed again, so no row is skipped.
    const isRepeatedReview = !controller.queue.unsettledRows.length;
    await saveDecision({ action, side, row: pair.row, identity: pair.identity });
    // A decision that applies to other rows may settle the next one.
    if (lastDecision.result.reaches > 1) await controller.refreshProgress().catch(() => {});
    if (controller.pair === pair && controller.paintTime !== null) {
      await (isRepeatedReview ? controller.showNextRow() : controller.showNextUnsettledRow());
    }
    refreshPage({ includeStatus: controller.pair === pair });
    showResultNotices();
  }, `Row ${pair.row} stays undecided.`);
}

// False while the displayed pair is being replaced.
export function isPairDecidable() {
  return controller.paintTime !== null && !pendingPairs.has(controller.pair);
}

export const waitForSaves = () => saveQueue;

// Resolves once `pair` shows the decision.
export async function saveStepDecision(request, pair) {
  await saveDecision(request);
  showResultNotices();
  await controller.refreshStatus(pair).catch((error) => showNotice(error.message));
}

export function clearDecision(action, side, { row, identity } = controller.pair) {
  enqueueSave(async () => {
    await saveDecision({ action, side, row, identity });
    refreshPage();
    showResultNotices();
  }, "Nothing was cleared.");
}

// Clears the curator's verdict, else their decision on the active side, else on the other side.
export async function clearDisplayedDecision() {
  const { pair } = controller;
  if (!isPairDecidable()) return;
  await saveQueue;
  await controller.refreshStatus(pair);
  const selectors = ["[data-do=clear]", `[data-slot=${pair.side}] [data-do=unflag]`, "[data-do=unflag]"];
  const button = selectors.map((selector) => pair.article.querySelector(selector)).find(Boolean);
  if (!button) showNotice(`You have no decision on row ${pair.row} to clear.`);
  else clearDecision(button.dataset.do, button.dataset.do === "unflag" ? button.closest("[data-slot]").dataset.slot : undefined, pair);
}

export function setPresetReason(index) {
  enqueueSave(async () => {
    const reason = getPresetReasons(lastDecision?.request)[index];
    if (reason) await saveReason(reason);
  }, "The decision stands without the reason.");
}

export async function editReason() {
  await saveQueue;
  if (!getPresetReasons(lastDecision?.request).length) return;
  openTextDialog(`Why? ${describeDecision(lastDecision)}`, lastDecision.request.reason ?? "", saveReason);
}

export function editNote(side, step) {
  if (step < 0) return;
  const { row, identity, article } = controller.pair;
  const existingNote = article.querySelector(`.note[data-editable][data-go-side=${side}][data-go-step="${step}"]`);
  openTextDialog(`Note on step ${step + 1}${controller.isUnpaired ? "" : ` of the ${side} run`} of row ${row}`, existingNote?.title ?? "", async (reason) => {
    if (reason.trim() || existingNote) await saveDecision({ action: "note", side, step, reason, row, identity });
    refreshPage();
  });
}

export function undoDecision() {
  enqueueNavigatingSave(async () => {
    const result = await postDecision({ action: "undo" });
    lastDecision = null;
    const row = controller.isUnpaired ? await findUnpairedRow(result.identity) : result.row;
    const hasRow = row !== null;
    const action = controller.isUnpaired && result.undid === "approve" ? "keep" : (UNDONE_ACTION_LABELS[result.undid] ?? result.undid);
    renderLastDecision(`Undid the ${action} of ${hasRow ? `row ${row}` : `${result.subjects} in ${result.dataset}`}`);
    document.getElementById("queue-end").close();
    if (hasRow && row !== controller.pair.row) await controller.showRow(row);
    decidedPair = null;
    refreshPage();
  }, "Nothing was undone.");
}

// A decision on an unpaired run stores its identity, but no row.
async function findUnpairedRow(identity) {
  if (!identity) return null;
  const { rows } = await requestJson("GET", `/api${controller.datasetPath}/queue?q=run_id:${identity}`);
  if (rows.includes(controller.pair.row)) return controller.pair.row;
  return rows.find((row) => controller.queue.rows.includes(row)) ?? rows[0] ?? null;
}

// Tasks run sequentially, so a reason or undo that is typed during a save applies to that decision.
export function enqueueSave(task, failureMessage) {
  saveQueue = saveQueue
    .then(task)
    .catch((error) => {
      lastDecision = null;
      renderLastDecision("");
      document.getElementById("queue-end").close();
      showNotice(`Not saved. ${failureMessage} ${error.message}`);
    });
}

// Until `task` ends, a decision on the displayed pair is ignored, because it is meant for the pair that `task` shows.
function enqueueNavigatingSave(task, failureMessage) {
  const { pair } = controller;
  pendingPairs.add(pair);
  enqueueSave(() => task().finally(() => pendingPairs.delete(pair)), failureMessage);
}

async function postDecision(request) {
  const body = { ...request, request_id: generateId() };
  const sendRequest = () => requestJson("POST", `/api${controller.datasetPath}/decisions`, body, AbortSignal.timeout(TIMEOUT_MS));
  // Retry once after a network error (status 0). `request_id` makes the retry idempotent.
  const result = await sendRequest().catch((error) => (error.status === 0 ? sendRequest() : Promise.reject(error)));
  clearNotice();
  return result;
}

async function saveDecision(request) {
  lastDecision = { request, result: await postDecision(request) };
  const reasons = getPresetReasons(request);
  const buttons = reasons.map((reason, index) => createShortcutButton(index + 1, reason, `reason-${index + 1}`, reason === request.reason));
  const hasCustomReason = Boolean(request.reason) && !reasons.includes(request.reason);
  if (buttons.length) buttons.push(createShortcutButton("w", "Write", "write-reason", hasCustomReason));
  renderLastDecision(describeDecision(lastDecision), buttons);
}

async function saveReason(reason) {
  await saveDecision({ ...lastDecision.request, reason, undoes: lastDecision.result.id });
  refreshPage();
}

// Call after navigation, because `showRow` clears the notice.
function showResultNotices() {
  if (lastDecision.result.notices.length) showNotice(lastDecision.result.notices.join(" "));
}

function refreshPage({ includeStatus = true } = {}) {
  Promise.all([includeStatus && controller.refreshStatus(), controller.refreshProgress()]).catch((error) => showNotice(error.message));
}

function getPresetReasons(request) {
  return presetReasons[request?.action === "flag" && request.side === "rejected" ? "flag_rejected" : request?.action] ?? [];
}

function describeDecision({ request, result }) {
  if (request.action in STEP_ACTION_LABELS && !result.skipped) return describeStepDecision(request, result);
  if (controller.isUnpaired && !result.skipped) return describeUnpairedDecision(request);
  const subject = request.side && !controller.isUnpaired ? `${request.side} of row ${request.row}` : `row ${request.row}`;
  if (result.skipped) return `Nothing of yours to clear on ${subject}`;
  return `${ACTION_LABELS[request.action]} ${subject}${result.reaches > 1 && request.action !== "note" ? ` (${result.reaches} pairs)` : ""}`;
}

function describeStepDecision({ action, side, step, row }, { response, reaches }) {
  const subject = `step ${step + 1} of ${controller.isUnpaired ? "" : `the ${side} run of `}row ${row}`;
  return `${response ? "Corrected" : STEP_ACTION_LABELS[action]} ${subject}${reaches > 1 ? ` (${reaches} pairs)` : ""}`;
}

function describeUnpairedDecision({ action, side, row }) {
  if (action === "flag") return `Flagged row ${row} as ${side === "chosen" ? "bad" : "fine"}`;
  return `${ACTION_LABELS[action === "approve" ? "keep" : action]} row ${row}`;
}

function createShortcutButton(key, label, command, isPressed) {
  const button = createElement("button", { type: "button", className: "quiet", ariaPressed: isPressed }, createElement("kbd", {}, key), label);
  button.dataset.do = command;
  return button;
}

function renderLastDecision(text, buttons = []) {
  for (const container of document.querySelectorAll("#last-decision, [data-last-decision]")) {
    const clones = buttons.map((button) => button.cloneNode(true));
    container.replaceChildren(createElement("div", { className: "last-decision" }, createElement("b", {}, text), ...clones));
  }
}
