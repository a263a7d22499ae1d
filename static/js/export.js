// The export form. Its values are saved in sessionStorage, so that they survive a reload and the rules of successive links accumulate.
import { clearNotice, fetchFragment, showNotice } from "./server.js";

const PARTIAL_REFRESH_INTERVAL_MS = 4000;

const getElement = (id) => document.getElementById(id);
const form = getElement("export");
const pageUrl = `/datasets/${encodeURIComponent(form.dataset.dataset)}/export`;
const optionsKey = `${pageUrl}#options`;
const refreshPreview = () => getElement("preview").dispatchEvent(new Event("recount"));

function readRules() {
  const fields = [...getElement("rules").querySelectorAll("[name]")].filter((field) => (field.type === "checkbox" ? field.checked : field.value));
  return fields.map((field) => [field.name, field.value]);
}

function saveRules() {
  sessionStorage[pageUrl] = JSON.stringify(readRules());
}

const listOptionFields = () => [...form.querySelectorAll("[name]:not(#rules *)")];
const getValueProperty = (field) => (field.type === "checkbox" ? "checked" : "value");

function saveOptions() {
  sessionStorage[optionsKey] = JSON.stringify(Object.fromEntries(listOptionFields().map((field) => [field.name, field[getValueProperty(field)]])));
}

function restoreOptions() {
  const values = JSON.parse(sessionStorage[optionsKey] ?? "{}");
  for (const field of listOptionFields()) if (field.name in values) field[getValueProperty(field)] = values[field.name];
}

async function loadRules(entries) {
  const body = new FormData();
  for (const entry of [["where", ""], ...entries]) body.append(...entry);
  try {
    const fragment = await fetchFragment(`${pageUrl}/rules`, body);
    getElement("rules").replaceWith(fragment);
    clearNotice();
  } catch (error) {
    showNotice(error.message);
  }
  getElement("restored-rules").hidden = true;
  saveRules();
  refreshPreview();
}

async function restoreForm() {
  if (new URLSearchParams(location.search).has("fresh")) for (const key of [pageUrl, optionsKey]) sessionStorage.removeItem(key);
  restoreOptions();
  const savedRules = JSON.parse(sessionStorage[pageUrl] ?? "[]");
  if (savedRules.length) {
    await loadRules([...savedRules, ...readRules()]);
    getElement("restored-rules").hidden = false;
  } else {
    saveRules();
    refreshPreview();
  }
  // Remove the query string, or a reload would restore rules that the user has since removed.
  history.replaceState(history.state, "", location.pathname);
}

form.addEventListener("input", saveRules);
form.addEventListener("input", saveOptions);
// Enter in a field neither starts an export nor downloads the recipe.
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", async ({ target }) => {
  if (target.dataset.adds && target.value) {
    await loadRules([...readRules(), [target.dataset.adds, target.value]]);
    form.querySelector(`[data-adds="${target.dataset.adds}"]`)?.focus();
  } else if (target === getElement("recipe-file") && target.files.length) {
    await loadRules([["file", target.files[0]]]);
    target.value = "";
  } else if (target === getElement("prompt-file") && target.files.length) {
    form.elements.system_prompt.value = await target.files[0].text();
    target.value = "";
    saveOptions();
    refreshPreview();
  }
});
// The counts do not depend on `tokenizer`, and an incomplete path would be rejected.
getElement("preview").addEventListener("htmx:config:request", ({ detail }) => detail.ctx.request.body.delete("tokenizer"));
getElement("preview").addEventListener("htmx:after:swap", () => {
  getElement("start")?.toggleAttribute("disabled", Boolean(getElement("preview").querySelector("[data-nothing]")));
});
getElement("clear").addEventListener("click", () => loadRules([]));
getElement("download").addEventListener("click", () => {
  const alert = getElement("preview").querySelector("[role=alert]");
  if (alert) showNotice(alert.textContent);
  else form.submit();
});
// Skip while a preview request is in flight: restarting it each interval could prevent it from finishing.
setInterval(() => document.querySelector("#preview:not(.htmx-request) [data-partial]") && !document.hidden && refreshPreview(), PARTIAL_REFRESH_INTERVAL_MS);
// Runs after htmx, which also initializes in a timeout.
setTimeout(restoreForm);
