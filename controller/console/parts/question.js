// What a waiting task asks, and the means to answer it.

import { go } from "../core/address.js";
import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, revealed, secondsSince } from "../core/format.js";
import { actionInput, actionName } from "./actions.js";
import { button, DANGER, field, linkButton, PRIMARY } from "./blocks.js";
import { attempt } from "./toasts.js";

// One question takes another's place under the pointer, so a double click must not answer both.
const UNANSWERABLE_MS = 600;
const shownAt = new WeakMap();

export const questionKey = ({ batch, task, attempt, index }) =>
  JSON.stringify([batch, task, attempt, index]);

export function timeLeft({ expires_at, taken_over }) {
  return taken_over ? "Taken over" : `${duration(Math.max(1, -secondsSince(expires_at)))} left`;
}

export async function takeOver(path) {
  await post(`${path}/takeover`);
  go(`#${path}/desktop`);
}

export function question(app, approval) {
  const { kind, text, action } = approval;
  return h(
    "form.question.stack",
    {
      key: questionKey(approval),
      "aria-label": "Decision",
      mounted: (form) => shownAt.set(form, performance.now()),
      onsubmit: (event) => event.preventDefault(),
    },
    h("p.eyebrow", kind === "question" ? "The model asks" : "Waiting for approval", h("span", timeLeft(approval))),
    action && h("pre.proposal", h("strong", actionName(action)), " ", actionInput(action)),
    h(action ? "p.prose.muted" : "p.prose.asked", revealed(text)),
    app.may("approve") ? controls(app, approval) : h("p.muted", "Answering needs a token with the role approve."),
  );
}

function controls(app, { batch, task, kind, index, attempt: number, taken_over }) {
  const path = taskPath(batch, task);
  if (taken_over) return h(".actions", linkButton("Open the desktop", "desktops", `#${path}/desktop`));
  const isQuestion = kind === "question";
  const decide = (verb, said) => (event) => {
    const { form } = event.currentTarget;
    if (performance.now() - shownAt.get(form) < UNANSWERABLE_MS) return;
    if (verb === "approve" && !form.reportValidity()) return;
    shownAt.set(form, performance.now());
    const verdict = { note: form.elements.note.value, index, attempt: number };
    attempt(app, async () => (await post(`${path}/${verb}`, verdict)) && `${said} ${task}.`);
  };
  return [
    field(
      isQuestion ? "Your answer" : "Note for the model (optional)",
      h("textarea", { name: "note", rows: 2, required: isQuestion }),
    ),
    h(
      ".actions",
      button(isQuestion ? "Answer" : "Approve", "check", decide("approve", isQuestion ? "Answered" : "Approved"), PRIMARY),
      button(isQuestion ? "Decline" : "Deny", "cross", decide("deny", "Denied"), DANGER),
      button("Take over", "pointer", () => attempt(app, () => takeOver(path))),
    ),
  ];
}
