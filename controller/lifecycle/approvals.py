"""Records approvals and questions, and a person's decision on each. Silence is a denial."""

import base64
from itertools import takewhile
from typing import Any, Literal

from controller.errors import ConflictError, InvalidError
from controller.lifecycle.retry_policy import CUT_SHORT
from controller.store import queries
from controller.store.schema import ApprovalRow, LeaseRow, TaskRow
from controller.store.transaction import Transaction
from controller.views.tasks import holder_of, read_approval
from controller.webhooks import outbox
from deskfleet.encryption import seal
from deskfleet.schema.account_api import checked_code
from deskfleet.schema.api import Approval, Verdict
from deskfleet.schema.record import Decision, Question, denial_in
from deskfleet.schema.result import Status


def ask(tx: Transaction, attempt: int, question: Question) -> None:
    lease = queries.leases.require(tx, attempt)
    if question.index < lease.questions:
        return
    expires_at = tx.now + queries.tasks.get(tx, lease.task).spec_field("approval_timeout_s")
    # A held action's target is placed on the approval's own screenshot.
    apart: dict[str, Any] = {"screenshot": True, "action": {"target": {"screenshot"}}}
    body = question.model_dump_json(exclude=apart)
    row = ApprovalRow(attempt, question.index, tx.wall, expires_at, body, question.screenshot, None)
    queries.approvals.add(tx, row)
    queries.leases.change(tx, {attempt: {"questions": question.index + 1}})
    if question.kind == "code" and lease.code_from:
        _answer_with_code(tx, row, lease.code_from)
        return
    show_whether_waiting(tx, attempt)
    outbox.approval_waiting(tx, lease.project, _read(tx, row))


def decide(
    tx: Transaction, task: TaskRow, verdict: Literal["approved", "denied"], by: str, seen: Verdict
) -> Approval:
    lease = queries.leases.of_task(tx, task)
    waiting = queries.approvals.first_open(tx, lease.attempt) if lease else None
    if lease is None or waiting is None:
        raise ConflictError(f"{_how_it_ended(tx, task, seen)}Task {task.id!r} asks nothing now.")
    require_named(tx, task, waiting, seen)
    if holder := holder_of(lease):
        raise ConflictError(
            f"{holder.name} has the desktop of task {task.id!r}. Handing it back ends the question."
        )
    if waiting.expires_at < tx.now:
        raise ConflictError(f"The time to answer task {task.id!r} has run out.")
    kind, note = _read(tx, waiting).kind, "" if _is_blank(seen.note) else seen.note
    if verdict == "approved" and kind == "code":
        give_code(tx, lease, seen.note, by)
    elif verdict == "approved" and kind == "question" and not note:
        raise InvalidError("The answer is empty. Write one as the note, or decline the question.")
    else:
        record_decision(tx, waiting, Decision(verdict=verdict, by=by, note=note))
    return _read(tx, waiting)


def _is_blank(text: str) -> bool:
    return all(each.isspace() or not each.isprintable() for each in text)


def give_code(tx: Transaction, lease: LeaseRow, code: str, by: str) -> None:
    """It is sealed to the pod, and answers the question for one that is open or comes next."""
    if lease.input_key is None:
        raise ConflictError("The task's pod is not answering yet. Send the code again.")
    try:
        sealed = seal(checked_code(code).encode(), [lease.input_key])
    except ValueError as error:
        raise InvalidError(f"note: give the code here; {error}") from None
    given = {"code": base64.b64encode(sealed).decode(), "code_from": by}
    queries.leases.change(tx, {lease.attempt: given})
    waiting = queries.approvals.first_open(tx, lease.attempt)
    if waiting and _read(tx, waiting).kind == "code":
        _answer_with_code(tx, waiting, by)


def _answer_with_code(tx: Transaction, question: ApprovalRow, by: str) -> None:
    queries.leases.change(tx, {question.attempt: {"code_from": None}})
    record_decision(tx, question, Decision(verdict="approved", by=by))


def record_decision(tx: Transaction, approval: ApprovalRow, decision: Decision) -> None:
    queries.approvals.close(tx, approval.attempt, decision, approval.index)
    queries.leases.signal(tx, approval.attempt)
    show_whether_waiting(tx, approval.attempt)


def expire(tx: Transaction) -> None:
    for approval in queries.approvals.overdue(tx):
        record_decision(tx, approval, Decision(verdict="expired"))


def require_named(tx: Transaction, task: TaskRow, waiting: ApprovalRow, seen: Verdict) -> None:
    """What a person says about one question must never be applied to another."""
    if (seen.attempt, seen.index) == (task.attempts, waiting.index):
        return
    if seen.attempt is None or seen.index is None:
        text = _read(tx, waiting).text
        raise InvalidError(
            f"Name the question that you have read. Task {task.id!r} now asks {text!r};"
            f' for that one, add "attempt": {task.attempts}, "index": {waiting.index}.'
        )
    ended = _how_it_ended(tx, task, seen)
    raise ConflictError(f"{ended}Task {task.id!r} now asks something else; look at it again.")


def standing_denials(tx: Transaction, task: TaskRow, number: int) -> list[str]:
    """What people denied in the attempts before this one, back to the last that ran to its end."""
    earlier = [each for each in queries.attempts.of_task(tx, task.key) if each.number < number]
    cut_short = list(takewhile(lambda each: each.reason in CUT_SHORT, reversed(earlier)))
    return [
        denial
        for attempt in reversed(cut_short)
        for asked in map(read_approval, queries.approvals.of_attempt(tx, attempt.key))
        # A question that was open when its pod went has expired, and nobody refused it.
        if asked.decision and asked.decision.verdict == "denied"
        if (denial := denial_in(asked.text, asked.decision))
    ]


def show_whether_waiting(tx: Transaction, attempt: int) -> None:
    lease = queries.leases.require(tx, attempt)
    waits = lease.taken_over_until is not None or queries.approvals.first_open(tx, attempt)
    task = queries.tasks.get(tx, lease.task)
    queries.tasks.change(tx, task, Status.WAITING if waits else Status.RUNNING)


def _read(tx: Transaction, approval: ApprovalRow) -> Approval:
    return read_approval(queries.approvals.with_task(tx, approval))


def _how_it_ended(tx: Transaction, task: TaskRow, seen: Verdict) -> str:
    """A sentence on what became of the named question, if it has ended."""
    if seen.attempt is None or seen.index is None:
        return ""
    named = queries.approvals.get(tx, task.key, seen.attempt, seen.index)
    return f"{ending} " if named and (ending := read_approval(named).ending) else ""
