"""The whole record of a task."""

import json
from typing import Any

from sqlalchemy import Row, select

from controller.errors import NotFoundError
from controller.store.queries import tasks as rows
from controller.store.schema import approvals, attempts, batches, events, leases, steps, tasks
from controller.store.transaction import Transaction
from controller.views import results
from controller.views.results import holder_of, result_of
from deskfleet.schema.api import Approval, AttemptRecord, TaskRecord


def read_record(tx: Transaction, task: Row[Any]) -> TaskRecord:
    made = tx.all(select(attempts).where(attempts.c.task == task.key).order_by(attempts.c.number))
    records = [_attempt(tx, attempt) for attempt in made]
    lease = rows.lease_of(tx, task)
    screens = [s.screenshot for s in records[-1].steps if s.screenshot] if lease else []
    return TaskRecord(
        task=rows.spec_of(task),
        result=result_of(tx, task),
        attempts=records,
        screenshot=screens[-1] if screens else task.screenshot,
        files=_collected(task),
        taken_over=lease is not None and lease.taken_over_until is not None,
        holder=holder_of(lease),
    )


def require_file_of(tx: Transaction, task: Row[Any], digest: str) -> None:
    """Files are shared by content, so knowing a digest must not be enough to read one."""
    spec = rows.spec_of(task)
    given = [item.digest for item in (*spec.files, *spec.examples)]
    if digest in (task.screenshot, *given, *(file["digest"] for file in _collected(task))):
        return
    mine = select(attempts.c.key).where(attempts.c.task == task.key)
    for table in (steps, approvals):
        shown = select(table.c.attempt).where(
            table.c.attempt.in_(mine), table.c.screenshot == digest
        )
        if tx.first(shown):
            return
    raise NotFoundError(f"Task {task.id!r} has no such file.")


def _collected(task: Row[Any]) -> list[Any]:
    return list(json.loads(task.outcome or "{}").get("files", []))


def _attempt(tx: Transaction, attempt: Row[Any]) -> AttemptRecord:
    taken = select(steps).where(steps.c.attempt == attempt.key).order_by(steps.c.ordinal)
    noted = select(events).where(events.c.attempt == attempt.key)
    return AttemptRecord.model_validate(
        attempt._asdict()
        | {
            "steps": [_dated(row) | {"screenshot": row.screenshot} for row in tx.all(taken)],
            "events": [
                _dated(row) for row in tx.all(noted.order_by(events.c.at, events.c.ordinal))
            ],
            "approvals": approvals_of(tx, attempt.key),
        }
    )


def _dated(row: Row[Any]) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(row.body)
    return body | {"at": body.get("at") or row.at}


_APPROVALS = (
    select(approvals, attempts.c.number, tasks.c.id, batches.c.name, *results.COLUMNS)
    .join(attempts, attempts.c.key == approvals.c.attempt)
    .join(tasks, tasks.c.key == attempts.c.task)
    .join(batches, batches.c.key == attempts.c.batch)
    .outerjoin(leases, leases.c.attempt == approvals.c.attempt)
    .order_by(approvals.c.asked_at, approvals.c.ordinal)
)


def read_approval(tx: Transaction, attempt: int, index: int) -> Approval:
    this = _APPROVALS.where(approvals.c.attempt == attempt, approvals.c.ordinal == index)
    return _approval(tx.run(this).one())


def find_approval(
    tx: Transaction, task: Row[Any], number: int | None, index: int | None
) -> Approval | None:
    """By the attempt's number within its task."""
    this = (
        (tasks.c.key == task.key) & (attempts.c.number == number) & (approvals.c.ordinal == index)
    )
    row = tx.first(_APPROVALS.where(this))
    return row and _approval(row)


def approvals_of(tx: Transaction, attempt: int) -> list[Approval]:
    return [_approval(row) for row in tx.all(_APPROVALS.where(approvals.c.attempt == attempt))]


def open_approvals(tx: Transaction, project: str) -> list[Approval]:
    waiting = _APPROVALS.where(approvals.c.decision.is_(None), batches.c.project == project)
    return [_approval(row) for row in tx.all(waiting)]


def _approval(row: Row[Any]) -> Approval:
    return Approval(
        **json.loads(row.body),
        screenshot=row.screenshot,
        batch=row.name,
        task=row.id,
        attempt=row.number,
        asked_at=row.asked_at,
        expires_at=row.expires_at,
        taken_over=row.taken_over_until is not None,
        holder=results.holder_of(row),
        decision=row.decision and json.loads(row.decision),
    )
