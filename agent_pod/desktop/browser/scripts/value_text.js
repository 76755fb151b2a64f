// What the model's script gave, which is `this`: the start of its text, and the whole length.
// Unlike the other scripts it runs in the page's own world, where that value is.
async function (most) {
  const within = [];

  function plain(_, value) {
    if (typeof value == "bigint" || typeof value == "function") return String(value);
    if (typeof value != "object" || !value) return value;
    if (value instanceof Node) return value.outerHTML ?? value.nodeValue ?? value.nodeName;
    if (value instanceof Error || value instanceof RegExp || value.window === value) return String(value);
    while (within.length && within.at(-1).written !== this) within.pop();
    if (within.some(each => each.value === value)) return "[circular]";
    const written = Symbol.iterator in value ? Array.from(value) : value;
    within.push({ value, written });
    return written;
  }

  const value = await this;
  const text = typeof value == "string" ? value : JSON.stringify(value, plain) ?? String(value);
  return [text.slice(0, most), text.length];
}
