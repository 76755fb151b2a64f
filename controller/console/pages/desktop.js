// One live desktop, to watch or to take over.

import { taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { dollars, revealed } from "../core/format.js";
import { isHeldHere, postAsHolder } from "../core/held-desktops.js";
import { Inputs } from "../core/inputs.js";
import { actionList } from "../parts/tool-calls.js";
import { card, field, linkButton, loaded, nothing, PRIMARY } from "../parts/blocks.js";
import { takeOverButton, whoHolds } from "../parts/takeover.js";
import { followQuestion, headline, moveOnFrom } from "../parts/question.js";
import { LEAVE_KEY, remote } from "../parts/remote-control.js";
import { liveScreen, storedScreen } from "../parts/screen.js";
import { isFinal, isLive } from "../parts/status.js";
import { openQuestion, taskHeading, watchRecord } from "../parts/task-header.js";
import { attempt, toast } from "../parts/toasts.js";

const FRAME_EVERY_MS = 200;

export function desktopPage(app, scope, batch, id) {
  const path = taskPath(batch, id);
  const watch = watchRecord(scope, path);
  const inputs = new Inputs(path, (error) =>
    toast(`Your input may not have arrived. ${error.message}`, true),
  );
  const controllable = remote(inputs, () => document.querySelector("[name=typed]").focus());

  const questionOf = followQuestion(app);

  function live(record) {
    const { holder } = record;
    const isMine = isHeldHere(path, holder);
    const asked = openQuestion(record);
    return h(
      ".desk",
      controllable(liveScreen(path, FRAME_EVERY_MS, "The live desktop"), isMine),
      h(
        ".stack",
        isMine && controls(app, path, inputs, asked),
        !isMine && questionOf(record),
        !isMine && !asked && offer(app, path, holder),
        latest(record),
        card(
          "Instruction",
          null,
          h(".body", { tabindex: 0 }, h("p.prose", record.task.instruction)),
        ),
      ),
    );
  }

  const view = () => [
    taskHeading(app, batch, id, watch.value?.result, true),
    loaded(watch, (record) => (isLive(record.result) ? live(record) : still(path, record))),
  ];
  return { title: id, section: "desktops", view };
}

function offer(app, path, holder) {
  const mayTake = app.may("approve");
  if (!holder && !mayTake) return null;
  return h(
    ".card.body.stack",
    holder && h("p.eyebrow", { role: "status" }, whoHolds(path, holder)),
    mayTake && takeOverButton(app, path, holder),
    h(
      "small",
      holder
        ? "The model waits until they hand it back."
        : "The model stops while you have the mouse and keyboard. It is recorded, and counts as having acted.",
    ),
  );
}

function controls(app, path, inputs, asked) {
  const submitting = (act) => (event) => {
    event.preventDefault();
    act(event.target.elements);
  };
  const type = ({ typed }) => {
    if (typed.value) inputs.add({ name: "type", text: typed.value });
    typed.value = "";
  };
  const handBack = ({ note }) =>
    attempt(app, async () => {
      await inputs.flush();
      const shown = { attempt: asked?.attempt, index: asked?.index };
      await postAsHolder(`${path}/handback`, { note: note.value, ...shown });
      if (asked) moveOnFrom(asked);
      return "Handed back.";
    });
  return h(
    ".card.body.stack.in-control",
    h("p.eyebrow", "You have the desktop"),
    asked && h("p.prose.asked", revealed(headline(asked))),
    h(
      "p.muted",
      "Click and type on the screen. ",
      h("kbd", LEAVE_KEY),
      " gives your keyboard back to this page.",
    ),
    h(
      "form.inline",
      { onsubmit: submitting(type) },
      field(
        "Text to type",
        h("input", {
          name: "typed",
          autocomplete: "off",
          autocapitalize: "off",
          spellcheck: "false",
        }),
      ),
      h("button.button", "Type"),
    ),
    h(
      "form.stack",
      { onsubmit: submitting(handBack) },
      field("Note for the record (optional)", h("input", { name: "note", autocomplete: "off" })),
      h("button.button", PRIMARY, "Hand back"),
    ),
  );
}

function latest({ attempts, result }) {
  const step = attempts.at(-1)?.steps.at(-1);
  if (!step?.index) return null;
  const said = step.text || step.thinking;
  return card(
    `Step ${step.index}`,
    h("span.muted", `${dollars(result.cost_usd)} so far`),
    h(
      ".body.stack",
      { tabindex: 0 },
      said && h("p.prose", said),
      actionList(step.actions, !step.complete),
    ),
  );
}

function still(path, { result, screenshot }) {
  if (!isFinal(result))
    return nothing("queued", "Not started yet", "Its desktop appears here as soon as it has one.");
  return h(
    ".desk",
    h(".remote", storedScreen(path, screenshot, "The last screen")),
    h(
      ".stack",
      card(
        "The task has ended",
        null,
        h(
          ".body.stack",
          [result.message, result.answer].map((text) => text && h("p.prose", text)),
          linkButton("See its timeline", null, `#${path}`, PRIMARY),
        ),
      ),
    ),
  );
}
