// HTTP requests to the server, error notices, and DOM helpers.

export const root = document.body.dataset.root;

export const UNREACHABLE_MESSAGE = "The server cannot be reached. Check that pairsift is still running.";
// `lost` is true from a request without a response until the next successful poll.
export const connection = { lost: false };

class HttpError extends Error {
  // `fragment` is the response's HTML, if it has a message.
  constructor(message, status, fragment) {
    super(message);
    Object.assign(this, { status, fragment });
  }
}

// The message for a failure without a `detail`. Status 0 means no response; 502 and 504 come from a proxy.
export function describeHttpFailure(status) {
  if (![0, 502, 504].includes(status)) return `The server answered ${status}.${status >= 500 ? " Its log may say why." : ""}`;
  connection.lost = true;
  return UNREACHABLE_MESSAGE;
}

async function sendRequest(path, options) {
  let response;
  try {
    response = await fetch(root + path, options);
  } catch {
    throw new HttpError(describeHttpFailure(0), 0);
  }
  if (response.ok) return response;
  const text = await response.text();
  const fragment = response.headers.get("content-type")?.includes("json") ? null : parseHtml(text);
  const detail = fragment ? fragment.querySelector(".error-message")?.textContent : JSON.parse(text).detail;
  throw new HttpError(detail ?? describeHttpFailure(response.status), response.status, detail && fragment);
}

export async function requestJson(method, path, body, signal) {
  const bodyOptions = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await sendRequest(path, { method, signal, ...bodyOptions })).json();
}

export async function putFile(path, body) {
  return (await sendRequest(path, { method: "PUT", body })).json();
}

// Uses POST if `body` is given.
export async function fetchFragment(path, body) {
  const headers = { "HX-Request": "true", "HX-Request-Type": "partial" };
  return parseHtml(await (await sendRequest(path, { method: body ? "POST" : "GET", body, headers })).text());
}

function parseHtml(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return document.importNode(template.content, true);
}

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function showNotice(message) {
  const dismiss = createElement("button", { type: "button", className: "quiet" }, "Dismiss");
  dismiss.dataset.dismiss = "";
  document.getElementById("notices").replaceChildren(createElement("div", { className: "notice" }, createElement("span", {}, message), dismiss));
}

export function clearNotice() {
  document.getElementById("notices").replaceChildren();
}

// crypto.randomUUID exists only on https and localhost.
export function generateId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
