"""Ends attempts, and gives each task its one final result."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import structlog
from sqlalchemy import BindParameter, Row, bindparam, delete, select, update

from controller.config.rules import Rules
from controller.errors import LeaseLostError
from controller.lifecycle import reports, retry_policy
from controller.lifecycle.submission import keep_files
from controller.metrics import recording
from controller.permits import ledger
from controller.scheduling import holds
from controller.store.notifications import DEMAND
from controller.store.queries import tasks as rows
from controller.store.queries.pods import PodState
from controller.store.schema import approvals, attempts, frames, inputs, leases, moment, pods, steps
from controller.store.transaction import Transaction
from controller.webhooks import outbox
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import Decision
from deskfleet.schema.result import Reason, Status

log = structlog.get_logger()

_MESSAGE_CHARS = 4000
_THIS: BindParameter[Any] = bindparam("this")
_CLOSE_ATTEMPT = update(attempts).where(attempts.c.key == _THIS).returning(attempts.c.pod)
_WAS_LOST = select(attempts.c.lost).where(attempts.c.key == _THIS)
_RETIRE_POD = update(pods).where(pods.c.name == _THIS).values(state=PodState.RETIRED.value)
_DROP = [delete(table).where(table.c.attempt == _THIS) for table in (leases, frames, inputs)]
_LAST_SCREEN = (
    select(steps.c.screenshot)
    .where(steps.c.attempt == _THIS, steps.c.screenshot.is_not(None))
    .order_by(steps.c.ordinal.desc())
    .limit(1)
)


def finish(
    tx: Transaction, rules: Rules, accounts: Sequence[tuple[int, Ending]]
) -> list[LeaseLostError | None]:
    """Pods' own accounts of how their attempts ended. A repeat changes nothing."""
    reports.store(tx, rules, [(attempt, e.report) for attempt, e in accounts if e.report])
    held = rows.leases_by_attempt(tx, (attempt for attempt, _ in accounts))
    answers: list[LeaseLostError | None] = []
    for attempt, ending in accounts:
        if lease := held.pop(attempt, None):
            _end(tx, rules, lease, ending, lost=False)
        ended_by_pod = lease or tx.run(_WAS_LOST, {"this": attempt}).scalar() is False
        answers.append(None if ended_by_pod else LeaseLostError())
    return answers


def lose(tx: Transaction, rules: Rules, lease: Row[Any], cause: str) -> None:
    """End an attempt whose pod is gone. From here on its token opens nothing."""
    advice = " It had acted: look at its last action and screen before a retry."
    message = cause + (advice if lease.acted else "")
    recording.error(tx, "pod.lost")
    _end(tx, rules, lease, Ending(reason=Reason.POD_FAILED, message=message), lost=True)


def _end(tx: Transaction, rules: Rules, lease: Row[Any], ending: Ending, *, lost: bool) -> None:
    ledger.abandon_permits(tx, lease)
    task = rows.task_by_key(tx, lease.task)
    retries = rows.field_of(task, "retries")
    state = retry_policy.RetryState(lease.acted, lease.stop, task.losses, task.repeats, retries)
    outcome = retry_policy.decide(ending.reason, state, rules.max_losses)
    said = ending.message or (ending.reason and f"It ended as {ending.reason}.")
    message = _sentence(said) if said else None
    _close_attempt(tx, lease, reason=outcome.reason or ending.reason, message=message, lost=lost)
    if lost or outcome.status == Status.QUEUED:
        event = "attempt lost" if lost else "attempt cut short"
        facts = {"reason": ending.reason, "acted": lease.acted, "status": outcome.status}
        _log_on_commit(tx, log.warning, event, rows.batch_by_key(tx, task.batch), task, **facts)

    last_screen = ending.screenshot or tx.run(_LAST_SCREEN, {"this": lease.attempt}).scalar()
    columns = {
        "steps": task.steps + lease.steps,
        "duration_s": task.duration_s + max(0, tx.now - lease.started_at),
        "losses": outcome.losses,
        "repeats": outcome.repeats,
        "screenshot": last_screen or task.screenshot,
    }
    kept = [file.digest for file in ending.files] + ([last_screen] if last_screen else [])
    keep_files(tx, lease.project, kept)
    if outcome.status == Status.QUEUED:
        rows.change_task(tx, task, Status.QUEUED, queued_at=tx.now, **columns)
        return
    columns["verified"] = ending.verified and outcome.status == Status.SUCCEEDED
    columns["outcome"] = ending.model_dump_json(include={"answer", "output", "files"})
    conclude(tx, rules, task, outcome.status, outcome.reason, message, **columns)


def conclude(
    tx: Transaction,
    rules: Rules,
    task: Row[Any],
    status: Status,
    reason: Reason | None,
    message: str | None,
    **columns: Any,
) -> None:
    """Give a task its final result."""
    batch = rows.batch_by_key(tx, task.batch)
    final = {"reason": reason, "message": message, "finished_at": tx.now}
    rows.change_task(tx, task, status, finish=batch.finishes + 1, **final, **columns)
    task = rows.task_by_key(tx, task.key)
    holds.note_result(tx, task, reason)
    recording.task_finished(tx, task, batch.project, rules.cost_labels_of(tx, batch.project, task))
    result = {"status": status, "reason": reason, "steps": task.steps, "cost_usd": task.cost_usd}
    _log_on_commit(tx, log.info, "task finished", batch, task, **result)
    outbox.tasks_finished(tx, rules, batch)
    tx.topics.add(DEMAND)


def _close_attempt(tx: Transaction, lease: Row[Any], **columns: Any) -> None:
    this = {"this": lease.attempt}
    pod = tx.run(_CLOSE_ATTEMPT, this | {"ended_at": tx.now} | columns).scalar_one()
    tx.run(_RETIRE_POD, {"this": pod})
    for statement in _DROP:
        tx.run(statement, this)
    if lease.questions:
        unanswered = Decision(verdict="expired", note="The attempt ended.", at=moment(tx.now))
        tx.run(
            update(approvals)
            .where(approvals.c.attempt == lease.attempt, approvals.c.decision.is_(None))
            .values(decision=unanswered.model_dump_json())
        )
    tx.topics.update([DEMAND, ("attempt", lease.attempt)])


def _log_on_commit(
    tx: Transaction,
    write: Callable[..., object],
    event: str,
    batch: Row[Any],
    task: Row[Any],
    **facts: object,
) -> None:
    whose = {"project": batch.project, "batch": batch.name, "task": task.id}
    tx.on_commit.append(partial(write, event, **whose, attempt=task.attempts, **facts))


def _sentence(text: str) -> str:
    # PostgreSQL stores no NUL, and this text may quote a command's output.
    return text[:_MESSAGE_CHARS].replace("\0", "\ufffd")
