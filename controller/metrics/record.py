"""Adds to the totals behind the metrics, in the transaction that makes each thing true."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Row

from controller.store.transaction import Transaction
from deskfleet.record import Step
from deskfleet.result import Reason, Status

BUCKETS = {
    "step_duration_seconds": (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120),
    "task_duration_seconds": (5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600),
    "task_steps": (1, 2, 5, 10, 20, 30, 50, 100, 200, 500),
    "task_queue_seconds": (0.5, 2, 10, 30, 60, 300, 900, 3600, 14400),
    "pod_start_seconds": (1, 2, 4, 8, 15, 30, 60, 120, 300),
}


def observe(tx: Transaction, name: str, value: float, **labels: str) -> None:
    """Buckets are stored apart, not cumulative, so that an observation touches two totals."""
    bounds = BUCKETS[name]
    place = bisect_left(bounds, value)
    tx.count(f"{name}_bucket", le=str(bounds[place]) if place < len(bounds) else "+Inf", **labels)
    tx.count(f"{name}_sum", value, **labels)


def error(tx: Transaction, name: str, count: int = 1) -> None:
    source, _, kind = name.partition(".")
    tx.count("errors", count, source=source, kind=kind)


def pod_ready(tx: Transaction, took_s: float) -> None:
    observe(tx, "pod_start_seconds", took_s)


def task_started(tx: Transaction, waited_s: float) -> None:
    observe(tx, "task_queue_seconds", waited_s)


def steps_taken(tx: Transaction, lease: Row[Any], count: int) -> None:
    tx.count("steps", count)
    tx.chart(lease.project, steps=count)


def step_completed(tx: Transaction, lease: Row[Any], step: Step) -> None:
    for phase, seconds in step.seconds.items():
        observe(tx, "step_duration_seconds", seconds, phase=phase)
    tx.chart(lease.project, step_seconds=sum(step.seconds.values()))


def task_finished(
    tx: Transaction, task: Row[Any], project: str, cost_labels: Mapping[str, str]
) -> None:
    tx.count("tasks", status=task.status, reason=task.reason or "")
    tx.count("tasks_verified", task.verified)
    observe(tx, "task_duration_seconds", task.duration_s)
    observe(tx, "task_steps", task.steps)
    tx.chart(
        project, succeeded=task.status == Status.SUCCEEDED, failed=task.status == Status.FAILED
    )


def queued_tasks_cancelled(tx: Transaction, project: str, count: int) -> None:
    tx.count("tasks", count, status=Status.CANCELLED.value, reason=Reason.CANCELLED.value)
