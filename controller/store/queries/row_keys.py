"""Which task owns each row of a job, and the tasks that share a key."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Executable,
    Select,
    Text,
    bindparam,
    delete,
    func,
    select,
    true,
)

from controller.store.schema import RowKeyRow, TaskRow, batches, row_keys, tasks
from controller.store.transaction import Transaction, pages
from deskfleet.schema.result import Status


class Address(NamedTuple):
    """Of one row of the table."""

    digest: str
    job: int
    host: str


_THIS = [row_keys.c[name] == bindparam(f"this_{name}") for name in Address._fields]
_SELECTS: dict[str, tuple[Select[*tuple[object, ...]], ColumnElement[str]]] = {
    "keys": (select(row_keys), row_keys.c.digest),
    "tasks": (select(tasks), tasks.c.key_digest),
    # As a sum, so that no plan reads the whole batch.
    "in batch": (select(tasks).where(tasks.c.batch + 0 == bindparam("batch")), tasks.c.key_digest),
    "unfinished": (select(tasks).where(tasks.c.finished_at.is_(None)), tasks.c.key_digest),
}


@cache
def _by_digests(what: str, dialect: str) -> Executable:
    query, digest = _SELECTS[what]
    if dialect == "sqlite":
        return query.where(digest.in_(bindparam("digests", expanding=True)))
    # Given a list, PostgreSQL reads the whole of a table that it takes for small. The offset holds
    # it to one lookup for each digest.
    wanted = func.unnest(bindparam("digests", type_=ARRAY(Text))).table_valued("d").render_derived()
    found = query.where(digest == wanted.c.d).offset(0).lateral()
    return select(found).select_from(wanted.join(found, true()))


def _read(
    tx: Transaction, what: str, digests: Collection[str], **values: object
) -> Iterator[Sequence[object]]:
    statement = _by_digests(what, tx.dialect)
    for page in pages(sorted(digests)):
        yield from tx.tuples(statement, {"digests": page, **values})


def with_digests(tx: Transaction, digests: Collection[str]) -> list[RowKeyRow]:
    """Of any job and host."""
    return [RowKeyRow(*row) for row in _read(tx, "keys", digests)]  # type: ignore[arg-type]


def tasks_with(tx: Transaction, digests: Collection[str]) -> list[TaskRow]:
    return _tasks(tx, "tasks", digests)


def tasks_of_batch(tx: Transaction, batch: int, digests: Collection[str]) -> list[TaskRow]:
    return _tasks(tx, "in batch", digests, batch=batch)


def queued_tasks(tx: Transaction, digests: Collection[str]) -> list[TaskRow]:
    return [task for task in _tasks(tx, "unfinished", digests) if task.status == Status.QUEUED]


def _tasks(tx: Transaction, what: str, digests: Collection[str], **values: object) -> list[TaskRow]:
    found = [TaskRow(*row) for row in _read(tx, what, digests, **values)]  # type: ignore[arg-type]
    return sorted(found, key=lambda task: task.key)


def put(tx: Transaction, rows: Sequence[RowKeyRow]) -> None:
    tx.upsert(row_keys, [*map(vars, rows)], replace=("task", "deleted", "alias_of"))


def remove(tx: Transaction, these: Sequence[Address]) -> None:
    named = [{f"this_{name}": value for name, value in each._asdict().items()} for each in these]
    tx.run_many(delete(row_keys).where(*_THIS), named)


def job_has_any(tx: Transaction, job: int) -> bool:
    """Whether a row has been submitted under the job's `key`, a rehearsal's aside. It is slow."""
    own = select(batches.c.key).where(batches.c.job == job)
    keyed = tasks.c.batch.in_(own), tasks.c.row_key.is_not(None), ~tasks.c.is_void
    deleted = row_keys.c.job == job, row_keys.c.deleted.is_not(None)
    either = select(tasks.c.key).where(*keyed), select(row_keys.c.job).where(*deleted)
    return any(tx.column(query.limit(1)) for query in either)
