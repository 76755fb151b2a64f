// What a routine has done, for one of its versions or in one batch.

import { h } from "../core/dom.js";
import { count, dollars, duration, sum, words } from "../core/format.js";
import { stat } from "./blocks.js";

/** Nothing, until a row has been replayed or handed over. */
export function replayFigures({ whole, part, verified, hand_overs, saved_usd, saved_s }) {
  const handedOver = sum(Object.values(hand_overs));
  if (!whole && !part && !handedOver) return null;
  const causes = Object.entries(hand_overs)
    .sort(([, one], [, other]) => other - one)
    .map(([cause, rows]) => `${words(cause)} ${count(rows)}`);
  return h(
    "dl.stats.replay-figures",
    stat("Replayed", count(whole), `and ${count(part)} partly; ${count(verified)} verified`),
    stat("Hand-overs", count(handedOver), causes.join(", ") || "to the model"),
    stat("Dollars saved", dollars(saved_usd), "an estimate"),
    stat("Time saved", duration(saved_s), "an estimate"),
  );
}
