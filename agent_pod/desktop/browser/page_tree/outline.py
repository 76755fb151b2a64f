"""A tree as lines, such as `textbox "Postcode" [ref_3] = "N1 9GU" required`. Pure decisions."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from agent_pod.desktop.browser.page_tree.nodes import NAME_CHARS, TreeNode, quoted
from agent_pod.desktop.browser.page_tree.prose import cells_of, text_in

TEXT_CHARS = 1000
_ROW_CHARS = 400
_HREF_CHARS = 100
_OPTIONS = 25
_WRAPPERS = ("cell", "row", "listitem", "list", "group", "region", "article", "status", "tabpanel")
"""They get no line unless they have a name or a state."""
_AROUND_CONTROLS = ("dialog", "alertdialog", "frame", "row", "group", "radiogroup")
_SEPARATORS = " \xa0\n\t|·•,.:/()\u203a\xbb"
_CLEAR = "\xd7"
_WORDS = ("text", "img")
_DRAWN = ("canvas", "embedded")
_ONE_TEXT = ("textbox", "searchbox", "combobox")
_URGENT = ("alert", "alertdialog")


@dataclass(frozen=True)
class Line:
    node: TreeNode
    level: int = 0
    shows_row: bool = False
    is_whole: bool = False
    """It was asked for by itself, so its options and its value are not cut short."""

    def text(self, ref: str = "") -> str:
        node, limit = self.node, 40 * TEXT_CHARS if self.is_whole else TEXT_CHARS
        name_chars = limit if self.is_whole or node.role in ("text", "row") else NAME_CHARS
        options = node.options[: 2000 if self.is_whole else _OPTIONS]
        more = len(node.options) - len(options)
        has_hint = node.placeholder not in ("", node.name) and not node.value
        parts = [
            node.role,
            node.name.strip() and quoted(node.name, name_chars),
            ref and f"[{ref}]",
            node.value and f"= {quoted(node.value, limit)}",
            *node.states,
            has_hint and f"placeholder={quoted(node.placeholder)}",
            0 < len(node.href) <= (limit if self.is_whole else _HREF_CHARS) and f"-> {node.href}",
            options and f"options: {', '.join(options)}",
            more and f"and {more:,} more (read this ref for them)",
            self.shows_row and node.row not in ("", node.name) and f"in {quoted(node.row)}",
            node.role in _DRAWN and "(only a screenshot shows what is in it)",
        ]
        return "  " * self.level + " ".join(
            part for part in parts if isinstance(part, str) and part
        )


@dataclass
class Outline:
    lines: list[Line]
    out_of_view: int
    too_deep: int


def condensed(node: TreeNode) -> list[TreeNode]:
    """What it holds, without wrappers, inert parts, or text that another line already gives."""
    children = [kept for child in node.children for kept in _condense(child)]
    said = [() if e.role in _WORDS else (_plain(e.name), _plain(e.value)) for e in children]
    return [
        child
        for at, child in enumerate(children)
        if child.role not in _WORDS
        or not any(_plain(child.name) in each for each in said[max(at - 1, 0) : at + 2])
    ]


def _plain(label: str) -> str:
    return " ".join(label.split()).strip(" :*")


def _condense(node: TreeNode) -> list[TreeNode]:
    if node.role == "text":
        return [node] if node.name.strip(_SEPARATORS) and not node.is_inert else []
    children, name, value = condensed(node), node.name, node.value
    if node.is_inert:
        return children
    texts = [each for each in children if each.role in _WORDS]
    if node.role in _ONE_TEXT and texts:
        # The buttons within a dropdown are no part of its choice.
        choice = [each for each in texts if each.name.strip() != _CLEAR]
        shown = replace(node, children=choice) if node.role == "combobox" else node
        value = value or text_in(shown)
    elif (cells := cells_of(node)) and len(whole := " | ".join(cells)) <= _ROW_CHARS:
        # A form's row has only labels and fields, which have lines of their own.
        has_news = texts or node.is_control or (len(children) > 1 and not _all_fields(children))
        name = whole if has_news else ""
    else:
        texts = [each for each in texts if _plain(each.name).lower() in name[:NAME_CHARS].lower()]
    repeated = set(texts)
    children = [each for each in children if each not in repeated]
    has_state = node.states and (children or node.states != ["scrollable"])
    is_bare = not (name or has_state or node.is_control)
    lays_out = node.role == "table" and not any(each.role == "row" for each in children)
    is_thin = lays_out or len(children) < (2 if node.role == "form" else 1)
    if is_bare and node.role not in _DRAWN and (node.role in _WRAPPERS or is_thin):
        return children
    return [replace(node, name=name, value=value, children=children)]


def _all_fields(nodes: list[TreeNode]) -> bool:
    return not any(node.role in ("link", "button") for node in nodes)


def outline(root: TreeNode, *, in_view: bool, controls: bool, depth: int) -> Outline:
    """With `in_view`, only what the viewport shows. With `controls`, only those and their place."""
    top, result = condensed(root), Outline([], 0, 0)
    labels = Counter(node.label for each in top for node in each.walk() if node.is_control)

    def lines(node: TreeNode, level: int, in_row: bool, is_urgent: bool) -> Iterator[Line]:
        is_urgent |= node.role in _URGENT
        is_needed = node.is_control or is_urgent or node.role in _DRAWN or "unread" in node.states
        is_place = node.role in _AROUND_CONTROLS or "scrollable" in node.states
        is_place |= node.role == "table" and bool(node.name)  # Such as a calendar's month.
        has_line = not controls or is_needed or is_place
        in_row |= node.role == "row"
        below = level + has_line, in_row, is_urgent
        inner = [line for each in node.children for line in lines(each, *below)]
        counts = is_needed or not controls
        if has_line and (inner or (counts and (node.in_view or not in_view))):
            yield Line(node, level, controls and not in_row and labels[node.label] > 1)
        elif counts:
            result.out_of_view += 1
        yield from inner

    found = [line for node in top for line in lines(node, 0, False, False)]
    result.lines = [line for line in found if line.level < depth]
    result.too_deep = len(found) - len(result.lines)
    return result
