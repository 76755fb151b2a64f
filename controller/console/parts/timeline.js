// A task's moments: the chosen one's screen, beside the list of them all.

import { h } from "../core/dom.js";
import { clock, count, dollars, duration, revealed, sum, words } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { momentsOf, placeIn } from "../core/timeline-entries.js";
import { amend, asked } from "../core/url-state.js";
import { iconButton } from "./blocks.js";
import { filmControls, isPlaying, pause } from "./film.js";
import { icon } from "./icons.js";
import { overlayOf, storedScreen } from "./screen.js";
import { actionInput, actionList, actionName } from "./tool-calls.js";

const PHASES = {
  permit: "Rate limit",
  model: "Model",
  action: "Actions",
  settle: "Settling",
  overhead: "Other",
};
const EVENTS = {
  setup: "Set-up",
  already_done: "Already done?",
  sign_in: "Sign-in",
  read_back: "Read-back",
};
const ICONS = { takeover: "pointer", sign_in: "accounts", routine: "routine" };
// Any other kind of event is marked for attention.
const ORDINARY = new Set([
  "setup",
  "reset",
  "remote",
  "already_done",
  "sign_in",
  "check",
  "read_back",
  "teardown",
  "new_conversation",
  "routine",
]);

const isHandOver = (event) =>
  event?.kind === "routine" && event.text.startsWith("The replay stopped");

/** Chooses the moment at `to(place)`, without adding to the tab's history. */
export function stepTo(record, to) {
  const moments = record ? momentsOf(record) : [];
  if (!moments.length) return;
  pause();
  const { id } = moments[Math.min(Math.max(to(placeIn(moments)), 0), moments.length - 1)];
  amend({ at: id });
  redraw();
}

/** A link to a moment leads to the timeline, which lies below the task's answer. */
function scrollToLinked() {
  if (asked("at") || asked("attempt")) document.querySelector(".timeline")?.scrollIntoView();
}

addEventListener("hashchange", scrollToLinked);

export function timeline(path, record) {
  const moments = momentsOf(record);
  const place = placeIn(moments);
  const moment = moments[place];
  const choose = (chosen) => () => stepTo(record, () => moments.indexOf(chosen));
  // A step is listed once, however many screens it has.
  const isOfOneStep = (one, other) => one === other || (one.step && one.step === other?.step);
  const screens = moments.filter((each) => isOfOneStep(moment, each));
  const screenButton = (number) => {
    const showing = screens.find(({ marks }) => marks.some((each) => each.number === number));
    const props = { "aria-pressed": showing === moment };
    const label = `Show the screen of action ${number}`;
    return showing && screens.length > 1 && iconButton(label, "desktops", choose(showing), props);
  };
  const entry = (each, at) => [
    record.attempts.length > 1 &&
      each.attempt !== moments[at - 1]?.attempt &&
      h("li.attempt", `Attempt ${each.attempt.number}`),
    !isOfOneStep(each, moments[at - 1]) &&
      listed(each, each === screens[0], choose(each), screenButton),
  ];
  const oninput = ({ target }) => stepTo(record, () => target.valueAsNumber);
  const film = filmControls(path, record);
  return h(
    "section.card.timeline",
    { key: path, "aria-label": "Timeline", mounted: scrollToLinked },
    h(
      ".viewer",
      { "data-replayed": moment.step?.routine && !moment.screen ? true : null },
      storedScreen(
        path,
        moment.screen,
        `The screen at: ${titleOf(moment)}`,
        overlayOf(moment.marks),
      ),
      h(
        ".transport",
        film.play,
        iconButton("Previous moment", "left", () => stepTo(record, (at) => at - 1)),
        iconButton("Next moment", "right", () => stepTo(record, (at) => at + 1)),
        h(
          ".scrubber",
          replayedStretches(moments),
          h("input", {
            type: "range",
            "aria-label": "Moment",
            "aria-valuetext": `${place + 1}: ${titleOf(moment)}${moment.step?.routine ? ", replayed" : ""}`,
            "data-moment": true,
            max: moments.length - 1,
            value: place,
            oninput,
          }),
        ),
        h(
          "span.muted",
          { "aria-live": isPlaying() ? "off" : "polite" },
          `${place + 1} of ${moments.length}`,
        ),
        film.speed,
        h("span.keys", h("kbd", "←"), h("kbd", "→")),
      ),
    ),
    h(".moments", h("ol", moments.map(entry))),
  );
}

/** On the scrubber, where each moment has half the way to either neighbour. */
function replayedStretches(moments) {
  const isReplayed = (at) => moments[at]?.step?.routine;
  const share = (at) => Math.min(Math.max(at / (moments.length - 1), 0), 1);
  return moments.map((_, from) => {
    if (!isReplayed(from) || isReplayed(from - 1)) return null;
    let to = from;
    while (isReplayed(to + 1)) to++;
    return h("i", {
      "data-status": "replayed",
      "--from": share(from - 0.5),
      "--to": share(to + 0.5),
    });
  });
}

function listed(moment, isChosen, onclick, screenButton) {
  const { id, step } = moment;
  return h(
    "li",
    { key: id, "aria-current": isChosen ? "step" : null },
    h(
      "button",
      { type: "button", onclick, "data-moment": true, tabindex: isChosen ? 0 : -1 },
      h("span.stop", { "data-status": statusOf(moment) }, step ? step.index : icon(iconOf(moment))),
      h("span.what", titleOf(moment)),
      step && h("small", duration(sum(Object.values(step.seconds))), priceOf(step)),
      step?.routine && h("span.tag", { "data-status": "replayed" }, "Replayed"),
      step?.read_back && h("span.tag", "Read-back"),
    ),
    isChosen && h(".detail", { mounted: reveal }, details(moment, screenButton)),
  );
}

const priceOf = ({ routine, cost_usd }) => !routine && ` · ${dollars(cost_usd)}`;

/** Scrolls the list alone, so that the screen beside it stays still. */
function reveal({ parentElement: item }) {
  const list = item.parentElement;
  const lowest = item.offsetTop + item.offsetHeight - list.clientHeight + 44;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), item.offsetTop - 44);
  if (list.contains(document.activeElement)) item.firstChild.focus({ preventScroll: true });
}

function titleOf({ step, event, approval, attempt, outcome }) {
  if (outcome) return outcome;
  if (step) {
    const names = [...new Set(step.actions.map(actionName))];
    return names.join(", ") || (step.routine ? "Read the page" : "Reply");
  }
  if (isHandOver(event)) return "Hand-over";
  if (event) return EVENTS[event.kind] ?? words(event.kind);
  if (approval?.decision?.voided) return "Approved, but not done";
  if (approval) return words(approval.decision?.verdict ?? "waiting_for_a_person");
  return attempt.ended_at ? words(attempt.reason ?? "succeeded") : "Latest screen";
}

function statusOf({ step, event, approval, attempt, outcome }) {
  if (outcome) return null;
  if (step?.actions.some(({ state }) => state === "failed")) return "failed";
  if (step) return step.routine ? "replayed" : null;
  if (isHandOver(event)) return "waiting";
  if (approval || event) return ORDINARY.has(event?.kind) ? null : "waiting";
  if (!attempt.ended_at) return "running";
  return attempt.reason === "cancelled" ? "cancelled" : attempt.reason ? "failed" : "succeeded";
}

function iconOf({ event, approval, attempt, outcome }) {
  if (outcome) return "info";
  if (event) return ICONS[event.kind] ?? "info";
  if (approval) return "approvals";
  return attempt.ended_at ? (attempt.reason ? "cross" : "check") : "desktops";
}

function details({ step, event, approval, attempt, at }, screenButton) {
  const when = at && clock(at, "medium");
  if (step) return stepDetails(step, !attempt.ended_at, when, screenButton);
  if (event) return [event.text && h("pre", event.text), h("small", when)];
  if (!approval) {
    return [
      attempt.message && h("p.prose", attempt.message),
      h("small", when, ` on ${attempt.pod}`),
    ];
  }
  const { by, note, voided } = approval.decision ?? {};
  return [
    h("p.prose", revealed(approval.text)),
    approval.action?.target?.label && h("code", actionInput(approval.action)),
    by && h("p.prose.muted", `Decided by ${by}${note ? `: ${note}` : "."}`),
    voided && h("p.prose", voided),
    h("small", when),
  ];
}

function stepDetails(step, isRunning, when, screenButton) {
  const { thinking, text, actions, tokens, seconds, complete, routine } = step;
  const phases = Object.keys(PHASES).filter((phase) => seconds[phase] >= 0.005);
  const prompt = sum(Object.values(tokens)) - tokens.output;
  return [
    thinking && h("p.prose.thinking", thinking),
    text && h("p.prose", text),
    actions.length > 0 && actionList(actions, isRunning && !complete, screenButton),
    phases.length > 0 && [
      h(
        ".progress",
        phases.map((phase) => h("i", { "data-status": phase, "--share": seconds[phase] * 1000 })),
      ),
      h(
        "ul.legend",
        phases.map((phase) =>
          h("li", { "data-status": phase }, `${PHASES[phase]} ${duration(seconds[phase])}`),
        ),
      ),
    ],
    h(
      "small",
      routine
        ? `Replayed by version ${routine} of the routine, with no call to the model`
        : `${count(prompt)} tokens in (${count(tokens.cache_read)} cached), ${count(tokens.output)} out`,
      h("br"),
      when,
    ),
  ];
}
