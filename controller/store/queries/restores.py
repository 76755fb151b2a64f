"""What is in doubt in a store that was restored from a backup."""

from collections.abc import Sequence

from sqlalchemy import func, select, update

from controller.store.queries.fleet_state import StateEntry
from controller.store.records import Record
from controller.store.schema import BatchRow, LeaseRow, batches, deliveries, leases, tasks, webhooks
from controller.store.transaction import Transaction
from deskfleet.schema.restore_api import TaskInDoubt, WebhookInDoubt
from deskfleet.schema.result import Status


class LastRestore(Record):
    at: float
    backup_at: float
    webhooks: list[int]
    """Those of the backup that nobody has kept yet."""


LAST_RESTORE = StateEntry("restored", LastRestore)
DONE = "A person found that it was done after the backup that this store was restored from."
DONE_WITHOUT_OUTPUT = f"{DONE} Its output and files were lost."
"""A task is recognised by this message, so it is stored data."""
_IS_QUEUED = tasks.c.status == Status.QUEUED
_ENDED_UNDONE = tasks.c.status.in_([Status.FAILED, Status.CANCELLED]) & (
    tasks.c.message.is_distinct_from(DONE_WITHOUT_OUTPUT)
)


def tasks_in_doubt(
    tx: Transaction, ended_since: float | None, after: int, limit: int
) -> dict[int, TaskInDoubt]:
    """By key: those that are queued, and those that ended undone, since then or at any time."""
    ended = _ENDED_UNDONE & (tasks.c.finished_at >= ended_since) if ended_since else _ENDED_UNDONE
    own = tasks.c["key", "id", "status", "reason", "acted"]
    query = select(*own, batches.c.project, batches.c.name.label("batch")).order_by(tasks.c.key)
    query = query.where(batches.c.key == tasks.c.batch, _IS_QUEUED | ended, tasks.c.key > after)
    return {row.key: TaskInDoubt(**row._asdict()) for row in tx.named_rows(query.limit(limit))}


def count_queued(tx: Transaction) -> int:
    return tx.number(select(func.count()).where(_IS_QUEUED))


def count_ended_undone(tx: Transaction, before: float) -> int:
    query = select(func.count()).where(_ENDED_UNDONE, tasks.c.finished_at < before)
    return tx.number(query)


def batches_with_queued(tx: Transaction) -> list[BatchRow]:
    return tx.all(BatchRow, select(batches).where(batches.c.queued > 0))


def webhooks_in_doubt(tx: Transaction, restore: LastRestore) -> list[WebhookInDoubt]:
    unsent = select(func.count()).where(deliveries.c.webhook == webhooks.c.key).scalar_subquery()
    shown = (webhooks.c.key.label("id"), *webhooks.c["project", "url", "events"])
    query = select(*shown, unsent.label("unsent")).where(webhooks.c.key.in_(restore.webhooks))
    return [
        WebhookInDoubt(**row._asdict()) for row in tx.named_rows(query.order_by(webhooks.c.key))
    ]


def interrupt_all_leases(tx: Transaction) -> list[LeaseRow]:
    tx.run(update(leases).where(leases.c.stop.is_(None)).values(stop="interrupt"))
    return tx.all(LeaseRow, select(leases))


def forget_last_results(tx: Transaction) -> None:
    tx.run(update(tasks).where(tasks.c.last_result.is_not(None)).values(last_result=None))


def undone_without_acting(tx: Transaction) -> list[int]:
    return tx.column(select(tasks.c.key).where(_ENDED_UNDONE, ~tasks.c.acted))


def mark_as_acted(tx: Transaction, keys: Sequence[int], note: str) -> None:
    explained = func.coalesce(tasks.c.message, "") + note
    these = update(tasks).where(tasks.c.key.in_(keys), ~tasks.c.acted)
    tx.run(these.values(acted=True, message=explained))
