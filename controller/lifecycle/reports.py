"""Stores what running attempts report, many at a time. Storing a report twice changes nothing."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, update

from controller.config.rules import Rules
from controller.errors import LeaseLostError
from controller.metrics import recording
from controller.permits import ledger
from controller.store.queries import tasks as rows
from controller.store.schema import attempts, events, leases, steps, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Report
from deskfleet.schema.record import Step

_SAVE_PROGRESS = update(leases).where(leases.c.attempt == bindparam("this"))
_ACTED = [
    update(leases).where(leases.c.attempt == bindparam("lease")).values(acted=True),
    update(attempts).where(attempts.c.key == bindparam("lease")).values(acted=True),
    update(tasks).where(tasks.c.key == bindparam("task_key")).values(acted=True),
]


@dataclass
class _Progress:
    """How far an attempt's reports have been counted."""

    steps: int
    complete: int | None
    errors: dict[str, int]


def store(
    tx: Transaction, rules: Rules, reports: Sequence[tuple[int, Report]]
) -> list[LeaseLostError | None]:
    held = rows.leases_by_attempt(tx, (attempt for attempt, _ in reports))
    live = [(held[attempt], report) for attempt, report in reports if attempt in held]
    if calls := [(lease, call) for lease, report in live for call in report.calls]:
        ledger.settle_calls(tx, rules.models, calls)
    commit_acted(tx, [lease for lease, report in live if report.acted])

    progress = {attempt: _progress(lease) for attempt, lease in held.items()}
    step_rows, event_rows = [], []
    for lease, report in live:
        so_far = progress[lease.attempt]
        for step in sorted(report.steps, key=lambda step: step.index):
            if _count_step(tx, lease, so_far, step):
                step_rows.append(_step_row(tx, lease.attempt, step))
        for kind, total in report.errors.items():
            if (new := total - so_far.errors.get(kind, 0)) > 0:
                recording.error(tx, kind, new)
                so_far.errors[kind] = total
        event_rows += [
            {
                "attempt": lease.attempt,
                "ordinal": e.index,
                "at": tx.now,
                "body": e.model_dump_json(),
            }
            for e in report.events
        ]
    tx.upsert(steps, step_rows, replace=("body", "seconds", "screenshot"))
    tx.upsert(events, event_rows)
    moved = [(key, now) for key, now in progress.items() if now != _progress(held[key])]
    tx.run_many(_SAVE_PROGRESS, [{"this": key} | vars(now) for key, now in moved])
    return [None if attempt in held else LeaseLostError() for attempt, _ in reports]


def commit_acted(tx: Transaction, acting: Iterable[Row[Any]]) -> None:
    first_time = [{"lease": row.attempt, "task_key": row.task} for row in acting if not row.acted]
    for statement in _ACTED:
        tx.run_many(statement, first_time)


def _progress(lease: Row[Any]) -> _Progress:
    return _Progress(lease.steps, lease.complete, dict(lease.errors or {}))


def _count_step(tx: Transaction, lease: Row[Any], so_far: _Progress, step: Step) -> bool:
    """Count what is new in a step. False for a late copy that must not replace the final one."""
    if so_far.complete is not None and step.index <= so_far.complete:
        return step.complete
    if step.index > so_far.steps:
        recording.steps_taken(tx, lease, step.index - so_far.steps)
        so_far.steps = step.index
    if step.complete:
        so_far.complete = step.index
        if step.index > 0:
            recording.step_completed(tx, lease, step)
    return True


def _step_row(tx: Transaction, attempt: int, step: Step) -> dict[str, Any]:
    return {
        "attempt": attempt,
        "ordinal": step.index,
        "at": tx.now,
        "body": step.model_dump_json(exclude={"screenshot"}),
        "seconds": json.dumps(step.seconds) if step.complete and step.index > 0 else None,
        "screenshot": step.screenshot,
    }
