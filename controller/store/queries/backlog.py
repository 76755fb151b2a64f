"""Reads each batch's running and next tasks, at a cost that does not grow with its queue."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, func, literal_column, select, text

from controller.budgets.enforcement import BUDGET_COLUMNS
from controller.budgets.forecast import CostHistory, Forecast, forecast
from controller.store.schema import batches, histories, leases, tasks
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec

_OWN_BUDGET = (tasks.c.max_cost_usd, tasks.c.cost_usd, tasks.c.unconfirmed_usd)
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
    *(func.coalesce(histories.c[name], 0).label(name) for name in CostHistory._fields),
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
    select(tasks.c.key, tasks.c.priority, tasks.c.model, *_OWN_BUDGET)
    .where(tasks.c.batch == bindparam("batch_key"), _IS_QUEUED)
    .order_by(*_BEST_FIRST)
    .limit(bindparam("most"))
)
_RUNNING = (
    select(leases.c.batch, leases.c.model, *_OWN_BUDGET)
    .join_from(leases, tasks, tasks.c.key == leases.c.task)
    .where(leases.c.batch.in_(bindparam("batches", expanding=True)))
)


def open_batches(tx: Transaction) -> Sequence[Row[Any]]:
    """Batches with unfinished tasks, each with its budgets, its history and its hold."""
    return tx.all(_OPEN_BATCHES)


def one_batch(tx: Transaction, key: int) -> Row[Any]:
    return tx.run(_ONE_BATCH, {"batch_key": key}).one()


def front(tx: Transaction, batch: Row[Any], most: int) -> Sequence[Row[Any]]:
    """A batch's next tasks to start."""
    return tx.all(_FRONT, {"batch_key": batch.batch, "most": most})


def task_forecast(models: Mapping[str, ModelSpec], batch: Row[Any], task: Row[Any]) -> Forecast:
    """What a queued task would spend."""
    left_usd = _own_left_usd(task.max_cost_usd, task.cost_usd, task.unconfirmed_usd)
    return forecast(_history(batch), models.get(task.model), [(left_usd, 0.0)])


def running_forecasts(
    tx: Transaction, models: Mapping[str, ModelSpec], budgeted: Sequence[Row[Any]]
) -> Iterator[tuple[Row[Any], Forecast]]:
    """What these batches' running tasks have yet to spend, for each batch and model."""
    by_key = {batch.batch: batch for batch in budgeted if batch.started}
    running = defaultdict(list)
    # Every claim passes here, and unpacking a row is several times faster than naming its columns.
    rows: Sequence[Any] = tx.all(_RUNNING, {"batches": list(by_key)})
    for key, model, limit, cost, unconfirmed in rows:
        running[key, model].append((_own_left_usd(limit, cost, unconfirmed), cost))
    for (key, model), alike in running.items():
        yield by_key[key], forecast(_history(by_key[key]), models.get(model), alike)


def _own_left_usd(limit_usd: float | None, cost_usd: float, unconfirmed_usd: float) -> float:
    return math.inf if limit_usd is None else max(0.0, limit_usd - cost_usd - unconfirmed_usd)


def _history(batch: Row[Any]) -> CostHistory:
    return CostHistory(batch.finished, batch.sum_usd, batch.sum_of_squares, batch.call_usd)
