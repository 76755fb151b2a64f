// Says that the page is not live, for as long as the controller is unavailable.

import { h } from "../core/dom.js";
import { clock } from "../core/format.js";
import { notice } from "./blocks.js";

export function outageBanner(app, page) {
  const stale = app.scope.stale ?? page.scope.stale;
  if (!stale) return null;
  const { error, answeredAt } = stale;
  const age = answeredAt ? ` This page is as it was at ${clock(answeredAt, "medium")}.` : "";
  const text = `${error.message}${age} The console keeps trying, and keeps what you type.`;
  return h(".outage", notice("danger", text));
}
