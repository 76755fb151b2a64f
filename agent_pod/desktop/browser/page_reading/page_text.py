"""A page's text as lines, from the browser's snapshots of what it has laid out. Pure decisions.

A snapshot is flat: shadow roots, closed ones too, are already in place. A table's row becomes one
line with a tab between cells. A field's value is put in brackets, so that a search box which
repeats the query is never equal to a cell.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from agent_pod.desktop.browser.devtools import Json

STYLES = ("display", "visibility", "opacity", "overflow-y", "position", "white-space-collapse")

_CELL_ROLES = ("cell", "gridcell", "columnheader", "rowheader")
_BUTTON_TYPES = ("submit", "button", "reset", "image")
_MARKS = {"checkbox": "[%s]", "radio": "(%s)"}
_SPACE = re.compile(r"\s+")
_KEPT_SPACE, _CELL_END = "\0", "\1"
_UNSEEN = dict.fromkeys(map(ord, f"{_KEPT_SPACE}{_CELL_END}\xad\u200b\ufeff"))


@dataclass(eq=False)
class PagePart:
    """An element or a text."""

    name: str
    id: int = 0
    """The browser's `backendNodeId`."""
    text: str = ""
    """A text's own, or a field's value."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    style: Mapping[str, str] = field(default_factory=dict)
    """Empty if it is not laid out."""
    is_chosen: bool = False
    is_tiny: bool = False
    is_shown: bool = False
    children: list["PagePart"] = field(default_factory=list)

    @property
    def type(self) -> str:
        return self.attributes.get("type", "text").lower() if self.name == "input" else ""

    @property
    def role(self) -> str:
        return self.attributes.get("role", "")

    @property
    def is_frame(self) -> bool:
        return self.name in ("iframe", "frame")

    def walk(self) -> Iterator["PagePart"]:
        waiting = [self]
        while waiting:
            yield (part := waiting.pop())
            waiting += reversed(part.children)


def from_snapshot(snapshot: Json) -> PagePart:
    """A frame from another site has no children here. It has a snapshot of its own."""
    strings = [*snapshot["strings"], ""]  # The index of no string is -1.
    documents = [_parts(each, strings) for each in snapshot["documents"]]
    for parts, document in zip(documents, snapshot["documents"], strict=True):
        for part in parts:
            part.children = [] if part.is_frame else part.children
        for owner, inner in _rare(document["nodes"], "contentDocumentIndex"):
            parts[owner].children = [documents[inner][0]] if parts[owner].is_shown else []
    return documents[0][0]


def _rare(nodes: Json, name: str) -> Iterator[tuple[int, int]]:
    return zip(nodes[name]["index"], nodes[name]["value"], strict=True)


def _parts(document: Json, strings: list[str]) -> list[PagePart]:
    nodes, layout = document["nodes"], document["layout"]
    columns = (nodes[key] for key in ("nodeName", "backendNodeId", "nodeValue", "attributes"))
    parts = [
        PagePart(
            strings[name].lower(),
            node,
            strings[value],
            {strings[k]: strings[v] for k, v in zip(pairs[::2], pairs[1::2], strict=True)},
        )
        for name, node, value, pairs in zip(*columns, strict=True)
    ]
    for at, value in (*_rare(nodes, "inputValue"), *_rare(nodes, "textValue")):
        parts[at].text = "" if parts[at].type == "password" else strings[value]
    for at in nodes["inputChecked"]["index"] + nodes["optionSelected"]["index"]:
        parts[at].is_chosen = True
    for at, style, box in zip(layout["nodeIndex"], layout["styles"], layout["bounds"], strict=True):
        parts[at].style = dict(zip(STYLES, (strings[each] for each in style), strict=False))
        parts[at].is_tiny = min(box[2:]) <= 1
    hidden_by: list[PagePart | None] = []
    for part, parent in zip(parts, nodes["parentIndex"], strict=True):
        if parent >= 0:
            parts[parent].children.append(part)
        hidden_by.append(_hidden_by(part, hidden_by[parent] if parent >= 0 else None))
        part.is_shown = part.style.get("visibility") == "visible" and not hidden_by[-1]
    return parts


def _hidden_by(part: PagePart, above: PagePart | None) -> PagePart | None:
    """The element that is transparent, or too small to show what it holds."""
    if above:
        only_clips = above.style["opacity"] != "0" and above.style["position"] == "static"
        if not (only_clips and part.style.get("position") in ("absolute", "fixed")):
            return above
    # A styled checkbox is a transparent one with a drawing over it.
    if not part.style or part.name in ("#text", "html", "body") or part.type in _MARKS:
        return None
    clips = part.is_tiny and part.style["overflow-y"] != "visible"
    return part if clips or part.style["opacity"] == "0" else None


def tidy(text: str) -> str:
    """As it is printed within a cell."""
    return _SPACE.sub(" ", text.translate(_UNSEEN)).strip()


def text_of(root: PagePart) -> str:
    lines = (re.sub(" +", " ", line).strip(" ") for line in _flow(root).split("\n"))
    text = "".join(f"{line}\n" for line in lines if line.strip(f"{_KEPT_SPACE}{_CELL_END}\t"))
    return text.replace(_KEPT_SPACE, " ").replace(_CELL_END, "\t")


def rows_of(root: PagePart) -> list[list[str]]:
    return [cells for part in root.walk() if (cells := _cells(part))]


def _flow(part: PagePart) -> str:
    if part.name == "#text":
        return _words(part) if part.is_shown else ""
    if cells := _cells(part):
        return f"\n{_CELL_END.join(cells)}\n"
    if (own := _own_text(part)) is not None:
        inner = own if part.is_shown else ""
    else:
        inner = "".join(map(_flow, part.children))
    display = part.style.get("display", "inline")
    if part.is_frame or not display.startswith(("inline", "ruby")):
        return f"\n{inner}\n"
    return inner if display == "inline" else f" {inner} "


def _words(part: PagePart) -> str:
    text, spaces = part.text.translate(_UNSEEN), part.style["white-space-collapse"]
    if spaces == "collapse":
        return _SPACE.sub(" ", text)
    return text if spaces == "preserve-breaks" else re.sub("[ \xa0]", _KEPT_SPACE, text)


def _own_text(part: PagePart) -> str | None:
    """Of an element that shows something other than its children."""
    match part.name:
        case "br":
            return "\n"
        case "img":
            return f" {tidy(part.attributes.get('alt', ''))} "
        case "select":
            chosen = (_label(each) for each in part.walk() if each.is_chosen)
            return f" [{', '.join(chosen)}] "
        case "input" if part.type in _MARKS:
            return f" {_MARKS[part.type] % ('x' if part.is_chosen else ' ')} "
        case "input" if part.type in _BUTTON_TYPES:
            return f" {tidy(part.text)} "
        case "input" | "textarea":
            return f" [{tidy(part.text)}] "
    return None


def _label(option: PagePart) -> str:
    texts = (each.text for each in option.walk() if each.name == "#text")
    return tidy(option.attributes.get("label") or "".join(texts))


def _is_row(part: PagePart) -> bool:
    return part.style.get("display") == "table-row" or part.name == "tr" or part.role == "row"


def _cells(row: PagePart) -> list[str]:
    """None for a row that only lays out other tables or frames."""
    if not _is_row(row):
        return []
    if any(each.is_shown and (_is_row(each) or each.is_frame) for each in list(row.walk())[1:]):
        return []
    cells = [tidy(_flow(cell).replace(_KEPT_SPACE, " ")) for cell in _cells_in(row)]
    return cells if any(cells) else []


def _cells_in(part: PagePart) -> Iterator[PagePart]:
    for child in part.children:
        by_style = child.style.get("display") == "table-cell" and child.name != "#text"
        if not (by_style or child.name in ("td", "th") or child.role in _CELL_ROLES):
            yield from _cells_in(child)
        elif child.style:
            yield child
