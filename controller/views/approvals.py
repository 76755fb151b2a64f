"""Approvals, with the task that each belongs to."""

import json
from typing import Any

from sqlalchemy import Row, select

from controller.store.tables import approvals, attempts, batches, leases, tasks
from controller.store.transaction import Transaction
from controller.views import holders
from deskfleet.schema.api import Approval

_APPROVALS = (
    select(approvals, attempts.c.number, tasks.c.id, batches.c.name, *holders.COLUMNS)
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
        holder=holders.holder_of(row),
        decision=row.decision and json.loads(row.decision),
    )
