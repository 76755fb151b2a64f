// The few rows of a sheet that are tried before the rest.

import { recall } from "../core/typed.js";
import { linkButton, notice } from "./blocks.js";

/** On the page of a batch that this tab has started as a trial, the way back to its form. */
export function trialNotice(batch) {
  const form = recall(`trial.${batch}`);
  const text = "This is a trial. The other rows of its sheet have not been started.";
  return form && notice("info", text, linkButton("Go on to the rest", null, form));
}
