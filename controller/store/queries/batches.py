"""Batches, and the counts of tasks of each batch and project."""

from collections import Counter
from functools import cache
from typing import Any, NamedTuple, Self

from sqlalchemy import Executable, Table, bindparam, insert, select, update

from controller.errors import NotFoundError
from controller.store import schema
from controller.store.queries import used_keys
from controller.store.schema import BatchRow, ProjectCountsRow, TaskRow, batches
from controller.store.transaction import Transaction
from deskfleet.schema.result import Status

_BY_KEY = select(batches).where(batches.c.key == bindparam("key"))
_BY_NAME = select(batches).filter_by(project=bindparam("project"), name=bindparam("name"))
_PROJECT_COUNTS = select(schema.project_counts)
_NOTE_START = update(schema.project_counts).filter_by(project=bindparam("this"))


class Counters(NamedTuple):
    """Those that a task is counted in: its status's, and perhaps one of `api.Breakdown`."""

    status: Status
    part: str | None = None

    @classmethod
    def of(cls, task: TaskRow, /, **changes: Any) -> Self:
        status, outcome, is_void, duplicate_of, verified = (
            changes.get(name, getattr(task, name))
            for name in ("status", "outcome", "is_void", "duplicate_of", "verified")
        )
        if status == Status.FAILED and outcome is not None:
            return cls(status, "turned_down")
        if status != Status.SUCCEEDED:
            return cls(status)
        if is_void:
            return cls(status, "rehearsed")
        if duplicate_of is not None:
            return cls(status, "duplicates")
        return cls(status, "verified" if verified else None)


def get(tx: Transaction, key: int) -> BatchRow:
    if batch := tx.first(BatchRow, _BY_KEY, {"key": key}):
        return batch
    raise NotFoundError("The batch has been deleted.")


def named(tx: Transaction, project: str, name: str) -> BatchRow | None:
    return tx.first(BatchRow, _BY_NAME, {"project": project, "name": name})


def of_source(tx: Transaction, project: str, source: str) -> list[BatchRow]:
    found = tx.all(BatchRow, select(batches).filter_by(project=project, source=source))
    return sorted(found, key=lambda batch: batch.key)


def find(tx: Transaction, project: str, name: str) -> BatchRow:
    if batch := named(tx, project, name):
        return batch
    raise NotFoundError(f"There is no batch {name!r}.")


def newest(tx: Transaction, project: str, before: int, limit: int) -> list[BatchRow]:
    query = select(batches).where(batches.c.project == project)
    if before:
        query = query.where(batches.c.key < before)
    return tx.all(BatchRow, query.order_by(batches.c.key.desc()).limit(limit))


def add(tx: Transaction, project: str, name: str) -> BatchRow:
    tx.upsert(schema.project_counts, [{"project": project}])
    key = used_keys.highest(tx, batches) + 1
    new = insert(batches).values(key=key, project=project, name=name, created_at=tx.wall)
    return tx.one(BatchRow, new.returning(batches))


def change(tx: Transaction, key: int, **columns: object) -> None:
    tx.run(update(batches).where(batches.c.key == key), columns)
    if (job := columns.get("job")) is not None:
        for work in (schema.lanes, schema.leases):
            tx.run(update(work).where(work.c.batch == key, work.c.job != job).values(job=job))


def newest_of_job(tx: Transaction, job: int) -> BatchRow | None:
    query = select(batches).filter_by(job=job).order_by(batches.c.key.desc())
    return tx.first(BatchRow, query.limit(1))


def recount(
    tx: Transaction, key: int, old: Counters | None, new: Counters | None, count: int = 1
) -> None:
    """Every task that changes counters goes through here. None is for one that comes or goes."""
    if count and old != new:
        for statement in _recount(old, new):
            tx.run(statement, {"batch": key, "count": count})
        tx.topics.add(("batch", key))


def note_start(tx: Transaction, project: str, attempt: int) -> None:
    tx.run(_NOTE_START, {"this": project, "last_attempt": attempt})


def project_counts(tx: Transaction) -> list[ProjectCountsRow]:
    return tx.all(ProjectCountsRow, _PROJECT_COUNTS)


@cache
def _recount(old: Counters | None, new: Counters | None) -> tuple[Executable, Executable]:
    count = bindparam("count", type_=batches.c.queued.type)
    signs = Counter(str(name) for name in new or () if name)
    signs.subtract(str(name) for name in old or () if name)

    def moved(table: Table) -> dict[str, object]:
        return {name: table.c[name] + sign * count for name, sign in signs.items() if sign}

    this, counts = batches.c.key == bindparam("batch"), schema.project_counts
    has_ended = new and new.status.is_final and signs[new.status]
    finishes = {"finishes": batches.c.finishes + count} if has_ended else {}
    project = select(batches.c.project).where(this).scalar_subquery()
    return (
        update(batches).where(this).values(moved(batches) | finishes),
        update(counts).where(counts.c.project == project).values(moved(counts)),
    )
