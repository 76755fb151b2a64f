// Batches, a row each.

import { batchPath } from "../core/api.js";
import { ago, count, dollars } from "../core/format.js";
import { rowLink, table } from "./blocks.js";
import { batchBadge, progress, unfinished } from "./status.js";

const COLUMNS = [
  ["Batch", "name", ({ name }) => rowLink(`#${batchPath(name)}`, name)],
  ["Status", "status", batchBadge],
  ["Progress", "wide", ({ counts }) => progress(counts)],
  [
    "Finished",
    "figure",
    (batch) => `${count(batch.total - unfinished(batch))} / ${count(batch.total)}`,
  ],
  ["Cost", "extra", ({ cost_usd }) => dollars(cost_usd)],
  ["Created", "extra", ({ created_at }) => ago(created_at)],
];

export const batchTable = (batches) => table(COLUMNS, batches, ({ name }) => name);
