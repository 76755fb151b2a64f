// What a waiting task asks, and the means to answer it.

import { go } from "../core/address.js";
import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, revealed, secondsSince } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { actionInput, actionName } from "./actions.js";
import { button, DANGER, field, linkButton, PRIMARY } from "./blocks.js";
import { attempt } from "./toasts.js";

// One question takes another's place under the pointer, so a double click must not answer both.
const UNANSWERABLE_MS = 600;
const answerable = new Set();

function allowSoon(key) {
  answerable.delete(key);
  redraw();
  setTimeout(() => answerable.add(key) && redraw(), UNANSWERABLE_MS);
}

export const questionKey = ({ batch, task, attempt, index }) =>
  JSON.stringify([batch, task, attempt, index]);

/** The text of a held action starts with the call as JSON, which is shown apart. */
export function headline({ text, action }) {
  const rest = action && text.match(/^\S+ \{(?:[^"{}]|"(?:[^"\\]|\\.)*")*\}(.*)$/s)?.[1];
  return typeof rest === "string" ? `${actionName(action)}${rest}` : text;
}

export function timeLeft({ expires_at, taken_over }) {
  return taken_over ? "Taken over" : `${duration(Math.max(1, -secondsSince(expires_at)))} left`;
}

export async function takeOver(path) {
  await post(`${path}/takeover`);
  go(`#${path}/desktop`);
}

/** `screen` goes between the question and its buttons. */
export function question(app, approval, screen) {
  const { kind, action } = approval;
  return h(
    "form.question.stack",
    {
      key: questionKey(approval),
      "aria-label": "Decision",
      mounted: () => allowSoon(questionKey(approval)),
      onsubmit: (event) => event.preventDefault(),
    },
    h(
      "p.eyebrow",
      kind === "question" ? "The model asks" : "Waiting for approval",
      h("span", timeLeft(approval)),
    ),
    h("p.prose.asked", revealed(headline(approval))),
    // The text cuts a long input short, and nobody should approve what they have not seen whole.
    action && h("pre", `${action.name} ${actionInput(action)}`),
    screen,
    app.may("approve")
      ? controls(app, approval)
      : h("p.muted", "Answering needs a token with the role approve."),
  );
}

function controls(app, approval) {
  const { batch, task, kind, index, attempt: number, taken_over } = approval;
  const disabled = !answerable.has(questionKey(approval));
  const path = taskPath(batch, task);
  if (taken_over)
    return h(".actions", linkButton("Open the desktop", "desktops", `#${path}/desktop`));
  const isQuestion = kind === "question";
  const decide = (verb, said) => (event) => {
    const { form } = event.currentTarget;
    if (verb === "approve" && !form.reportValidity()) return;
    allowSoon(questionKey(approval));
    const verdict = { note: form.elements.note.value, index, attempt: number };
    attempt(app, async () => (await post(`${path}/${verb}`, verdict)) && `${said} ${task}.`);
  };
  return [
    field(
      isQuestion ? "Your answer" : "Note for the model (optional)",
      h("textarea", { name: "note", rows: 1, required: isQuestion }),
    ),
    h(
      ".actions",
      button(
        isQuestion ? "Answer" : "Approve",
        "check",
        decide("approve", isQuestion ? "Answered" : "Approved"),
        { ...PRIMARY, disabled },
      ),
      button(isQuestion ? "Decline" : "Deny", "cross", decide("deny", "Denied"), {
        ...DANGER,
        disabled,
      }),
      button("Take over", "pointer", () => attempt(app, () => takeOver(path))),
    ),
  ];
}
