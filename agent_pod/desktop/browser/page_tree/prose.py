"""A tree as plain text. A table's row is one line, and a field's value is in brackets."""

import re

from agent_pod.desktop.browser.page_tree.nodes import TreeNode

_TOGGLED = {"checked": "[x]", "unchecked": "[ ]", "mixed": "[-]"}
_FIELDS = ("textbox", "searchbox", "combobox", "listbox", "spinbutton", "slider", "file")
_NOT_IN_A_ROW = ("row", "frame", "heading", "form", "dialog", "main", "navigation")
_KEPT_SPACE = "\xa0"
_IN_A_VALUE = str.maketrans({" ": _KEPT_SPACE, "\n": "\\n"})
_FIRST = (("dialog", "alertdialog"), ("main",), ("article",))


def prose(root: TreeNode) -> str:
    """An open dialog comes first, then the main content, then the rest."""
    nodes, parts = list(root.walk()), list[TreeNode]()
    for roles in _FIRST:
        found = [node for node in nodes if node.role in roles]
        if len(found) == 1 and not any(found[0] in part.walk() for part in parts):
            parts += found
    texts = (_lines(_flow(part, parts)) for part in (*parts, root))
    return "\n\n".join(filter(None, texts))


def cells_of(row: TreeNode) -> list[str] | None:
    """None unless it is a row of data. Some rows only lay out a page."""
    if row.role != "row" or any(n.role in _NOT_IN_A_ROW for n in row.walk() if n is not row):
        return None
    cells = (each for each in row.children if each.role != "text" or each.name.strip())
    return [" ".join(_flow(cell, []).split()) or _images_in(cell) for cell in cells]


def text_in(node: TreeNode) -> str:
    return _lines("".join(_part(child, []) for child in node.children))


def _images_in(cell: TreeNode) -> str:
    """Such as a tick that stands for yes."""
    return " ".join(each.name for each in cell.walk() if each.role == "img")


def _flow(node: TreeNode, apart: list[TreeNode]) -> str:
    if node.role == "text":
        return node.name
    if cells := cells_of(node):
        return "\t".join(cells)
    inner = "".join(_part(child, apart) for child in node.children)
    if mark := next(filter(None, map(_TOGGLED.get, node.states)), None):
        return f" {mark} {inner}"
    if not inner.strip() and (node.role in _FIELDS or node.value):
        return f" [{node.value.translate(_IN_A_VALUE)}] "
    return inner


def _part(node: TreeNode, apart: list[TreeNode]) -> str:
    if node in apart:
        return "\n"
    starts_line = node.starts_line or node.role in ("row", "frame")
    return "\n" * starts_line + _flow(node, apart)


def _lines(text: str) -> str:
    lines = (re.sub(" +", " ", line).lstrip(" ").rstrip() for line in text.split("\n"))
    return "\n".join(filter(None, lines)).replace(_KEPT_SPACE, " ")
