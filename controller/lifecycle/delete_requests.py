"""A person's request to delete: which tasks it names, in which batches, and what came of it."""

from collections import defaultdict
from collections.abc import Sequence

import structlog

from controller.errors import ConflictError, NotFoundError
from controller.jobs import keys as row_keys
from controller.lifecycle.bulk_changes import BulkChanges
from controller.lifecycle.deletion import Delete, require_at_most
from controller.store import queries
from controller.store.schema import BatchRow, JobRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.delete_api import DeletePreview, DeleteRequest
from deskfleet.schema.result import Status

log = structlog.get_logger()


def preview(tx: Transaction, project: str, request: DeleteRequest) -> DeletePreview:
    """It is refused whenever the deletion would be."""
    return _summary(_checked(tx, project, request))


async def delete(
    changes: BulkChanges, project: str, request: DeleteRequest, by: str
) -> DeletePreview:
    """Each batch is changed whole or not at all."""
    found = await changes.database.read(_checked if request.job else _deletions, project, request)
    for done, each in enumerate(found):
        try:
            changed = await changes.make(project, each.batch.name, each)
        except ConflictError as error:
            if count := _summary(found[:done]).count:
                raise ConflictError(f"{error} Already deleted: {count:,}.") from None
            raise
        log.info(
            "tasks deleted", project=project, batch=each.batch.name, count=changed.count, by=by
        )
    return _summary(found)


def _checked(tx: Transaction, project: str, request: DeleteRequest) -> list[Delete]:
    tx.allow_pauses()
    found = _deletions(tx, project, request)
    require_at_most(sum(each.plan(tx).changed.count for each in found), request.at_most)
    return found


def _deletions(tx: Transaction, project: str, request: DeleteRequest) -> list[Delete]:
    if request.job is not None:
        job = queries.jobs.find(tx, project, request.job)
        groups: defaultdict[tuple[bool, int], list[int]] = defaultdict(list)
        for task in _with_keys(tx, job, None, request.keys or []):
            groups[task.duplicate_of is None, task.batch].append(task.key)
        # Owners go last, or a task that waits for one would first be given its ending.
        return [
            Delete(queries.batches.get(tx, batch), keys, request.labels)
            for (_, batch), keys in sorted(groups.items())
        ]
    batch = queries.batches.find(tx, project, request.batch or "")
    keys = None
    if request.ids is not None:
        keys = [task.key for task in queries.tasks.find_all(tx, batch, request.ids)]
    if request.keys is not None:
        own = queries.jobs.get(tx, batch.job) if batch.job else None
        keyed = {task.key for task in _with_keys(tx, own, batch, request.keys)}
        keys = sorted(keyed if keys is None else keyed.intersection(keys))
    return [Delete(batch, keys, request.labels, request.at_most)]


def _with_keys(
    tx: Transaction, job: JobRow | None, batch: BatchRow | None, texts: Sequence[str]
) -> list[TaskRow]:
    """Refuses a key that no task has, since a mistyped one must not look like a deletion."""
    found: dict[int, TaskRow] = {}
    for text in texts:
        tasks = row_keys.find(tx, job, text).tasks if job else []
        tasks = [task for task in tasks if batch is None or task.batch == batch.key]
        if not tasks:
            whose = f"Batch {batch.name!r}" if batch else f"Job {job and job.name!r}"
            raise NotFoundError(f"{whose} has no task with the key {text!r}.")
        found |= {task.key: task for task in tasks}
    return list(found.values())


def _summary(planned: Sequence[Delete]) -> DeletePreview:
    chosen = [task for each in planned for task in each.chosen]
    ids: dict[str, list[str]] = {}
    for each in planned:
        if each.chosen and not each.is_whole:
            ids.setdefault(each.batch.name, []).extend(task.id for task in each.chosen)
    return DeletePreview(
        count=len(chosen),
        queued=sum(task.status == Status.QUEUED for task in chosen),
        keyless=sum(not t.has_key and (t.acted or t.status == Status.SUCCEEDED) for t in chosen),
        ids=ids,
    )
