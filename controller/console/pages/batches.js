// Every batch, newest first.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { batchTable } from "../parts/batch-table.js";
import { heading, linkButton, loaded, nothing, PRIMARY } from "../parts/blocks.js";
import { pageQuery, pager } from "../parts/pager.js";

export function batchesPage(app, scope) {
  const page = scope.watch(() => get(`/batches?${pageQuery()}`), 2000);
  const view = () => [
    heading("Batches", {
      actions: app.may("submit") && linkButton("New batch", "plus", "#/new", PRIMARY),
    }),
    loaded(page, ({ batches, next }) =>
      batches.length
        ? h(".card", batchTable(batches), pager(batches.length, next))
        : noBatches(app),
    ),
  ];
  return { title: "Batches", section: "batches", view };
}

export const noBatches = (app) =>
  nothing(
    "batches",
    "No batches yet",
    "Upload a sheet and say what to do with each row. Every row becomes a task, on a desktop of its own.",
    app.may("submit") && linkButton("Upload a sheet", "upload", "#/new"),
  );
