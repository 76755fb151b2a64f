"""Reads the local files that a task names in `files` or `examples`, and embeds them."""

import base64
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from deskfleet import limits
from deskfleet.schema.task import Content
from deskfleet.taskfiles.validation import TaskFileError

ReadLocal = Callable[[str], bytes]
Own = dict[str, Content]
FIELDS = ("files", "examples")
# The key of an entry's own reader. It is not a string, so no task file can set it.
_READER = object()


def as_entries(entries: Any) -> list[Any]:
    """A field's entries, with a bare path written out as `{from: path}`."""
    entries = entries if isinstance(entries, list) else [entries]
    return [{"from": entry} if isinstance(entry, str) else entry for entry in entries]


def is_of_a_row(entry: Any) -> bool:
    return isinstance(entry, dict) and "{" in str(entry.get("from"))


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


def with_digests(job: dict[str, Any], digest_of: Callable[[str], str]) -> dict[str, Any]:
    """A job with a digest for each of its files that is given in Base64."""

    def by_digest(entry: Any) -> Any:
        if not isinstance(entry, dict) or not isinstance(entry.get("base64"), str):
            return entry
        rest = {key: value for key, value in entry.items() if key != "base64"}
        return rest | {"digest": digest_of(entry["base64"])}

    named = (field for field in FIELDS if job.get(field) is not None)
    return job | {field: [*map(by_digest, as_entries(job[field]))] for field in named}


class Attachments:
    """Reads each file once, however many tasks name it."""

    def __init__(self, read_local: ReadLocal | None) -> None:
        self._read_local = read_local
        self._encoded: dict[tuple[ReadLocal, str], str] = {}

    def attach(self, task: dict[str, Any], place: str, own: Own | None = None) -> dict[str, Any]:
        """`own` holds the files that a row names. One that it lacks is read, and added to it."""
        return task | {
            field: [
                self._entry(field, entry, f"{place}: {field}", own)
                for entry in as_entries(task[field])
            ]
            for field in FIELDS
            if task.get(field) is not None
        }

    def attach_shared(self, job: dict[str, Any]) -> dict[str, Any]:
        """A job as it is stored: with its files, but for those whose path has a placeholder."""
        return job | {
            field: [
                {key: value for key, value in entry.items() if key is not _READER}
                if is_of_a_row(entry)
                else self._entry(field, entry, field, None)
                for entry in as_entries(job[field])
            ]
            for field in FIELDS
            if job.get(field) is not None
        }

    def _entry(self, field: str, entry: Any, place: str, own: Own | None) -> Any:
        if not isinstance(entry, dict) or "from" not in entry:
            return entry
        rest = dict(entry)
        source = rest.pop("from")
        read_local = rest.pop(_READER, self._read_local)
        if not isinstance(source, str) or "\0" in source or "base64" in rest:
            raise TaskFileError(f"{place}: 'from' takes a path, instead of other content")
        own = {} if own is None else own
        if source not in own:
            own[source] = Content(base64=self._encode(read_local, source, place))
        named = {"path": PurePath(source).name} if field == "files" else {}
        content = {name: value for name, value in own[source] if value is not None}
        return named | rest | content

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
