// What a page is told as it closes. Each function gets one frame's document.
const SIGN_IN_KEY = /token|auth|session|jwt|user|login|credential/i;

function focused(root) {
  const element = root.activeElement;
  return element?.shadowRoot?.activeElement ? focused(element.shadowRoot) : element;
}

function field(page) {
  const element = focused(page);
  return element?.matches(":not(body, iframe, frame, a, button), :read-write") ? element : null;
}

function stores() {
  try {
    return [localStorage, sessionStorage];
  } catch {
    return [];  // A sandboxed frame has none.
  }
}

return {
  isInField(page) {
    return !!field(page);
  },

  // A field that was edited also fires `change`.
  leaveField(page) {
    globalThis.leftField = field(page);
    leftField?.blur();
  },

  returnToField() {
    globalThis.leftField?.focus({ preventScroll: true });
    globalThis.leftField = null;
  },

  // True if the page would have asked whether to leave.
  beforeUnload() {
    globalThis.signIn = stores().map(store => [
      store, Object.entries(store).filter(([key]) => SIGN_IN_KEY.test(key)),
    ]);
    const event = document.createEvent("BeforeUnloadEvent");
    event.initEvent("beforeunload", false, true);
    return !dispatchEvent(event) || event.returnValue !== "";
  },

  isShown(page) {
    return page.visibilityState == "visible";
  },

  unload() {
    dispatchEvent(new PageTransitionEvent("pagehide", { persisted: false }));
    dispatchEvent(new Event("unload"));
  },

  // Not every key: a queue of edits that was just sent must not be sent again.
  keepSignIn() {
    for (const [store, items] of globalThis.signIn ?? [])
      for (const [key, value] of items) if (!store.getItem(key)) store.setItem(key, value);
  },
};
