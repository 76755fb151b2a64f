"""Ends attempts, and gives each task its one final result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import structlog

from controller.accounts import sign_ins
from controller.config.task_resources import Rules
from controller.errors import LeaseLostError
from controller.holds import breaker, budgets, machines, outages
from controller.lifecycle import lookups, pod_reuse, reports, retry_policy, row_needs, row_owners
from controller.metrics import recording
from controller.permits import ledger
from controller.routines import tally
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.schema import BatchRow, LeaseRow, TaskRow
from controller.store.transaction import Transaction
from controller.views.tasks import last_screenshot
from controller.webhooks import outbox
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import Decision
from deskfleet.schema.result import Reason, Status

log = structlog.get_logger()

_MESSAGE_CHARS = 4000
NEXT_ROW_FIRST_S = 10
"""A row whose own page always asks to sign in must not use up both of its login's tries."""


def finish(
    tx: Transaction, rules: Rules, accounts: Sequence[tuple[int, Ending]]
) -> list[LeaseLostError | None]:
    """Pods' own accounts of how their attempts ended. Idempotent."""
    reports.store(tx, rules, [(attempt, e.report) for attempt, e in accounts if e.report])
    held = queries.leases.by_attempt(tx, (attempt for attempt, _ in accounts))
    answers: list[LeaseLostError | None] = []
    for attempt, ending in accounts:
        if lease := held.pop(attempt, None):
            _end(tx, rules, lease, ending, lost=False)
        ended_by_pod = lease or queries.attempts.was_ended_by_pod(tx, attempt)
        answers.append(None if ended_by_pod else LeaseLostError())
    return answers


def lose(tx: Transaction, rules: Rules, lease: LeaseRow, cause: str) -> None:
    """End an attempt whose pod is gone. From here on its token opens nothing."""
    recording.error(tx, "pod.lost")
    queries.files.forget_unsent(tx, lease.attempt)
    ending = Ending.model_validate_json(lease.provisional) if lease.provisional else None
    # One that has not acted does better to run again than to fail, or to lack its files.
    if ending and (lease.acted or ending.reason is None):
        ending.message = f"{cause} {ending.message or ''}".strip()
    else:
        advice = " It had acted: look at its last action and screen before a retry."
        ending = Ending(reason=Reason.POD_FAILED, message=cause + (advice if lease.acted else ""))
    _end(tx, rules, lease, ending, lost=True)


def _end(tx: Transaction, rules: Rules, lease: LeaseRow, ending: Ending, *, lost: bool) -> None:
    ledger.abandon_permits(tx, lease)
    task = queries.tasks.get(tx, lease.task)
    blame = outages.note_ending(tx, lease, task, ending)
    if lease.machine:
        machines.note_ending(tx, lease, task, ending, lost=lost)
    if ending.lookup:
        recording.lookup_ended(tx, lease, ending.lookup)
    state = retry_policy.RetryState(
        acted=lease.acted,
        stop=lease.stop,
        losses=task.losses,
        repeats=task.repeats,
        # Work whose check passed is done, whatever else its task lacks.
        retries=0 if ending.verified else task.spec_field("retries"),
        ever_acted=task.acted,
        setbacks=task.setbacks,
        fault=None if ending.fault is None else "suspect" if blame.is_suspect else "outside",
        can_look_up=task.lookup_wait_s is not None,
        in_doubt=task.in_doubt,
        untrusted_no=lookups.note(tx, lease.project, task, ending.lookup)
        if ending.lookup
        else None,
    )
    outcome = retry_policy.decide(ending.reason, state, rules.max_losses)
    said = ending.message or (ending.reason and f"It ended as {ending.reason}.")
    # PostgreSQL stores no NUL, and this text may quote a command's output.
    message = said[:_MESSAGE_CHARS].replace("\0", "\ufffd") if said else None
    reason = outcome.reason or ending.reason
    pod = _close_attempt(tx, lease, reason=reason, message=message, lost=lost)
    pod_reuse.note_ending(tx, rules, pod, stays=ending.pod_stays and not lost)
    if lease.login:
        sign_ins.note_ending(tx, rules.resources, lease, ending)
    if lost or outcome.status == Status.QUEUED:
        event = "attempt lost" if lost else "attempt cut short"
        fields = {"reason": ending.reason, "acted": lease.acted, "status": outcome.status}
        warn = _logger(queries.batches.get(tx, task.batch), task).warning
        tx.on_commit.append(partial(warn, event, **fields))

    screenshot = ending.screenshot or last_screenshot(tx, lease)
    columns: dict[str, object] = {
        "steps": task.steps + lease.steps,
        "read_back_steps": task.read_back_steps + lease.read_back_steps,
        "read_back_usd": task.read_back_usd + lease.read_back_usd,
        "duration_s": task.duration_s + tx.now - lease.started_at,
        "losses": outcome.losses,
        "repeats": outcome.repeats,
        "setbacks": outcome.setbacks,
        "in_doubt": outcome.in_doubt and outcome.status == Status.QUEUED,
        "screenshot": screenshot or task.screenshot,
    }
    columns |= tally.note_ending(
        tx, lease, task, ending, runs_again=outcome.status == Status.QUEUED
    )
    kept = [file.digest for file in ending.files] + ([screenshot] if screenshot else [])
    queries.files.keep_for_task(tx, lease.project, task.key, kept)
    if outcome.status == Status.QUEUED:
        wait_s = (task.lookup_wait_s or 0) * outcome.waits
        if ending.fault and ending.fault.source == "login":
            wait_s += NEXT_ROW_FIRST_S
        if lease.acted:
            columns["last_result"] = None
        queries.tasks.change(tx, task, Status.QUEUED, queued_at=tx.now + wait_s, **columns)
        budgets.review(tx, rules.models, queries.batches.get(tx, task.batch))
        return
    columns["verified"] = ending.verified and outcome.status == Status.SUCCEEDED
    columns["outcome"] = ending.outcome if outcome.reason == Reason.GAVE_UP else None
    columns["is_void"] = ending.rehearsal
    columns["produced"] = ending.model_dump_json(include={"answer", "output", "files"})
    conclude(tx, rules, task, outcome.status, outcome.reason, message, blame.was_held, **columns)


def conclude(
    tx: Transaction,
    rules: Rules,
    task: TaskRow,
    status: Status,
    reason: Reason | None,
    message: str | None,
    in_outage: bool = False,
    /,
    **columns: object,
) -> None:
    """Give a task its final result."""
    batch = queries.batches.get(tx, task.batch)
    final = {"reason": reason, "message": message, "finished_at": tx.wall, "last_result": None}
    queries.tasks.change(tx, task, status, finish=batch.finishes + 1, **final, **columns)
    task = queries.tasks.get(tx, task.key)
    if status != Status.SUCCEEDED:
        row_needs.review(tx, [task])
    if not task.is_void:
        breaker.note_result(tx, task, reason, in_outage=in_outage)
    budgets.review(tx, rules.models, batch)
    recording.task_finished(tx, task, batch.project, rules.cost_labels)
    result = {"status": status, "reason": reason, "steps": task.steps, "cost_usd": task.cost_usd}
    tx.on_commit.append(partial(_logger(batch, task).info, "task finished", **result))
    outbox.tasks_finished(tx, batch)
    row_owners.share_results(tx, [task])
    tx.topics.add(DEMAND)


def _close_attempt(tx: Transaction, lease: LeaseRow, **columns: object) -> str:
    """Gives the name of its pod."""
    pod = queries.attempts.close(tx, lease.attempt, **columns)
    queries.leases.remove(tx, lease.attempt)
    if lease.questions:
        unanswered = Decision(verdict="expired", note="The attempt ended.")
        queries.approvals.close(tx, lease.attempt, unanswered)
    tx.topics.update([DEMAND, ("attempt", lease.attempt)])
    return pod


def _logger(batch: BatchRow, task: TaskRow) -> Any:
    return log.bind(project=batch.project, batch=batch.name, task=task.id, attempt=task.attempts)
