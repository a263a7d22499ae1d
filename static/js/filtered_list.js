// The pair list and step list pages. The URL's query string holds the filter, the sort key and the page number.
import { requestJson, fetchFragment, showNotice, generateId } from "./server.js";
import { loadThumbnails } from "./thumbnails.js";

const DEBOUNCE_MS = 180;
const POLL_INTERVAL_MS = 1500;

const getElement = (id) => document.getElementById(id);
const searchForm = getElement("search");
const filterInput = searchForm.elements.q;
const datasetPath = `/datasets/${encodeURIComponent(searchForm.dataset.dataset)}`;
const { listPath, bulkPath } = searchForm.dataset;
const loadResultThumbnails = () => loadThumbnails(getElement("results").querySelectorAll("img[data-src]"));
const getQueryParameter = (name) => new URLSearchParams(location.search).get(name) ?? "";

let latestRequestId = 0;
let isLoading = false;
let debounceTimer;
// Consecutive keystrokes share one history entry.
let isTyping = false;
let lastDecisionId;

function showError(message, correctionLink) {
  getElement("filter-error").textContent = message;
  if (correctionLink) getElement("filter-error").append(" ", correctionLink);
  filterInput.ariaInvalid = String(Boolean(message));
  // The results no longer match the filter input, so decisions on them are disabled.
  getElement("results").inert = Boolean(message);
}

function replaceResults(results) {
  const focused = document.activeElement;
  const focusSelector = getElement("results").contains(focused) && (focused.id ? `#${focused.id}` : `a[title="${CSS.escape(focused.title)}"]`);
  const openDetailsIds = [...getElement("results").querySelectorAll("details[open]")].map((details) => details.id);
  getElement("results").replaceWith(results);
  loadResultThumbnails();
  for (const id of openDetailsIds) getElement(id)?.setAttribute("open", "");
  if (focusSelector) getElement("results").querySelector(focusSelector)?.focus({ preventScroll: true });
}

async function loadResults(query, trigger) {
  const requestId = ++latestRequestId;
  isLoading = true;
  const response = await fetchFragment(`${datasetPath}${listPath}${query}`).catch((error) => error);
  if (requestId !== latestRequestId) return;
  isLoading = false;
  if (response instanceof Error) return showError(response.message, response.fragment?.querySelector(".correction"));
  replaceResults(response);
  showError("");
  if (query === location.search) return;
  // htmx reloads the page on Back and Forward, for entries marked as its own.
  history[trigger === "typing" && isTyping ? "replaceState" : "pushState"]({ htmx: true }, "", location.pathname + query);
  isTyping = trigger === "typing";
}

function applyFilter(text) {
  clearTimeout(debounceTimer);
  const query = String(new URLSearchParams(Object.entries({ q: text.trim(), sort: getQueryParameter("sort") }).filter(([, value]) => value)));
  return loadResults(query && `?${query}`, "typing");
}

function refreshResults() {
  if (!isLoading && filterInput.value.trim() === getQueryParameter("q").trim()) loadResults(location.search);
}

filterInput.addEventListener("input", (event) => {
  clearTimeout(debounceTimer);
  // A trailing field without a value is incomplete input, not an error.
  if (!event.isComposing) debounceTimer = setTimeout(applyFilter, DEBOUNCE_MS, filterInput.value.replace(/[-!]?(?:[\w.]+ *[:：<>=!]+ *|\w*field\.[\w.]*)$/, ""));
});
filterInput.addEventListener("compositionend", () => applyFilter(filterInput.value));
searchForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  await applyFilter(filterInput.value);
  isTyping = false;
});

function followLink(event, link) {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  clearTimeout(debounceTimer);
  filterInput.value = new URLSearchParams(link.search).get("q") ?? "";
  loadResults(link.search, "link").then(() => link.closest(".pager") && scrollTo(0, 0));
}

async function openBulkDialog(action) {
  const form = await fetchFragment(`${datasetPath}${bulkPath}?${new URLSearchParams({ action, q: getQueryParameter("q") })}`);
  getElement("bulk").replaceChildren(form);
  getElement("bulk").dataset.request = generateId();
  getElement("bulk").showModal();
}

function showOutcome(message, decisionId) {
  lastDecisionId = decisionId;
  getElement("outcome").hidden = false;
  getElement("outcome").querySelector("span").textContent = message;
  getElement("outcome").querySelector("button").hidden = !decisionId;
}

async function undoLastDecision() {
  await requestJson("POST", `/api${datasetPath}/decisions`, { action: "undo", undoes: lastDecisionId, request_id: generateId() });
  showOutcome("Undone.");
  refreshResults();
}

function handleDialogSubmit(dialog, submitForm) {
  dialog?.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = event.target.querySelector(".primary");
    button.disabled = true;
    try {
      await submitForm(event.target);
      dialog.close();
    } catch (error) {
      event.target.querySelector(".error-text").textContent = error.message;
    }
    button.disabled = false;
    refreshResults();
  });
}

handleDialogSubmit(getElement("bulk"), async ({ dataset: { action, where, expect, done }, elements }) => {
  const decision = { action, where, expect: Number(expect), reason: elements.reason.value, request_id: getElement("bulk").dataset.request };
  showOutcome(done, (await requestJson("POST", `/api${datasetPath}/decisions`, decision)).id);
});
handleDialogSubmit(getElement("view"), async (form) => {
  const viewName = form.elements.name.value.trim().toLowerCase();
  const existing = (await requestJson("GET", "/api/views")).find(({ name }) => name.toLowerCase() === viewName);
  if (existing && !confirm(`Replace the view ${existing.name} (${existing.filter || "all pairs"})?`)) return;
  await requestJson("POST", `/api${datasetPath}/views`, { name: form.elements.name.value, filter: getQueryParameter("q"), sort: getQueryParameter("sort") });
  form.reset();
  form.querySelector(".error-text").textContent = "";
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const link = target.closest("#results a, .correction");
  const onError = (error) => showNotice(error.message);
  if (link?.pathname === location.pathname) followLink(event, link);
  if (target.dataset.bulk) openBulkDialog(target.dataset.bulk).catch(onError);
  if (target.matches("[data-undo]") && event.detail < 2) undoLastDecision().catch(onError);
  if (target.matches("[data-close]")) target.closest("dialog").close();
  if (target.id === "save-view") getElement("view").showModal();
});

for (const name of ["refresh", "decided"]) document.body.addEventListener(name, refreshResults);
document.body.addEventListener("reconnected", () => getElement("results").inert && applyFilter(filterInput.value));
setInterval(() => "growing" in getElement("results").dataset && !document.hidden && refreshResults(), POLL_INTERVAL_MS);
// After Back from the review page, the browser's cached page predates the decisions made there.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward") refreshResults();
});
history.replaceState({ htmx: true }, "");
loadResultThumbnails();
