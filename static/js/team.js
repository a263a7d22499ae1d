// Adds a member or renews a link, and displays the link, which the server returns only once.
import { requestJson, clearNotice, showNotice } from "./server.js";

const linkPanel = document.getElementById("issued");
const linkInput = linkPanel.querySelector("input");
const copyButton = linkPanel.querySelector("button");

async function issueLink(path, body) {
  try {
    const { name, link } = await requestJson("POST", path, body);
    clearNotice();
    linkPanel.querySelector("b").textContent = name;
    [linkPanel.hidden, linkInput.value, copyButton.textContent] = [false, link, "Copy"];
    linkInput.focus();
    linkInput.select();
    document.body.dispatchEvent(new Event("refresh"));
    return true;
  } catch (error) {
    showNotice(error.message);
    return false;
  }
}

document.getElementById("add-member").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await issueLink("/api/members", Object.fromEntries(new FormData(event.target)))) event.target.reset();
});

document.addEventListener("click", ({ target }) => {
  const name = target.closest("[data-renew]")?.dataset.renew;
  if (name && confirm(`Make a new link for ${name}? The old one stops working.`)) issueLink(`/api/members/${encodeURIComponent(name)}/link`);
});

copyButton.addEventListener("click", () => {
  linkInput.select();
  // navigator.clipboard exists only on https and localhost.
  if (document.execCommand("copy")) copyButton.textContent = "Copied";
});
