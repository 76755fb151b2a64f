"""Reads the front of each batch's queue, at a cost that does not grow with its length."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, func, literal_column, select, text

from controller.permits.forecast import Forecast, History, forecast
from controller.permits.purses import BUDGET_COLUMNS
from controller.permits.tables import histories
from controller.store.tables import batches, tasks
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec

TASK_COLUMNS = (
    tasks.c.key,
    tasks.c.priority,
    tasks.c.model,
    tasks.c.max_cost_usd,
    tasks.c.cost_usd,
    tasks.c.unconfirmed_usd,
)
# Spelled out, not bound, so that the partial indexes apply.
_IS_QUEUED = tasks.c.status == literal_column("'queued'")
_IS_OPEN = text("queued + running + waiting > 0")
_BEST_FIRST = (tasks.c.priority.desc(), tasks.c.key)

_BATCHES = select(
    *BUDGET_COLUMNS,
    batches.c.name,
    batches.c.max_running,
    batches.c.queued,
    (batches.c.running + batches.c.waiting).label("started"),
    histories.c.hold_kind,
    histories.c.hold_message,
    *(func.coalesce(histories.c[name], 0).label(name) for name in History._fields),
    select(tasks.c.priority)
    .where(tasks.c.batch == batches.c.key, _IS_QUEUED)
    .order_by(*_BEST_FIRST)
    .limit(1)
    .scalar_subquery()
    .label("top_priority"),
).outerjoin_from(batches, histories, histories.c.batch == batches.c.key)
_OPEN_BATCHES = _BATCHES.where(_IS_OPEN)
_ONE_BATCH = _BATCHES.where(batches.c.key == bindparam("batch_key"))
_FRONT = (
    select(*TASK_COLUMNS)
    .where(tasks.c.batch == bindparam("batch_key"), _IS_QUEUED)
    .order_by(*_BEST_FIRST)
    .limit(bindparam("most"))
)


def open_batches(tx: Transaction) -> Sequence[Row[Any]]:
    """Batches with unfinished tasks, each with its budgets, its history and its hold."""
    return tx.all(_OPEN_BATCHES)


def one_batch(tx: Transaction, key: int) -> Row[Any]:
    return tx.run(_ONE_BATCH, {"batch_key": key}).one()


def front(tx: Transaction, batch: Row[Any], most: int) -> Sequence[Row[Any]]:
    """A batch's next tasks to start."""
    return tx.all(_FRONT, {"batch_key": batch.batch, "most": most})


def task_forecast(
    models: Mapping[str, ModelSpec], batch: Row[Any], task: Row[Any], *, is_running: bool = False
) -> Forecast:
    history = History(batch.finished, batch.sum_usd, batch.sum_of_squares, batch.call_usd)
    own_left_usd = (task.max_cost_usd or math.inf) - task.cost_usd - task.unconfirmed_usd
    spent_usd = task.cost_usd if is_running else 0.0
    return forecast(history, models.get(task.model), own_left_usd, spent_usd)
