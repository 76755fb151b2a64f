"""A row's key: the values that say which record it is, whatever file it comes in."""

import hashlib
import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from deskfleet import limits
from deskfleet.taskfiles.placeholders.parse import column_key
from deskfleet.taskfiles.validation import TaskFileError
from deskfleet.taskfiles.visible_text import as_seen

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_LEADING_ZEROS = re.compile(r"^0+(?=\d)")
_KEY_CHARS = 1000


class RowKey(NamedTuple):
    text: str
    """The template, filled in."""
    digest: str
    """The same for keys that a spreadsheet or a typist could turn into each other."""

    @property
    def as_id(self) -> str:
        name = re.sub(r"[\x00-\x1f\x7f]", " ", self.text).strip()
        if len(name) <= limits.NAME_CHARS and name not in ("", ".", ".."):
            return name
        return f"{name[: limits.NAME_CHARS // 2]}-{self.digest[:12]}"


def digest_of(*values: object) -> str:
    """It is stored, so it cannot change."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def numbered(name: str) -> Iterator[str]:
    """The name, and then others to try if it is taken."""
    yield name
    yield from (f"{name[: limits.NAME_CHARS - 8]}-{number}" for number in count(2))


def free_id(wanted: str, taken: Container[str]) -> str:
    return next(name for name in numbered(wanted) if name not in taken)


class KeyTemplate:
    def __init__(self, template: str) -> None:
        pieces = _PLACEHOLDER.split(template.strip())
        self._between, self.columns = pieces[::2], [name.strip() for name in pieces[1::2]]
        if not self.columns:
            raise TaskFileError(
                f'key: {template!r:.60} takes no column; write, in quotes: key: "{{invoice}}"'
            )

    def is_like(self, other: "KeyTemplate") -> bool:
        names = [[*map(column_key, each.columns)] for each in (self, other)]
        return self._between == other._between and names[0] == names[1]

    def fill(self, cells: Iterable[str]) -> RowKey:
        """Takes the cell of each of `columns`."""
        parts = [*map(as_seen, cells)]
        for column, part in zip(self.columns, parts, strict=True):
            if not part:
                raise TaskFileError(f"{column!r} is part of the key, and is empty")
        filled = zip(parts, self._between[1:], strict=True)
        text = self._between[0] + "".join(part + after for part, after in filled)
        if len(text) > _KEY_CHARS:
            raise TaskFileError(f"its key has over {_KEY_CHARS:,} characters")
        return RowKey(text, digest_of("key", *map(_folded, parts)))

    def readings(self, text: str) -> Iterator[RowKey]:
        """Each way in which `text` can be a key. A part may hold what separates the parts."""
        text = as_seen(text)[: _KEY_CHARS + 1]
        if len(text) <= _KEY_CHARS and text.startswith(self._between[0]):
            for parts in _splits(text[len(self._between[0]) :], tuple(self._between[1:]), set()):
                yield self.fill(parts)


def _splits(text: str, after: Sequence[str], hopeless: set[tuple[int, int]]) -> Iterator[list[str]]:
    if not after:
        yield from [] if text else [[]]
        return
    if (len(text), len(after)) in hopeless:
        return
    found = False
    for end in range(1, len(text) + 1):
        if text.startswith(after[0], end) and as_seen(text[:end]):
            for rest in _splits(text[end + len(after[0]) :], after[1:], hopeless):
                found = True
                yield [text[:end], *rest]
    if not found:
        hopeless.add((len(text), len(after)))


def _folded(part: str) -> str:
    return _LEADING_ZEROS.sub("", " ".join(part.casefold().split()))


class KeysOfFile:
    """Refuses a key that the file has twice."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[str, str]] = {}

    def add(self, key: RowKey, place: str) -> None:
        if key.digest not in self._seen:
            self._seen[key.digest] = key.text, place
            return
        text, first = self._seen[key.digest]
        if text != key.text:
            raise TaskFileError(
                f"{place}: the key {key.text!r} differs from {text!r}, which {first} has, only in"
                " case, spacing or leading zeros"
            )
        raise TaskFileError(f"{place}: duplicate key {key.text!r}, which {first} has too")
