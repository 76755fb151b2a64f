// What a job's rows have cost over time, beside how many of them were replayed.

import { getShared } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, count, counted, day, dollars, percent, sum } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { chart } from "./chart.js";

// The controller reads every row for it, so a large job is asked less often.
const MS_A_ROW = 0.5;
const LONGEST_MS = 60_000;
// Rows that are deleted, or queued again, change the costs and not the count of endings.
const UNCHANGED_MS = 300_000;

/** The page does not wait for them. `refresh` takes the count of the job's endings. */
export function followCosts(path) {
  const cursor = { at: null };
  let known = { periods: [], finishes: 0 };
  let askedAt = 0;
  async function refresh(finishes) {
    const restMs = Math.min(finishes * MS_A_ROW, LONGEST_MS);
    if (!finishes || Date.now() - askedAt < (known.finishes === finishes ? UNCHANGED_MS : restMs))
      return;
    askedAt = Infinity;
    // After a failure it is still behind, and so is asked for again.
    known = await getShared(`${path}/costs`, restMs).catch(() => known);
    askedAt = Date.now();
    redraw();
  }
  // Their place is kept, so that no button moves under the pointer when they come.
  const isAwaited = () => askedAt === Infinity && !known.finishes;
  const blank = h(".card.awaited-chart");
  const view = () => (isAwaited() ? h(".halves", blank, blank) : charts(known.periods, cursor));
  return { refresh, view };
}

function charts(periods, cursor) {
  if (!periods.length) return null;
  const total = (name) => sum(periods.map((period) => period[name]));
  const [first, last] = [periods[0].start, periods.at(-1).end].map((time) => new Date(time));
  const isOneDay = first.toDateString() === last.toDateString();
  const style = last.getTime() - first.getTime() < 600_000 ? "medium" : "short";
  const time = (at) => (isOneDay ? clock(at, style) : `${day(at)} ${clock(at)}`);
  const points = (read) => periods.map((each) => ({ time: time(each.end), ...read(each) }));
  const of = (rows) => `of ${counted(rows, "row")}`;
  const andPartly = (partly) => (partly ? `, and ${count(partly)} partly` : "");
  return h(
    ".halves",
    chart({
      title: "Cost a row",
      summary: dollars(total("cost_usd") / total("rows")),
      caption: `mean ${of(total("rows"))}, ${isOneDay ? "on" : "since"} ${day(first)}`,
      points: points(({ mean_usd, rows }) => ({
        values: [mean_usd],
        reading: dollars(mean_usd),
        note: `mean ${of(rows)}`,
      })),
      colours: ["model"],
      format: (value) => `$${Number(value.toPrecision(2))}`,
      isLine: true,
      leastTop: 0.001,
      cursor,
    }),
    chart({
      title: "Replayed with no model",
      summary: percent(total("replayed") / total("rows")),
      caption: `${count(total("replayed"))} ${of(total("rows"))}${andPartly(total("partly"))}`,
      points: points(({ replayed, partly, rows }) => ({
        values: [replayed / rows],
        reading: percent(replayed / rows),
        note: `${count(replayed)} ${of(rows)}${andPartly(partly)}`,
      })),
      colours: ["replayed"],
      format: percent,
      leastTop: 1,
      cursor,
    }),
  );
}
