// Calls the API with the token, which this origin's storage keeps.

import { parseExactly } from "./format.js";
import { currentRoute, hrefWith, queryOf } from "./route.js";

const TOKEN = "blueclaw-token";

export const hasToken = () => localStorage.getItem(TOKEN) !== null;
// A header holds only ASCII. Anything else stays wrong, and the server says so.
export const keepToken = (token) => localStorage.setItem(TOKEN, token.trim().replace(/[^ -~]/g, "?"));
export const forgetToken = () => localStorage.removeItem(TOKEN);

/** Moves a token out of the address bar and the tab's history. Says whether there was one. */
export function takeTokenFromUrl() {
  const { token } = currentRoute().params;
  if (!token) return false;
  keepToken(token);
  history.replaceState(null, "", hrefWith({ token: null }));
  return true;
}

const refusal = (status, message) => Object.assign(new Error(message), { status });

export async function request(path, params = {}, signal = undefined) {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(`api/${path}${queryOf(params)}`, { headers, signal }).catch(() => {
    throw refusal(503, "The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("refused"));
  const { message } = await response.json().catch(() => ({ message: `The server answered ${response.status}.` }));
  throw refusal(response.status, message);
}

export async function get(path, params, signal) {
  return parseExactly(await (await request(path, params, signal)).text());
}
