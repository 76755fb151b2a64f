"""Which controls the model has no reference for yet: those of a new page, a dialog or a list.

Showing them unasked saves the reply that would only ask for them. A reference never passes to
another control, so what the model has read once it need not read again.
"""

import math
import re

_MOST_CHARS = 5000
_MORE = "[There are more. Use read_page or find.]"
_REF = re.compile(r'^(?:"(?:[^"\\\n]|\\.)*"|[^"\n])*?\[(ref_\d+)\]', re.MULTILINE)
"""A line's first tag outside quotes."""


class NewControls:
    def __init__(self) -> None:
        self._known: set[str] = set()

    def note_read(self, text: str) -> None:
        self._known.update(_REF.findall(text))

    def of(self, tree: str) -> str:
        """The lines with a new reference and their text, under what holds them. Empty if none."""
        lines = tree.split("\n")
        notes = [line for line in lines if line.startswith("[")]
        kept: list[str] = []
        holders: list[str] = []
        room = _MOST_CHARS
        new_indent = math.inf
        for line in lines:
            holders = [each for each in holders if _indent(each) < _indent(line)] + [line]
            if _indent(line) <= new_indent:
                new_indent = math.inf
            if not self._known.issuperset(refs := _REF.findall(line)):
                new_indent = min(new_indent, _indent(line))
            elif refs or _indent(line) <= new_indent:
                continue
            if (room := room - sum(len(each) + 1 for each in holders)) < 0:
                notes = [_MORE]
                break
            kept += holders
            holders = []
        # Those that did not fit count too, or each later step would bring another part.
        self.note_read(tree)
        return "\n".join(kept + notes) if kept else ""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
