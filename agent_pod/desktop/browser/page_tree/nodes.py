"""The nodes of a page's tree, and how the elements behind them are found again."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from deskfleet.bounded_text import cut

NAME_CHARS = 150


@dataclass(frozen=True)
class ElementKey:
    """An element, as it was when it was read."""

    token: str
    """Of its document."""
    id: int
    frame: "ElementKey | None" = None


@dataclass(eq=False)
class TreeNode:
    role: str
    """ARIA's, or `text`, `file`, `frame`, `canvas` or `embedded`."""
    name: str = ""
    value: str = ""
    states: list[str] = field(default_factory=list)
    children: list["TreeNode"] = field(default_factory=list)
    element: ElementKey | None = None
    is_control: bool = False
    in_view: bool = False
    is_inert: bool = False
    starts_line: bool = False
    href: str = ""
    options: list[str] = field(default_factory=list)
    """Of a select, each already quoted."""
    placeholder: str = ""
    hints: str = ""
    """What the page's source calls a control. It is searched, and never shown."""
    row: str = ""
    """The first texts of the row, item or card that a control is in."""
    details: dict[str, Any] | None = None
    """What a routine knows it by."""
    around: Any = None
    """Of a frame: what the walk of its document needs to know of the one outside."""

    def walk(self) -> Iterator["TreeNode"]:
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.children)

    @property
    def label(self) -> str:
        return f"{self.role} {quoted(self.name)}" if self.name.strip() else self.role


@dataclass
class PageTree:
    root: TreeNode = field(default_factory=lambda: TreeNode("document"))
    skipped: int = 0
    """Rows of long lists that are out of view, and were not walked."""
    is_cut: bool = False
    has_modal: bool = False
    is_pdf: bool = False

    @property
    def has_unread_frame(self) -> bool:
        return any("unread" in node.states for node in self.root.walk())


def quoted(text: str, limit: int = NAME_CHARS) -> str:
    line = json.dumps(cut(text.strip().replace("\xa0", " "), limit), ensure_ascii=False)
    return line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
