// Calls the API with the token, which this origin's storage keeps.

import { parseExactly, TIME_ZONE } from "./format.js";
import { currentRoute, hrefWith, queryOf } from "./route.js";

const TOKEN = "blueclaw-token";
const PATIENCE = 4000; // for the one request that is always quick
let clockOffset = 0;

// A header holds only ASCII. Anything else stays wrong, and the server says so.
const asHeader = (token) => token.trim().replace(/[^ -~]/g, "?");
export const hasToken = () => localStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => localStorage.setItem(TOKEN, asHeader(token));
export const forgetToken = () => localStorage.removeItem(TOKEN);
export const serverTime = () => Date.now() + clockOffset;

/** Moves a token out of the address bar and the tab's history, and returns it. */
export function takeTokenFromUrl() {
  const { token } = currentRoute().params;
  if (token) history.replaceState(null, "", hrefWith({ token: null }));
  return token;
}

/** Keeps a link's token in place of an earlier one only if the server lets it read. */
export async function adoptToken(token) {
  const options = { headers: { authorization: `Bearer ${asHeader(token)}` }, signal: AbortSignal.timeout(PATIENCE) };
  if (!hasToken() || (await fetch("api/changes", options).catch(() => null))?.ok) keepToken(token);
}

const refusal = (status, message) => Object.assign(new Error(message), { status });

export async function request(path, params = {}, signal = undefined, method = "GET") {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(`api/${path}${queryOf(params)}`, { method, headers, signal }).catch(() => {
    throw refusal(503, "The server does not answer. Is it still running?");
  });
  const unreadable = response.headers.get("blueclaw-unreadable-runs");
  if (unreadable !== null) dispatchEvent(new CustomEvent("unreadable", { detail: decodeURIComponent(unreadable) }));
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({ message: `The server answered ${response.status}.` }));
  if (response.status === 401 || (response.status === 403 && method === "GET")) {
    const reason = response.status === 401 ? "The server did not accept that token." : message;
    dispatchEvent(new CustomEvent("refused", { detail: reason }));
  }
  throw refusal(response.status, message);
}

export async function get(path, params, signal) {
  const response = await request(path, params, signal);
  const body = await response.text().catch(() => {
    throw refusal(503, "The server's answer broke off.");
  });
  return parseExactly(body);
}

/** For routes that take filters, whose days are those of this browser's zone. */
export const getFiltered = (path, params, signal) => get(path, { ...params, zone: TIME_ZONE }, signal);
export const post = (path, params) => request(path, params, undefined, "POST");

/** What has changed since `position`. It fails if the server hangs. */
export async function getChanges(position, signal) {
  const changes = await get("changes", { position }, AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]));
  clockOffset = Date.parse(changes.time) - Date.now();
  return changes;
}
