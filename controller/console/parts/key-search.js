// What became of one row of a job, in whatever batch it came.

import { get, jobPath, taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, words } from "../core/format.js";
import { asked, go, linkWith } from "../core/url-state.js";
import { card, notice, rowLink, table } from "./blocks.js";
import { resultBadge } from "./status.js";
import { summary } from "./task-list.js";

const COLUMNS = [
  ["Task", "name", ({ batch, id }) => rowLink(`#${taskPath(batch, id)}`, `${batch}/${id}`)],
  ["Status", "status", resultBadge],
  ["Result", "wide", (result) => summary({ ...result, labels: {} })],
  ["Version", "extra", ({ version }) => version],
  ["Submitted", "extra", ({ created_at }) => ago(created_at)],
];

export const keyLink = (job, key) => `#${jobPath(job)}?${new URLSearchParams({ key })}`;

export const loadKey = async (job) =>
  asked("key") && get(`${jobPath(job)}/keys?${new URLSearchParams({ key: asked("key") })}`);

export function keySearch({ value: found, error }) {
  const input = h("input", {
    type: "search",
    "aria-label": "Key",
    placeholder: "Look a key up",
    value: asked("key"),
    onchange: ({ target }) => go(linkWith({ key: target.value.trim() })),
  });
  const refusal = error && !error.isOutage && notice("danger", error.message);
  return card("Find a row", input, refusal || (found && history(found)));
}

function history({ key, owners, tasks }) {
  const lines = owners.length
    ? owners.map(ownerLine)
    : [["No task owns the key ", h("strong", key), "."]];
  return [
    h(
      ".body",
      { role: "status" },
      lines.map((line) => h("p.prose", line)),
    ),
    tasks.length > 0 && table(COLUMNS, tasks, ({ batch, id }) => taskPath(batch, id)),
  ];
}

function ownerLine({ host, batch, id, status, finished_at, deleted }) {
  const where = host ? ["On ", h("strong", host), ": "] : "With no start page: ";
  const state = `${words(status)}${finished_at ? `, ${new Date(finished_at).toLocaleString()}` : ""}`;
  return deleted
    ? [where, `${state}. Its record was deleted.`]
    : [where, `${state}, as `, h("a", { href: `#${taskPath(batch, id)}` }, `${batch}/${id}`), "."];
}
