"""What an owner may order for tasks: cancel, interrupt, retry."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from sqlalchemy import ColumnElement, Row, exists, func, select, true, update

from controller.config.rules import Rules
from controller.errors import ConflictError
from controller.lifecycle import lease_renewal
from controller.metrics import recording
from controller.store.notifications import DEMAND
from controller.store.queries import tasks as rows
from controller.store.schema import leases, task_labels, tasks
from controller.store.transaction import Transaction, pages
from controller.webhooks import outbox
from deskfleet.schema.api import CancelRequest, Changed, RetryPreview, RetryRequest
from deskfleet.schema.result import Reason, Status

Condition = ColumnElement[bool]
_UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.WAITING)


def preview_cancel(tx: Transaction, batch: Row[Any], request: CancelRequest) -> Changed:
    return Changed(count=sum(rows.count_tasks(tx, part) for part in _to_cancel(tx, batch, request)))


def cancel(tx: Transaction, rules: Rules, batch: Row[Any], request: CancelRequest) -> Changed:
    parts = _to_cancel(tx, batch, request)
    if (
        request.at_most is not None
        and sum(rows.count_tasks(tx, part) for part in parts) > request.at_most
    ):
        raise ConflictError(
            f"More tasks match now than the {request.at_most:,} that were counted, so none was"
            " cancelled. Count them again."
        )
    return Changed(count=sum(_cancel(tx, rules, batch.key, part) for part in parts))


def _to_cancel(tx: Transaction, batch: Row[Any], request: CancelRequest) -> list[Condition]:
    statuses = [status.value for status in _UNFINISHED if request.status in (None, status)]
    named = None if request.ids is None else _named(tx, batch, request.ids)
    parts = _parts(tx, batch, named, request.labels)
    return [part & tasks.c.status.in_(statuses) for part in parts]


def _cancel(tx: Transaction, rules: Rules, batch_key: int, chosen: Condition) -> int:
    batch = rows.batch_by_key(tx, batch_key)
    queued = chosen & (tasks.c.status == Status.QUEUED.value)
    running = (leases.c.batch == batch.key) & exists().where(tasks.c.key == leases.c.task, chosen)
    place = func.row_number().over(order_by=tasks.c.key)
    ranked = select(tasks.c.key, place.label("place")).where(queued).subquery()
    ended = tx.run(
        update(tasks)
        .where(tasks.c.key == ranked.c.key)
        .values(
            status=Status.CANCELLED.value,
            reason=Reason.CANCELLED.value,
            message="It was cancelled while it was queued.",
            finished_at=tx.now,
            finish=batch.finishes + ranked.c.place,
        )
    ).rowcount
    if ended:
        rows.recount(tx, batch.key, Status.QUEUED, Status.CANCELLED, ended)
        recording.queued_tasks_cancelled(tx, batch.project, ended)
        outbox.tasks_finished(tx, rules, batch)
        tx.topics.add(DEMAND)
    return ended + lease_renewal.signal(tx, running, stop="cancel")


def interrupt(tx: Transaction, batch: Row[Any]) -> Changed:
    running = (leases.c.batch == batch.key) & leases.c.stop.is_(None)
    return Changed(count=lease_renewal.signal(tx, running, stop="interrupt"))


def preview_retry(tx: Transaction, batch: Row[Any], request: RetryRequest) -> RetryPreview:
    preview = RetryPreview(count=0, cursor=batch.finishes)
    by_acted = select(tasks.c.acted, func.count().label("tasks")).group_by(tasks.c.acted)
    for _, these in _to_retry(tx, batch, request):
        for group in tx.all(by_acted.where(these)):
            if group.acted and not request.include_acted:
                preview.skipped_acted += group.tasks
            else:
                preview.count += group.tasks
    return preview


def retry(tx: Transaction, batch: Row[Any], request: RetryRequest) -> Changed:
    found = preview_retry(tx, batch, request)
    # Up to a cursor, tasks can only leave the selection. So the same count means the same tasks.
    if request.counted and found.count != request.counted.count:
        raise ConflictError(
            f"These are no longer the {request.counted.count:,} tasks that were counted, so none"
            " was queued. Count them again."
        )
    again = update(tasks).values(status=Status.QUEUED.value, **rows.fresh_start(tx))
    for status, these in _to_retry(tx, batch, request):
        count = tx.run(
            again.where(these if request.include_acted else these & ~tasks.c.acted)
        ).rowcount
        rows.recount(tx, batch.key, status, Status.QUEUED, count)
    tx.topics.add(DEMAND)
    return Changed(count=found.count, skipped_acted=found.skipped_acted)


def _to_retry(
    tx: Transaction, batch: Row[Any], request: RetryRequest
) -> list[tuple[Status, Condition]]:
    chosen: Condition = true()
    if request.reasons is not None:
        chosen &= tasks.c.reason.in_({reason.value for reason in request.reasons})
    if request.counted:
        chosen &= tasks.c.finish <= request.counted.cursor
    statuses = [Status.FAILED]
    if request.ids is not None or Reason.CANCELLED in (request.reasons or ()):
        statuses.append(Status.CANCELLED)
    named = None if request.ids is None else _named(tx, batch, request.ids)
    for task_id, status in (named or {}).values():
        if status not in statuses:
            raise ConflictError(f"Task {task_id!r} is {status}, so it cannot be retried.")
    return [
        (status, part & chosen & (tasks.c.status == status.value))
        for part, status in product(_parts(tx, batch, named, request.labels), statuses)
    ]


def _named(tx: Transaction, batch: Row[Any], ids: Sequence[str]) -> dict[int, tuple[str, str]]:
    """Each task's id and status, by its key. One unknown id refuses them all."""
    return {task.key: (task.id, task.status) for task in rows.find_tasks(tx, batch, ids)}


def _parts(
    tx: Transaction, batch: Row[Any], keys: Iterable[int] | None, labels: Mapping[str, str] | None
) -> list[Condition]:
    """The batch's tasks that are among `keys` and have all the labels, a page of keys a part."""
    chosen: Condition = tasks.c.batch == batch.key
    for name, value in (labels or {}).items():
        label = select(task_labels.c.task).filter_by(batch=batch.key, name=name, value=value)
        # One lookup a task. As a join, two labels can take PostgreSQL half a minute on a batch
        # that it takes for small.
        chosen &= label.where(task_labels.c.task == tasks.c.key).scalar_subquery().is_not(None)
    if keys is None:
        return [chosen]
    return [chosen & tasks.c.key.in_(page) for page in pages(list(keys))]
