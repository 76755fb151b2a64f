// The jobs that have a name.

import { get, jobPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, count } from "../core/format.js";
import { heading, linkButton, loaded, nothing, PRIMARY, rowLink, table } from "../parts/blocks.js";
import { pageQuery, pager } from "../parts/pager.js";

export const hoursOf = ({ hours, timezone }) =>
  hours.length ? `${hours.join(", ")}${timezone ? ` (${timezone})` : ""}` : "Always";

const COLUMNS = [
  ["Job", "name", ({ name }) => rowLink(`#${jobPath(name)}`, name)],
  ["Key", "wide", ({ key }) => h(".outcome", h("span", key ?? "None"))],
  ["Hours", "extra", hoursOf],
  ["At once", "extra", ({ max_running }) => (max_running ? count(max_running) : "No limit")],
  ["Version", "figure", ({ version }) => version],
  ["Saved", "extra", ({ saved_at }) => ago(saved_at)],
];

export function jobsPage(app, scope) {
  const page = scope.watch(() => get(`/jobs?${pageQuery()}`), 5000);
  const view = () => [
    heading("Jobs", {
      actions: app.may("submit") && linkButton("New job", "plus", "#/new-job", PRIMARY),
    }),
    loaded(page, ({ jobs, next }) =>
      jobs.length
        ? h(
            ".card",
            table(COLUMNS, jobs, ({ name }) => name),
            pager(jobs.length, next),
          )
        : nothing(
            "jobs",
            "No jobs yet",
            "A job is what stays the same between rows: what to do with each, and how to check it. Write it once, and give it a sheet whenever there is work.",
          ),
    ),
  ];
  return { title: "Jobs", section: "jobs", view };
}
