"""The text editor tool. Bytes that an edit does not touch stay as they were.

Bytes that are not UTF-8 pass through as surrogates. A plain newline from the model stands for
whichever line ending the file has at that place.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TypeVar

from agent_pod.desktop import pdf_text
from agent_pod.desktop_protocol.interface import ActionError, Edit
from deskfleet import limits

VIEW_CHARS = 16_000
_LINE_CHARS = 4_000
_LISTED_PATHS = 500
_UNDO_BYTES = 64 * limits.MIB
_CONTEXT_LINES = 4
_BYTE_ORDER_MARK = "\ufeff"

_Given = TypeVar("_Given")


class Editor:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._history: deque[tuple[Path, bytes | None]] = deque()
        """What each edit replaced, oldest first. None where there was no file."""

    def apply(self, edit: Edit) -> str:
        try:
            return self._apply(edit, self._locate(edit.path))
        except OSError as error:
            raise ActionError(f"{edit.path}: {error.strerror}.") from None
        except ValueError as error:
            raise ActionError(f"{edit.path!r}: {error}.") from None

    def _apply(self, edit: Edit, path: Path) -> str:
        match edit.command:
            case "view" if path.is_dir():
                return _list_folder(path)
            case "view":
                content = _read(path)
                is_pdf = pdf_text.is_pdf(content)
                text = pdf_text.text_of(content) if is_pdf else _read_text(path)
                return view(text, edit.view_range)
            case "create":
                return self._create(path, _required(edit.file_text, "file_text"))
            case "undo_edit":
                return self._undo(path)
            case "str_replace":
                old = _required(edit.old_str, "old_str")
                new = edit.new_str or ""
                text, line = replace(_read_text(path), old, new)
            case "insert":
                line = _required(edit.insert_line, "insert_line")
                # Versions before 20250728 call the text `new_str`.
                given = edit.new_str if edit.insert_text is None else edit.insert_text
                new = _required(given, "insert_text")
                text = insert(_read_text(path), line, new)
        self._write(path, text)
        first, last = max(line - _CONTEXT_LINES, 0), line + new.count("\n") + _CONTEXT_LINES + 1
        return f"Edited {edit.path}:\n{_numbered(_lines(text)[first:last], first + 1)}"

    def _locate(self, name: str) -> Path:
        path = Path(
            os.path.realpath(self._home / ("." if name == "~" else name.removeprefix("~/")))
        )
        # The editor runs in the desktop's server, which sees more of /proc than the shell may.
        if path.is_relative_to("/proc"):
            raise ActionError("The editor does not open /proc.")
        return path

    def _create(self, path: Path, text: str) -> str:
        if path.exists():
            old = _decoded(_read(path))
            if "\0" not in old:
                text = _with_endings(text, _endings(old)[:1])
        path.parent.mkdir(parents=True, exist_ok=True)
        self._write(path, text)
        return f"Wrote {_printable(str(path))}."

    def _write(self, path: Path, text: str) -> None:
        content = text.encode(errors="surrogateescape")
        before = _read(path) if path.exists() else None
        # In place, so that the file keeps its mode and its links.
        path.write_bytes(content)
        self._history.append((path, before))
        while sum(len(old or b"") for _, old in self._history) > _UNDO_BYTES:
            self._history.popleft()

    def _undo(self, path: Path) -> str:
        name = _printable(str(path))
        for index, (edited, before) in reversed(list(enumerate(self._history))):
            if edited != path:
                continue
            if before is None:
                path.unlink(missing_ok=True)
            else:
                _refuse_special(path)
                path.write_bytes(before)
            del self._history[index]
            return f"Undid the last edit of {name}."
        raise ActionError(f"There is no edit of {name} to undo.")


def view(text: str, span: tuple[int, int] | None) -> str:
    lines = _lines(text)
    if not lines:
        return "The file is empty."
    first, last = span or (1, -1)
    if not 1 <= first <= len(lines) or (last != -1 and last < first):
        raise ActionError(f"view_range must run forwards, within lines 1 to {len(lines)}.")
    return _numbered(lines[first - 1 : None if last == -1 else last], first)


def replace(text: str, old: str, new: str) -> tuple[str, int]:
    """The new text, and how many lines come before the change."""
    if not old:
        raise ActionError("old_str is empty.")
    ending = _ending_pattern(text)
    pattern = re.escape(old) if "\r" in old else ending.join(map(re.escape, old.split("\n")))
    # A look-ahead, so that overlapping matches count too.
    found = list(islice(re.finditer(f"(?=({pattern}))", text), 10))
    lines = [len(re.findall(ending, text[: match.start()])) for match in found]
    if not found:
        raise ActionError("old_str is not in the file. It must match exactly, spaces and tabs too.")
    if len(found) > 1:
        places = ", ".join(str(line + 1) for line in dict.fromkeys(lines))
        raise ActionError(f"old_str occurs more than once (line {places}). Give more context.")
    start, end = found[0].span(1)
    if "\r" not in old:
        endings = _endings(text)
        new = _with_endings(new, endings[lines[0] :][: old.count("\n") + 1] or endings[-1:])
    return text[:start] + new + text[end:], lines[0]


def insert(text: str, after_line: int, new: str) -> str:
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    text = text.removeprefix(mark)
    count = len(_lines(text))
    if not 0 <= after_line <= count:
        raise ActionError(f"insert_line must be from 0 to {count}.")
    breaks = list(islice(re.finditer(_ending_pattern(text), text), max(after_line, 1)))
    ending = breaks[-1][0] if breaks else "\n"
    new = _with_endings(new, [ending])
    if after_line > len(breaks):
        return mark + text + ending + new
    at = breaks[-1].end() if after_line else 0
    return mark + text[:at] + new + ("" if new.endswith(("\n", "\r")) else ending) + text[at:]


def _ending_pattern(text: str) -> str:
    return r"\r" if "\r" in text and "\n" not in text else r"(?:\r\n|(?<!\r)\n)"


def _endings(text: str) -> list[str]:
    return re.findall(_ending_pattern(text), text)


def _with_endings(text: str, endings: list[str]) -> str:
    """Give plain newlines these endings in turn. Text that spells out its own is left alone."""
    if "\r" in text or not endings:
        return text
    supply = chain(endings, repeat(endings[-1]))
    return re.sub("\n", lambda _: next(supply), text)


def _lines(text: str) -> list[str]:
    lines = re.split(_ending_pattern(text), text.removeprefix(_BYTE_ORDER_MARK))
    return lines if lines[-1] else lines[:-1]


def _numbered(lines: list[str], first: int) -> str:
    shown: list[str] = []
    room = VIEW_CHARS
    for number, line in enumerate(lines, first):
        if len(line) > _LINE_CHARS:
            line = f"{line[:_LINE_CHARS]}[... {len(line) - _LINE_CHARS:,} more characters]"
        row = f"{number:6}\t{_printable(line)}"
        room -= len(row) + 1
        if room < 0 and shown:
            shown.append(f"[Lines {number} to {first + len(lines) - 1} left out: use view_range.]")
            break
        shown.append(row)
    return "\n".join(shown)


def _list_folder(folder: Path) -> str:
    def entries(parent: Path, depth: int) -> Iterator[str]:
        for path in sorted(parent.glob("[!.]*")):
            yield f"{path}/" if path.is_dir() else str(path)
            if depth > 1 and not path.is_symlink():
                yield from entries(path, depth - 1)

    paths = list(islice(entries(folder, 2), _LISTED_PATHS + 1))
    if len(paths) > _LISTED_PATHS:
        paths[-1] = "[More left out.]"
    return _printable("\n".join([f"{folder}, two levels deep, without hidden files:", *paths]))


def _refuse_special(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise ActionError(f"{_printable(str(path))} is not a regular file.")


def _read(path: Path) -> bytes:
    _refuse_special(path)
    if path.stat().st_size > limits.FILE_BYTES:
        raise ActionError(f"The editor opens files up to {limits.FILE_BYTES // limits.MIB} MiB.")
    return path.read_bytes()


def _read_text(path: Path) -> str:
    text = _decoded(_read(path))
    if "\0" in text:
        raise ActionError(f"{_printable(str(path))} holds NUL bytes, so it is not UTF-8 text.")
    return text


def _decoded(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _printable(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _required(value: _Given | None, name: str) -> _Given:
    if value is None:
        raise ActionError(f"This command needs {name}.")
    return value
