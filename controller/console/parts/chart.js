// A chart over time: stacked bars, or a line. The pointer and the arrow keys read it off.

import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";

/**
 * Each of `points` is `{time, values, reading, note}`, with a value for each of `colours`, or none where
 * nothing was measured. Charts that share a `cursor` show the same point.
 */
export function chart({
  title,
  summary,
  caption,
  points,
  colours,
  format,
  isLine = false,
  cursor,
  leastTop = 0,
}) {
  const totals = points.map(({ values }) =>
    values.length ? values.reduce((a, b) => a + b) : null,
  );
  const top = Math.max(roundUp(Math.max(...totals) || 1), leastTop);
  const chosen = points[cursor.at];
  const point = (at) => {
    cursor.at = at === null ? null : Math.min(Math.max(at, 0), points.length - 1);
    redraw();
  };
  const onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) point((cursor.at ?? points.length) + by);
  };
  const column = ({ values }, at) =>
    h(
      ".column",
      { "data-chosen": at === cursor.at, onpointerenter: () => point(at) },
      values.map(
        (value, series) =>
          (isLine || value > 0) &&
          h(isLine ? "b" : "i", { "data-status": colours[series], "--share": value / top }),
      ),
    );
  const leave = () => point(null);
  return h(
    "section.card.chart",
    { "aria-label": title },
    h("h2", title),
    h(
      "p.reading",
      { "aria-live": chosen ? "polite" : "off" },
      h("strong", chosen?.reading ?? summary),
      h("span", chosen ? [chosen.note, chosen.time].filter(Boolean).join(", ") : caption),
    ),
    h(
      ".scale",
      { "aria-hidden": true },
      [top, top / 2, 0].map((value) => h("span", format(value))),
    ),
    h(
      ".plot",
      {
        tabindex: 0,
        role: "group",
        "aria-label": `${title}: the arrow keys read it`,
        "data-dense": points.length > 30,
        onkeydown,
        onblur: leave,
        onpointerleave: leave,
      },
      points.map(column),
      isLine && line(totals, top, colours[0]),
    ),
    h(
      ".times",
      [...new Set([0, points.length >> 1, points.length - 1])].map((at) =>
        h("span", points[at].time),
      ),
    ),
  );
}

/** To a top whose half is a round figure too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((times) => times * unit >= value);
}

function line(values, top, colour) {
  const move = (value, at) =>
    value === null ? "" : `${values[at - 1] == null ? "M" : "L"}${at + 0.5} ${1 - value / top}`;
  const frame = { viewBox: `0 0 ${values.length} 1`, preserveAspectRatio: "none" };
  return h(
    "svg",
    { ...frame, "data-status": colour, "aria-hidden": true },
    h("path", { d: values.map(move).join("") }),
  );
}
