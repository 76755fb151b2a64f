// The token. It lives as long as the tab, and is only ever sent as a header.

const KEY = "deskfleet.token";

export const token = () => sessionStorage.getItem(KEY);

export function signIn(secret) {
  sessionStorage.setItem(KEY, secret);
  dispatchEvent(new CustomEvent("session", { detail: {} }));
}

export function signOut(why) {
  sessionStorage.removeItem(KEY);
  dispatchEvent(new CustomEvent("session", { detail: { why } }));
}

/** Takes the token out of a sign-in link, and the link out of the tab's history. */
export function signInFromLink() {
  const found = location.hash.match(/^#token=(.+)/);
  if (!found) return false;
  history.replaceState(null, "", "#/");
  // Not as a form's field, in which a plus would be a space.
  signIn(new URLSearchParams(`t=${found[1].replaceAll("+", "%2B")}`).get("t"));
  return true;
}
