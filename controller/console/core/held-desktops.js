// The desktops that this tab has taken over. Tabs may share a token, so each has an id of its own.

import { post } from "./api.js";

const KEY = "deskfleet.holding";

const fresh = () => ({ id: crypto.getRandomValues(new Uint32Array(4)).join("-"), since: {} });

// It is stored only while the page reloads, since a duplicated tab gets a copy of the storage.
let mine = JSON.parse(sessionStorage.getItem(KEY)) ?? fresh();
sessionStorage.removeItem(KEY);
addEventListener("pageshow", () => sessionStorage.removeItem(KEY));
addEventListener("pagehide", () => {
  if (Object.keys(mine.since).length) sessionStorage.setItem(KEY, JSON.stringify(mine));
});
addEventListener("session", () => (mine = fresh()));

export const isHeldHere = (path, holder) => Boolean(holder) && mine.since[path] === holder.since;

export const postAsHolder = (path, body) => post(path, { ...body, holder_id: mine.id });

/** `from` is the present holder, if there is one. */
export async function hold(path, from) {
  const { holder } = await postAsHolder(`${path}/takeover`, { take_from: from?.name });
  mine.since[path] = holder.since;
}

/** The paths of those that it took over, and has not let go of. It may have lost them since. */
export const heldPaths = () => Object.keys(mine.since);

export const letGo = (path) => delete mine.since[path];

/** What the task's record says of it, if this tab's takeover ended other than by a hand-back. */
export function howLost(path, { attempts }) {
  // The controller numbers its events from -1 down.
  const changes = attempts.flatMap(({ events }) =>
    events
      .filter(({ kind, index }) => kind === "takeover" && index < 0)
      .sort((one, other) => other.index - one.index),
  );
  const began = changes.findLastIndex(({ at }) => Date.parse(at) === Date.parse(mine.since[path]));
  const next = began < 0 ? null : changes[began + 1];
  return next && !next.text.includes(" handed back.") ? next.text : null;
}
