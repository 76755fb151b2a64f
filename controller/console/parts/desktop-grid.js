// Live desktops, side by side.

import { taskPath } from "../core/api.js";
import { h } from "../core/dom.js";
import { dollars } from "../core/format.js";
import { liveScreen } from "./screen.js";
import { badge } from "./status.js";
import { whoHolds } from "./takeover.js";

// The fleet's page is the one that a team leaves open.
const frameEveryMs = (size) => (size === "strip" ? 2000 : 1000);

export const wall = (results, size) =>
  h(
    ".wall",
    { "data-size": size },
    results.map((result) => tile(result, frameEveryMs(size))),
  );

function tile({ batch, id, status, steps, cost_usd, holder }, everyMs) {
  const path = taskPath(batch, id);
  return h(
    "a.tile",
    {
      key: path,
      href: `#${path}/desktop`,
      title: `${id} of ${batch}`,
      "data-row": true,
      "data-status": status,
    },
    liveScreen(path, everyMs, `The desktop of ${id}`),
    h(
      ".caption",
      h("strong", id),
      badge(status, holder ? "Taken over" : status === "waiting" ? "Needs you" : `Step ${steps}`),
      h("small", holder ? whoHolds(path, holder) : batch),
      h("small", dollars(cost_usd)),
    ),
  );
}
