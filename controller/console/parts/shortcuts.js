// The keys that work on every page. None of them changes anything in the fleet.

import { h } from "../core/dom.js";
import { go } from "../core/url-state.js";
import { ask } from "./dialog.js";

const PLACES = {
  f: "#/",
  d: "#/desktops",
  j: "#/jobs",
  b: "#/batches",
  c: "#/accounts",
  a: "#/inbox",
  n: "#/new",
};
/** @type {[string, string][]} */
const LISTED = [
  ["g f", "Go to the fleet"],
  ["g d", "Go to the desktops"],
  ["g j", "Go to the jobs"],
  ["g b", "Go to the batches"],
  ["g c", "Go to the accounts"],
  ["g a", "Go to what needs a person"],
  ["g n", "Start a new batch"],
  ["j k", "Next and previous row"],
  ["← →", "Step through a timeline"],
  ["Space", "Play or pause it"],
  ["Home End", "Its first and last moment"],
  ["F8", "Leave a desktop that you took over"],
  ["?", "Show these keys"],
];
const EVERYWHERE = { j: () => moveRow(1), k: () => moveRow(-1), "?": showShortcuts };

let previous;

export function pressShortcut(event, pageKeys = {}) {
  const isTaken = event.target.closest("input, textarea, select, dialog") || event.defaultPrevented;
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  const place = previous === "g" && PLACES[event.key];
  previous = event.key;
  const action = place ? () => go(place) : (pageKeys[event.key] ?? EVERYWHERE[event.key]);
  if (action) {
    event.preventDefault();
    action();
  }
}

export function showShortcuts() {
  const line = ([keys, does]) => [
    h("dt", does),
    h(
      "dd",
      keys.split(" ").map((key) => h("kbd", key)),
    ),
  ];
  ask({ title: "Keyboard", body: h("dl.shortcuts", LISTED.map(line)) });
}

function moveRow(by) {
  const rows = /** @type {any[]} */ ([...document.querySelectorAll("[data-row]")]);
  rows[Math.max(rows.indexOf(document.activeElement) + by, 0)]?.focus();
}
