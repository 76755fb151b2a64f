"""Holds a job outside its hours.

The hold shows why rows wait, and lets the scheduler pass over them. It comes up to a tick late, so
`Admission` also asks `closure` itself.
"""

from datetime import datetime
from typing import NamedTuple

from controller.holds import table
from controller.store import queries, scopes
from controller.store.schema import JobRow
from controller.store.transaction import Transaction
from deskfleet.schema import hours
from deskfleet.schema.api import HoldKind

_PLACED_AT_ONCE = 100


class Closure(NamedTuple):
    opens_at: float
    message: str


def closure(job: JobRow, wall: float) -> Closure | None:
    """None while the job's rows may start."""
    allowed = hours.parse(job.hours, job.timezone)
    if (opens_at := allowed.opens_at(wall)) is None:
        return None
    local = datetime.fromtimestamp(opens_at, allowed.zone)
    zone = job.timezone or "UTC, since it has no timezone"
    message = (
        f"Its hours are {'; '.join(job.hours)}, in {zone}."
        f" It opens on {local:%a} {local.day} {local:%b at %H:%M %Z}."
    )
    return Closure(opens_at, message)


def review(tx: Transaction, job_key: int) -> None:
    """Call this when a job has been edited or given rows. It takes 0 for no job."""
    if not job_key:
        return
    job = queries.jobs.get(tx, job_key)
    if (closed := closure(job, tx.wall)) and queries.backlog.first_lanes(tx, _scope(job), 1):
        _hold(tx, job, closed)
    else:
        table.lift_kinds(tx, _scope(job), [HoldKind.OUTSIDE_HOURS])


def hold_those_that_closed(tx: Transaction) -> None:
    left = _PLACED_AT_ONCE
    for job in queries.holds.jobs_that_may_close(tx):
        if left and (closed := closure(job, tx.wall)):
            _hold(tx, job, closed)
            left -= 1


def _hold(tx: Transaction, job: JobRow, closed: Closure) -> None:
    table.place(tx, _scope(job), HoldKind.OUTSIDE_HOURS, closed.message, opens_at=closed.opens_at)


def _scope(job: JobRow) -> scopes.Scope:
    return scopes.job(job.project, job.key)
