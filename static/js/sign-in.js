// Exchanges the token in a sign-in link for a cookie, and removes it from the address bar.
import { requestJson, root } from "./server.js";

const errorElement = document.querySelector(".error-text");

async function signIn(link) {
  try {
    await requestJson("POST", "/login", { token: link.trim().split("token=").pop() });
    if (location.pathname === `${root}/login`) location.replace(`${root}/`);
    else location.reload();
  } catch (error) {
    Object.assign(errorElement, { textContent: error.message, hidden: false });
  }
}

function signInFromUrl() {
  const link = location.hash;
  if (!link.startsWith("#token=")) return;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(link);
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(document.getElementById("link").value);
});
addEventListener("hashchange", signInFromUrl);
signInFromUrl();
