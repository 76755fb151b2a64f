"""What is running, in sums whose cost does not grow with the attempts or the pods.

Triggers keep their tables (see `schema.COUNTS`), so nothing here or anywhere else writes to them.
"""

from sqlalchemy import bindparam, func, literal, select

from controller.store import schema, scopes
from controller.store.queries.backlog import BUDGET_COLUMNS, BatchBudgets
from controller.store.records import select_for
from controller.store.schema import (
    LoginCountRow,
    RoutineRow,
    batches,
    call_counts,
    cost_counts,
    job_counts,
    jobs,
    login_counts,
)
from controller.store.scopes import Scope
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldScope


class RunningCosts(BatchBudgets):
    """A `CostCountRow`, with its batch's limits."""

    job: int
    model: str
    host: str
    account: str
    pool: str
    """This and the last are blank: no history of costs goes by them."""
    has_limit: bool
    attempts: int
    spent_usd: float
    sum_of_squares: float
    own_left_usd: float


_RUNNING = func.sum(job_counts.c.attempts)
_OF_JOB = select(_RUNNING).where(job_counts.c.job == bindparam("job"))
_REPLAYING = _OF_JOB.where(job_counts.c.replaying == bindparam("number"))
_OF_ITS_JOB = select(jobs).where(jobs.c.key == job_counts.c.job)
_FULL_JOBS = (
    select(_OF_ITS_JOB.with_only_columns(jobs.c.project).scalar_subquery(), job_counts.c.job)
    .group_by(job_counts.c.job)
    .having(_OF_ITS_JOB.with_only_columns(jobs.c.max_running).scalar_subquery() <= _RUNNING)
)
_FULL_BATCHES = select(batches.c.project, batches.c.key).where(schema.BATCH_IS_FULL)
_OF_ACCOUNT = select(login_counts).filter_by(
    project=bindparam("project"), account=bindparam("account")
)
_ACCOUNTS = select(*login_counts.c["project", "account"]).distinct()
_CALLING = (
    select(call_counts.c.model, func.sum(call_counts.c.attempts))
    .where(call_counts.c.second > bindparam("since"))
    .group_by(call_counts.c.model)
)
_COSTS = select_for(
    RunningCosts, cost_counts, batches, account=literal(""), pool=literal(""), **BUDGET_COLUMNS
).where(batches.c.key == cost_counts.c.batch)
_COSTS_WITHIN = {
    HoldScope.FLEET: _COSTS,
    # With the bare column, a plan could start from every batch that the project has ever had.
    HoldScope.PROJECT: _COSTS.where(batches.c.project.concat("") == bindparam("project")),
    HoldScope.BATCH: _COSTS.where(cost_counts.c.batch == bindparam("key")),
}


def of_job(tx: Transaction, job: int) -> int:
    """Its tasks that are running, or waiting for a person."""
    return tx.number(_OF_JOB, {"job": job})


def replaying(tx: Transaction, row: RoutineRow) -> int:
    """Its running rows that have not been handed over."""
    return tx.number(_REPLAYING, {"job": row.job, "number": row.number})


def at_max_running(tx: Transaction) -> set[Scope]:
    """Such jobs, and such batches if they have queued tasks."""
    full = {scopes.job(project, key) for project, key in tx.tuples(_FULL_JOBS)}
    return full | {scopes.batch(project, key) for project, key in tx.tuples(_FULL_BATCHES)}


def of_logins(tx: Transaction, project: str, account: str) -> dict[str, LoginCountRow]:
    """By name, those with a running task."""
    found = tx.all(LoginCountRow, _OF_ACCOUNT, {"project": project, "account": account})
    return {row.login: row for row in found}


def accounts_in_use(tx: Transaction) -> list[tuple[str, str]]:
    """The project and the name of each account with a running task."""
    return [(project, account) for project, account in tx.tuples(_ACCOUNTS)]


def calling(tx: Transaction, since: float) -> dict[str, int]:
    """By model, the attempts that wait for a permit, or have started or had one since then.

    A replay counts only once it has asked for one.
    """
    found = tx.tuples(_CALLING, {"since": round(since)})
    return {model: int(count) for model, count in found}


def costs(tx: Transaction, within: Scope) -> list[RunningCosts]:
    """In a batch, a project or the fleet. Without replays, which are expected to cost nothing."""
    values = {"project": within.project, "key": within.batch}
    return tx.all(RunningCosts, _COSTS_WITHIN[within.scope], values)
