"""What people look up about routines."""

from typing import NamedTuple

from sqlalchemy import func, select

from controller.store.schema import JobRow, jobs, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.result import Status


class ReplayGroup(NamedTuple):
    """A batch's tasks that agree in the first three fields."""

    was_begun: bool
    hand_over: str | None
    verified: bool
    tasks: int
    saved_usd: float
    saved_s: float


def jobs_before(tx: Transaction, project: str, before: int, limit: int) -> list[JobRow]:
    """With a name or without, newest first. A `before` of 0 starts with the newest."""
    query = select(jobs).filter_by(project=project)
    query = query.where(jobs.c.key < before) if before else query
    return tx.all(JobRow, query.order_by(jobs.c.key.desc()).limit(limit))


def replays_in(tx: Transaction, batch: int) -> list[ReplayGroup]:
    """Running tasks are left out, as they are from a version's own counts."""
    was_begun = tasks.c.routine.is_not(None)
    alike = was_begun, tasks.c.hand_over, tasks.c.verified
    query = select(*alike, func.count(), func.sum(tasks.c.saved_usd), func.sum(tasks.c.saved_s))
    query = query.where(tasks.c.batch == batch, was_begun | tasks.c.hand_over.is_not(None))
    query = query.where(tasks.c.status.not_in([Status.RUNNING, Status.WAITING]))
    return [ReplayGroup(*group) for group in tx.tuples(query.group_by(*alike))]
