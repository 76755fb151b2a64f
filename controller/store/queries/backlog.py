"""Each batch's running and next tasks, at a cost that does not grow with its queue."""

from collections.abc import Sequence

from sqlalchemy import bindparam, func, select

from controller.store import schema
from controller.store.records import Record, select_for
from controller.store.schema import BatchStateRow, batch_states, batches, leases, tasks
from controller.store.transaction import Transaction


class BatchBudgets(Record):
    batch: int
    project: str
    batch_limit_usd: float | None
    batch_spent_usd: float
    project_limit_usd: float | None


class BatchBacklog(BatchBudgets, BatchStateRow):
    """A batch as the scheduler sees it."""

    name: str
    max_running: int | None
    queued: int
    started: int
    """Running, or waiting for a person."""
    top_priority: int | None
    """Of its queued tasks."""


class QueuedTask(Record):
    key: int
    priority: int
    model: str
    max_cost_usd: float | None
    cost_usd: float
    unconfirmed_usd: float


RunningCost = tuple[int, str, float | None, float, float]
"""A running task's batch, model, budget, cost and unconfirmed cost."""
_DAILY_BUDGET = select(schema.projects.c.daily_budget_usd).filter_by(name=batches.c.project)
BUDGET_COLUMNS = {
    "batch": batches.c.key,
    "batch_limit_usd": batches.c.max_cost_usd,
    "batch_spent_usd": batches.c.cost_usd + batches.c.unconfirmed_usd,
    "project_limit_usd": _DAILY_BUDGET.scalar_subquery(),
}
_BEST_FIRST = (tasks.c.priority.desc(), tasks.c.key)
_QUEUE = select(tasks.c.priority).where(schema.TASK_IS_QUEUED).order_by(*_BEST_FIRST)
_BATCHES = select_for(
    BatchBacklog,
    batches,
    batch_states,
    started=batches.c.running + batches.c.waiting,
    top_priority=_QUEUE.where(tasks.c.batch == batches.c.key).limit(1).scalar_subquery(),
    **BUDGET_COLUMNS,
    **{column.key: func.coalesce(column, 0) for column in batch_states.c if column.server_default},
).outerjoin_from(batches, batch_states, batch_states.c.batch == batches.c.key)
_OPEN_BATCHES = _BATCHES.where(schema.BATCH_IS_OPEN)
_ONE_BATCH = _BATCHES.where(batches.c.key == bindparam("batch_key"))
_NEXT_TASKS = (
    _QUEUE.with_only_columns(*select_for(QueuedTask, tasks).selected_columns)
    .where(tasks.c.batch == bindparam("batch_key"))
    .limit(bindparam("most"))
)
_RUNNING = (
    select(leases.c.batch, leases.c.model, *tasks.c["max_cost_usd", "cost_usd", "unconfirmed_usd"])
    .join_from(leases, tasks, tasks.c.key == leases.c.task)
    .where(leases.c.batch.in_(bindparam("batches", expanding=True)))
)


def open_batches(tx: Transaction) -> list[BatchBacklog]:
    return tx.all(BatchBacklog, _OPEN_BATCHES)


def of_batch(tx: Transaction, key: int) -> BatchBacklog:
    return tx.one(BatchBacklog, _ONE_BATCH, {"batch_key": key})


def next_tasks(tx: Transaction, batch: BatchBacklog, most: int) -> list[QueuedTask]:
    return tx.all(QueuedTask, _NEXT_TASKS, {"batch_key": batch.batch, "most": most})


def running_costs(tx: Transaction, keys: list[int]) -> Sequence[RunningCost]:
    """Every claim reads these, so they stay tuples, which are faster than records."""
    return tx.tuples(_RUNNING, {"batches": keys})
