// Requests to the controller. Addresses are relative, so that a proxy may serve it under a prefix.

import { withLabels } from "./field-labels.js";
import { signOut, token } from "./session.js";

const UNKNOWN_TOKEN = "The controller does not know that token.";
export const NO_ANSWER = "The controller does not answer.";
const GIVE_UP_READING_MS = 30_000;
const SHARED_MS = 1000;

// The controller gives one answer to every tab that asks the same. This tab takes only an answer
// that is as new as all that it has seen or changed, so no page goes back in time.
let knownAt = performance.now();

/** The next answers are made for this tab alone. */
export function askAfresh() {
  knownAt = performance.now();
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isOutage() {
    return this.status === 0 || this.status >= 500;
  }
}

// The API's paths are also the console's own, after the `#`.
export const accountPath = (name) => `/accounts/${encodeURIComponent(name)}`;
export const jobPath = (name) => `/jobs/${encodeURIComponent(name)}`;
export const batchPath = (name) => `/batches/${encodeURIComponent(name)}`;
export const taskPath = (batch, id) => `${batchPath(batch)}/tasks/${encodeURIComponent(id)}`;

export async function get(path) {
  const response = await read(path, Math.min(performance.now() - knownAt, SHARED_MS));
  knownAt = Math.max(knownAt, performance.now() - Number(response.headers.get("deskfleet-age-ms")));
  return response.json();
}

/** For what is costly to make: it may be older than the rest of the page, by up to `maxAgeMs`. */
export const getShared = async (path, maxAgeMs) => (await read(path, maxAgeMs)).json();
export const getBytes = async (path, maxAgeMs = 0) => (await read(path, maxAgeMs)).blob();
export const post = (path, body = {}) => change("POST", path, body);
export const patch = (path, body) => change("PATCH", path, body);
export const put = (path, body) => change("PUT", path, body);
export const remove = (path) => change("DELETE", path);

/** Gives the answer's headers. */
export async function download(path, name) {
  const response = await request(path, {});
  // A blob's address has the console's origin, so it must never be of a type that a browser runs.
  const inert = new Blob([await response.blob()], { type: "application/octet-stream" });
  const link = document.createElement("a");
  Object.assign(link, { href: URL.createObjectURL(inert), download: name }).click();
  const revoke = () => URL.revokeObjectURL(link.href);
  setTimeout(revoke, 60_000);
  addEventListener("session", revoke, { once: true });
  return response.headers;
}

const read = (path, maxAgeMs) =>
  request(path, {
    headers: { "deskfleet-max-age-ms": Math.floor(maxAgeMs) },
    signal: AbortSignal.timeout(GIVE_UP_READING_MS),
  });

/** It has no time limit: to give up would not stop the change. */
async function change(method, path, body) {
  try {
    return await (await request(path, { method, body: JSON.stringify(body) })).json();
  } catch (error) {
    if (error.status) throw error;
    throw new Refusal(0, `${NO_ANSWER} This may or may not have been done.`);
  } finally {
    askAfresh();
  }
}

async function request(path, options) {
  const secret = token();
  // A header cannot carry other characters.
  const sendable = /^[ -~]+$/.test(secret) ? secret : "";
  const headers = {
    ...options.headers,
    authorization: `Bearer ${sendable}`,
    "content-type": "application/json",
  };
  // Otherwise the browser makes each tab wait for another's request to the same address.
  const response = await fetch(`v1${path}`, { ...options, headers, cache: "no-store" }).catch(() =>
    Promise.reject(new Refusal(0, NO_ANSWER)),
  );
  if (response.ok) return response;
  if (response.status === 401 && secret && secret === token()) signOut(UNKNOWN_TOKEN);
  // A proxy's own refusals are not JSON.
  const { detail } = await response.json().catch(() => ({}));
  const said = withLabels(detail ?? `The request failed with ${response.status}.`);
  throw new Refusal(response.status, said);
}
