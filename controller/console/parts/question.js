// What a waiting task asks, and the means to answer it.

import { post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, duration, revealed, secondsSince } from "../core/format.js";
import { isHeldHere } from "../core/held-desktops.js";
import { redraw } from "../core/redraw.js";
import { forget, kept } from "../core/typed.js";
import { address } from "../core/url-state.js";
import { button, DANGER, field, linkButton, notice, PRIMARY } from "./blocks.js";
import { codeField, takeCode } from "./code-field.js";
import { decisionForm, isAnswerable, rescueFocus } from "./deciding.js";
import { isLive } from "./status.js";
import { takeOverButton, whoHolds } from "./takeover.js";
import { attempt } from "./toasts.js";
import { actionInput, actionName } from "./tool-calls.js";

const decidedHere = new Set();
const VERDICTS = { approved: "Approved", denied: "Denied", handed_back: "Handed back" };
const APPROVED_AS = { question: "Answered", code: "Code sent", sign_in: "Finished" };
const WAITS = {
  approval: "Waiting for approval",
  question: "The model asks",
  code: "Waiting for a code",
  sign_in: "Waiting for a sign-in",
};
const FLAT_JSON = String.raw`[^"{}]|"(?:[^"\\]|\\.)*"`;
// A browser action's input has objects within it.
const AFTER_A_CALL = new RegExp(`^\\S+ \\{(?:${FLAT_JSON}|\\{(?:${FLAT_JSON})*\\})*\\}(.*)$`, "s");

export const questionKey = ({ batch, task, attempt, index }) =>
  JSON.stringify([batch, task, attempt, index]);

export const questionIn = ({ attempts }, key) =>
  attempts.flatMap(({ approvals }) => approvals).find((each) => questionKey(each) === key);

/** Notes a decision made in this tab, after which the next question may come up by itself. */
export const moveOnFrom = (approval) => decidedHere.add(questionKey(approval));

/** The key of the question to show. It stays `shown` when somebody else decides that one. */
function keyToShow(shown, waiting) {
  if (shown && !decidedHere.has(shown)) return shown;
  return waiting.map(questionKey).find((key) => !decidedHere.has(key));
}

/** The text of a held action starts with the call as JSON, which is shown apart. */
export function headline({ text, action }) {
  const rest = action && text.match(AFTER_A_CALL)?.[1];
  return typeof rest === "string" ? `${actionName(action)}${rest}` : text;
}

export function timeLeft({ batch, task, expires_at, holder }) {
  if (holder) return whoHolds(taskPath(batch, task), holder);
  return `${duration(Math.max(1, -secondsSince(expires_at)))} left`;
}

const notDone = (why) =>
  notice("warning", `${why} The approved action was not done, and the model looks again.`);

/** What became of a question that can no longer be answered. */
export function decided(approval, ...actions) {
  const { verdict, by, note, at, voided } = approval.decision;
  const done = (verdict === "approved" && APPROVED_AS[approval.kind]) || VERDICTS[verdict];
  return h(
    ".question.stack",
    { role: "status", mounted: rescueFocus },
    h(
      "p.eyebrow",
      done ? `${done} by ${by}` : "Expired with no answer",
      voided && ", but not done",
      h("span", clock(at)),
    ),
    h("p.prose.asked", revealed(headline(approval))),
    voided && notDone(voided),
    note && h("p.prose.muted", note),
    h(".actions", actions),
  );
}

/** Gives a function that draws a task's question, for one visit to its page. */
export function followQuestion(app) {
  let shown;
  return (record) => {
    const all = record.attempts.flatMap(({ approvals }) => approvals);
    const waiting = all.filter(({ decision }) => !decision);
    shown = keyToShow(shown, waiting);
    const approval = all.find((each) => questionKey(each) === shown);
    const voided = isLive(record.result) && all.at(-1)?.decision?.voided;
    if (!approval) return voided && notDone(voided);
    if (!approval.decision) return h(".card.calling", question(app, approval));
    const moveOn = () => {
      shown = null;
      redraw();
    };
    const label = waiting.length ? "Show the next question" : "Dismiss";
    const held = waiting[0]?.holder && h("span.muted", timeLeft(waiting[0]));
    return h(".card", decided(approval, button(label, null, moveOn), held));
  };
}

/** `evidence` goes between the question and its buttons. */
export function question(app, approval, evidence, onDecided = (_isApproved) => {}) {
  const { kind, action } = approval;
  return h(
    "form.question.stack",
    decisionForm(questionKey(approval), "Decision"),
    h("p.eyebrow", WAITS[kind], h("span", timeLeft(approval))),
    h("p.prose.asked", revealed(headline(approval))),
    // The text cuts a long input short, and nobody should approve what they have not seen whole.
    action && h("pre", `${action.name} ${actionInput(action)}`),
    evidence,
    app.may("approve")
      ? controls(app, approval, onDecided)
      : h("p.muted", "Answering needs a token with the role approve."),
  );
}

/** The browser takes white space for an answer. */
function isFilledIn(form) {
  for (const each of form.querySelectorAll("[required]")) {
    if (!each.value.trim()) each.value = "";
  }
  return form.reportValidity();
}

function controls(app, approval, onDecided) {
  const { batch, task, kind, index, attempt: number, holder } = approval;
  // The note stays while somebody has the desktop, so that its writer's keys stay in it too.
  const disabled = Boolean(holder) || !isAnswerable(questionKey(approval));
  const path = taskPath(batch, task);
  const noteKey = `note ${questionKey(approval)}`;
  const decide = (verb, said, noteIn) => async (event) => {
    event.preventDefault();
    const { form } = event.currentTarget;
    if (verb === "approve" && !isFilledIn(form)) return;
    const verdict = { note: noteIn(form), index, attempt: number };
    await attempt(app, async () => {
      await post(`${path}/${verb}`, verdict);
      forget(noteKey);
      moveOnFrom(approval);
      onDecided(verb === "approve");
      return `${said} ${task}.`;
    });
    rescueFocus();
  };
  const approve = (label, said, noteIn, props) =>
    button(label, "check", decide("approve", said, noteIn), { ...PRIMARY, disabled, ...props });
  const deny = (label, noteIn) =>
    button(label, "cross", decide("deny", "Denied", noteIn), { ...DANGER, disabled });
  const isMine = isHeldHere(path, holder);
  const takeOver = (props) => !isMine && takeOverButton(app, path, holder, props);
  const desktop =
    address().path !== `${path}/desktop` &&
    linkButton("Open the desktop", "desktops", `#${path}/desktop`);

  const noNote = () => "";
  if (kind === "sign_in") {
    return h(".actions", takeOver(!holder && PRIMARY), deny("Give up", noNote), desktop);
  }
  if (kind === "code") {
    const send = approve("Send code", "Sent the code to", takeCode, { type: "submit" });
    // A denial's note is stored, so it must not be the code.
    return [codeField(), h(".actions", send, deny("Decline", noNote), takeOver(), desktop)];
  }
  const isQuestion = kind === "question";
  const note = (form) => form.elements.note.value;
  return [
    field(
      isQuestion ? "Your answer" : "Note for the model (optional)",
      h("textarea", { ...kept(noteKey), name: "note", rows: 1, required: isQuestion }),
    ),
    h(
      ".actions",
      isQuestion ? approve("Answer", "Answered", note) : approve("Approve", "Approved", note),
      deny(isQuestion ? "Decline" : "Deny", note),
      isMine ? desktop : takeOver(),
    ),
  ];
}
