// Behaviour shared by all pages: theme switch, local times, data-api controls, and polling for decisions.
import { UNREACHABLE_MESSAGE, requestJson, clearNotice, connection, describeHttpFailure, showNotice, root } from "./server.js";

const POLL_INTERVAL_MS = 2000;

// data-api="METHOD /path", with an optional data-confirm. On success it navigates to data-then, or else
// dispatches "refresh" and confirms in the form's <output>.
async function callApi(source, body) {
  if (source.dataset.confirm && !confirm(source.dataset.confirm)) return;
  try {
    const result = await requestJson(...source.dataset.api.split(" "), body);
    const nextPath = source.dataset.then?.replace(/\{(\w+)\}/g, (_, key) => encodeURIComponent(result[key]));
    if (nextPath) return location.assign(root + nextPath);
    source.querySelector("output")?.replaceChildren("Saved.");
    document.body.dispatchEvent(new Event("refresh"));
  } catch (error) {
    showNotice(error.message);
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const current = document.documentElement.dataset.theme ?? system;
  localStorage.theme = document.documentElement.dataset.theme = current === "dark" ? "light" : "dark";
}

const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function showLocalTimes() {
  for (const time of document.querySelectorAll("time[datetime]")) time.textContent = timeFormat.format(new Date(time.dateTime));
}

export function isTyping(event) {
  const inField = event.target.closest?.("input, textarea, select, [contenteditable]");
  // keyCode 229 marks a key that an input method editor consumed.
  return Boolean(inField) || event.isComposing || event.keyCode === 229;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-api]");
  if (button) callApi(button);
  if (target.closest("[data-switch-theme]")) switchTheme();
  if (target.closest("[data-dismiss]")) clearNotice();
  if (target.closest("[data-back]")) history.back();
});

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  callApi(event.target, Object.fromEntries(new FormData(event.target)));
});

// A form's confirmation and errors describe its previous values.
document.addEventListener("input", ({ target }) => {
  const { form } = target;
  if (!form) return;
  for (const message of form.querySelectorAll("[data-api] output, .error-text[role=alert]")) message.replaceChildren();
  if (form.role === "search") document.querySelector("#results > [role=alert]")?.remove();
  // On the review screen, which is not a `.page`, a notice may report an unsaved decision.
  if (form.closest(".page")) clearNotice();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isUnmodifiedKey = !(event.ctrlKey || event.metaKey || event.altKey) && !document.querySelector("dialog[open]");
  if (event.key === "/" && search && isUnmodifiedKey && !isTyping(event)) {
    event.preventDefault();
    search.select();
    search.focus();
  } else if (event.key === "Escape" && event.target === search && !event.isComposing) {
    event.preventDefault();
    search.blur();
  }
});

// Only the connection notice is cleared: another may report an unsaved decision.
function handleReconnection() {
  connection.lost = false;
  if (document.querySelector(".notice span")?.textContent === UNREACHABLE_MESSAGE) clearNotice();
  document.body.dispatchEvent(new Event("reconnected"));
}

// Dispatches "decided" when the latest decision id changes, also after a decision by a colleague or the CLI.
async function pollDecisions(latestId) {
  // A tab that opens in the background must still fetch the initial id.
  if (!document.hidden || latestId === undefined) {
    const response = await requestJson("GET", "/api/latest-decision").catch(() => null);
    if (response && connection.lost) handleReconnection();
    const id = response ? response.id : latestId;
    if (latestId !== undefined && id !== latestId) document.body.dispatchEvent(new Event("decided"));
    latestId = id;
  }
  setTimeout(pollDecisions, POLL_INTERVAL_MS, latestId);
}

pollDecisions();
document.addEventListener("htmx:after:swap", showLocalTimes);
// Without a reset, selecting the same file again after correcting it would fire no change event.
document.addEventListener("htmx:before:request", ({ target }) => {
  // The target is the document if the requesting element was already swapped out.
  if (!target.matches?.("form[data-resets]")) return;
  target.reset();
  clearNotice();
});
document.addEventListener("htmx:error", ({ detail }) => {
  if (detail.error instanceof TypeError) showNotice(describeHttpFailure(0));
});
// Do not swap a proxy's or an unhandled error's page into this page.
document.addEventListener("htmx:before:response", (event) => {
  const { status, headers } = event.detail.ctx.response;
  if (status < 500 || headers.has("HX-Retarget")) return;
  event.preventDefault();
  showNotice(describeHttpFailure(status));
});
showLocalTimes();
