// Saves a task list from an uploaded file or pasted text.
import { requestJson, putFile } from "./server.js";

const form = document.getElementById("new-list");
const statusElement = document.getElementById("saved");

async function saveTaskList() {
  const { name, file, column, ids } = form.elements;
  if (file.files.length && ids.value.trim()) throw new Error("Give a file or paste the ids, not both.");
  if (/[/\\]|^[. ]*$/.test(name.value)) throw new Error("Give the list a name without slashes.");
  const path = `${encodeURIComponent(form.dataset.dataset)}/task-lists/${encodeURIComponent(name.value.trim())}`;
  const taskLists = await requestJson("GET", `/api/datasets/${encodeURIComponent(form.dataset.dataset)}/task-lists`);
  const existing = taskLists.find((list) => list.name.toLowerCase() === name.value.trim().toLowerCase());
  if (existing && !confirm(`Replace the list ${existing.name} and its ${existing.task_ids.length} ids?`)) return "Not saved.";
  const query = new URLSearchParams({ column: column.value });
  const response = await putFile(`/api/datasets/${path}?${query}`, file.files[0] ?? ids.value);
  form.reset();
  document.body.dispatchEvent(new Event("refresh"));
  const skipped = response.skipped.length ? ` Skipped, with no task id: ${response.skipped.slice(0, 10).join(" · ")}` : "";
  return `Saved ${response.name}.${skipped}`;
}

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [text, hasFailed] = await saveTaskList().then((text) => [text, false], (error) => [error.message, true]);
  statusElement.textContent = text;
  statusElement.classList.toggle("error-text", hasFailed);
});

form?.elements.file.addEventListener("change", ({ target }) => {
  form.elements.name.value ||= target.files[0]?.name.replace(/\.\w+$/, "") ?? "";
});

form?.addEventListener("input", () => statusElement.replaceChildren());
