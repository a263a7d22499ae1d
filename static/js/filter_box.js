// Autocompletes fields and values in any input with data-filter-of="<dataset name>".
import { requestJson, createElement } from "./server.js";

const listbox = createElement("ul", { id: "completions", role: "listbox", ariaLabel: "Completions", popover: "manual", tabIndex: -1 });
document.body.append(listbox);

// The open completion: the input, the text before its caret, and the server's response.
let completion;
let activeIndex = -1;
let latestRequestId = 0;

const getFilterInput = ({ target }) => (target.matches?.("input[data-filter-of]") ? target : null);
const getTextBeforeCaret = (input) => input.value.slice(0, input.selectionStart);

function closeListbox() {
  latestRequestId++;
  if (!completion) return;
  highlightOption(-1);
  completion.input.ariaExpanded = "false";
  completion = null;
  listbox.hidePopover();
}

function highlightOption(index) {
  activeIndex = index;
  [...listbox.children].forEach((item, itemIndex) => (item.ariaSelected = String(itemIndex === index)));
  if (index < 0) return completion.input.removeAttribute("aria-activedescendant");
  completion.input.setAttribute("aria-activedescendant", listbox.children[index].id);
  listbox.children[index].scrollIntoView({ block: "nearest" });
}

function createOption({ text, help, pairs }, index) {
  const parts = [createElement("code", {}, text), createElement("span", { className: "clip" }, help), createElement("span", {}, pairs?.toLocaleString("en") ?? "")];
  return createElement("li", { id: `completion-${index}`, role: "option" }, ...parts);
}

async function openListbox(input) {
  const [requestId, typed] = [++latestRequestId, getTextBeforeCaret(input)];
  const path = `/api/datasets/${encodeURIComponent(input.dataset.filterOf)}${input.dataset.completionsPath ?? "/completions"}?${new URLSearchParams({ typed })}`;
  // Errors are ignored here, because applying the filter reports them.
  const { replaces, options } = await requestJson("GET", path).catch(() => ({ options: [] }));
  if (requestId !== latestRequestId || document.activeElement !== input) return;
  if (options.every(({ text }) => text === replaces)) return closeListbox();
  completion = { input, typed, replaces, options };
  listbox.replaceChildren(...options.map(createOption));
  listbox.showPopover();
  const { left, bottom } = input.getBoundingClientRect();
  listbox.style.left = `${Math.max(0, Math.min(left, innerWidth - listbox.offsetWidth - 8)) + scrollX}px`;
  listbox.style.top = `${bottom + scrollY + 4}px`;
  listbox.scrollTop = 0;
  input.ariaExpanded = "true";
  highlightOption(-1);
}

function acceptOption(index) {
  const { input, typed, replaces, options } = completion;
  const { text } = options[index];
  const tokenSuffix = input.value.slice(typed.length).match(/^[^\s(),|:]*/)[0];
  const end = typed.length + tokenSuffix.length;
  input.setRangeText(text.endsWith(":") || end < input.value.length ? text : `${text} `, typed.length - replaces.length, end, "end");
  closeListbox();
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("focusin", (event) => {
  const input = getFilterInput(event);
  if (!input) return;
  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false" });
  input.setAttribute("aria-controls", listbox.id);
});
document.addEventListener("focusout", (event) => getFilterInput(event) && closeListbox());

document.addEventListener("input", (event) => {
  const input = getFilterInput(event);
  if (!input) return;
  if (completion) highlightOption(-1);
  if (/\S$/.test(getTextBeforeCaret(input)) && !event.isComposing) openListbox(input);
  else closeListbox();
});

// Capture phase, so that keys handled by the listbox reach no other handler.
document.addEventListener("keydown", (event) => {
  const input = getFilterInput(event);
  if (!input || event.isComposing) return;
  const isCurrent = completion?.typed === getTextBeforeCaret(input);
  const optionCount = completion?.options.length;
  if (event.key === "ArrowDown") isCurrent ? highlightOption((activeIndex + 1) % optionCount) : openListbox(input);
  else if (event.key === "ArrowUp" && isCurrent) highlightOption((Math.max(activeIndex, 0) + optionCount - 1) % optionCount);
  else if (event.key === "Tab" && isCurrent && !event.shiftKey) acceptOption(Math.max(activeIndex, 0));
  else if (event.key === "Enter" && isCurrent && activeIndex >= 0) acceptOption(activeIndex);
  else if (event.key === "Escape" && completion) closeListbox();
  else return void (["Enter", "ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key) && closeListbox());
  event.preventDefault();
  event.stopPropagation();
}, true);

// Prevents the input from losing focus.
listbox.addEventListener("mousedown", (event) => event.preventDefault());
listbox.addEventListener("click", ({ target }) => {
  const item = target.closest("li");
  if (item) acceptOption([...listbox.children].indexOf(item));
});
