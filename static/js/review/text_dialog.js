// The text input dialog for reasons and notes. It stays open, retaining the text, until `saveText` succeeds.

const dialog = document.getElementById("writing");
const form = dialog.querySelector("form");
const errorLabel = dialog.querySelector("[data-error]");
const textarea = form.elements.text;
let onSubmit = null;

export function openTextDialog(title, initialText, saveText) {
  document.getElementById("writing-title").textContent = title;
  errorLabel.textContent = "";
  textarea.value = initialText;
  onSubmit = saveText;
  dialog.showModal();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (textarea.readOnly) return;
  textarea.readOnly = true;
  try {
    await onSubmit(textarea.value);
    dialog.close();
    textarea.blur();
  } catch (error) {
    errorLabel.textContent = `Not saved. ${error.message}`;
  }
  textarea.readOnly = false;
});

// A closed dialog retains the focus until the next frame, and its text area would consume a shortcut.
dialog.addEventListener("cancel", () => textarea.blur());

textarea.addEventListener("keydown", (event) => {
  // During IME composition (keyCode 229), Enter confirms the candidate and must not submit.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  form.requestSubmit();
});
