// What a person can order for a batch or a task, each with the question that it deserves first.

import { batchPath, download, patch, post, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, counted, words } from "../core/format.js";
import { DANGER, field } from "./blocks.js";
import { ask } from "./dialog.js";
import { unfinished } from "./status.js";

const MAY_REPEAT = "Its work may be partly or wholly done, so look in the application first.";
const FORMATS = [
  ["xlsx", "Excel workbook", "Keeps leading zeros in a spreadsheet"],
  ["csv", "CSV", "For other programs to import"],
  ["jsonl", "JSON Lines", "Every value exactly"],
];

const choice = (props, label, hint) =>
  h("label.choice", h("input", props), h("span", label, h("small", hint)));

export async function cancelBatch(batch) {
  const sure = await ask({
    title: `Cancel ${counted(unfinished(batch), "task")}?`,
    body: h(
      "p",
      "Queued tasks will not start. Running ones stop where they are, and what they have done stays done.",
    ),
    confirm: "Cancel tasks",
    tone: DANGER,
  });
  if (!sure) return null;
  const changed = await post(`${batchPath(batch.name)}/cancel`);
  return `Cancelled ${counted(changed.count, "task")}.`;
}

export async function cancelTask({ batch, id }) {
  const sure = await ask({
    title: "Cancel this task?",
    body: h("p", "It stops where it is, and what it has done stays done."),
    confirm: "Cancel task",
    tone: DANGER,
  });
  return sure && (await post(`${taskPath(batch, id)}/cancel`)) && "Cancelled.";
}

/** `failures` counts the batch's failed tasks by reason. */
export async function retryBatch({ name, counts }, failures, chosen) {
  const reasons = Object.entries({ ...failures, cancelled: counts.cancelled }).filter(([, n]) => n);
  const option = (value, label) => h("option", { value, selected: value === chosen }, label);
  const options = [
    counts.failed > 0 && option("", `All that failed (${count(counts.failed)})`),
    reasons.map(([reason, number]) => option(reason, `${words(reason)} (${count(number)})`)),
  ];
  const answer = await ask({
    title: "Run tasks again",
    body: [
      field("Which tasks", h("select", { name: "reason" }, options)),
      choice(
        { type: "checkbox", name: "acted" },
        "Include tasks that had acted",
        "They had clicked or typed, so a repeat could enter something twice.",
      ),
    ],
    confirm: "Queue again",
  });
  if (!answer) return null;
  const which = {
    reasons: answer.reason ? [answer.reason] : null,
    include_acted: "acted" in answer,
  };
  const { count: queued, skipped_acted: left } = await post(`${batchPath(name)}/retry`, which);
  return `Queued ${counted(queued, "task")} again.${left ? ` Left out ${count(left)} that had acted.` : ""}`;
}

export async function retryTask({ batch, id, acted }) {
  const warning = { title: "This task had acted", body: h("p", MAY_REPEAT), tone: DANGER };
  if (acted && !(await ask({ ...warning, confirm: "Run it again" }))) return null;
  const changed = await post(`${batchPath(batch)}/retry`, { ids: [id], include_acted: acted });
  return changed.count ? "Queued again." : `It has acted since. ${MAY_REPEAT}`;
}

export async function changeLimits(batch) {
  const number = (name, props) =>
    h("input", { name, type: "number", value: batch[name], placeholder: "No limit", ...props });
  const answer = await ask({
    title: "Limits of this batch",
    body: [
      field(
        "Budget in dollars",
        number("max_cost_usd", { min: 0.01, step: "any" }),
        "Queued tasks wait once it is spent.",
      ),
      field("Most tasks at once", number("max_running", { min: 1 })),
    ],
    confirm: "Save",
  });
  if (!answer) return null;
  const limits = Object.entries(answer).map(([name, text]) => [name, text ? Number(text) : null]);
  await patch(batchPath(batch.name), Object.fromEntries(limits));
  return "Saved the limits.";
}

export async function exportResults({ name }) {
  const answer = await ask({
    title: "Export results",
    body: [
      h("p", "Your rows, each with its status, answer, time and cost."),
      FORMATS.map(([value, ...text], at) =>
        choice({ type: "radio", name: "format", value, checked: at === 0 }, ...text),
      ),
    ],
    confirm: "Download",
  });
  if (!answer) return;
  await download(
    `${batchPath(name)}/export?format=${answer.format}`,
    `${name}-results.${answer.format}`,
  );
}
