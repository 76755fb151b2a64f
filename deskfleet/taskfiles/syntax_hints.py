"""Names the usual slips in typed or pasted YAML and JSON, which a parser's own words do not."""

import re

_FENCE = "delete the ``` lines around the text"
_NO_BREAK_SPACE = re.compile(r"^\s*\xa0|^[\s-]*[\w-]*:\xa0|^\s*-\xa0")
_HASH = re.compile(r"[ \t]+(#\S+)")


def yaml_lines(text: str) -> list[str]:
    """Split as YAML counts them."""
    return re.split("\r\n|[\r\n\x85\u2028\u2029]", text)


def yaml_slip(lines: list[str], at: int, problem: str) -> str | None:
    """How to mend the text, given the index of the line at which the parser stopped."""
    line = lines[at] if at < len(lines) else ""
    if line.lstrip().startswith("```"):
        return _FENCE
    if line.lstrip(" ").startswith("\t"):
        return "indent with spaces, not tabs"
    # The parser takes such a line for the start of a long text, and stops only further on.
    for number in reversed(range(min(at + 1, len(lines)))):
        if _NO_BREAK_SPACE.search(lines[number]):
            return f"line {number + 1} has a no-break space; type a plain space in its place"
    if problem.startswith("mapping values are not allowed"):
        return "put text that holds ': ' in quotes, or mend the indentation"
    if "escape" in problem or "hexdecimal" in problem or "hexadecimal" in problem:
        return "put text that holds a backslash in single quotes"
    if re.match(r"""[\s-]*[\w-]+:\s+["'{\[]""", line):
        return "put the whole of a text that starts with a quote or a bracket in quotes"
    return None


def lost_to_comment(value: str, rest_of_line: str) -> str | None:
    """The word that YAML drops from `Pay invoice #12` or `Post it in #sales`."""
    found = _HASH.match(rest_of_line)
    return found[1] if found and (" " in value or found[1][1].isdigit()) else None


def json_slip(text: str, position: int) -> str | None:
    before, after = text[:position].rstrip(), text[position:].lstrip()
    if after.startswith("```"):
        return _FENCE
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; delete it, or use YAML"
    if before.endswith(",") and after.startswith(("]", "}")):
        return f"delete the comma before {after[0]}"
    if text.strip() in ("[", "{"):
        return "a .jsonl file has one whole task a line; if this is one document, name it .json"
    if before.endswith("}") and after.startswith("{") and not before.lstrip().startswith("["):
        return "for one task a line, name the file .jsonl"
    return None
