// A task's fields, as its owner gave them.

import { h } from "../core/dom.js";
import { asText } from "../core/format.js";
import { facts } from "./blocks.js";

const isBlank = (value) =>
  value === null || (typeof value === "object" && !Object.keys(value).length);
const isFlat = (value) => Object.values(value).every((item) => typeof item !== "object");

function shown(name, value) {
  // A job may have a placeholder where a task has a list or an object.
  if (typeof value !== "object") return asText(value);
  if (name === "allow_hosts" && !value.length) return "none";
  if (name === "screen") return `${value.width ?? "default"}×${value.height ?? "default"}`;
  if (name === "files")
    return [value]
      .flat()
      .map((file) => file.path ?? asText(file))
      .join(", ");
  if (name === "examples")
    return [value]
      .flat()
      .map(({ note }) => note || "(a screenshot)")
      .join("\n");
  if (!isFlat(value)) return asText(value);
  if (Array.isArray(value)) return value.join(", ");
  return Object.entries(value)
    .map(([key, item]) => `${key}: ${item}`)
    .join("\n");
}

export function taskFields(task, leftOut) {
  const hidden = [...leftOut, "row_types", !task.already_done && "already_done_wait_s"];
  if (!task.collect_required) hidden.push("collect_required");
  // An empty list of hosts is not a blank: it allows nothing.
  const given = Object.entries(task).filter(
    ([name, value]) => !hidden.includes(name) && (name === "allow_hosts" ? value : !isBlank(value)),
  );
  return (
    given.length > 0 && facts(given.map(([name, value]) => [name, h("code", shown(name, value))]))
  );
}
