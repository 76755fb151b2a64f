// A tool call, as a line that a person can read. Nothing of its input is left out.

import { h } from "../core/dom.js";
import { revealed, words } from "../core/format.js";

const NAMES = { left_click: "Click", left_click_drag: "Drag", key: "Press", bash: "Run" };
const LEADS = new Map(
  Object.entries({
    start_coordinate: "from ",
    coordinate: "at ",
    region: "",
    text: "",
    command: "",
  }),
);
const STATES = { failed: "failed", skipped: "not done", planned: "may not have happened" };

export const actionName = ({ name }) =>
  Object.hasOwn(NAMES, name) ? NAMES[name] : words(name || "?");

export function actionInput({ input }) {
  const part = ([name, value]) => {
    const isPlace = Array.isArray(value) && value.length > 0 && value.every(Number.isFinite);
    const text = isPlace
      ? value.join(", ")
      : typeof value === "string"
        ? value
        : JSON.stringify(value);
    return `${LEADS.get(name) ?? `${name}: `}${text}`;
  };
  const given = Object.entries(input).filter(([name]) => name !== "action");
  return revealed(given.map(part).join("\n"));
}

export const actionList = (actions, isUnderWay) =>
  h(
    "ol.calls",
    actions.map((action) =>
      h(
        "li",
        { "data-state": action.state },
        h(
          "p",
          h("strong", actionName(action)),
          h("code", actionInput(action)),
          h("em", isUnderWay && action.state === "planned" ? "under way" : STATES[action.state]),
        ),
        action.output && action.output !== "Done." && h("pre", action.output),
      ),
    ),
  );
