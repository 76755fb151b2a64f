"""Accepts a batch whole, or refuses it whole."""

import base64
import binascii
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import Row, func, insert, select, update

from controller.config.task_resources import TaskResources
from controller.errors import ConflictError, InvalidError, TooLargeError
from controller.metrics import cost_labels
from controller.store.file_store import digest_of
from controller.store.notifications import DEMAND
from controller.store.queries import tasks as rows
from controller.store.schema import batches, kept_files, moment, task_labels, tasks
from controller.store.transaction import Transaction, pages
from deskfleet import limits
from deskfleet.schema.api import BatchChange, BatchRequest
from deskfleet.schema.owner_scripts import withheld_files
from deskfleet.schema.result import Reason, Status
from deskfleet.schema.task import Content, Example, Task

C = TypeVar("C", bound=Content)
_PICTURE_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")
# A refusal tells the owner to change these. They guard a row's work, and do not say what it is.
_AMENDABLE = ("allow_hosts", "secret_hosts", "setup", "check")


@dataclass
class Submission:
    """A request made ready to store, away from the write turn."""

    project: str
    request: BatchRequest
    tasks: dict[str, Task] = field(default_factory=dict)
    specs: dict[str, str] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)
    """What was given in place, by digest. Put it in the file store before `submit`."""
    uploads: dict[str, str] = field(default_factory=dict)
    """Digests that must have been uploaded before, each with a place that names it."""


def prepare(request: BatchRequest, project: str, resources: TaskResources) -> Submission:
    submission = Submission(project, request)
    provided = set()
    for position, given in enumerate(request.tasks, start=1):
        name = given.id or str(position)
        if name in submission.tasks:
            raise InvalidError(f"task {name!r}: id: another task of this batch has the same id")
        changes: dict[str, Any] = {"id": name}
        for kind in ("files", "examples"):
            if items := getattr(given, kind):
                place = f"task {name!r}: {kind}"
                changes[kind] = [_by_digest(item, place, submission) for item in items]
        task = given.model_copy(update=changes)
        needs = (task.model, task.effort, tuple(task.tools), tuple(task.secrets))
        if needs not in provided:
            resources.model_of(task)
            resources.mcp_servers_of(task, project)
            resources.secrets_of(task, project)
            provided.add(needs)
        try:
            withheld_files(task)
        except ValueError as error:
            raise InvalidError(f"task {name!r}: {error}") from None
        submission.tasks[name] = task
        submission.specs[name] = task.model_dump_json(exclude_defaults=True)
    return submission


def _by_digest(item: C, place: str, submission: Submission) -> C:
    if item.digest is not None:
        submission.uploads.setdefault(item.digest, place)
        return item
    try:
        if item.text is not None:
            content = item.text.encode()
        else:
            content = base64.b64decode("".join((item.base64 or "").split()), validate=True)
    except (binascii.Error, ValueError) as error:
        raise InvalidError(f"{place}: the content cannot be read: {error}") from None
    if len(content) > limits.FILE_BYTES:
        raise TooLargeError(f"{place}: a file may hold {limits.FILE_BYTES // limits.MIB} MiB")
    if isinstance(item, Example) and not content.startswith(_PICTURE_SIGNATURES):
        raise InvalidError(f"{place}: an example must be a PNG or a JPEG")
    digest = digest_of(content)
    submission.contents[digest] = content
    return item.model_copy(update={"text": None, "base64": None, "digest": digest})


def submit(
    tx: Transaction, submission: Submission, split_by: Sequence[str] = ()
) -> tuple[Row[Any], int]:
    """Store the tasks that are new. Gives the batch, and how many those were."""
    request = submission.request
    new, amended = new_tasks(tx, submission)
    keep_files(tx, submission.project, list(submission.contents))
    batch = _open_batch(tx, submission.project, request.name)
    limits_given = request.model_dump(include={"max_cost_usd", "max_running"}, exclude_none=True)
    change_limits(tx, batch, BatchChange(**limits_given))
    for page in pages(new):
        _insert(tx, batch, page, submission.specs)
    for task in amended:
        _amend(tx, rows.task_by_key(tx, task.key), submission.specs[task.id])
    rows.recount(tx, batch.key, None, Status.QUEUED, len(new))
    cost_labels.admit(tx, batch.project, split_by, (task.labels for task in new))
    tx.topics.add(DEMAND)
    return rows.batch_by_key(tx, batch.key), len(new)


def new_tasks(tx: Transaction, submission: Submission) -> tuple[list[Task], list[Row[Any]]]:
    """The tasks that the batch lacks, and those to amend. Refuses any other difference."""
    _require_uploads(tx, submission)
    name = submission.request.name
    batch = rows.batch_named(tx, submission.project, name) if name else None
    if batch is None:
        return list(submission.tasks.values()), []
    known, amended = _known_ids(tx, batch, submission)
    new = [task for task_id, task in submission.tasks.items() if task_id not in known]
    if sum(getattr(batch, status) for status in Status) + len(new) > limits.TASKS_PER_BATCH:
        raise TooLargeError(f"A batch may hold {limits.TASKS_PER_BATCH:,} tasks.")
    return new, amended


def change_limits(tx: Transaction, batch: Row[Any], change: BatchChange) -> None:
    if values := change.model_dump(exclude_unset=True):
        tx.run(update(batches).where(batches.c.key == batch.key).values(values))
        tx.topics.add(DEMAND)


def keep_files(tx: Transaction, project: str, digests: Sequence[str]) -> None:
    tx.upsert(kept_files, [{"digest": digest, "project": project} for digest in digests])


def _open_batch(tx: Transaction, project: str, name: str | None) -> Row[Any]:
    name = name or f"{moment(tx.now):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    if batch := rows.batch_named(tx, project, name):
        return batch
    tx.run(insert(batches), {"project": project, "name": name, "created_at": tx.now})
    return rows.find_batch(tx, project, name)


def _require_uploads(tx: Transaction, submission: Submission) -> None:
    mine = select(kept_files.c.digest).where(kept_files.c.project == submission.project)
    for page in pages(list(submission.uploads.keys() - submission.contents.keys())):
        found = set(tx.run(mine.where(kept_files.c.digest.in_(page))).scalars())
        for digest in page:
            if digest not in found:
                raise InvalidError(f"{submission.uploads[digest]}: {digest} was not uploaded")


def _known_ids(
    tx: Transaction, batch: Row[Any], submission: Submission
) -> tuple[set[str], list[Row[Any]]]:
    known, amended = set(), []
    for page in pages(list(submission.tasks)):
        for row in rows.tasks_with_ids(tx, batch, page):
            known.add(row.id)
            if row.spec == submission.specs[row.id]:
                continue
            old, new = rows.spec_of(row), submission.tasks[row.id]
            changed = [name for name, value in new if getattr(old, name) != value]
            if fixed := [name for name in changed if name not in _AMENDABLE]:
                raise ConflictError(
                    f"task {row.id!r}: batch {batch.name!r} already has this id with another"
                    f" {' and '.join(fixed)}. Give the task a new id, or the batch a new name."
                )
            # The record of a success must keep the check that it passed.
            if changed and row.status in (Status.QUEUED, Status.FAILED, Status.CANCELLED):
                amended.append(row)
    return known, amended


def _amend(tx: Transaction, task: Row[Any], spec: str) -> None:
    """One that failed without acting gets another try, unless a person had turned it down."""
    if task.status == Status.FAILED and not task.acted and task.reason != Reason.DENIED:
        rows.change_task(tx, task, Status.QUEUED, spec=spec, **rows.fresh_start(tx))
    else:
        rows.change_task(tx, task, Status(task.status), spec=spec)


def _insert(tx: Transaction, batch: Row[Any], new: Sequence[Task], specs: dict[str, str]) -> None:
    # Keys chosen here keep the order of submission, and tie labels on with no second query.
    first = (tx.run(select(func.max(tasks.c.key))).scalar() or 0) + 1
    shared = {"batch": batch.key, "status": "queued", "created_at": tx.now, "queued_at": tx.now}
    tx.run_many(
        insert(tasks),
        [
            shared
            | {
                "key": key,
                "id": task.id,
                "spec": specs[str(task.id)],
                "model": task.model,
                "priority": task.priority,
                "max_cost_usd": task.max_cost_usd,
            }
            for key, task in enumerate(new, first)
        ],
    )
    tx.run_many(
        insert(task_labels),
        [
            {"batch": batch.key, "task": key, "name": name, "value": value}
            for key, task in enumerate(new, first)
            for name, value in task.labels.items()
        ],
    )
