"""Deletes old screenshots and chart points, and the files that deleted tasks have released.

How long to keep screenshots is stored with them, so a start that lacks the setting deletes no more
than the last did. The database alone says what to delete: a file's own time changes with a copy.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import structlog

from controller.errors import FileRefusedError, NotFoundError, StoreUnavailableError
from controller.lifecycle.stored_files import StoredFiles
from controller.store import queries
from controller.store.database import Database
from controller.store.queries.fleet_state import StateEntry
from controller.store.transaction import Transaction
from controller.views.fleet import HISTORY_MINUTES

log = structlog.get_logger()

_DEFAULT_DAYS = 30
# JSON has no infinity.
_FOR_EVER_DAYS = 1e6
_ATTEMPTS_AT_ONCE = 10
_FILES_AT_ONCE = 100
_DELETES_AT_ONCE = 8
_DELETING_S = 60


@dataclass(frozen=True)
class _Retention:
    days: float
    after_attempt: int = 0


_RETENTION = StateEntry("retention", _Retention)


def remember(tx: Transaction, days: float | None) -> None:
    kept = _RETENTION.get(tx) if days is None else _Retention(min(days, _FOR_EVER_DAYS))
    # A release that stored no retention may have been told to keep its attempts for years.
    kept = kept or _Retention(_DEFAULT_DAYS, after_attempt=queries.attempts.last_key(tx))
    _RETENTION.put(tx, kept)
    if kept.after_attempt:
        log.warning(
            "screenshots from before the upgrade stay until DESKFLEET_RETENTION_DAYS is set"
        )


async def delete_old_screenshots(database: Database, files: StoredFiles) -> None:
    """And every other file that was written and never named, such as one that a lost pod sent."""
    while await database.write(_trim_some):
        pass
    await _delete_unused(database, files, queries.files.loose_after)


async def delete_released(database: Database, files: StoredFiles, *, only_found: bool) -> None:
    """With `only_found`, a file that this store lacks stays noted, for it may be in another."""
    await _delete_unused(database, files, queries.files.released_after, only_found)


async def _delete_unused(
    database: Database,
    files: StoredFiles,
    page_after: Callable[[Transaction, str, int], list[str]],
    only_found: bool = False,
) -> None:
    after = ""
    while loose := await database.read(page_after, after, _FILES_AT_ONCE):
        after = loose[-1]
        # Their marks would keep the same screenshots from being written once it is back.
        files.watch.require_working()
        if unused := await database.write(_settle, loose):
            gone = await _delete(files, unused, only_found)
            await database.write(queries.files.drop_deleted, gone)


def delete_old_charts(tx: Transaction) -> None:
    # Slices are whole, so a chart can begin somewhat before its span does.
    queries.statistics.delete_minutes_before(tx, int(tx.wall // 60) - 2 * HISTORY_MINUTES)


def _trim_some(tx: Transaction) -> bool:
    """Makes some old attempts forget their screenshots, if there are any."""
    kept = _RETENTION.get(tx)
    assert kept, "`remember` runs when the controller starts"
    cutoff = tx.wall - kept.days * 86400
    old = queries.files.untrimmed_attempts(tx, cutoff, kept.after_attempt, _ATTEMPTS_AT_ONCE)
    queries.files.forget_screenshots(tx, old)
    return bool(old)


def _settle(tx: Transaction, loose: Sequence[str]) -> list[str]:
    """Gives those to delete. Until they are gone, a pod that sends the same file has to wait."""
    # A submission that is under way has found its files kept, and does not name them all yet.
    busy = [change.project for change in queries.bulk.under_way(tx)]
    undecided = queries.files.stop_keeping(tx, loose, busy)
    loose = [digest for digest in loose if digest not in undecided]
    queries.files.drop_named(tx, loose)
    unused = queries.files.unused_among(tx, loose)
    queries.files.begin_deleting(tx, unused, until=tx.now + 2 * _DELETING_S)
    return unused


async def _delete(files: StoredFiles, digests: Sequence[str], only_found: bool) -> list[str]:
    """Gives those that are gone. The next pass tries the others again."""
    left, gone = iter(digests), []

    async def work() -> None:
        for digest in left:
            try:
                if only_found:
                    await files.first_part(digest)
                await files.delete(digest)
                gone.append(digest)
            except (FileRefusedError, NotFoundError, StoreUnavailableError) as error:
                log.warning("a file was not deleted", digest=digest, cause=str(error))
                if files.watch.problem:
                    return

    with suppress(TimeoutError):
        async with asyncio.timeout(_DELETING_S):
            await asyncio.gather(*(work() for _ in range(_DELETES_AT_ONCE)))
    return gone
