"""Prints to the terminal safely: text from tasks, pages and the model is never interpreted.

`show` writes what the user asked for to standard output. `say` writes progress, notes and errors to
standard error.
"""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from pydantic import BaseModel

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

# Control characters, and the marks that reorder text, which could disguise a command.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ROWS_AT_ONCE = 2000
_STATUS_STYLES = {"succeeded": "green", "failed": "red", "waiting": "yellow", "running": "cyan"}


def plain(text: str, style: str = "") -> Text:
    return Text(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text), style)


def say(text: str | Text = "", style: str = "") -> None:
    stderr.print(plain(text, style) if isinstance(text, str) else text)


def show(text: str | Text = "", style: str = "") -> None:
    stdout.print(plain(text, style) if isinstance(text, str) else text)


def show_json(models: Iterable["BaseModel"]) -> None:
    """One object a line, in ASCII, so that no terminal or locale can misread it."""
    for model in models:
        print(json.dumps(model.model_dump(mode="json")), flush=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Aligned columns, one row a line, so that names can be copied and lines searched.

    A long table is printed a part at a time, so a column may widen further down.
    """
    lines = chain(
        [[Text(heading, "bold") for heading in headings]],
        ([plain(one_line(c)) if isinstance(c, str) else c for c in row] for row in rows),
    )
    widths = [0] * len(headings)
    while part := list(islice(lines, _ROWS_AT_ONCE)):
        widths = [
            max(width, *(cell_len(cell.plain) for cell in column))
            for width, *column in zip(widths, *part, strict=True)
        ]
        for line in part:
            for cell, width in zip(line, widths, strict=True):
                cell.align("left", width)
            joined = Text("  ").join(line)
            joined.rstrip()
            stdout.print(joined)


def one_line(text: str, longest: int = 200) -> str:
    text = re.sub(r"\s*[\n\t]\s*", " ", text.strip())
    return text if len(text) <= longest else text[: longest - 1] + "…"


def indented(text: str, margin: str = "    ") -> str:
    """Indents every line, so that quoted text cannot pass for the command's own."""
    return margin + text.rstrip().replace("\n", "\n" + margin)


def status_text(status: str) -> Text:
    return Text(str(status), _STATUS_STYLES.get(status, "dim"))


def percent(share: float) -> str:
    """Rounded down, so that only the whole reads as 100%."""
    return f"{int(share * 100 + 1e-9)}%"


def dollars(amount: float) -> str:
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:,.2f}" if amount >= 1 or amount == round(amount, 2) else f"${amount:.4f}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def local_minute(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
