"""What an owner may order for tasks: cancel, interrupt, retry."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, exists, func, select, update

from controller.errors import ConflictError
from controller.metrics import record
from controller.store.news import DEMAND
from controller.store.tables import leases, task_labels, tasks
from controller.store.transaction import Transaction, pages
from controller.webhooks import outbox
from controller.work import renewals, rows
from controller.work.rules import Rules
from deskfleet.api import CancelRequest, Changed, RetryPreview, RetryRequest
from deskfleet.result import Reason, Status

Condition = ColumnElement[bool]
_UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.WAITING)


def preview_cancel(tx: Transaction, batch: Row[Any], request: CancelRequest) -> Changed:
    return Changed(count=sum(_count(tx, part) for part in _to_cancel(tx, batch, request)))


def cancel(tx: Transaction, rules: Rules, batch: Row[Any], request: CancelRequest) -> Changed:
    parts = _to_cancel(tx, batch, request)
    if request.at_most is not None and sum(_count(tx, part) for part in parts) > request.at_most:
        raise ConflictError(
            f"More tasks match now than the {request.at_most:,} that were counted, so none was"
            " cancelled. Count them again."
        )
    return Changed(count=sum(_cancel(tx, rules, batch.key, part) for part in parts))


def _to_cancel(tx: Transaction, batch: Row[Any], request: CancelRequest) -> list[Condition]:
    statuses = [status.value for status in _UNFINISHED if request.status in (None, status)]
    chosen = _labelled(batch, request.labels) & tasks.c.status.in_(statuses)
    if request.ids is None:
        return [chosen]
    return _by_page(chosen, _named(tx, batch, request.ids))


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
        record.queued_tasks_cancelled(tx, batch.project, ended)
        outbox.tasks_finished(tx, rules, batch)
        tx.news.add(DEMAND)
    return ended + renewals.signal(tx, running, stop="cancel")


def interrupt(tx: Transaction, batch: Row[Any]) -> Changed:
    running = (leases.c.batch == batch.key) & leases.c.stop.is_(None)
    return Changed(count=renewals.signal(tx, running, stop="interrupt"))


def preview_retry(tx: Transaction, batch: Row[Any], request: RetryRequest) -> RetryPreview:
    preview = RetryPreview(count=0, cursor=batch.finishes)
    for _, these in _to_retry(tx, batch, request):
        skipped = 0 if request.include_acted else _count(tx, these & tasks.c.acted)
        preview.count += _count(tx, these) - skipped
        preview.skipped_acted += skipped
    return preview


def retry(tx: Transaction, batch: Row[Any], request: RetryRequest) -> Changed:
    # Up to a cursor, tasks can only leave the selection. So the same count means the same tasks.
    if request.counted and preview_retry(tx, batch, request).count != request.counted.count:
        raise ConflictError(
            f"These are no longer the {request.counted.count:,} tasks that were counted, so none"
            " was queued. Count them again."
        )
    cleared = dict.fromkeys(("reason", "message", "outcome", "finished_at", "finish"))
    again = update(tasks).values(
        status=Status.QUEUED.value, queued_at=tx.now, losses=0, repeats=0, **cleared
    )
    changed = Changed(count=0)
    for status, these in _to_retry(tx, batch, request):
        count = tx.run(
            again.where(these if request.include_acted else these & ~tasks.c.acted)
        ).rowcount
        rows.recount(tx, batch.key, status, Status.QUEUED, count)
        changed.count += count
        changed.skipped_acted += _count(tx, these)
    tx.news.add(DEMAND)
    return changed


def _to_retry(
    tx: Transaction, batch: Row[Any], request: RetryRequest
) -> list[tuple[Status, Condition]]:
    chosen = _labelled(batch, request.labels)
    if request.reasons is not None:
        chosen &= tasks.c.reason.in_({reason.value for reason in request.reasons})
    if request.counted:
        chosen &= tasks.c.finish <= request.counted.cursor
    statuses = [Status.FAILED]
    if request.ids is not None or Reason.CANCELLED in (request.reasons or ()):
        statuses.append(Status.CANCELLED)
    parts = [chosen]
    if request.ids is not None:
        named = _named(tx, batch, request.ids)
        for task in named:
            if task.status not in statuses:
                raise ConflictError(f"Task {task.id!r} is {task.status}, so it cannot be retried.")
        parts = _by_page(chosen, named)
    return [
        (status, part & (tasks.c.status == status.value))
        for part, status in product(parts, statuses)
    ]


def _labelled(batch: Row[Any], labels: Mapping[str, str] | None) -> Condition:
    chosen: Condition = tasks.c.batch == batch.key
    for name, value in (labels or {}).items():
        label = task_labels.alias()
        chosen &= tasks.c.key.in_(
            select(label.c.task).where(
                label.c.batch == batch.key, label.c.name == name, label.c.value == value
            )
        )
    return chosen


class _Named(NamedTuple):
    key: int
    id: str
    status: str


def _named(tx: Transaction, batch: Row[Any], ids: Sequence[str]) -> list[_Named]:
    """One unknown id refuses them all."""
    named = []
    for page in pages(list(dict.fromkeys(ids))):
        found = {task.id: task for task in rows.tasks_with_ids(tx, batch, page)}
        for task_id in page:
            task = found.get(task_id) or rows.find_task(tx, batch, task_id)
            named.append(_Named(task.key, task.id, task.status))
    return named


def _by_page(chosen: Condition, named: Sequence[_Named]) -> list[Condition]:
    return [chosen & tasks.c.key.in_([task.key for task in page]) for page in pages(named)]


def _count(tx: Transaction, chosen: Condition) -> int:
    return int(tx.run(select(func.count()).select_from(tasks).where(chosen)).scalar_one())
