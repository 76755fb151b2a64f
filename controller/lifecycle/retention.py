"""Deletes old screenshots and chart points. The ledger, steps and last screens stay.

How long to keep them is stored with them, so a start that lacks the setting deletes no more than
the last one did.
"""

import structlog
from sqlalchemy import delete, func, select, text, update

from controller.store.database import Database
from controller.store.file_store import FileStore
from controller.store.schema import approvals, attempts, kept_files, minutes, steps
from controller.store.transaction import Transaction
from controller.views.fleet import HISTORY_MINUTES

log = structlog.get_logger()

_FACT = "retention"
_DEFAULT_DAYS = 30
# JSON has no infinity.
_FOR_EVER_DAYS = 1e6
_ATTEMPTS_AT_ONCE = 50
_SHOWING = (steps, approvals)
# Spelled as in the index, which SQLite would not use for `trimmed = 0`.
_UNTRIMMED = text("NOT trimmed")


def remember(tx: Transaction, days: float | None) -> None:
    if days is not None:
        tx.set_fact(_FACT, {"days": min(days, _FOR_EVER_DAYS), "after_attempt": 0})
    elif tx.fact(_FACT) is None:
        # A release that stored no retention may have been told to keep its attempts for years.
        last = tx.run(select(func.max(attempts.c.key))).scalar() or 0
        tx.set_fact(_FACT, {"days": _DEFAULT_DAYS, "after_attempt": last})
    if tx.fact(_FACT)["after_attempt"]:
        log.warning(
            "screenshots from before the upgrade stay until DESKFLEET_RETENTION_DAYS is set"
        )


async def delete_old_screenshots(database: Database, files: FileStore) -> None:
    while True:
        old, unused, cutoff = await database.read(_find_old)
        if not old:
            return
        # Files go first, so that a crash here leaves work to redo and not files to leak.
        for digest in unused:
            await files.delete_if_older(digest, cutoff)
        await database.write(_forget_screenshots, old)


def delete_old_charts(tx: Transaction) -> None:
    # Slices are whole, so a chart can begin somewhat before its span does.
    tx.run(delete(minutes).where(minutes.c.minute < int(tx.now // 60) - 2 * HISTORY_MINUTES))


def _find_old(tx: Transaction) -> tuple[list[int], set[str], float]:
    """Some old attempts, and the screenshots that nothing but they show."""
    kept = tx.fact(_FACT)
    cutoff = tx.now - kept["days"] * 86400
    untrimmed = select(attempts.c.key).where(attempts.c.ended_at < cutoff, _UNTRIMMED)
    # As a sum, so that the index of untrimmed attempts is used and not that of all keys.
    untrimmed = untrimmed.where(attempts.c.key + 0 > kept["after_attempt"])
    old = list(tx.run(untrimmed.limit(_ATTEMPTS_AT_ONCE)).scalars())
    unused: set[str] = set()
    for table in _SHOWING:
        digest = table.c.screenshot
        query = select(digest).distinct().where(table.c.attempt.in_(old), digest.is_not(None))
        query = query.where(~select(kept_files).where(kept_files.c.digest == digest).exists())
        for other in (shown.alias() for shown in _SHOWING):
            elsewhere = select(other).where(
                other.c.screenshot == digest, other.c.attempt.not_in(old)
            )
            query = query.where(~elsewhere.exists())
        unused.update(tx.run(query).scalars())
    return old, unused, cutoff


def _forget_screenshots(tx: Transaction, old: list[int]) -> None:
    for table in _SHOWING:
        tx.run(update(table).where(table.c.attempt.in_(old)).values(screenshot=None))
    tx.run(update(attempts).where(attempts.c.key.in_(old)).values(trimmed=True))
