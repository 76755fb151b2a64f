// What a person has typed and not yet sent. It outlasts a reload and a visit to another page.
//
// It is this tab's alone, and goes when they sign out. Never keep a code or a password here.

const PREFIX = "deskfleet.typed.";

export const recall = (key) => JSON.parse(sessionStorage.getItem(PREFIX + key));

/** `value` is anything that JSON can hold. */
export const keep = (key, value) => sessionStorage.setItem(PREFIX + key, JSON.stringify(value));

export const forget = (key) => sessionStorage.removeItem(PREFIX + key);

export function forgetAll() {
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
  }
  dispatchEvent(new Event("forget"));
}

/** The props of a text field that is kept under `key`, until `forget(key)`. */
export const kept = (key, initial = "") => ({
  key,
  mounted: (element) => {
    element.value = recall(key) ?? initial;
  },
  oninput: ({ target }) => keep(key, target.value),
});
