// What a person looks at before they decide about a task.

import { h } from "../core/dom.js";
import { withoutCommands } from "../core/field-labels.js";
import { revealed, words } from "../core/format.js";
import { button } from "./blocks.js";
import { ask } from "./dialog.js";
import { storedScreen } from "./screen.js";
import { actionList } from "./tool-calls.js";

const LAST_ACTIONS = 5;
const CHECKS = { already_done: "What the look-up said", check: "What the check said" };

const exhibit = (title, ...body) => h(".exhibit", { key: title }, h("h3", title), body);
const scrolling = (body, props) => h(".scrolling", { tabindex: 0, ...props }, body);
// The very last action, such as a press of Save, says most about whether a row was entered.
const AT_THE_END = { mounted: (box) => box.scrollTo(0, box.scrollHeight) };

export const instructionOf = ({ task }) =>
  exhibit("Instruction", scrolling(h("p.prose", revealed(task.instruction))));

export function screenshot(path, digest, label, marks = []) {
  const screen = () => storedScreen(path, digest, label, marks);
  const enlarge = () => {
    ask({ title: label, body: h(".full-size", { tabindex: 0 }, screen()) });
  };
  return h(".exhibit", h("header", h("h3", label), button("Full size", null, enlarge)), screen());
}

/** Why a task did not succeed, in the application's terms if it has an outcome. */
export function whyItEnded({ task, result: { status, reason, outcome, message } }) {
  const title = outcome
    ? [h("span.tag", outcome), " ", task.outcomes[outcome]]
    : words(reason ?? status);
  return h(
    "div",
    h("p.prose.asked", title),
    message && scrolling(h("p.prose", revealed(withoutCommands(message)))),
  );
}

/** A later attempt that only looked the row up would hide the one that may have entered it. */
export function lastMoments(path, record) {
  const { attempts } = record;
  const { steps = [] } = attempts.findLast(({ acted }) => acted) ?? attempts.at(-1) ?? {};
  const actions = steps.flatMap((step) => step.actions).slice(-LAST_ACTIONS);
  const screens = steps.flatMap((step) => [...step.actions.map(({ target }) => target), step]);
  const screen = screens.findLast((each) => each?.screenshot)?.screenshot ?? record.screenshot;
  const events = attempts.flatMap((attempt) => attempt.events);
  const said = ([kind, title]) => {
    const text = events.findLast((event) => event.kind === kind)?.text;
    return text && exhibit(title, scrolling(h("pre", revealed(text))));
  };
  const told = [
    actions.length > 0 &&
      exhibit("Its last actions", scrolling(actionList(actions, false), AT_THE_END)),
    ...Object.entries(CHECKS).map(said),
  ];
  return h(
    ".exhibits",
    screen && screenshot(path, screen, "The last screen"),
    told.some(Boolean) && h(".stack", told),
  );
}
