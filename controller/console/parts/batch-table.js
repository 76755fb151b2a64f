// Batches, a row each.

import { batchPath } from "../core/api.js";
import { ago, count } from "../core/format.js";
import { spending, tally } from "../core/tally.js";
import { rowLink, table } from "./blocks.js";
import { batchBadge, progress } from "./status.js";

const COLUMNS = [
  ["Batch", "name", ({ name }) => rowLink(`#${batchPath(name)}`, name)],
  ["Status", "status", batchBadge],
  ["Progress", "wide", progress],
  [
    "Done",
    "figure",
    ({ counts, breakdown, total }) => `${count(tally(counts, breakdown).done)} / ${count(total)}`,
  ],
  ["Cost", "extra", ({ cost_usd, unconfirmed_usd }) => spending(cost_usd, unconfirmed_usd).figure],
  ["Created", "extra", ({ created_at }) => ago(created_at)],
];

export const batchTable = (batches) => table(COLUMNS, batches, ({ name }) => name);
