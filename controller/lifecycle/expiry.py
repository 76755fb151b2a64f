"""Deletes whole records once they are as old as the operator allows. By default, it never does.

The age is stored with the records, so a start that lacks the setting deletes no more than the last.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import structlog

from controller.errors import NotFoundError
from controller.holds import table
from controller.lifecycle.bulk_changes import BulkChanges
from controller.lifecycle.deletion import Expire
from controller.store.queries import deletions
from controller.store.queries.fleet_state import StateEntry
from controller.store.transaction import Transaction

log = structlog.get_logger()

_BATCHES_AT_ONCE = 100


@dataclass(frozen=True)
class _Expiry:
    days: float


_EXPIRY = StateEntry("expiry", _Expiry)


def remember(tx: Transaction, days: float | Literal["never"] | None) -> None:
    if days is not None:
        _EXPIRY.put(tx, None if days == "never" else _Expiry(days))
    if stored := _EXPIRY.get(tx):
        log.info("old records are deleted", after_days=stored.days)


async def delete_old_records(changes: BulkChanges) -> None:
    after = 0
    while due := await changes.database.read(_due, after):
        after = due[-1].batch.key
        for each in due:
            project, name = each.batch.project, each.batch.name
            # A person may have deleted it meanwhile.
            with suppress(NotFoundError):
                if count := (await changes.make(project, name, each)).count:
                    log.info("tasks expired", project=project, batch=name, count=count)


def _due(tx: Transaction, after: int) -> list[Expire]:
    stored = _EXPIRY.get(tx)
    # The review of a restore needs every record.
    if stored is None or table.is_restored(tx):
        return []
    cutoff = tx.wall - stored.days * 86400
    old = deletions.batches_older_than(tx, cutoff, after, _BATCHES_AT_ONCE)
    return [Expire(batch, cutoff) for batch in old]
