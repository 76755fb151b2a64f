"""The queue as the scheduler reads it, at a cost that grows with neither tasks nor batches."""

from collections.abc import Collection, Sequence
from functools import cache

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Executable,
    FromClause,
    and_,
    bindparam,
    exists,
    func,
    select,
    tuple_,
)

from controller.store import schema, scopes
from controller.store.queries.holds import IN_FORCE, clocks, columns_of, covers
from controller.store.records import Record, select_for
from controller.store.schema import TaskRow, batches, holds, lanes, tasks
from controller.store.scopes import Scope
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldScope


class BatchBudgets(Record):
    batch: int
    project: str
    batch_limit_usd: float | None
    batch_spent_usd: float
    project_limit_usd: float | None


class Lane(BatchBudgets):
    """A `LaneRow`, with its batch's limits."""

    batch_name: str
    job: int
    version: int | None
    """The batch's, of its job."""
    max_running: int | None
    started: int
    """The batch's tasks that are running, or waiting for a person."""
    is_changing: bool
    """Many of the batch's tasks are being submitted, cancelled or retried."""
    rank: int
    model: str
    host: str
    account: str
    pool: str
    first_task: int


class QueuedTask(Record):
    key: int
    queued_at: float
    max_cost_usd: float | None
    cost_usd: float
    unconfirmed_usd: float
    needs_model: bool
    is_remote: bool


_DAILY_BUDGET = select(schema.projects.c.daily_budget_usd).filter_by(name=batches.c.project)
BUDGET_COLUMNS = {
    "batch": batches.c.key,
    "batch_limit_usd": batches.c.max_cost_usd,
    "batch_spent_usd": batches.c.cost_usd + batches.c.unconfirmed_usd,
    "project_limit_usd": _DAILY_BUDGET.scalar_subquery(),
}
_OF_BATCH = BUDGET_COLUMNS | {
    "batch_name": batches.c.name,
    "started": batches.c.running + batches.c.waiting,
    "is_changing": exists().where(
        schema.bulk_changes.c.project == batches.c.project,
        schema.bulk_changes.c.batch == batches.c.name,
    ),
}
_ALIKE = ("model", "host", "account", "pool")
_ORDER = lanes.c["rank", "batch", "first_task"]
_OF_TASK = select_for(
    Lane, batches, tasks, rank=-tasks.c.priority, first_task=tasks.c.key, **_OF_BATCH
).where(tasks.c.key == bindparam("task"), batches.c.key == tasks.c.batch)
_NEXT_TASKS = (
    select_for(QueuedTask, tasks)
    .where(schema.TASK_IS_IN_A_LANE, tasks.c.queued_at <= bindparam("now"))
    .filter_by(**{name: bindparam(name) for name in ("batch", "priority", *_ALIKE)})
    .order_by(tasks.c.key)
    .limit(bindparam("most"))
)
_NEXT_FREE = _NEXT_TASKS.where(~tasks.c.needs_model, tasks.c.key >= bindparam("start"))
_NEXT_FOR_MODEL = _NEXT_TASKS.where(schema.TASK_WAITS_FOR_MODEL).filter_by(needs_model=True)
_STOPS = (
    IN_FORCE,
    holds.c.controller.in_(["", bindparam("controller")]),
    func.coalesce(holds.c.probe_at > bindparam("due_by"), True) | holds.c.prober.is_not(None),
)
_START = (-(2**62), 0)


def account_of(work: FromClause) -> ColumnElement[str]:
    """As `members` names it."""
    name: ColumnElement[str] = work.c.project + "/" + work.c.account
    return name


@cache
def _lanes(equal: tuple[str, ...], *, unheld: bool, sparing: bool = False) -> Executable:
    page = select(lanes).where(
        tuple_(lanes.c.rank, lanes.c.batch) > tuple_(bindparam("rank"), bindparam("after")),
        lanes.c.job.not_in(bindparam("jobs", expanding=True)),
        lanes.c.batch.not_in(bindparam("batches", expanding=True)),
        lanes.c.model.not_in(bindparam("models", expanding=True)),
        lanes.c.pool.not_in(bindparam("pools", expanding=True)),
        lanes.c.host.not_in(bindparam("machines", expanding=True)),
        account_of(lanes).not_in(bindparam("accounts", expanding=True)),
        *(lanes.c[column] == bindparam(column) for column in equal),
    )
    if sparing:
        may_call = and_(
            bindparam("any_may_call", type_=Boolean),
            lanes.c.model.not_in(bindparam("no_call_models", expanding=True)),
            lanes.c.batch.not_in(bindparam("no_call_batches", expanding=True)),
        )
        page = page.where(may_call | lanes.c.job.in_(bindparam("spared", expanding=True)))
    if unheld:
        # One list for all lanes, since a job can have thousands of batches.
        held_jobs = select(holds.c.name.cast(BigInteger)).filter_by(scope=HoldScope.JOB)
        page = page.where(lanes.c.job.not_in(held_jobs.where(*_STOPS)))
        for scope in (HoldScope.HOST, HoldScope.LOGIN, HoldScope.BATCH):
            page = page.where(~exists().where(covers(scope, lanes), *_STOPS))
    # The page is cut before the join, so that no plan can join every lane first.
    cut = page.order_by(*_ORDER).limit(bindparam("most")).subquery()
    return (
        select_for(Lane, cut, batches, **_OF_BATCH)
        .join_from(cut, batches, batches.c.key == cut.c.batch)
        .order_by(*cut.c["rank", "batch", "first_task"])
    )


def members(these: Collection[Scope]) -> dict[str, object]:
    """The models, pools, accounts, jobs and batches among some scopes, as a lane names them."""
    return {
        "models": [each.name for each in these if each.scope == HoldScope.MODEL],
        "pools": [each.name for each in these if each.scope == HoldScope.POOL],
        "machines": [each.name for each in these if each == scopes.machine(each.name)],
        "accounts": [f"{s.project}/{s.name}" for s in these if s.scope == HoldScope.LOGIN],
        "jobs": [int(each.name) for each in these if each.scope == HoldScope.JOB],
        "batches": [each.batch for each in these if each.batch],
    }


def unheld_lanes(
    tx: Transaction,
    within: Sequence[Scope],
    controller: str,
    most: int,
    *,
    after: Lane | None = None,
    skipped: Collection[Scope] = (),
    no_calls: Collection[Scope] = (),
    spared: Collection[int] = (),
    to_probe: bool = False,
) -> list[Lane]:
    """By priority and then by batch, without those whose host, account, job or batch is held.

    `after` passes over the rest of its batch at its priority. With `to_probe`, a hold that is due
    for a probe does not count. In the models, batches or fleet of `no_calls`, only the lanes of
    the `spared` jobs are given.
    """
    rank, batch = (after.rank, after.batch) if after else _START
    values = members(skipped) | {"rank": rank, "after": batch, "most": most}
    values |= clocks(tx) | {"controller": controller, "due_by": tx.now if to_probe else 0}
    equal = columns_of(*within)
    if no_calls:
        values |= {f"no_call_{name}": members(no_calls)[name] for name in ("models", "batches")}
        values |= {"any_may_call": scopes.FLEET not in no_calls, "spared": list(spared)}
    return tx.all(Lane, _lanes(tuple(equal), unheld=True, sparing=bool(no_calls)), values | equal)


def first_lanes(tx: Transaction, within: Scope, most: int) -> list[Lane]:
    """Held or not."""
    values = members([]) | {"rank": _START[0], "after": _START[1], "most": most}
    equal = columns_of(within)
    return tx.all(Lane, _lanes(tuple(equal), unheld=False), values | equal)


def next_batch(tx: Transaction, job: int, after: int) -> int | None:
    """The job's next one that has a lane."""
    query = select(func.min(lanes.c.batch)).where(lanes.c.job == job, lanes.c.batch > after)
    return tx.run(query).scalar()


def lane_of(tx: Transaction, task: TaskRow) -> Lane:
    return tx.one(Lane, _OF_TASK, {"task": task.key})


def next_tasks(
    tx: Transaction, lane: Lane, most: int, *, by: float | None = None
) -> list[QueuedTask]:
    """Those whose time has come, or will have come `by` then."""
    return tx.all(QueuedTask, _NEXT_TASKS, _in(lane, most, by or tx.now))


def next_free(
    tx: Transaction, lane: Lane, most: int, *, start: int = 0, by: float | None = None
) -> list[QueuedTask]:
    """The same from the key `start`, without those that are known to need the model."""
    return tx.all(QueuedTask, _NEXT_FREE, _in(lane, most, by or tx.now) | {"start": start})


def next_for_model(tx: Transaction, lane: Lane, most: int) -> list[QueuedTask]:
    """Only those that are known to need it."""
    return tx.all(QueuedTask, _NEXT_FOR_MODEL, _in(lane, most, tx.now))


def _in(lane: Lane, most: int, now: float) -> dict[str, object]:
    values = {"batch": lane.batch, "priority": -lane.rank} | {n: getattr(lane, n) for n in _ALIKE}
    return values | {"most": most, "now": now}
