// The import form: selecting or dropping files, uploading them with progress, and starting the import.
import { requestJson, clearNotice, showNotice, generateId } from "./server.js";
import { deleteUpload, deleteUploadOnExit, uploadFiles } from "./uploads.js";

const form = document.getElementById("import");
const dropzone = form.querySelector(".dropzone");
const progressBar = form.querySelector("progress");
const uploadStatus = form.querySelector("[data-sending]");
const cancelButton = form.querySelector("[data-cancel]");
const JOB_POLL_INTERVAL_MS = 500;
let selectedFiles = [];

const countSelectedBytes = () => selectedFiles.reduce((sum, { file }) => sum + file.size, 0);

function formatBytes(bytes) {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6]].find(([, size]) => bytes >= size) ?? ["kB", 1e3];
  return `${(bytes / size).toFixed(1)} ${unit}`;
}

function selectFiles(files) {
  const getPath = (file) => file.webkitRelativePath || file.name;
  selectedFiles = [...files].filter((file) => !/(^|\/)\./.test(getPath(file))).map((file) => ({ file, path: getPath(file) }));
  const label = selectedFiles.length === 1 ? selectedFiles[0].path : `${selectedFiles.length} files`;
  form.querySelector("[data-picked]").textContent = selectedFiles.length ? `${label}, ${formatBytes(countSelectedBytes())}` : "";
}

// Returns the job, or null if the user declines to replace a dataset from another source.
async function startImport(request) {
  try {
    return await requestJson("POST", "/api/imports", { ...request, replace: false });
  } catch (error) {
    if (error.status !== 409) throw error;
    return confirm(`${error.message}\n\nReplace?`) ? requestJson("POST", "/api/imports", { ...request, replace: true }) : null;
  }
}

function showUploadProgress(sentBytes) {
  progressBar.value = sentBytes;
  uploadStatus.textContent = `Sending ${formatBytes(sentBytes)} of ${formatBytes(progressBar.max)}`;
}

async function uploadAndImport(fields) {
  await requestJson("POST", "/api/imports/validate", fields);
  const [id, transfer, exitListener] = [generateId(), new AbortController(), new AbortController()];
  Object.assign(progressBar, { hidden: false, value: 0, max: countSelectedBytes() || 1 });
  Object.assign(cancelButton, { hidden: false, onclick: () => transfer.abort() });
  deleteUploadOnExit(id, exitListener.signal);
  let job;
  try {
    await uploadFiles(id, selectedFiles, showUploadProgress, transfer).finally(() => {
      cancelButton.hidden = true;
      exitListener.abort();
    });
    job = await startImport({ ...fields, upload: id });
    return job;
  } finally {
    if (!job) await deleteUpload(id);
  }
}

// The form keeps its values until the import succeeds, so that a failed one can be corrected and repeated.
async function resetFormOnSuccess(job) {
  let isEdited = false;
  for (const type of ["input", "drop", "submit"]) form.addEventListener(type, () => (isEdited = true), { once: true });
  while (job?.state === "running" && !isEdited) {
    await new Promise((resolve) => setTimeout(resolve, JOB_POLL_INTERVAL_MS));
    job = await requestJson("GET", `/api/jobs/${job.id}`).catch(() => null);
  }
  if (job?.state !== "done" || isEdited) return;
  form.reset();
  selectFiles([]);
}

form.addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  selectFiles(target.files);
  // Otherwise, selecting the same file again after correcting it would fire no change event.
  target.value = "";
});
dropzone.addEventListener("dragleave", () => dropzone.classList.remove("over"));
for (const type of ["dragover", "drop"]) {
  dropzone.addEventListener(type, (event) => {
    event.preventDefault();
    dropzone.classList.toggle("over", type === "dragover");
    if (type === "drop") selectFiles(event.dataTransfer.files);
  });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => typeof value === "string" && value.trim()));
  if (Boolean(selectedFiles.length) === Boolean(fields.hub)) return showNotice("Choose files or type a Hub id: one of the two.");
  const button = form.querySelector(".primary");
  button.disabled = true;
  clearNotice();
  try {
    resetFormOnSuccess(await (selectedFiles.length ? uploadAndImport : startImport)(fields));
    document.body.dispatchEvent(new Event("refresh"));
    // The job's progress, error and Cancel button are above the list of datasets.
    scrollTo({ top: 0 });
  } catch (error) {
    if (error.name !== "AbortError") showNotice(error.message);
  }
  progressBar.hidden = true;
  uploadStatus.textContent = "";
  button.disabled = false;
});
