// Uploads files under one id, and deletes an upload that will not be imported.
import { requestJson, describeHttpFailure, root } from "./server.js";

// Rollouts are thousands of small files.
const MAX_CONCURRENT_UPLOADS = 4;

// Uses XMLHttpRequest because fetch has no upload progress event.
function uploadFile(id, { file, path }, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const abortRequest = () => request.abort();
    signal.throwIfAborted();
    signal.addEventListener("abort", abortRequest);
    request.open("PUT", `${root}/api/uploads/${id}/${path.split("/").map(encodeURIComponent).join("/")}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    request.onload = () => (request.status < 300 ? resolve() : reject(new Error(request.response?.detail ?? describeHttpFailure(request.status))));
    request.onerror = () => reject(new Error(`${path} could not be sent. Check the connection and press Import again. For a directory, use “Choose a directory”.`));
    request.onabort = () => reject(signal.reason);
    request.onloadend = () => signal.removeEventListener("abort", abortRequest);
    request.send(file);
  });
}

// `onProgress` receives the total bytes sent. The first failure aborts `controller`, and with it the other files.
export async function uploadFiles(id, entries, onProgress, controller) {
  let sentBytes = 0;
  const pendingEntries = entries.values();
  async function sendPendingFiles() {
    for (const entry of pendingEntries) {
      let previousBytes = 0;
      await uploadFile(id, entry, (loaded) => {
        onProgress((sentBytes += loaded - previousBytes));
        previousBytes = loaded;
      }, controller.signal);
    }
  }
  await Promise.all(Array.from({ length: MAX_CONCURRENT_UPLOADS }, () => sendPendingFiles().catch((error) => controller.abort(error))));
  controller.signal.throwIfAborted();
}

// Retries after a lost connection. If the page is closed by then, the server deletes the upload after a day.
export async function deleteUpload(id) {
  await requestJson("DELETE", `/api/uploads/${id}`).catch(() => {
    document.body.addEventListener("reconnected", () => deleteUpload(id), { once: true });
  });
}

export function deleteUploadOnExit(id, signal) {
  addEventListener("pagehide", () => fetch(`${root}/api/uploads/${id}`, { method: "DELETE", keepalive: true }), { signal });
}
