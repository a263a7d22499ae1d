// The fields page: imports a table, and pins fields as list columns.
import { createElement, putFile } from "./server.js";

// Read by web/field_columns.py.
const COOKIE_NAME = "field_columns";
const COOKIE_MAX_AGE_S = 365 * 24 * 3600;
const MAX_SHOWN_ID_COUNT = 500;

const { dataset: datasetName, path: datasetPath } = document.getElementById("fields").dataset;
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

async function importTable(file) {
  const { subject, matched, fields, notices, unmatched } = await putFile(`/api/datasets/${encodeURIComponent(datasetName)}/fields`, file);
  document.body.dispatchEvent(new Event("refresh"));
  const names = fields.map(({ name }) => name).join(", ");
  const elements = [createElement("p", { className: "banner" }, `Imported ${names} for ${formatCount(matched, subject)}.`)];
  elements.push(...notices.map((notice) => createElement("p", { className: "warning" }, notice)));
  if (unmatched.length) {
    const summary = createElement("summary", {}, `Skipped ${formatCount(unmatched.length, "unmatched id")}`);
    const ids = createElement("pre", {}, unmatched.slice(0, MAX_SHOWN_ID_COUNT).join("\n"), unmatched.length > MAX_SHOWN_ID_COUNT ? "\n…" : "");
    elements.push(createElement("details", { className: "warning", open: unmatched.length <= 5 }, summary, ids));
  }
  return elements;
}

function pinField(name, isPinned) {
  const cookie = document.cookie.split("; ").find((entry) => entry.startsWith(`${COOKIE_NAME}=`)) ?? "";
  const names = decodeURIComponent(cookie.slice(COOKIE_NAME.length + 1)).split(",").filter((other) => other && other !== name);
  const value = encodeURIComponent((isPinned ? [...names, name] : names).join(","));
  document.cookie = `${COOKIE_NAME}=${value}; path=${datasetPath}; max-age=${COOKIE_MAX_AGE_S}; samesite=lax`;
}

document.addEventListener("change", async ({ target }) => {
  if (target.dataset.pin) pinField(target.dataset.pin, target.checked);
  if (target.id !== "field-table" || !target.files.length) return;
  const result = document.getElementById("import-result");
  result.replaceChildren(`Importing ${target.files[0].name}…`);
  const showError = (error) => [createElement("p", { className: "banner bad" }, error.message)];
  result.replaceChildren(...(await importTable(target.files[0]).catch(showError)));
  target.value = "";
});
