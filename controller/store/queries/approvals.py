"""Held actions and questions, open or decided."""

from typing import Any

from sqlalchemy import Double, Select, bindparam, case, select, update

from controller.store import schema
from controller.store.records import select_for
from controller.store.schema import ApprovalRow, approvals, attempts, batches, leases, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.record import Decision


class ApprovalWithTask(ApprovalRow, schema.TakeoverColumns):
    """For showing: even while it is open, its `expires_at` is on the wall clock."""

    number: int
    """Of its attempt."""
    task_id: str
    batch_name: str


_IS_OPEN = approvals.c.decision.is_(None)
_EXPIRES_ON_WALL = approvals.c.expires_at + case(
    (_IS_OPEN, bindparam("behind_s", type_=Double)), else_=0.0
)
_NAMES = {"task_id": tasks.c.id, "batch_name": batches.c.name}
_WITH_TASK = (
    select_for(ApprovalWithTask, approvals, attempts, leases, expires_at=_EXPIRES_ON_WALL, **_NAMES)
    .join_from(approvals, attempts, attempts.c.key == approvals.c.attempt)
    .join(tasks, tasks.c.key == attempts.c.task)
    .join(batches, batches.c.key == attempts.c.batch)
    .outerjoin(leases, leases.c.attempt == approvals.c.attempt)
    .order_by(approvals.c.asked_at, approvals.c.index)
)
_OVERDUE = select(approvals).where(
    schema.APPROVAL_IS_OPEN,
    approvals.c.expires_at < bindparam("now"),
    leases.c.attempt == approvals.c.attempt,
    leases.c.taken_over_until.is_(None),
)


def get(tx: Transaction, task: int, number: int, index: int) -> ApprovalWithTask | None:
    this = (tasks.c.key == task, attempts.c.number == number, approvals.c.index == index)
    return next(iter(_shown(tx, _WITH_TASK.where(*this))), None)


def with_task(tx: Transaction, approval: ApprovalRow) -> ApprovalWithTask:
    this = (approvals.c.attempt == approval.attempt, approvals.c.index == approval.index)
    return _shown(tx, _WITH_TASK.where(*this))[0]


def of_attempt(tx: Transaction, attempt: int) -> list[ApprovalWithTask]:
    return _shown(tx, _WITH_TASK.where(approvals.c.attempt == attempt))


def open_in_project(tx: Transaction, project: str) -> list[ApprovalWithTask]:
    # Given the batch's project, SQLite would start from all of its tasks.
    running = select(leases.c.attempt).filter_by(project=project).correlate(None)
    return _shown(tx, _WITH_TASK.where(_IS_OPEN, approvals.c.attempt.in_(running)))


def _shown(tx: Transaction, query: Select[Any]) -> list[ApprovalWithTask]:
    return tx.all(ApprovalWithTask, query, {"behind_s": tx.clock.behind_s})


def first_open(tx: Transaction, attempt: int) -> ApprovalRow | None:
    query = select(approvals).where(_IS_OPEN, approvals.c.attempt == attempt)
    return tx.first(ApprovalRow, query.order_by(approvals.c.index).limit(1))


def overdue(tx: Transaction) -> list[ApprovalRow]:
    """None is overdue while a person has taken its desktop over."""
    return tx.all(ApprovalRow, _OVERDUE, {"now": tx.now})


def decisions(tx: Transaction, attempt: int) -> dict[int, Decision]:
    """By index."""
    query = select(approvals.c.index, approvals.c.decision).filter_by(attempt=attempt)
    stored = tx.mapping(query.where(~_IS_OPEN))
    return {index: Decision.model_validate_json(each) for index, each in stored.items()}


def void(tx: Transaction, attempt: int, reasons: dict[int, str]) -> None:
    """`reasons` is by index."""
    for index, decision in decisions(tx, attempt).items():
        if index in reasons and decision.verdict == "approved":
            voided = decision.model_copy(update={"voided": reasons[index]}).model_dump_json()
            this = (approvals.c.attempt == attempt, approvals.c.index == index)
            tx.run(update(approvals).values(decision=voided).where(*this))


def add(tx: Transaction, approval: ApprovalRow) -> None:
    tx.upsert(approvals, [vars(approval)])


def close(tx: Transaction, attempt: int, decision: Decision, index: int | None = None) -> None:
    """With no index, closes all that the attempt has open."""
    dated = decision.model_copy(update={"at": schema.to_datetime(tx.wall)}).model_dump_json()
    which = _IS_OPEN if index is None else approvals.c.index == index
    closing = update(approvals).values(decision=dated, expires_at=_EXPIRES_ON_WALL)
    tx.run(closing.where(approvals.c.attempt == attempt, which), {"behind_s": tx.clock.behind_s})
