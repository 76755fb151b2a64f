// Which page an address names. A page is `{title, section, view, keys?}`.

import { heading, linkButton, nothing } from "../parts/blocks.js";
import { accountsPage } from "./accounts.js";
import { batchPage } from "./batch.js";
import { batchRoutinePage } from "./batch-routine.js";
import { batchesPage } from "./batches.js";
import { desktopPage } from "./desktop.js";
import { desktopsPage } from "./desktops.js";
import { fleetPage } from "./fleet.js";
import { inboxPage } from "./inbox.js";
import { jobPage } from "./job.js";
import { jobEditorPage } from "./job-editor.js";
import { jobsPage } from "./jobs.js";
import { newPage } from "./new-batch.js";
import { taskPage } from "./task.js";

/** @type {[string, (app, scope, ...names: string[]) => object][]} */
const ROUTES = [
  ["/", fleetPage],
  ["/desktops", desktopsPage],
  ["/inbox", inboxPage],
  ["/approvals", inboxPage],
  ["/new", newPage],
  ["/jobs", jobsPage],
  ["/new-job", jobEditorPage],
  ["/jobs/*", jobPage],
  ["/jobs/*/edit", jobEditorPage],
  ["/accounts", accountsPage],
  ["/accounts/*", accountsPage],
  ["/batches", batchesPage],
  ["/batches/*", batchPage],
  ["/batches/*/routine", batchRoutinePage],
  ["/batches/*/tasks/*", taskPage],
  ["/batches/*/tasks/*/desktop", desktopPage],
];

export function openPage(path, app, scope) {
  for (const [pattern, open] of ROUTES) {
    const found = path.match(`^${pattern.replaceAll("*", "([^/]+)")}$`);
    const names = found && decoded(found.slice(1));
    if (names) return open(app, scope, ...names);
  }
  const home = linkButton("Go to the fleet", null, "#/");
  return {
    title: "Not found",
    view: () => [
      heading("Not found"),
      nothing("info", "No such page", "The link may have been cut short.", home),
    ],
  };
}

function decoded(segments) {
  try {
    return segments.map(decodeURIComponent);
  } catch {
    return null;
  }
}
