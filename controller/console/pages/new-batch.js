// Starts work: a sheet or a task file, or one task. What would run is shown before anything does.

import { asked, go } from "../core/url-state.js";
import { batchPath, post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { Draft } from "../core/draft.js";
import { count, counted } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { button, card, heading, nothing, notice, PRIMARY, tabs } from "../parts/blocks.js";
import { draftForm, inFormWords } from "../parts/draft-form.js";
import { taskFields } from "../parts/task-fields.js";
import { attempt } from "../parts/toasts.js";

const TRIAL_TASKS = 3;

export function newPage(app) {
  const drafts = (app.memory.drafts ??= { sheet: new Draft(false), task: new Draft(true) });
  let isSending = false;

  async function start(draft, limit) {
    const { total, tasks } = draft.preview;
    isSending = true;
    redraw();
    await attempt(app, async () => {
      const { name, added } = await post("/sheets", { ...draft.request(), limit });
      app.memory.trial = limit && { name, total };
      if (limit || draft.isSingle) draft.renew();
      else drafts.sheet = new Draft(false);
      go(`#${draft.isSingle ? `${taskPath(name, tasks[0].id)}/desktop` : batchPath(name)}`);
      return added ? `Queued ${counted(added, "task")}.` : "The batch already has these tasks.";
    });
    isSending = false;
    redraw();
  }

  function buttons(draft) {
    const total = draft.preview?.total ?? 0;
    const disabled = !total || !draft.isCurrent || isSending;
    return h(
      ".actions",
      total > TRIAL_TASKS &&
        button(`Try the first ${TRIAL_TASKS}`, null, () => start(draft, TRIAL_TASKS), { disabled }),
      button(total ? `Start ${counted(total, "task")}` : "Start", "play", () => start(draft), {
        ...PRIMARY,
        disabled,
        key: "all",
      }),
    );
  }

  function view() {
    if (!app.may("submit")) {
      return [
        heading("New batch"),
        nothing("info", "This token cannot start tasks", "That needs the role submit."),
      ];
    }
    const isSingle = asked("kind") === "task";
    const draft = isSingle ? drafts.task : drafts.sheet;
    const kinds = [
      ["From a sheet", "#/new", !isSingle],
      ["One task", "#/new?kind=task", isSingle],
    ];
    return [
      heading("New batch", { actions: tabs("Kind", kinds) }),
      h(
        ".composer",
        { key: isSingle },
        draftForm(draft),
        card(
          "Preview",
          buttons(draft),
          h(".preview", { "aria-busy": !draft.isCurrent }, preview(draft)),
        ),
      ),
    ];
  }
  return { title: "New batch", section: "plus", view };
}

function preview({ preview: found, problem, isSingle, file }) {
  if (problem) return notice("danger", inFormWords(problem));
  if (!found) {
    const next = isSingle || file ? "Write the instruction" : "Choose a file";
    return nothing(
      "file",
      "Nothing to show yet",
      `${next}, and you see here exactly what would run.`,
    );
  }
  const { name, total, tasks, notes } = found;
  const shown = (task) =>
    h(
      "li",
      h("strong", task.id),
      h(".stack", h("p.prose", task.instruction), taskFields(task, ["id", "instruction", "row"])),
    );
  return [
    notes.map((note) => notice("warning", note)),
    h(
      "p.muted",
      total > tasks.length
        ? `The first ${tasks.length} of ${count(total)} tasks`
        : counted(total, "task"),
      " for the batch ",
      h("strong", name),
    ),
    h("ol", { tabindex: 0, "aria-label": "Tasks that would run" }, tasks.map(shown)),
  ];
}
