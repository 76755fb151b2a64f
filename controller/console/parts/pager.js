// Pages by the API's cursors. The address lists those passed so far, which is the way back.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { asked, go, linkWith } from "../core/url-state.js";
import { iconButton } from "./blocks.js";

const PAGE_ROWS = 50;

const passed = () => asked("after").split(".").filter(Boolean);

export const pageQuery = () =>
  new URLSearchParams({ after: passed().at(-1) ?? "0", limit: String(PAGE_ROWS) });

/** `total` may be unknown. */
export function pager(shown, next, total) {
  const before = passed().length * PAGE_ROWS;
  if (!before && !next) return null;
  const show = (cursors) => () => go(linkWith({ after: cursors.join(".") }));
  return h(
    "nav.pager",
    { "aria-label": "Pages of rows" },
    shown > 0 &&
      `${count(before + 1)}–${count(before + shown)}${total ? ` of ${count(total)}` : ""}`,
    iconButton("Previous page", "left", show(passed().slice(0, -1)), { disabled: !before }),
    iconButton("Next page", "right", show([...passed(), next]), { disabled: !next }),
  );
}
