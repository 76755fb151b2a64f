"""What is in doubt in a store that was restored from a backup."""

from sqlalchemy import func, select, update

from controller.store.queries.fleet_state import StateEntry
from controller.store.records import Record, select_for
from controller.store.schema import BatchRow, LeaseRow, batches, deliveries, leases, tasks, webhooks
from controller.store.transaction import Transaction
from deskfleet.schema.api import WebhookEvent
from deskfleet.schema.result import Reason, Status


class LastRestore(Record):
    at: float
    backup_at: float
    held: bool
    """Only `backup.review.release` ends it."""
    webhooks: list[int]
    """Those of the backup that nobody has kept yet."""


class UnreviewedTask(Record):
    project: str
    batch: str
    key: int
    id: str
    status: Status
    reason: Reason | None
    acted: bool


class UnreviewedWebhook(Record):
    id: int
    project: str
    url: str
    events: list[WebhookEvent]
    unsent: int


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
) -> list[UnreviewedTask]:
    """Those that are queued, and those that ended undone: since then, or at any time."""
    ended = _ENDED_UNDONE & (tasks.c.finished_at >= ended_since) if ended_since else _ENDED_UNDONE
    query = select_for(UnreviewedTask, tasks, batches, batch=batches.c.name)
    query = query.join_from(tasks, batches, batches.c.key == tasks.c.batch).order_by(tasks.c.key)
    return tx.all(UnreviewedTask, query.where(_IS_QUEUED | ended, tasks.c.key > after).limit(limit))


def count_queued(tx: Transaction) -> int:
    return int(tx.run(select(func.count()).where(_IS_QUEUED)).scalar_one())


def count_ended_undone(tx: Transaction, before: float) -> int:
    query = select(func.count()).where(_ENDED_UNDONE, tasks.c.finished_at < before)
    return int(tx.run(query).scalar_one())


def batches_with_queued(tx: Transaction) -> list[BatchRow]:
    return tx.all(BatchRow, select(batches).where(batches.c.queued > 0))


def webhooks_in_doubt(tx: Transaction, restore: LastRestore) -> list[UnreviewedWebhook]:
    unsent = select(func.count()).where(deliveries.c.webhook == webhooks.c.key).scalar_subquery()
    query = select_for(UnreviewedWebhook, webhooks, id=webhooks.c.key, unsent=unsent)
    query = query.where(webhooks.c.key.in_(restore.webhooks)).order_by(webhooks.c.key)
    return tx.all(UnreviewedWebhook, query)


def interrupt_all_leases(tx: Transaction) -> list[LeaseRow]:
    tx.run(update(leases).where(leases.c.stop.is_(None)).values(stop="interrupt"))
    return tx.all(LeaseRow, select(leases))


def mark_undone_as_acted(tx: Transaction, note: str) -> None:
    explained = func.coalesce(tasks.c.message, "") + note
    tx.run(update(tasks).where(_ENDED_UNDONE, ~tasks.c.acted).values(acted=True, message=explained))
