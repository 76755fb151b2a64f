// A version's steps, each with the columns that it uses and the screen of a real row.

import { taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { revealed } from "../core/format.js";
import { marksOf } from "../core/timeline-entries.js";
import { overlayOf, storedScreen } from "./screen.js";

/** `shown` is the controller's description of the version. */
export const routineSteps = ({ branches, pictures }) =>
  branches.map(({ applies, steps, columns, output }, place) =>
    h(
      ".branch",
      branches.length > 1 && h("strong", `Branch ${place + 1}`),
      applies.length > 0 &&
        h("p.prose.muted", `For a row in which: ${revealed(applies.join(" "))}`),
      h(
        "ol",
        steps.map((text, at) => step(at + 1, text, columns[at], pictures[place][at])),
      ),
      h("p.prose", h("strong", "Output. "), revealed(output)),
    ),
  );

const columnTag = (name) => h("li.tag", { "data-status": "model", title: name }, revealed(name));

const step = (number, text, columns, picture) =>
  h(
    "li",
    h("span.stop", number),
    h(
      ".does",
      text.split("\n").map((line) => h("p", revealed(line))),
      columns.length > 0 &&
        h("ul", { "aria-label": `Columns of step ${number}` }, columns.map(columnTag)),
    ),
    picture && pictured(number, picture),
  );

function pictured(number, { batch, task, attempt, step, action, replayed, screenshot, actions }) {
  const path = taskPath(batch, task);
  const marks = marksOf(actions).map((mark) => ({
    ...mark,
    number: null,
    state: mark.number === actions.length ? "pressed" : "filled",
  }));
  return h(
    "a",
    { href: `#${path}?at=${attempt}.${step}${action ? `.${action}` : ""}` },
    storedScreen(path, screenshot, `The screen at step ${number}`, overlayOf(marks)),
    h("small", `${replayed ? "Replayed on" : "Taught by"} ${task}`),
  );
}
