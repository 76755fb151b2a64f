"""Who has a desktop's mouse and keyboard."""

from typing import Any

from sqlalchemy import Row, select

from controller.store.tables import batches, leases, tasks
from controller.store.transaction import Transaction
from controller.views import results
from controller.views.times import moment
from controller.work import rows
from deskfleet.schema.api import Holder, LivePage, LiveResult

COLUMNS = (leases.c.taken_over_until, leases.c.taken_over_at, leases.c.holder)
_HELD = (
    select(batches.c.name, tasks.c.id, *COLUMNS)
    .join_from(leases, tasks, tasks.c.key == leases.c.task)
    .join(batches, batches.c.key == leases.c.batch)
    .where(leases.c.taken_over_until.is_not(None))
)


def holder_of(lease: Row[Any] | None) -> Holder | None:
    """`lease` needs only `COLUMNS`."""
    if lease is None or lease.taken_over_until is None:
        return None
    # A takeover that began before an upgrade has no name and no start.
    return Holder(
        name=lease.holder or "somebody",
        since=None if lease.taken_over_at is None else moment(lease.taken_over_at),
    )


def live_result(tx: Transaction, task: Row[Any]) -> LiveResult:
    holder = holder_of(rows.lease_of(tx, task))
    return LiveResult(**dict(results.result_of(tx, task)), holder=holder)


def list_live(tx: Transaction, project: str, limit: int) -> LivePage:
    held = tx.all(_HELD.where(leases.c.project == project))
    holders = {(row.name, row.id): holder_of(row) for row in held}
    return LivePage(
        results=[
            LiveResult(**dict(result), holder=holders.get((result.batch, result.id)))
            for result in results.list_running(tx, project, limit).results
        ]
    )
