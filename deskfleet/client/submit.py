"""Submits a batch of any size: validates all of it, then splits it into requests."""

import base64
import hashlib
import json
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import Any, TypeVar

from pydantic import ValidationError

from deskfleet import limits
from deskfleet.client import job_operations
from deskfleet.client.transport import FleetError, Plan, Request, fetch
from deskfleet.schema.api import BatchRequest, Submitted
from deskfleet.schema.job import (
    NOTES_PER_STATE,
    Comparison,
    Definition,
    DoneBefore,
    Left,
    Row,
    RowNote,
    RowState,
    Source,
)
from deskfleet.schema.task import Content, Task
from deskfleet.taskfiles.attachments import with_digests
from deskfleet.taskfiles.validation import TaskFileError, describe_errors, validate_tasks

C = TypeVar("C", bound=Content)
M = TypeVar("M", Task, Row)

# The rest is room for the job, and for the ids of the other parts.
_BYTES_PER_REQUEST = limits.REQUEST_BYTES * 3 // 4
_FEW_ROWS = 100


def submit(
    tasks: Iterable[Task | Mapping[str, Any]] = (),
    *,
    rows: Iterable[Row | Mapping[str, str]] = (),
    job: str | Definition | None = None,
    name: str | None = None,
    max_cost_usd: float | None = None,
    max_running: int | None = None,
    done_before: DoneBefore | None = None,
    source: Source | None = None,
    left: Left | None = None,
) -> Plan[Submitted]:
    """Add tasks, or a `job`'s `rows`, to the batch `name` or to a new one. None runs twice.

    Raises ValueError, before anything is sent, if any task is invalid.
    """
    batch = {"name": name, "max_cost_usd": max_cost_usd, "max_running": max_running}
    parts = _Parts(tasks, rows, job=job, done_before=done_before, source=source, left=left, **batch)
    yield from parts.cut()
    # So that the last part cannot refuse a file whose first part has started.
    looks_first = len(parts.requests) > 1 and (job or left)
    if looks_first and (refusal := (yield from _preview(parts)).refusal):
        raise FleetError(refusal, 409)
    for content in parts.uploads.contents.values():
        yield Request("POST", "/v1/files", content)
    added, answers = 0, []
    for index in range(len(parts.requests)):
        try:
            answer = yield from fetch(Submitted, parts.request(index, "/v1/batches"))
        except FleetError as error:
            if not added:
                raise
            earlier = "1 earlier task was" if added == 1 else f"{added:,} earlier tasks were"
            raise FleetError(
                f"{error}\n{earlier} already added to {parts.name!r}.", error.status
            ) from error
        added += answer.added
        parts.note(index, answer.comparison)
        answers.append(answer.comparison)
    return answer.model_copy(update={"added": added, "comparison": _joined(answers, left_in=0)})


def preview_submit(
    tasks: Iterable[Task | Mapping[str, Any]] = (),
    *,
    rows: Iterable[Row | Mapping[str, str]] = (),
    job: str | Definition | None = None,
    name: str | None = None,
    max_cost_usd: float | None = None,
    max_running: int | None = None,
    done_before: DoneBefore | None = None,
    source: Source | None = None,
    left: Left | None = None,
) -> Plan[Comparison]:
    """What `submit` would do with each row. It changes nothing."""
    batch = {"name": name, "max_cost_usd": max_cost_usd, "max_running": max_running}
    parts = _Parts(tasks, rows, job=job, done_before=done_before, source=source, left=left, **batch)
    yield from parts.cut()
    return (yield from _preview(parts))


def _preview(parts: "_Parts") -> Plan[Comparison]:
    answers = []
    for index in range(len(parts.requests)):
        answers.append((yield from fetch(Comparison, parts.request(index, "/v1/batches/preview"))))
        parts.note(index, answers[-1])
    return _joined(answers, left_in=len(answers) - 1)


class _Parts:
    """The requests for one batch. Each tells the controller which tasks the others stand for."""

    def __init__(
        self,
        tasks: Iterable[Task | Mapping[str, Any]],
        rows: Iterable[Row | Mapping[str, str]],
        **options: Any,
    ) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        if "source" not in given:
            # Named here, not by the controller, so that the request is idempotent.
            given.setdefault("name", _new_name())
        self.uploads = uploads = _Uploads()
        if isinstance(job := given.get("job"), dict):
            given["job"] = uploads.extract_from_job(job)
        self._shared = BatchRequest(**given)
        self.name = self._shared.name
        self._ids: dict[int, list[str]] = {}
        tasks, sheet = list(tasks), [*map(uploads.extract_from_row, _as_rows(rows))]
        if tasks and sheet:
            raise TaskFileError("give tasks or rows, not both")
        numbered = ((f"task {position}", task) for position, task in enumerate(tasks, 1))
        valid = [] if sheet else validate_tasks(numbered, with_ids=not job)
        self._tasks, self._rows = [*map(uploads.extract, valid)], sheet
        self.requests: list[dict[str, Any]] = []

    def cut(self) -> Plan[None]:
        """The controller holds a copy of the job for each row of a request."""
        job = self._shared.job
        if isinstance(job, str) and len(self._rows) > _FEW_ROWS:
            job = (yield from job_operations.job(job)).definition
        for first, rows in _split(self._rows, limits.ROWS_PER_PART, len(json.dumps(job))):
            self.requests.append({"rows": rows, "position": first})
        for first, tasks in _split(self._tasks, limits.TASKS_PER_PART, 0):
            self.requests.append({"tasks": tasks} | ({"position": first} if job else {}))

    def request(self, index: int, path: str) -> Request:
        fields = self.requests[index] | ({"name": self.name} if self.name else {})
        if self._shared.job or self._shared.left:
            others = [ids for at, ids in self._ids.items() if at != index]
            fields |= {"other_ids": list(chain.from_iterable(others))} if others else {}
        return Request("POST", path, self._shared.model_copy(update=fields))

    def note(self, index: int, answer: Comparison) -> None:
        self.name, self._ids[index] = self.name or answer.batch, answer.ids


def _as_rows(rows: Iterable[Row | Mapping[str, str]]) -> Iterator[Row]:
    for position, row in enumerate(rows, 1):
        try:
            yield row if isinstance(row, Row) else Row(cells=dict(row))
        except ValidationError as error:
            raise TaskFileError(f"row {position}: {describe_errors(error)[0]}") from None


def _joined(parts: Sequence[Comparison], left_in: int) -> Comparison:
    """Only the part `left_in` knew of all the others, and so which rows have left the file."""
    counts: Counter[RowState] = Counter()
    notes: defaultdict[RowState, list[RowNote]] = defaultdict(list)
    for index, part in enumerate(parts):
        counted = {s: n for s, n in part.counts.items() if s != RowState.LEFT or index == left_in}
        counts.update(counted)
        for note in part.rows:
            if note.state in counted and len(notes[note.state]) < NOTES_PER_STATE:
                notes[note.state].append(note)
    done = [at for part in parts for at in (part.first_done_at, part.last_done_at) if at]
    whole = {
        "counts": dict(counts),
        "rows": list(chain.from_iterable(notes.values())),
        "ids": [task_id for part in parts for task_id in part.ids],
        "first_done_at": min(done, default=None),
        "last_done_at": max(done, default=None),
        "refusal": next(filter(None, (part.refusal for part in parts)), None),
    }
    return parts[0].model_copy(update=whole)


def _new_name() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class _Uploads:
    """The distinct files of a batch. A thousand tasks often share one."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        self._digests: dict[str, str] = {}

    def extract(self, task: Task) -> Task:
        """The task, with digests instead of its encoded files."""
        if not task.files and not task.examples:
            return task
        place = f"task {task.id!r}"
        files = [self._extract_one(file, place) for file in task.files]
        examples = [self._extract_one(example, place) for example in task.examples]
        return task.model_copy(update={"files": files, "examples": examples})

    def extract_from_row(self, row: Row) -> Row:
        if not row.files:
            return row
        files = {path: self._extract_one(file, path) for path, file in row.files.items()}
        return row.model_copy(update={"files": files})

    def extract_from_job(self, job: Definition) -> Definition:
        return with_digests(job, lambda encoded: self._digest(encoded, "the job"))

    def _extract_one(self, file: C, place: str) -> C:
        if file.base64 is None:
            return file
        return file.model_copy(update={"base64": None, "digest": self._digest(file.base64, place)})

    def _digest(self, encoded: str, place: str) -> str:
        if encoded not in self._digests:
            try:
                content = base64.b64decode("".join(encoded.split()), validate=True)
            except ValueError:
                raise TaskFileError(f"{place}: a file is not valid base64") from None
            if len(content) > limits.FILE_BYTES:
                raise TaskFileError(
                    f"{place}: a file is over {limits.FILE_BYTES // limits.MIB} MiB"
                )
            digest = self._digests[encoded] = hashlib.sha256(content).hexdigest()
            self.contents[digest] = content
        return self._digests[encoded]


def _split(items: Sequence[M], most: int, more_bytes: int) -> Iterator[tuple[int, list[M]]]:
    """Each part with the position of its first item. Each item stands for `more_bytes` besides."""
    part: list[M] = []
    first, part_bytes = 1, 0
    for position, item in enumerate(items, 1):
        size = len(item.model_dump_json(exclude_unset=True).encode()) + 1 + more_bytes
        if size > _BYTES_PER_REQUEST:
            name = f"task {item.id!r}" if isinstance(item, Task) else f"row {position}"
            raise TaskFileError(f"{name} is over {_BYTES_PER_REQUEST // limits.MIB} MiB")
        if len(part) == most or part_bytes + size > _BYTES_PER_REQUEST:
            yield first, part
            first, part, part_bytes = position, [], 0
        part.append(item)
        part_bytes += size
    if part:
        yield first, part
