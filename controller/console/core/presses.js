// One intention makes one change, however the button is pressed.

const CHANGES = "button.button, a.button, [type=checkbox]";

/**
 * The second click of a double click may land on whatever took the first one's place, such as
 * Resume after Pause. So may the repeats of a key that is held.
 */
export function ignoreRepeats() {
  const ignoring = (isRepeat) => (event) => {
    if (!isRepeat(event)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  const isLaterClick = ({ detail, target }) => detail > 1 && target.closest(CHANGES);
  const isHeldKey = ({ repeat, key, target }) =>
    repeat &&
    (key === "Enter" ? !target.matches("textarea") : key === " " && target.matches(CHANGES));
  addEventListener("click", ignoring(isLaterClick), { capture: true });
  addEventListener("keydown", ignoring(isHeldKey), { capture: true });
}

/** Wraps the handler of a click or a submit, so that its element is busy until the work has ended. */
export const once = (act) => async (event) => {
  const element = event.currentTarget;
  if (event.type === "submit" || element.ariaBusy) event.preventDefault();
  if (element.ariaBusy) return;
  // Unlike `disabled`, these leave it the focus.
  Object.assign(element, { ariaBusy: "true", ariaDisabled: "true" });
  try {
    await act(event);
  } finally {
    Object.assign(element, { ariaBusy: null, ariaDisabled: null });
  }
};
