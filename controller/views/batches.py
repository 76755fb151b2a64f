"""Batches, and the report on one."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, func, select

from controller.scheduling import holds
from controller.store.schema import attempts, batches, steps, tasks
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec
from deskfleet.schema.api import Batch, BatchPage, BatchReport, Spread
from deskfleet.schema.result import TOKEN_KINDS, Status, Tokens

_STEPS_IN_REPORT = 100_000


def read_batch(tx: Transaction, models: dict[str, ModelSpec], batch: Row[Any]) -> Batch:
    counts = {status: getattr(batch, status) for status in Status}
    is_open = any(count for status, count in counts.items() if not status.is_final)
    hold = holds.batch_hold(tx, models, batch) if is_open else None
    return Batch.model_validate(
        batch._asdict() | {"counts": counts, "total": sum(counts.values()), "hold": hold}
    )


def list_batches(
    tx: Transaction, models: dict[str, ModelSpec], project: str, after: int | None, limit: int
) -> BatchPage:
    query = select(batches).where(batches.c.project == project)
    if after is not None:
        query = query.where(batches.c.key < after)
    found = tx.all(query.order_by(batches.c.key.desc()).limit(limit + 1))
    return BatchPage(
        batches=[read_batch(tx, models, batch) for batch in found[:limit]],
        next=found[limit - 1].key if len(found) > limit else None,
    )


def report(tx: Transaction, models: dict[str, ModelSpec], batch: Row[Any]) -> BatchReport:
    mine = tasks.c.batch == batch.key
    summed = [tasks.c.steps, *(tasks.c[f"{kind}_tokens"] for kind in TOKEN_KINDS)]
    sums = select(*(func.coalesce(func.sum(column), 0) for column in summed)).where(mine)
    step_count, *token_counts = map(int, tx.run(sums).one())
    failed = select(tasks.c.reason, func.count().label("tasks")).group_by(tasks.c.reason)
    failures = tx.all(failed.where(mine, tasks.c.status == Status.FAILED.value))
    ran = tx.all(
        select(tasks.c.cost_usd, tasks.c.duration_s, tasks.c.verified).where(
            mine, tasks.c.finish.is_not(None), tasks.c.attempts > 0
        )
    )
    return BatchReport(
        batch=read_batch(tx, models, batch),
        tokens=Tokens(**dict(zip(TOKEN_KINDS, token_counts, strict=True))),
        steps=step_count,
        verified=sum(task.verified for task in ran),
        failures={row.reason: row.tasks for row in failures},
        task_cost_usd=spread([task.cost_usd for task in ran]) if ran else None,
        task_seconds=spread([task.duration_s for task in ran]) if ran else None,
        step_seconds=_step_seconds(tx, batch),
    )


def spread(values: Sequence[float]) -> Spread:
    """Nearest-rank percentiles, so each is a value that really occurred."""
    ordered = sorted(values)
    p50, p90, p99 = (ordered[math.ceil(len(ordered) * p / 100) - 1] for p in (50, 90, 99))
    return Spread(p50=p50, p90=p90, p99=p99, max=ordered[-1])


def _step_seconds(tx: Transaction, batch: Row[Any]) -> dict[str, Spread]:
    latest = (
        select(steps.c.seconds)
        .join(attempts, attempts.c.key == steps.c.attempt)
        .where(attempts.c.batch == batch.key, steps.c.seconds.is_not(None))
        .order_by(attempts.c.key.desc())
        .limit(_STEPS_IN_REPORT)
    )
    by_phase: defaultdict[str, list[float]] = defaultdict(list)
    for seconds in map(json.loads, tx.run(latest).scalars()):
        for phase, value in (seconds | {"total": sum(seconds.values())}).items():
            by_phase[phase].append(value)
    return {phase: spread(values) for phase, values in by_phase.items()}
