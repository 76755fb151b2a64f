// The wall of live desktops.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { withoutCommands } from "../core/field-labels.js";
import { count, counted, words } from "../core/format.js";
import { asked, linkWith } from "../core/url-state.js";
import { heading, loaded, nothing, tabs } from "../parts/blocks.js";
import { wall } from "../parts/desktop-grid.js";

const SIZES = ["small", "medium", "large"];
const MOST = 200;

export function desktopsPage(_app, scope) {
  const running = scope.watch(() => get(`/running?limit=${MOST}`), 1500);

  function view({ tasks, hold, pod_problem }) {
    const size = SIZES.find((each) => each === asked("size")) ?? "medium";
    const live = tasks.running + tasks.waiting;
    const why = tasks.queued
      ? ((hold && withoutCommands(hold.message)) ??
        pod_problem ??
        `${counted(tasks.queued, "task")} in the queue will appear here as they start.`)
      : "Each running task's screen appears here, live. Pods send frames only while you watch.";
    return [
      heading("Desktops", {
        beside:
          live > 0 &&
          h("span.muted", live > MOST ? `The oldest ${MOST} of ${count(live)}` : `${live} live`),
        actions:
          live > 0 &&
          tabs(
            "Size",
            SIZES.map((each) => [words(each), linkWith({ size: each }), each === size]),
          ),
      }),
      loaded(running, ({ results }) =>
        results.length ? wall(results, size) : nothing("desktops", "No desktop is at work", why),
      ),
    ];
  }
  return { title: "Desktops", section: "desktops", view };
}
