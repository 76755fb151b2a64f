// A tool call, as a line that a person can read. Nothing of its input is left out.

import { h } from "../core/dom.js";
import { count, counted, revealed, words } from "../core/format.js";

const NAMES = {
  left_click: "Click",
  left_click_drag: "Drag",
  key: "Press",
  form_input: "Set",
  bash: "Run",
};
const LEADS = new Map(
  Object.entries({
    start_coordinate: "from ",
    coordinate: "at ",
    from: "from ",
    target: "at ",
    region: "",
    url: "",
    text: "",
    command: "",
  }),
);
const STATES = { failed: "failed", skipped: "not done", planned: "may not have happened" };
const BROWSER_TARGET = /^\{"type":(?:"coordinate","x":(\d+),"y":(\d+)|"ref","ref":"(\w+)")\}$/;
const ACKNOWLEDGED = /^(Done|Clicked|Hovered|Dragged|Typed)\.$/;
const UNFOLDED_CHARS = 1500;

export const actionName = ({ name }) =>
  Object.hasOwn(NAMES, name) ? NAMES[name] : words(name || "?");

/** A control's label stands in place of the reference to it, and of the name of its `value`. */
export function actionInput({ input, target }) {
  const label = target?.label;
  const part = ([name, value]) => {
    if (label && name === "value") return `= ${JSON.stringify(value)}`;
    return `${LEADS.get(name) ?? `${name}: `}${written(value)}`;
  };
  const given = Object.entries(input).filter(
    ([name]) => name !== "action" && !(label && name === "target"),
  );
  return revealed([label, given.map(part).join("\n")].filter(Boolean).join(" "));
}

function written(value) {
  if (typeof value === "string") return value;
  const isPlace = Array.isArray(value) && value.length > 0 && value.every(Number.isFinite);
  if (isPlace) return value.join(", ");
  const text = JSON.stringify(value);
  const [, x, y, ref] = text.match(BROWSER_TARGET) ?? [];
  return ref ?? (x ? `${x}, ${y}` : text);
}

function output(text) {
  if (text.length <= UNFOLDED_CHARS) return h("pre", text);
  const summary = `${counted(text.split("\n").length, "line")}, ${count(text.length)} characters`;
  return h("details", h("summary", summary), h("pre", { tabindex: 0 }, text));
}

/** `beside(number)` gives what else goes on an action's line. */
export const actionList = (actions, isUnderWay, beside) =>
  h(
    "ol.calls",
    actions.map((action, place) =>
      h(
        "li",
        { "data-state": action.state },
        h(
          "p",
          h("strong", actionName(action)),
          h("code", actionInput(action)),
          h("em", isUnderWay && action.state === "planned" ? "under way" : STATES[action.state]),
          beside?.(place + 1),
        ),
        action.output && !ACKNOWLEDGED.test(action.output) && output(action.output),
      ),
    ),
  );
