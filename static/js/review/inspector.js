// The inspector dialog: a step's prompt and response (model view), or a pair's metadata and history (details).
import { showLocalTimes } from "../page.js";
import { createElement, fetchFragment, root } from "../server.js";
import { controller, unitQuery } from "./controller.js";

const dialog = document.getElementById("inspector");
const content = dialog.querySelector(".content");
// Maps the current pair to the content's path, relative to `controller.rowsPath`.
let getContentPath = null;
let latestRequest = null;

export function openModelView() {
  openInspector("What the model saw", ({ row, side, displayedStep }) => `/${row}/${side}/${displayedStep}`);
}

export function openDetails() {
  openInspector(`Row ${controller.pair.row}`, ({ row }) => `/${row}/details?${unitQuery}`);
}

function openInspector(title, getPath) {
  dialog.querySelector("[data-title]").textContent = title;
  getContentPath = getPath;
  content.replaceChildren();
  dialog.showModal();
  loadContent();
}

async function loadContent() {
  const request = (latestRequest = fetchFragment(controller.rowsPath + getContentPath(controller.pair)));
  try {
    const fragment = await request;
    if (request !== latestRequest) return;
    if (dialog.contains(document.activeElement)) content.focus();
    content.replaceChildren(fragment);
    htmx.process(content);
    showLocalTimes();
    const placeholder = content.querySelector("[data-load]");
    placeholder?.replaceChildren(await fetchFragment(placeholder.dataset.load.slice(root.length)));
  } catch (error) {
    if (request === latestRequest) content.replaceChildren(createElement("p", { className: "error-text" }, error.message));
  }
}

async function copyToClipboard(button) {
  const text = JSON.parse(button.dataset.copy);
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // `navigator.clipboard` requires a secure context, which plain HTTP to a remote host is not.
    document.addEventListener("copy", (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault()), { once: true });
    document.execCommand("copy");
  }
  button.textContent = button.textContent.replace(/^Copy/, "Copied");
}

controller.addEventListener("pairchange", () => dialog.open && loadContent());
content.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copyToClipboard(target));
