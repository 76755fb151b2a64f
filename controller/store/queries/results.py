"""Tasks as the API lists them. No page costs more for lying deep in a large batch."""

from collections.abc import Sequence

from sqlalchemy import select

from controller.store.records import select_for
from controller.store.schema import TakeoverColumns, TaskRow, batches, leases, task_labels, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.result import Reason, Status


class ResultRow(TaskRow, TakeoverColumns):
    batch_name: str
    running_steps: int | None
    """A running attempt's steps are on its lease until it ends."""


_RESULTS = (
    select_for(ResultRow, tasks, leases, batch_name=batches.c.name, running_steps=leases.c.steps)
    .join_from(tasks, batches, batches.c.key == tasks.c.batch)
    .outerjoin(leases, leases.c.task == tasks.c.key)
)


def get(tx: Transaction, task: int) -> ResultRow:
    return tx.one(ResultRow, _RESULTS.where(tasks.c.key == task))


def matching(
    tx: Transaction,
    batch: int,
    after: int,
    limit: int,
    status: Status | None = None,
    reason: Reason | None = None,
    labels: Sequence[tuple[str, str]] = (),
) -> list[ResultRow]:
    """In the order of submission."""
    query, order = _RESULTS.where(tasks.c.batch == batch), tasks.c.key
    if status is not None:
        query = query.where(tasks.c.status == status)
    if reason is not None:
        # The status follows from the reason. Naming it keeps the search off the queued tasks.
        ended = Status.CANCELLED if reason == Reason.CANCELLED else Status.FAILED
        query = query.where(tasks.c.reason == reason, tasks.c.status == ended)
    for name, value in labels:
        label = task_labels.alias()
        query = query.join(label, label.c.task == tasks.c.key).where(
            label.c.batch == batch, label.c.name == name, label.c.value == value
        )
        # The same order, but read from the label's own index, so a rare label is found at once.
        order = label.c.task
    return tx.all(ResultRow, query.where(order > after).order_by(order).limit(limit))


def finished_after(tx: Transaction, batch: int, finish: int, limit: int) -> list[ResultRow]:
    """In the order in which they finished."""
    query = _RESULTS.where(tasks.c.batch == batch, tasks.c.finish > finish)
    return tx.all(ResultRow, query.order_by(tasks.c.finish).limit(limit))


def running(tx: Transaction, project: str, limit: int) -> list[ResultRow]:
    leased = select(leases.c.task).where(leases.c.project == project)
    first = leased.order_by(leases.c.attempt).limit(limit).correlate(None)
    return tx.all(ResultRow, _RESULTS.where(tasks.c.key.in_(first)).order_by(leases.c.attempt))
