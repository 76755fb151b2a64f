"""What a replay's hand-over and its ending mean for its version, and for its task."""

from collections import Counter
from dataclasses import replace

from controller.metrics import recording
from controller.routines import policy, states, teaching
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.schema import LeaseRow, RoutineRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Ending, Lookup
from deskfleet.schema.result import Reason
from deskfleet.schema.routine import HandOverCause
from deskfleet.schema.routine_api import RoutineState

_OUTDATED = (
    f"The model had to finish {policy.MAX_MISMATCHES} of its rows in a row, so the application"
    " seems to have changed."
)


def note_hand_over(tx: Transaction, lease: LeaseRow, cause: HandOverCause) -> None:
    """Only the first counts."""
    if lease.branch is None or lease.hand_over is not None:
        return
    queries.leases.change(tx, {lease.attempt: {"hand_over": cause.value, "is_free": False}})
    # Its place in the trial is free.
    tx.topics.add(DEMAND)
    if cause == HandOverCause.CHECK:
        _fail_check(tx, lease)


def note_ending(
    tx: Transaction, lease: LeaseRow, task: TaskRow, ending: Ending, *, runs_again: bool
) -> dict[str, object]:
    """Gives the task's columns. Call it once the lease is gone."""
    if lease.behaviour is None:
        return {}
    columns: dict[str, object] = {"replayed_steps": task.replayed_steps + lease.replayed_steps}
    has_worked = lease.replayed_steps or (lease.steps and (lease.acted or ending.lesson))
    was_found_done = ending.lookup == Lookup.YES and not has_worked
    if ending.rehearsal or was_found_done or (runs_again and not lease.acted):
        if runs_again and lease.routine is not None:
            # Or, while calls are held, it would start and be given back again and again.
            was_given_back = ending.fault is not None and ending.fault.source in ("model", "wait")
            columns["needs_model"] = was_given_back or lease.hand_over is not None
        return columns | {"routine": None, "hand_over": None}

    duration_s = task.duration_s + tx.now - lease.started_at
    is_verified = ending.verified and ending.reason is None
    is_taught = is_verified and teaching.keep_lesson(tx, lease, task, ending, duration_s)
    if lease.routine is not None:
        columns |= _count(tx, lease, task, ending, duration_s)
    if is_taught:
        teaching.learn(tx, lease)
    return columns


def _count(
    tx: Transaction, lease: LeaseRow, task: TaskRow, ending: Ending, duration_s: float
) -> dict[str, object]:
    cause = HandOverCause(lease.hand_over) if lease.hand_over else None
    if ending.reason == Reason.CHECK_FAILED and ending.fault is None and lease.replayed_steps:
        if cause != HandOverCause.CHECK:
            _fail_check(tx, lease)
        cause = cause or HandOverCause.CHECK
    row = _version(tx, lease)
    counters: dict[str, object] = {}
    columns: dict[str, object] = {"hand_over": cause.value if cause else None}
    if cause:
        recording.handed_over(tx, cause)
        counters["hand_overs"] = dict(Counter(row.hand_overs) + Counter([cause.value]))
    is_verified = ending.verified and ending.reason is None
    # A pod may be lost between its first action and the report of that step.
    was_cut_short = lease.acted and ending.reason is not None
    if lease.branch is not None and (lease.replayed_steps or cause or was_cut_short):
        how = "whole" if cause is None and is_verified else "part"
        has_saved = is_verified and lease.replayed_steps
        usd = policy.saved(row.baseline_usd, task.cost_usd) if has_saved else 0
        seconds = policy.saved(row.baseline_s, duration_s) if has_saved else 0
        recording.row_replayed(tx, lease.project, how, usd, seconds)
        counters |= {how: getattr(row, how) + 1, "verified": row.verified + is_verified}
        counters |= {"saved_usd": row.saved_usd + usd, "saved_s": row.saved_s + seconds}
        columns |= {"saved_usd": usd, "saved_s": seconds}
    else:
        columns["routine"] = None

    # A row from before a withdrawal says nothing about a trial that has started since.
    is_on_trial = is_verified and row.state == RoutineState.ACTIVE and not lease.routine_withdrawn
    rescues: list[int] = []
    if is_on_trial and cause and cause.is_mismatch:
        counters["mismatches"] = rescues = [*(row.mismatches or []), lease.attempt]
    elif is_on_trial and lease.replayed_steps and cause in (None, HandOverCause.UNLEARNED):
        counters |= {"passed": row.passed + 1, "mismatches": []}
        if (row.passed + 1) % policy.PROVEN_ROWS == 0:
            learning = queries.routines.learning(tx, row.job, row.behaviour)
            queries.routines.put_learning(tx, policy.after_proof(learning))
    if counters:
        queries.routines.change(tx, row, **counters)
    if len(rescues) >= policy.MAX_MISMATCHES:
        _withdraw(tx, row, _OUTDATED, rescues, failed_checks=0)
    return columns


def _fail_check(tx: Transaction, lease: LeaseRow) -> None:
    row = _version(tx, lease)
    if row.state != RoutineState.WITHDRAWN and not lease.routine_withdrawn:
        _withdraw(tx, row, "The check failed for a row that it replayed.", [], failed_checks=1)


def _withdraw(
    tx: Transaction, row: RoutineRow, why: str, kept: list[int], *, failed_checks: int
) -> None:
    """The job learns afresh, from the lessons of the `kept` attempts on."""
    states.withdraw(tx, row, why)
    queries.routines.remove_lessons(tx, row.job, row.behaviour, but=kept)
    old = queries.routines.learning(tx, row.job, row.behaviour)
    new = replace(old, why_not=None, fruitless=0, failed_checks=old.failed_checks + failed_checks)
    queries.routines.put_learning(tx, new)


def _version(tx: Transaction, lease: LeaseRow) -> RoutineRow:
    row = queries.routines.version(tx, lease.job, lease.routine or 0)
    assert row, "A version is never deleted."
    return row
