// The browser's half of the sign-in.
//
// Every server on this host is sent our cookie, whatever its port. So the gateway also wants a secret, which lies in
// the storage of our origin alone and goes with each request in a header.

const SECRET_KEY = "cursor-relay sign-in";
const SECRET_HEADER = "x-relay-sign-in";

/** @param {string} secret */
export function keepSecret(secret) {
  localStorage.setItem(SECRET_KEY, secret);
}

/** Leaves nothing of this sign-in behind, the Playground's conversation included. */
export function forgetSession() {
  localStorage.removeItem(SECRET_KEY);
  sessionStorage.clear();
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
function fetchWithSecret(url, options = {}) {
  const headers = new Headers(options.headers);
  headers.set(SECRET_HEADER, localStorage.getItem(SECRET_KEY) ?? "none");
  return fetch(url, { ...options, headers, mode: "same-origin" });
}

/** @param {Response} response */
function asksForSignIn(response) {
  // A 401 without this header is about the Cursor key.
  return new URL(response.url).pathname === "/sign-in" || response.headers.has("www-authenticate");
}

export async function isSignedIn() {
  return localStorage.getItem(SECRET_KEY) !== null && !asksForSignIn(await fetchWithSecret("/banner"));
}

/**
 * Asks the gateway. If the sign-in has ended, this leaves for the sign-in page and never settles.
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
export async function request(url, options) {
  const response = await fetchWithSecret(url, options);
  if (!asksForSignIn(response)) return response;
  location.replace(`/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`);
  return new Promise(() => {});
}
