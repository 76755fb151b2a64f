"""Questions that a task puts to a person, and their decisions. Silence is a denial."""

from itertools import takewhile
from typing import Any

from sqlalchemy import Row, select, update

from controller.errors import ConflictError, InvalidError
from controller.lifecycle import lease_renewal, retry_policy
from controller.store.queries import tasks as rows
from controller.store.schema import approvals, attempts, leases, moment
from controller.store.transaction import Transaction
from controller.views.results import holder_of
from controller.views.task_record import approvals_of, find_approval, read_approval
from controller.webhooks import outbox
from deskfleet.schema.api import Approval, Verdict
from deskfleet.schema.record import Decision, Question, denial_in
from deskfleet.schema.result import Status

_OPEN = select(approvals).where(approvals.c.decision.is_(None))


def ask(tx: Transaction, attempt: int, question: Question) -> None:
    lease = lease_renewal.require_lease(tx, attempt)
    if question.index < lease.questions:
        return
    task = rows.task_by_key(tx, lease.task)
    row = {
        "attempt": attempt,
        "ordinal": question.index,
        "asked_at": tx.now,
        "expires_at": tx.now + rows.field_of(task, "approval_timeout_s"),
        "body": question.model_dump_json(exclude={"screenshot"}),
        "screenshot": question.screenshot,
    }
    tx.upsert(approvals, [row])
    tx.run(update(leases).where(leases.c.attempt == attempt), {"questions": question.index + 1})
    show_whether_waiting(tx, attempt)
    outbox.approval_waiting(tx, lease.project, read_approval(tx, attempt, question.index))


def decide(tx: Transaction, task: Row[Any], seen: Verdict, decision: Decision) -> Approval:
    lease = rows.lease_of(tx, task)
    waiting = open_question(tx, lease.attempt) if lease else None
    if lease is None or waiting is None:
        raise ConflictError(f"{_fate(tx, task, seen)}Task {task.id!r} asks nothing now.")
    require_named(tx, task, waiting, seen)
    if holder := holder_of(lease):
        raise ConflictError(
            f"{holder.name} has the desktop of task {task.id!r}. Handing it back ends the question."
        )
    if waiting.expires_at < tx.now:
        raise ConflictError(f"The time to answer task {task.id!r} has run out.")
    close_question(tx, waiting, decision)
    return read_approval(tx, lease.attempt, waiting.ordinal)


def require_named(tx: Transaction, task: Row[Any], waiting: Row[Any], seen: Verdict) -> None:
    """What a person says of one question must never land on another."""
    if (seen.attempt, seen.index) == (task.attempts, waiting.ordinal):
        return
    if seen.attempt is None or seen.index is None:
        text = read_approval(tx, waiting.attempt, waiting.ordinal).text
        raise InvalidError(
            f"Name the question that you have read. Task {task.id!r} now asks {text!r};"
            f' for that one, add "attempt": {task.attempts}, "index": {waiting.ordinal}.'
        )
    raise ConflictError(
        f"{_fate(tx, task, seen)}Task {task.id!r} now asks something else; look at it again."
    )


def _fate(tx: Transaction, task: Row[Any], seen: Verdict) -> str:
    """A sentence on what became of the named question, if it has ended."""
    named = find_approval(tx, task, seen.attempt, seen.index)
    return f"{named.ending} " if named and named.ending else ""


def standing_denials(tx: Transaction, task: Row[Any], number: int) -> list[str]:
    """What people denied in the attempts before this one, back to the last that ran to its end."""
    earlier = tx.all(
        select(attempts.c.key, attempts.c.reason)
        .where(attempts.c.task == task.key, attempts.c.number < number)
        .order_by(attempts.c.number.desc())
    )
    cut_short = list(takewhile(lambda attempt: attempt.reason in retry_policy.CUT_SHORT, earlier))
    return [
        denial
        for attempt in reversed(cut_short)
        for asked in approvals_of(tx, attempt.key)
        # A question that was open when its pod went has expired, and nobody refused it.
        if asked.decision and asked.decision.verdict == "denied"
        if (denial := denial_in(asked.text, asked.decision))
    ]


def expire(tx: Transaction) -> None:
    overdue = _OPEN.join(leases, leases.c.attempt == approvals.c.attempt).where(
        approvals.c.expires_at < tx.now, leases.c.taken_over_until.is_(None)
    )
    for question in tx.all(overdue):
        close_question(tx, question, Decision(verdict="expired"))


def open_question(tx: Transaction, attempt: int) -> Row[Any] | None:
    return tx.first(_OPEN.where(approvals.c.attempt == attempt).order_by(approvals.c.ordinal))


def close_question(tx: Transaction, question: Row[Any], decision: Decision) -> None:
    dated = decision.model_copy(update={"at": moment(tx.now)})
    tx.run(
        update(approvals)
        .where(approvals.c.attempt == question.attempt, approvals.c.ordinal == question.ordinal)
        .values(decision=dated.model_dump_json())
    )
    lease_renewal.signal(tx, leases.c.attempt == question.attempt)
    show_whether_waiting(tx, question.attempt)


def show_whether_waiting(tx: Transaction, attempt: int) -> None:
    lease = lease_renewal.require_lease(tx, attempt)
    waits = lease.taken_over_until is not None or open_question(tx, attempt) is not None
    task = rows.task_by_key(tx, lease.task)
    rows.change_task(tx, task, Status.WAITING if waits else Status.RUNNING)
