"""Counts and sums for the metrics, the console's charts and a batch's report.

What a scrape calls reads no step, and counts no rows of tasks.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import delete, func, intersect, select

from controller.store import schema
from controller.store.schema import (
    MinuteRow,
    TotalRow,
    attempts,
    minutes,
    project_counts,
    steps,
    task_labels,
    tasks,
)
from controller.store.transaction import Transaction
from deskfleet.schema.api import Breakdown
from deskfleet.schema.result import TOKEN_KINDS, Reason, Status, Tokens

_COUNTS = select(*(func.coalesce(func.sum(project_counts.c[status]), 0) for status in Status))
_FIRST_QUEUED = select(func.min(tasks.c.queued_at)).where(schema.TASK_IS_IN_A_LANE)
_ASKED = select(func.count(), func.min(schema.approvals.c.asked_at)).where(schema.APPROVAL_IS_OPEN)
_WAITING = select(func.count()).select_from(schema.permits).where(schema.PERMIT_IS_WAITING)
_IN_LANES = select(schema.lanes.c.project, func.sum(schema.lanes.c.queued)).group_by("project")
# In order, so that every controller adds the same fractions up to the same sum.
_TOTALS = select(schema.totals).order_by(schema.totals.c.name, schema.totals.c.labels)


def task_counts(tx: Transaction, project: str | None = None) -> dict[Status, int]:
    """Of a project, or else of the fleet."""
    query = _COUNTS.where(project_counts.c.project == project) if project else _COUNTS
    return dict(zip(Status, map(int, tx.run(query).one()), strict=True))


def breakdown(tx: Transaction, project: str) -> Breakdown:
    row = tx.first(schema.ProjectCountsRow, select(project_counts).filter_by(project=project))
    return Breakdown.model_validate(vars(row) if row else {})


def queued_in_lanes(tx: Transaction) -> dict[str, int]:
    """By project. Its other queued tasks are duplicates."""
    return {project: int(count) for project, count in tx.tuples(_IN_LANES)}


def first_queued_at(tx: Transaction) -> float | None:
    return tx.run(_FIRST_QUEUED).scalar()


def open_approvals(tx: Transaction) -> tuple[int, float | None]:
    """How many there are, and when the oldest was asked."""
    [(count, first_at)] = tx.tuples(_ASKED)
    return count, first_at


def waiting_permits(tx: Transaction) -> int:
    return tx.number(_WAITING)


def totals(tx: Transaction) -> list[TotalRow]:
    return tx.all(TotalRow, _TOTALS)


def minutes_in(tx: Transaction, project: str, span: range) -> list[MinuteRow]:
    query = select(minutes).where(minutes.c.minute.between(span[0], span[-1]))
    return tx.all(MinuteRow, query.filter_by(project=project))


def delete_minutes_before(tx: Transaction, minute: int) -> None:
    tx.run(delete(minutes).where(minutes.c.minute < minute))


def steps_and_tokens(tx: Transaction, batch: int) -> tuple[int, Tokens]:
    summed = [tasks.c.steps, *(tasks.c[f"{kind}_tokens"] for kind in TOKEN_KINDS)]
    sums = select(*(func.coalesce(func.sum(column), 0) for column in summed))
    step_count, *token_counts = map(int, tx.run(sums.where(tasks.c.batch == batch)).one())
    return step_count, Tokens(**dict(zip(TOKEN_KINDS, token_counts, strict=True)))


def read_back_usd(tx: Transaction, batch: int) -> float:
    summed = func.coalesce(func.sum(tasks.c.read_back_usd), 0)
    return float(tx.run(select(summed).where(tasks.c.batch == batch)).scalar_one())


def endings(
    tx: Transaction, batch: int, labels: Sequence[tuple[str, str]]
) -> Sequence[tuple[Status, Reason | None, str | None, int]]:
    """How many have each status, reason and outcome. With no label, only the failed are read."""
    alike = tasks.c["status", "reason", "outcome"]
    query = select(*alike, func.count()).group_by(*alike)
    if not labels:
        return tx.tuples(query.filter_by(batch=batch, status=Status.FAILED))
    first, *others = (
        select(task_labels.c.task).filter_by(batch=batch, name=name, value=value)
        for name, value in labels
    )
    # No condition is on the tasks' batch, so that no plan reads all of it for a rare label.
    return tx.tuples(query.where(tasks.c.key.in_(intersect(first, *others) if others else first)))


def finished_runs(tx: Transaction, batch: int) -> tuple[list[float], list[float]]:
    """The costs and the durations of the finished tasks that ran."""
    query = select(tasks.c.cost_usd, tasks.c.duration_s).filter_by(batch=batch)
    query = query.where(tasks.c.finish.is_not(None), tasks.c.attempts > 0)
    costs: list[float] = []
    durations: list[float] = []
    # Holding every row at once would set off the garbage collector, which stops all threads.
    rows: Iterable[Any] = tx.named_rows(query)
    for cost_usd, duration_s in rows:
        costs.append(cost_usd)
        durations.append(duration_s)
    return costs, durations


def latest_step_seconds(tx: Transaction, batch: int, limit: int) -> Iterator[dict[str, float]]:
    """Each step's time by phase."""
    query = select(steps.c.seconds).join(attempts, attempts.c.key == steps.c.attempt)
    query = query.where(attempts.c.batch == batch, steps.c.seconds.is_not(None))
    return map(json.loads, tx.column(query.order_by(attempts.c.key.desc()).limit(limit)))
