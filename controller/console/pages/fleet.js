// The fleet at a glance.

import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { compact, count, counted, dollars, percent, words } from "../core/format.js";
import { asked, linkWith } from "../core/url-state.js";
import { batchTable } from "../parts/batch-table.js";
import {
  button,
  card,
  heading,
  linkButton,
  loaded,
  notice,
  PRIMARY,
  stat,
  tabs,
} from "../parts/blocks.js";
import { wall } from "../parts/desktop-grid.js";
import { historyCharts, SPANS } from "../parts/fleet-charts.js";
import { holdNotices, isPaused } from "../parts/holds.js";
import { isRestored, restoreReviewCard } from "../parts/restore-review.js";
import { meter } from "../parts/status.js";
import { attempt } from "../parts/toasts.js";
import { noBatches } from "./batches.js";

const chosenSpan = () =>
  Object.hasOwn(SPANS, asked("span")) ? SPANS[asked("span")] : SPANS["15m"];

export function fleetPage(app, scope) {
  const cursor = { at: null };
  const doubts = restoreReviewCard(app, scope);
  const running = scope.watch(() => get("/running?limit=4"), 2000);
  const recent = scope.watch(() => get("/batches?limit=5"), 2000);
  const history = scope.watch(async () => {
    const span = chosenSpan();
    return {
      span,
      intervals: await get(`/fleet/history?minutes=${span.minutes}&points=${span.points}`),
    };
  }, 5000);

  const spans = () =>
    Object.entries(SPANS).map(([name, span]) => [
      span.label,
      linkWith({ span: name }),
      span === chosenSpan(),
    ]);

  const work = (fleet, batches) => [
    running.value?.results.length > 0 && [
      h(".subheading", h("h2", "Live now"), h("a", { href: "#/desktops" }, "All desktops")),
      wall(running.value.results, "strip"),
    ],
    h(".subheading", h("h2", "Activity"), tabs("Time span", spans())),
    loaded(history, ({ intervals, span }) => historyCharts(intervals, span, cursor)),
    card("Latest batches", h("a", { href: "#/batches" }, "All batches"), batchTable(batches)),
    limits(fleet),
  ];

  const view = (fleet) => [
    heading("Fleet", { beside: pods(fleet), actions: actions(app, fleet) }),
    holdNotices(app, fleet.holds),
    fleet.pod_problem && notice("danger", fleet.pod_problem),
    fleet.warnings.map((warning) => notice("warning", warning)),
    isRestored(fleet) && app.isOperator() && doubts(),
    totals(fleet),
    loaded(recent, ({ batches }) => (batches.length ? work(fleet, batches) : noBatches(app))),
  ];
  return { title: "Fleet", section: "fleet", view };
}

function pods({ pods: { busy, idle, starting }, provider }) {
  const states = Object.entries({ busy, idle, starting }).filter(([, number]) => number);
  const said = states.map(([state, number]) => `${count(number)} ${state}`).join(", ");
  const through = provider === "anthropic" ? "" : ` · Provider: ${provider}`;
  return h("span.muted", (said ? `Pods: ${said}` : "No pods are up") + through);
}

function actions(app, fleet) {
  const pause = async () => (await post("/fleet/pause")) && "Paused. Running tasks will finish.";
  return [
    app.isOperator() &&
      !isRestored(fleet) &&
      !isPaused(fleet.holds, "fleet") &&
      button("Pause fleet", "pause", () => attempt(app, pause)),
    app.may("submit") && linkButton("New batch", "plus", "#/new", PRIMARY),
  ];
}

function totals({ tasks, cost_today_usd, daily_budget_usd }) {
  const ended = tasks.succeeded + tasks.failed;
  const of = (status, note) =>
    stat(words(status), count(tasks[status]), note, { "data-status": status });
  return h(
    "dl.card.stats",
    of("running", "on a desktop now"),
    of("waiting", tasks.waiting ? h("a", { href: "#/approvals" }, "for a person") : "for a person"),
    of("queued", "yet to start"),
    of("succeeded", ended ? `${percent(tasks.succeeded / ended)} of finished` : "none finished"),
    of("failed", tasks.cancelled ? `and ${count(tasks.cancelled)} cancelled` : "in all batches"),
    stat(
      "Cost today",
      dollars(cost_today_usd),
      daily_budget_usd ? `of ${dollars(daily_budget_usd)}` : "since 00:00 UTC",
    ),
  );
}

function limits({ rate_limits }) {
  const gauge = ({ group, kind, per_minute, used_share, learned }) =>
    meter(
      `${words(kind)}, ${group}${learned ? " (learned)" : ""}`,
      used_share,
      `${percent(used_share)} of ${compact(per_minute)} a minute`,
    );
  const groups = new Set(rate_limits.map(({ group }) => group)).size;
  return (
    groups > 0 &&
    card(
      "Rate limits",
      h("span.muted", counted(groups, "model group")),
      h(".body.meters", rate_limits.map(gauge)),
    )
  );
}
