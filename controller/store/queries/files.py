"""Which stored files the database refers to: kept files, and screenshots of steps and approvals."""

from collections.abc import Iterable, Sequence
from itertools import product

from sqlalchemy import bindparam, delete, exists, func, or_, select, update

from controller.store import schema
from controller.store.queries import file_users
from controller.store.records import among
from controller.store.schema import (
    ATTEMPT_IS_UNTRIMMED,
    LooseFileRow,
    approvals,
    attempts,
    kept_files,
    leases,
    loose_files,
    steps,
)
from controller.store.transaction import Transaction, pages

_SHOWING = (steps, approvals)
_RELEASED = -1
"""In place of a loose file's attempt: a task that named it was deleted, so it is to go soon."""
_USERS = schema.file_users
_LOOSE = loose_files.c.digest
_AMONG = among(_LOOSE, "these")
_USING = (_USERS.c.digest, steps.c.screenshot, approvals.c.screenshot)
_IS_USED = or_(*(exists().where(column == _LOOSE) for column in _USING))
_IS_NAMED = exists().where(kept_files.c.digest == _LOOSE) | _IS_USED
_IS_EARLY = loose_files.c.until > bindparam("now")
_SPARED = _IS_EARLY | exists().where(leases.c.attempt == loose_files.c.attempt)
_BEING_DELETED = select(_LOOSE).where(_AMONG, loose_files.c.deleting, _IS_EARLY)


def keep(tx: Transaction, project: str, digests: Sequence[str]) -> None:
    """What the project has uploaded. From here on, the write itself need not be spared."""
    rows = [{"digest": digest, "project": project, "released": False} for digest in digests]
    tx.upsert(kept_files, rows, replace=("released",))
    for page in pages(digests):
        tx.run(delete(loose_files).where(_AMONG, loose_files.c.attempt == 0), {"these": page})


def keep_for_task(tx: Transaction, project: str, task: int, digests: Sequence[str]) -> None:
    tx.upsert(kept_files, [{"digest": digest, "project": project} for digest in digests])
    file_users.add(tx, project, task, digests)


def kept_among(tx: Transaction, project: str, digests: Sequence[str]) -> set[str]:
    own = select(kept_files.c.digest).where(kept_files.c.project == project)
    parts = (own.where(kept_files.c.digest.in_(page)) for page in pages(digests))
    return {digest for part in parts for digest in tx.column(part)}


def is_screenshot_of(tx: Transaction, task: int, digest: str) -> bool:
    own = select(attempts.c.key).where(attempts.c.task == task)
    shown = (
        select(t.c.attempt).where(t.c.attempt.in_(own), t.c.screenshot == digest) for t in _SHOWING
    )
    return any(tx.run(query).first() for query in shown)


def forget_missing(tx: Transaction, attempt: int, digests: Sequence[str]) -> None:
    for page, table in product(pages(digests), _SHOWING):
        missing = update(table).where(table.c.attempt == attempt, table.c.screenshot.in_(page))
        tx.run(missing.values(screenshot=None))


def forget_unsent(tx: Transaction, attempt: int) -> None:
    """A step is reported before its screenshot is sent, and a pod can be lost between the two."""
    sent = exists().where(steps.c.screenshot == _LOOSE, loose_files.c.attempt == attempt)
    named = update(steps).where(steps.c.attempt == attempt, steps.c.screenshot.is_not(None))
    tx.run(named.where(~sent).values(screenshot=None))


def untrimmed_attempts(tx: Transaction, ended_before: float, after: int, limit: int) -> list[int]:
    query = select(attempts.c.key).where(attempts.c.ended_at < ended_before, ATTEMPT_IS_UNTRIMMED)
    # As a sum, so that the index of untrimmed attempts is used and not that of all keys.
    return tx.column(query.where(attempts.c.key + 0 > after).limit(limit))


def forget_screenshots(tx: Transaction, keys: list[int]) -> None:
    """Their files become loose."""
    for table in _SHOWING:
        shown = select(table.c.screenshot).distinct().where(table.c.attempt.in_(keys))
        digests = tx.column(shown.where(table.c.screenshot.is_not(None)))
        tx.upsert(loose_files, [vars(LooseFileRow(d, 0, 0, deleting=False)) for d in digests])
        tx.run(update(table).where(table.c.attempt.in_(keys)).values(screenshot=None))
    tx.run(update(attempts).where(attempts.c.key.in_(keys)).values(trimmed=True))


def put_loose(tx: Transaction, rows: Sequence[LooseFileRow]) -> None:
    tx.upsert(loose_files, [*map(vars, rows)], replace=("until", "deleting"))


def being_deleted(tx: Transaction, digests: Sequence[str]) -> set[str]:
    return set(tx.column(_BEING_DELETED, {"these": digests, "now": tx.now}))


def loose_after(tx: Transaction, after: str, limit: int) -> list[str]:
    query = select(_LOOSE).distinct().where(after < _LOOSE)
    return tx.column(query.order_by(_LOOSE).limit(limit))


def released_after(tx: Transaction, after: str, limit: int) -> list[str]:
    query = select(_LOOSE).where(loose_files.c.attempt == _RELEASED, after < _LOOSE)
    return tx.column(query.order_by(_LOOSE).limit(limit))


def count_released(tx: Transaction) -> int:
    return tx.number(select(func.count()).where(loose_files.c.attempt == _RELEASED, ~_IS_USED))


def release_of_attempts(tx: Transaction, keys: Sequence[int]) -> None:
    """Their screenshots, and what they sent and never reported. They are about to be deleted."""
    shown = (select(table.c.screenshot).where(table.c.attempt.in_(keys)) for table in _SHOWING)
    theirs = loose_files.c.attempt.in_(keys)
    _release(tx, filter(None, tx.column(select(_LOOSE).where(theirs).union(*shown))))
    tx.run(delete(loose_files).where(theirs, ~loose_files.c.deleting))


def release_of_tasks(tx: Transaction, project: str, keys: Sequence[int]) -> None:
    """The kept files that they name. They are about to be deleted."""
    used = tx.column(delete(_USERS).where(_USERS.c.task.in_(keys)).returning(_USERS.c.digest))
    for page in pages(list(set(used))):
        kept = update(kept_files).filter_by(project=project).where(kept_files.c.digest.in_(page))
        _release(tx, tx.column(kept.values(released=True).returning(kept_files.c.digest)))


def _release(tx: Transaction, digests: Iterable[str]) -> None:
    tx.upsert(loose_files, [vars(LooseFileRow(d, _RELEASED, 0, deleting=False)) for d in digests])


def stop_keeping(tx: Transaction, loose: Sequence[str], busy: Sequence[str]) -> set[str]:
    """Those that are released and have no user. Gives any that stay for the `busy` projects."""
    kept = kept_files.c
    is_used = exists().where(_USERS.c.digest == kept.digest, _USERS.c.project == kept.project)
    unused = kept.digest.in_(loose) & kept.released & ~is_used
    tx.run(delete(kept_files).where(unused, kept.project.not_in(busy)))
    return set(tx.column(select(kept.digest).where(unused))) if busy else set()


def unused_among(tx: Transaction, loose: Sequence[str]) -> list[str]:
    """Those that nothing names, and that are spared for nobody."""
    query = select(_LOOSE).where(_AMONG, ~_IS_NAMED).except_(select(_LOOSE).where(_AMONG, _SPARED))
    return tx.column(query, {"these": loose, "now": tx.now})


def drop_named(tx: Transaction, loose: Sequence[str]) -> None:
    """They are no longer loose. They become so again when a record that names them is trimmed."""
    tx.run(delete(loose_files).where(_AMONG, _IS_NAMED, ~_SPARED), {"these": loose, "now": tx.now})


def begin_deleting(tx: Transaction, loose: Sequence[str], until: float) -> None:
    tx.run(update(loose_files).where(_AMONG).values(deleting=True, until=until), {"these": loose})


def drop_deleted(tx: Transaction, loose: Sequence[str]) -> None:
    tx.run(delete(loose_files).where(_AMONG, loose_files.c.deleting), {"these": loose})
