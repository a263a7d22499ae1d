// Renders the queue's progress, the pressed state of the view buttons, and the end-of-queue dialog.
import { controller } from "./controller.js";

const queueEndDialog = document.getElementById("queue-end");
const unitLabel = { pair: "pairs", run: "chosen runs", unpaired: "runs" }[controller.unit];
const formatNumber = (number) => number.toLocaleString("en");

function renderProgress() {
  const { rows, unsettledRows, isComplete } = controller.queue;
  if (isComplete === undefined) return;
  const settledCount = rows.length - unsettledRows.length;
  const position = rows.indexOf(controller.pair.row) + 1;
  const positionLabel = position ? `${formatNumber(position)} of ${formatNumber(rows.length)}${isComplete ? "" : "+"}` : "Not in the queue";
  document.getElementById("progress").textContent = `${positionLabel} · ${formatNumber(unsettledRows.length)} left`;
  Object.assign(document.getElementById("progress-bar"), { max: rows.length || 1, value: settledCount });
  queueEndDialog.querySelector("[data-summary]").textContent = unsettledRows.length
    ? `${formatNumber(settledCount)} of its ${formatNumber(rows.length)} ${unitLabel} are decided.`
    : "Everything in it is decided.";
  queueEndDialog.querySelector("[data-do=first-unsettled]").hidden = !unsettledRows.length;
}

function renderViewButtons() {
  const { view, isLinked, isUnfolded } = controller.pair;
  const pressedStates = { endings: view === "endings", sheet: view === "sheet", unlink: !isLinked, unfold: isUnfolded };
  for (const [command, isPressed] of Object.entries(pressedStates)) {
    document.querySelector(`button[data-do=${command}]`)?.setAttribute("aria-pressed", isPressed);
  }
}

export function showFirstUnsettledRow() {
  queueEndDialog.close();
  controller.showRow(controller.queue.unsettledRows[0]);
}

controller.addEventListener("progresschange", renderProgress);
controller.addEventListener("pairchange", renderViewButtons);
controller.addEventListener("queueend", () => queueEndDialog.showModal());
document.getElementById("queue-kind").addEventListener("change", ({ target }) => target.value && location.assign(target.value));
