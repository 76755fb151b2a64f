"""What people look up about jobs. Each is read from an index, whatever the number of keys."""

from sqlalchemy import select

from controller.store.records import select_for
from controller.store.schema import BatchRow, JobRow, TaskRow, batches, job_versions, jobs, tasks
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


def with_queued_tasks(tx: Transaction, job: int, limit: int) -> list[BatchRow]:
    """Newest first."""
    query = select(batches).filter_by(job=job).where(batches.c.queued > 0)
    return tx.all(BatchRow, query.order_by(batches.c.key.desc()).limit(limit))


def last_queued(tx: Transaction, batch: int) -> TaskRow:
    query = select(tasks).filter_by(batch=batch, status=Status.QUEUED)
    return tx.one(TaskRow, query.order_by(tasks.c.key.desc()).limit(1))
