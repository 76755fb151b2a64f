"""Reads the local files that a task names in `files` or `examples`, and embeds them."""

import base64
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from deskfleet import limits
from deskfleet.taskfiles.validation import TaskFileError

ReadLocal = Callable[[str], bytes]
FIELDS = ("files", "examples")
# The key of an entry's own reader. It is not a string, so no task file can set it.
_READER = object()


def as_entries(entries: Any) -> list[Any]:
    """A field's entries, with a bare path written out as `{from: path}`."""
    entries = entries if isinstance(entries, list) else [entries]
    return [{"from": entry} if isinstance(entry, str) else entry for entry in entries]


def with_reader(fields: dict[str, Any], read_local: ReadLocal) -> dict[str, Any]:
    """For fields from a file of defaults, whose paths are relative to that file."""
    return fields | {
        field: [
            entry | {_READER: read_local} if isinstance(entry, dict) and "from" in entry else entry
            for entry in as_entries(fields[field])
        ]
        for field in FIELDS
        if fields.get(field) is not None
    }


class Attachments:
    """Reads each file once, however many tasks name it."""

    def __init__(self, read_local: ReadLocal | None) -> None:
        self._read_local = read_local
        self._encoded: dict[tuple[ReadLocal, str], str] = {}

    def attach(self, task: dict[str, Any], place: str) -> dict[str, Any]:
        return task | {
            field: [
                self._entry(field, entry, f"{place}: {field}") for entry in as_entries(task[field])
            ]
            for field in FIELDS
            if task.get(field) is not None
        }

    def _entry(self, field: str, entry: Any, place: str) -> Any:
        if not isinstance(entry, dict) or "from" not in entry:
            return entry
        rest = dict(entry)
        source = rest.pop("from")
        read_local = rest.pop(_READER, self._read_local)
        if not isinstance(source, str) or "\0" in source or "base64" in rest:
            raise TaskFileError(f"{place}: 'from' takes a path, instead of other content")
        named = {"path": PurePath(source).name} if field == "files" else {}
        return named | rest | {"base64": self._encode(read_local, source, place)}

    def _encode(self, read_local: ReadLocal | None, source: str, place: str) -> str:
        if read_local is None:
            raise TaskFileError(
                f"{place}: {source!r} is a local path, which only the command line can read; "
                "give text, base64 or digest"
            )
        if (read_local, source) not in self._encoded:
            try:
                content = read_local(source)
            except TaskFileError as error:
                raise TaskFileError(f"{place}: {error}") from None
            except OSError as error:
                raise TaskFileError(f"{place}: cannot read {source!r}: {error.strerror}") from None
            if len(content) > limits.FILE_BYTES:
                raise TaskFileError(
                    f"{place}: {source!r} is over {limits.FILE_BYTES // limits.MIB} MiB"
                )
            self._encoded[read_local, source] = base64.b64encode(content).decode()
        return self._encoded[read_local, source]
