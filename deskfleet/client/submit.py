"""Submits a batch of any size: validates all of it, then splits it into requests."""

import base64
import hashlib
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from deskfleet import limits
from deskfleet.client.transport import FleetError, Plan, Request, fetch
from deskfleet.schema.api import BatchRequest, Submitted
from deskfleet.schema.task import Content, Task
from deskfleet.taskfiles.validation import TaskFileError, validate_tasks

C = TypeVar("C", bound=Content)

# Room for the fields around the tasks.
_TASK_BYTES_PER_REQUEST = limits.REQUEST_BYTES - 4096


def submit(
    tasks: Iterable[Task | Mapping[str, Any]],
    *,
    name: str | None = None,
    max_cost_usd: float | None = None,
    max_running: int | None = None,
) -> Plan[Submitted]:
    """Add tasks to the batch `name`, or to a new one. Ids that it already has are not run again.

    Raises ValueError, before anything is sent, if any task is invalid.
    """
    given = {"max_cost_usd": max_cost_usd, "max_running": max_running}
    # Named here, not by the controller, so that the request is idempotent.
    batch = BatchRequest(
        name=_new_name() if name is None else name,
        tasks=[],
        **{limit: value for limit, value in given.items() if value is not None},
    )
    uploads = _Uploads()
    numbered = ((f"task {position}", task) for position, task in enumerate(tasks, 1))
    parts = list(_split([uploads.extract(task) for task in validate_tasks(numbered)]))

    for content in uploads.contents.values():
        yield Request("POST", "/v1/files", content)
    added = 0
    for part in parts:
        request = Request("POST", "/v1/batches", batch.model_copy(update={"tasks": part}))
        try:
            answer = yield from fetch(Submitted, request)
        except FleetError as error:
            if not added:
                raise
            earlier = "1 earlier task was" if added == 1 else f"{added:,} earlier tasks were"
            raise FleetError(
                f"{error}\n{earlier} already added to {batch.name!r}.", error.status
            ) from error
        added += answer.added
    return answer.model_copy(update={"added": added})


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
        files = [self._extract_one(file, task) for file in task.files]
        examples = [self._extract_one(example, task) for example in task.examples]
        return task.model_copy(update={"files": files, "examples": examples})

    def _extract_one(self, file: C, task: Task) -> C:
        if file.base64 is None:
            return file
        if file.base64 not in self._digests:
            try:
                content = base64.b64decode("".join(file.base64.split()), validate=True)
            except ValueError:
                raise TaskFileError(f"task {task.id!r}: a file is not valid base64") from None
            if len(content) > limits.FILE_BYTES:
                raise TaskFileError(
                    f"task {task.id!r}: a file is over {limits.FILE_BYTES // limits.MIB} MiB"
                )
            digest = self._digests[file.base64] = hashlib.sha256(content).hexdigest()
            self.contents[digest] = content
        return file.model_copy(update={"base64": None, "digest": self._digests[file.base64]})


def _split(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    part: list[Task] = []
    part_bytes = 0
    for task in tasks:
        size = len(task.model_dump_json(exclude_unset=True).encode()) + 1
        if size > _TASK_BYTES_PER_REQUEST:
            raise TaskFileError(
                f"task {task.id!r} is over {limits.REQUEST_BYTES // limits.MIB} MiB"
            )
        if len(part) == limits.TASKS_PER_PART or part_bytes + size > _TASK_BYTES_PER_REQUEST:
            yield part
            part, part_bytes = [], 0
        part.append(task)
        part_bytes += size
    yield part
