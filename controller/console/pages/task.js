// One task: what was asked, what came of it, and every step between.

import { batchPath, download, get, jobPath, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { withoutCommands } from "../core/field-labels.js";
import {
  asText,
  count,
  counted,
  dollars,
  duration,
  revealed,
  size,
  sum,
  words,
} from "../core/format.js";
import { card, facts, loaded, nothing, notice } from "../parts/blocks.js";
import { holdNotices, holdsOfTask } from "../parts/holds.js";
import { icon } from "../parts/icons.js";
import { keyLink } from "../parts/key-search.js";
import { followQuestion } from "../parts/question.js";
import { FINDINGS, followSettling } from "../parts/settling.js";
import { isFinal } from "../parts/status.js";
import { whoHolds } from "../parts/takeover.js";
import { taskFields } from "../parts/task-fields.js";
import { taskHeading, watchRecord } from "../parts/task-header.js";
import { stepTo, timeline } from "../parts/timeline.js";
import { attempt } from "../parts/toasts.js";

export function taskPage(app, scope, batch, id) {
  const path = taskPath(batch, id);
  const watch = watchRecord(scope, path);
  const parent = scope.watch(async (known) => {
    const isOver = watch.value && isFinal(watch.value.result);
    const found = (isOver && known) || (await get(batchPath(batch)));
    return isOver ? { ...found, holds: [] } : found;
  }, 2000);
  const questionOf = followQuestion(app);
  const settlingOf = followSettling(app, scope, path);
  const by = (to) => () => stepTo(watch.value, to);
  const [back, on] = [by((at) => at - 1), by((at) => at + 1)];
  const keys = {
    ArrowLeft: back,
    k: back,
    ArrowRight: on,
    j: on,
    Home: by(() => 0),
    End: by(() => Infinity),
  };

  const holds = () => parent.value?.holds ?? [];
  const holdsOf = (record) => holdsOfTask(holds(), record);
  const view = () => [
    taskHeading(app, batch, id, watch.value?.result, false),
    loaded(watch, (record) => [
      holdNotices(app, holds(), batch, holdsOf(record)),
      ending(record),
      duplicate(record.result),
      record.holder && notice("info", `${whoHolds(path, record.holder)}.`),
      questionOf(record),
      settlingOf(record),
      h(".halves", instruction(record), answerCard(app, path, record)),
      rowCard(parent.value?.job, record),
      record.attempts.length
        ? timeline(path, record)
        : nothing("queued", "No steps", whyNoSteps(record.result, holdsOf(record))),
      h(".halves", card("Usage", null, h(".body", usage(record))), settings(record)),
    ]),
  ];
  return { title: id, section: "batches", view, keys };
}

function whyNoSteps(result, holds) {
  if (result.duplicate_of) return "Another task has this row, so this one does not run.";
  if (isFinal(result)) return "It never started.";
  return `They appear here once ${holds.length ? "it is no longer on hold" : "a desktop is free"}.`;
}

function ending({ task, result: { status, reason, outcome, message, acted, duplicate_of } }) {
  if (outcome) {
    const said = [task.outcomes[outcome], message && withoutCommands(message)]
      .filter(Boolean)
      .join("\n");
    return notice("info", [h("strong", `Outcome: ${outcome}. `), said]);
  }
  if (!reason) return message && notice(duplicate_of ? "info" : "warning", message);
  const caution = acted ? " It had acted, so its work may be partly or wholly done." : "";
  return notice(status === "failed" ? "danger" : "info", [
    h("strong", `${words(reason)}. `),
    message && withoutCommands(message),
    caution,
  ]);
}

function duplicate(result) {
  const { duplicate_of: other, id } = result;
  if (!other) return null;
  // A name and an id may each hold a slash. The same row mostly has the same id.
  const names = other.endsWith(`/${id}`) ? [other.slice(0, -id.length - 1), id] : other.split("/");
  const link = names.length === 2 ? h("a", { href: `#${taskPath(...names)}` }, other) : other;
  const what = isFinal(result) ? ", and has its result at no cost." : ", and waits for its result.";
  return notice("info", ["This is the same row as ", link, what]);
}

function rowCard(job, { result: { key, version, row, settlements }, attempts }) {
  const corrected = attempts.filter((attempt) => attempt.row);
  if (!job && !key && !corrected.length && !settlements.length) return null;
  const earlier = ({ number, row: cells, version: then }) => {
    const changed = Object.entries(cells).filter(([name, value]) => row[name] !== value);
    const lines = changed.map(([name, value]) => `${name}: ${value} (now ${row[name] ?? "gone"})`);
    const all = [...lines, then && then !== version && `Version ${then} of the job`];
    return [
      `Attempt ${number} acted with`,
      h("code", all.filter(Boolean).join("\n") || "The same"),
    ];
  };
  const versionLink = job && `#${jobPath(job)}${version ? `?version=${version}` : ""}`;
  return card(
    "Row",
    null,
    h(
      ".body",
      facts([
        job && ["Job", h("a.prose", { href: versionLink }, job, version && `, version ${version}`)],
        key && ["Key", job ? h("a.prose", { href: keyLink(job, key) }, key) : key],
        ...corrected.map(earlier),
        ...settlements.map(settled),
      ]),
    ),
  );
}

function settled({ finding, by, at, was, cells }) {
  const correction = ([name, value]) =>
    ` Corrected ${name} from ${JSON.stringify(was[name] ?? "")} to ${JSON.stringify(value)}.`;
  const said = `${by} ${FINDINGS[finding]}.${Object.entries(cells).map(correction).join("")}`;
  return [new Date(at).toLocaleString(), h("span.prose", revealed(said))];
}

const instruction = ({ task }) =>
  card(
    "Instruction",
    h("span.muted", task.model),
    h(".body", { tabindex: 0 }, h("p.prose", task.instruction)),
  );

function answerCard(app, path, { result, files }) {
  const { answer, output } = result;
  const file = ({ path: name, digest, size: bytes }) => {
    const onclick = () =>
      attempt(app, () => download(`${path}/files/${digest}`, name.split("/").at(-1)));
    return h(
      "li",
      h(
        "button.button",
        { onclick },
        icon("download"),
        h("span", revealed(name)),
        h("small", size(bytes)),
      ),
    );
  };
  return card(
    "Answer",
    h(
      "span.muted",
      [result.duration_s > 0 && duration(result.duration_s), dollars(result.cost_usd)]
        .filter(Boolean)
        .join(" · "),
    ),
    h(
      ".body.stack",
      { tabindex: 0 },
      answer && h("p.prose", answer),
      output !== null && h("pre", asText(output)),
      !answer && output === null && h("p.muted", isFinal(result) ? "It gave none." : "None yet."),
    ),
    files.length > 0 && h("ul.files", { "aria-label": "Collected files" }, files.map(file)),
  );
}

function usage({ result }) {
  const { tokens } = result;
  const prompt = sum(Object.values(tokens)) - tokens.output;
  const time = (label, at) => at && [label, new Date(at).toLocaleString()];
  return facts([
    ["Steps", count(result.steps)],
    result.replayed_steps > 0 && ["Replayed steps", count(result.replayed_steps)],
    result.read_back_steps > 0 && [
      "Read-back",
      `${dollars(result.read_back_usd)} for ${counted(result.read_back_steps, "step")}`,
    ],
    ["Attempts", count(result.attempts)],
    ["Acted", result.acted ? "Yes" : "No"],
    ["Tokens in", `${count(prompt)} (${count(tokens.cache_read)} cached)`],
    ["Tokens out", count(tokens.output)],
    result.unconfirmed_usd > 0 && ["Unconfirmed", `up to ${dollars(result.unconfirmed_usd)} more`],
    time("Submitted", result.created_at),
    time("Started", result.started_at),
    time("Finished", result.finished_at),
  ]);
}

function settings({ task }) {
  const unset = Object.keys(task).filter((name) => task[name] === 0);
  return card(
    "Settings",
    null,
    h(".body", taskFields(task, ["id", "instruction", "model", ...unset])),
  );
}
