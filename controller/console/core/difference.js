// What differs between two versions of a job.

import { asText } from "./format.js";

/** Each field that differs, as its lines in both versions, with those marked that the other lacks. */
export function changedFields(old, now) {
  const marked = (value, other) => {
    const known = new Set(linesOf(other));
    return linesOf(value).map((text) => ({ text, differs: !known.has(text) }));
  };
  return Object.keys({ ...now, ...old })
    .filter((name) => JSON.stringify(old[name]) !== JSON.stringify(now[name]))
    .map((name) => ({
      name,
      before: marked(old[name], now[name]),
      after: marked(now[name], old[name]),
    }));
}

const linesOf = (value) => (value === undefined ? [] : asText(value).trimEnd().split("\n"));
