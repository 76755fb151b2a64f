// The fleet's three charts: throughput, cost and latency.

import { h } from "../core/dom.js";
import { clock, compact, count, counted, day, dollars, duration, sum } from "../core/format.js";
import { listed } from "../core/tally.js";
import { chart } from "./chart.js";

export const SPANS = {
  "15m": { label: "15 min", minutes: 15, points: 15 },
  "1h": { label: "1 hour", minutes: 60, points: 60 },
  "1d": { label: "24 hours", minutes: 1440, points: 48 },
  "7d": { label: "7 days", minutes: 10080, points: 42 },
};

export function historyCharts(intervals, span, cursor) {
  const total = (name) => sum(intervals.map((interval) => interval[name]));
  const time = ({ start }) =>
    span.minutes > 1440 ? `${day(start)} ${clock(start)}` : clock(start);
  const points = (read) => intervals.map((each) => ({ time: time(each), ...read(each) }));
  const perStep = (seconds, steps) => (steps ? duration(seconds / steps) : "No steps");
  const short = (value) => Number(value.toPrecision(2));
  return h(
    ".charts",
    chart({
      title: "Throughput",
      summary: `${count(total("succeeded"))} done`,
      caption:
        listed({ turned_down: total("turned_down"), failed: total("failed") }) ||
        `in ${span.label}`,
      points: points(({ succeeded, turned_down, failed }) => ({
        values: [succeeded, turned_down, failed],
        reading: listed({ done: succeeded, turned_down, failed }) || "No tasks",
      })),
      colours: ["succeeded", "turned_down", "failed"],
      format: compact,
      leastTop: 2,
      cursor,
    }),
    chart({
      title: "Cost",
      summary: dollars(total("cost_usd")),
      caption: `in ${span.label}`,
      points: points(({ cost_usd }) => ({ values: [cost_usd], reading: dollars(cost_usd) })),
      colours: ["running"],
      format: (value) => `$${value < 1 ? short(value) : compact(value)}`,
      cursor,
    }),
    chart({
      title: "Step latency",
      summary: perStep(total("step_seconds"), total("steps")),
      caption: total("steps") ? `mean of ${counted(total("steps"), "step")}` : `in ${span.label}`,
      points: points(({ steps, step_seconds }) => ({
        values: steps ? [step_seconds / steps] : [],
        reading: perStep(step_seconds, steps),
      })),
      colours: ["model"],
      format: (value) => `${short(value)} s`,
      isLine: true,
      cursor,
    }),
  );
}
