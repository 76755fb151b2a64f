// Plays a task's timeline like a film. One plays at a time, until the person steps or leaves.

import { h } from "../core/dom.js";
import { redraw } from "../core/redraw.js";
import { momentsOf, placeIn } from "../core/timeline-entries.js";
import { amend } from "../core/url-state.js";
import { iconButton } from "./blocks.js";
import { fetchAhead } from "./screen.js";
import { isFinal } from "./status.js";

const MOMENT_MS = 1200;
const SPEEDS = [0.5, 1, 2, 4];
const SCREENS_AHEAD = 4;
const USES_SPACE = "input, textarea, select, dialog, summary, button, [tabindex='0']";

let speed = matchMedia("(prefers-reduced-motion: reduce)").matches ? SPEEDS[0] : 1;
let film = null;

export const isPlaying = () => film !== null;

export function pause() {
  if (!film) return;
  film = null;
  fetchAhead(null, []);
  redraw();
}

async function play(path, record) {
  const own = { record };
  film = own;
  redraw();
  // The last moment that was played. The end of a running task is not one: new steps go before it.
  let played = placeIn(momentsOf(record));
  if (played === momentsOf(record).length - 1) played = isFinal(record.result) ? -1 : played - 1;
  for (let waitMs = 0; film === own; waitMs = MOMENT_MS / speed) {
    const screens = () =>
      momentsOf(own.record).slice(Math.max(played, 0), played + SCREENS_AHEAD + 1);
    const wanted = screens().map(({ screen }) => screen);
    const [shown, next] = fetchAhead(path, wanted);
    await Promise.all([shown, next, new Promise((done) => setTimeout(done, waitMs))]);
    if (film !== own) return;
    const moments = momentsOf(own.record);
    const place = Math.min(played + 1, moments.length - 1);
    const isLast = place === moments.length - 1;
    // A step that came meanwhile has its screen fetched first.
    if (!wanted.includes(moments[place].screen)) continue;
    amend({ at: moments[place].id });
    redraw();
    if (!isLast) played = place;
    // The last screen is painted before the film lets go of it.
    else if (isFinal(own.record.result)) return queueMicrotask(pause);
  }
}

export function filmControls(path, record) {
  if (film) film.record = record;
  const onchange = ({ target }) => {
    speed = Number(target.value);
  };
  const toggle = () => (film ? pause() : play(path, record));
  const [label, name] = film ? ["Pause", "pause"] : ["Play", "play"];
  return {
    play: iconButton(label, name, toggle, { "data-film": true, "aria-keyshortcuts": "Space" }),
    speed: h(
      "select",
      { "aria-label": "Speed", onchange },
      SPEEDS.map((value) => h("option", { value, selected: value === speed }, `${value}×`)),
    ),
  };
}

/** Space keeps its usual meaning on a control, but for those that only choose a moment. */
function pressSpace(event) {
  const toggle = /** @type {HTMLElement} */ (document.querySelector("[data-film]"));
  const { key, target, ctrlKey, metaKey, altKey, shiftKey } = event;
  if (key !== " " || !toggle || ctrlKey || metaKey || altKey || shiftKey) return;
  if (target.closest(USES_SPACE) && !target.matches("[data-film], [data-moment]")) return;
  event.preventDefault();
  if (event.repeat) return;
  if (!film) toggle.closest(".viewer").scrollIntoView({ block: "nearest" });
  toggle.click();
}

addEventListener("keydown", pressSpace);
addEventListener("hashchange", pause);
addEventListener("session", pause);
