// The "What differs" panel: shows as many lines of each text as fit without scrolling, or all of them on request.
import { controller } from "./controller.js";

const LINE_COUNTS = [10, 6, 4, 3, 2, 1];
const resizeObserver = new ResizeObserver(fitLineCount);
let panel = null;

export function toggleFullText() {
  panel.querySelector("[data-do=expand]").ariaPressed = panel.classList.toggle("expanded");
  fitLineCount();
}

function fitLineCount() {
  for (const lineCount of LINE_COUNTS) {
    panel.style.setProperty("--line-count", lineCount);
    if (panel.scrollHeight <= panel.clientHeight) return;
  }
}

controller.addEventListener("pairchange", () => {
  const currentPanel = controller.pair.article.querySelector(".differences");
  if (currentPanel === panel) return;
  panel = currentPanel;
  resizeObserver.disconnect();
  resizeObserver.observe(panel);
});
controller.addEventListener("statuschange", () => panel && fitLineCount());
