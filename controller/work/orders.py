"""What an owner may order for tasks: cancel, interrupt, retry."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from sqlalchemy import Row, func, select, update

from controller.errors import ConflictError
from controller.metrics import record
from controller.store.news import DEMAND
from controller.store.tables import leases, tasks
from controller.store.transaction import Transaction, pages
from controller.webhooks import outbox
from controller.work import renewals, rows
from controller.work.rules import Rules
from deskfleet.api import Changed, RetryRequest
from deskfleet.result import Reason, Status


def cancel(tx: Transaction, rules: Rules, batch: Row[Any], task: Row[Any] | None) -> Changed:
    """Cancel one task, or without one, the whole batch."""
    queued = (tasks.c.batch == batch.key) & (tasks.c.status == Status.QUEUED.value)
    running = leases.c.batch == batch.key
    if task is not None:
        queued &= tasks.c.key == task.key
        running &= leases.c.task == task.key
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
    return Changed(count=ended + renewals.signal(tx, running, stop="cancel"))


def interrupt(tx: Transaction, batch: Row[Any]) -> Changed:
    running = (leases.c.batch == batch.key) & leases.c.stop.is_(None)
    return Changed(count=renewals.signal(tx, running, stop="interrupt"))


def retry(tx: Transaction, batch: Row[Any], request: RetryRequest) -> Changed:
    chosen = tasks.c.batch == batch.key
    if request.reasons is not None:
        chosen &= tasks.c.reason.in_({reason.value for reason in request.reasons})
    statuses = [Status.FAILED]
    if request.ids is not None or Reason.CANCELLED in (request.reasons or ()):
        statuses.append(Status.CANCELLED)
    parts = [chosen]
    if request.ids is not None:
        named = [_retriable(tx, batch, page) for page in pages(list(dict.fromkeys(request.ids)))]
        parts = [chosen & tasks.c.key.in_(keys) for keys in named]

    cleared = dict.fromkeys(("reason", "message", "outcome", "finished_at", "finish"))
    again = update(tasks).values(
        status=Status.QUEUED.value, queued_at=tx.now, losses=0, repeats=0, **cleared
    )
    changed = Changed(count=0)
    for part, status in product(parts, statuses):
        these = part & (tasks.c.status == status.value)
        count = tx.run(
            again.where(these if request.include_acted else these & ~tasks.c.acted)
        ).rowcount
        rows.recount(tx, batch.key, status, Status.QUEUED, count)
        changed.count += count
        changed.skipped_acted += tx.run(select(func.count()).where(these)).scalar_one()
    tx.news.add(DEMAND)
    return changed


def _retriable(tx: Transaction, batch: Row[Any], ids: Sequence[str]) -> list[int]:
    """The keys of the named tasks, each of which must have failed or been cancelled."""
    found = {task.id: task for task in rows.tasks_with_ids(tx, batch, ids)}
    for task_id in ids:
        task = found.get(task_id) or rows.find_task(tx, batch, task_id)
        if task.status not in (Status.FAILED, Status.CANCELLED):
            raise ConflictError(f"Task {task_id!r} is {task.status}, so it cannot be retried.")
    return [task.key for task in found.values()]
