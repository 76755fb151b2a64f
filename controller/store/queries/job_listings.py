"""What people look up about jobs. All but `row_counts` are cheap, whatever the number of keys."""

from typing import Any, NamedTuple

from sqlalchemy import case, exists, func, select

from controller.store.records import select_for
from controller.store.schema import (
    BatchRow,
    JobRow,
    TaskRow,
    batches,
    job_versions,
    jobs,
    row_keys,
    tasks,
)
from controller.store.transaction import Transaction
from deskfleet.schema.result import Status


class DatedJob(JobRow):
    saved_at: float


def named_after(tx: Transaction, project: str, after: int, limit: int) -> list[DatedJob]:
    """By name, from the one that follows the job whose key is `after`."""
    newest = (job_versions.c.job == jobs.c.key) & (job_versions.c.number == jobs.c.version)
    last = tx.column(select(jobs.c.name).filter_by(project=project, key=after))
    query = (
        select_for(DatedJob, jobs, saved_at=job_versions.c.created_at)
        .join_from(jobs, job_versions, newest)
        .where(jobs.c.project == project, jobs.c.name > ("".join(filter(None, last))))
    )
    return tx.all(DatedJob, query.order_by(jobs.c.name).limit(limit))


def version_dates(tx: Transaction, job: int, limit: int) -> dict[int, float]:
    """Newest first."""
    query = select(job_versions.c.number, job_versions.c.created_at).filter_by(job=job)
    return tx.mapping(query.order_by(job_versions.c.number.desc()).limit(limit))


def newest_batches(tx: Transaction, job: int, limit: int) -> list[BatchRow]:
    query = select(batches).filter_by(job=job)
    return tx.all(BatchRow, query.order_by(batches.c.key.desc()).limit(limit))


def sums_of_batches(tx: Transaction, job: int) -> dict[str, Any]:
    names = (*Status, "cost_usd", "unconfirmed_usd")
    sums = (func.coalesce(func.sum(batches.c[name]), 0) for name in names)
    [found] = tx.tuples(select(func.count(), *sums).where(batches.c.job == job))
    return dict(zip(("batches", *names), found, strict=True))


class RowCount(NamedTuple):
    status: str
    rows: int
    verified: int
    outcomes: int


def row_counts(tx: Transaction, job: int) -> list[RowCount]:
    """Of the tasks that own their rows. It reads all of the job's."""
    owns = exists().where(
        row_keys.c.digest == tasks.c.key_digest,
        row_keys.c.job == job,
        row_keys.c.task == tasks.c.key,
    )
    counts = func.count(), func.count(case((tasks.c.verified, 1))), func.count(tasks.c.outcome)
    query = select(tasks.c.status, *counts).where(
        tasks.c.batch.in_(select(batches.c.key).filter_by(job=job)),
        ~tasks.c.is_void,
        tasks.c.key_digest.is_(None) | owns,
    )
    return [*map(RowCount._make, tx.tuples(query.group_by(tasks.c.status)))]


def with_queued_tasks(tx: Transaction, job: int, limit: int) -> list[BatchRow]:
    """Newest first."""
    query = select(batches).filter_by(job=job).where(batches.c.queued > 0)
    return tx.all(BatchRow, query.order_by(batches.c.key.desc()).limit(limit))


def last_queued(tx: Transaction, batch: int) -> TaskRow:
    query = select(tasks).filter_by(batch=batch, status=Status.QUEUED)
    return tx.one(TaskRow, query.order_by(tasks.c.key.desc()).limit(1))
