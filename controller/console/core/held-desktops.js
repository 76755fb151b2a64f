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
