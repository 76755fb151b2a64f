"""Whether a task runs again: when an attempt ends, when its row is submitted, or on request.

No I/O. A row that has acted never runs again unless its `already_done` is asked first, or a person
allowed it. And only its own fault uses up a task that has not acted.
"""

from dataclasses import dataclass, replace
from typing import Literal

from controller.store.schema import StopRequest
from deskfleet.schema.inbox_api import RowNeed
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Reason, Status

# Endings that say nothing about the job itself: the pod or its desktop went away.
CUT_SHORT = (Reason.INTERRUPTED, Reason.DESKTOP_FAILED, Reason.POD_FAILED)
MAX_SETBACKS = 8
"""A task that meets an outside fault this often, while others do not, is itself the cause."""
MAX_LOOKUPS = 6
"""The same for one that is cut short after acting, and has `already_done`."""
Cause = Literal["submit", "retry", "confirm", "follow"]
"""Its file was submitted; its owner asked, and perhaps allowed for its having acted; or the task
that it waited for has ended."""
UNDONE = (Status.FAILED, Status.CANCELLED)
RUNS = (RowState.NEW, RowState.QUEUED, RowState.CHANGED)


@dataclass(frozen=True)
class RetryState:
    acted: bool
    """In the attempt that ended."""
    stop: StopRequest | None
    """What the pod had been told."""
    losses: int
    repeats: int
    retries: int
    ever_acted: bool = False
    """In any attempt."""
    setbacks: int = 0
    fault: Literal["outside", "suspect"] | None = None
    """The pod blamed something outside the task. It is suspect if that works for other tasks."""
    can_look_up: bool = False
    """It has `already_done`."""
    in_doubt: bool = False
    untrusted_no: Literal["may_be_trusted", "hopeless"] | None = None
    """That is why the attempt ended. Another row's success may yet make the command trusted."""


@dataclass(frozen=True)
class RetryDecision:
    status: Status
    reason: Reason | None = None
    losses: int = 0
    repeats: int = 0
    setbacks: int = 0
    in_doubt: bool = False
    waits: bool = False
    """For its `already_done_wait_s`, before it starts again."""


def decide(reason: Reason | None, state: RetryState, max_losses: int) -> RetryDecision:
    """What the end of an attempt means for its task."""
    counts = state.losses, state.repeats, state.setbacks
    again = RetryDecision(Status.QUEUED, None, *counts, in_doubt=state.in_doubt)
    if reason is None:
        return replace(again, status=Status.SUCCEEDED)
    is_safe = state.can_look_up or not state.acted
    is_cut_short = reason in CUT_SHORT or (state.fault is not None and is_safe)
    if reason == Reason.CANCELLED or (state.stop == "cancel" and is_cut_short):
        return replace(again, status=Status.CANCELLED, reason=Reason.CANCELLED)

    if not is_cut_short:
        may_run = False
    elif state.untrusted_no:
        may_run, again = state.untrusted_no == "may_be_trusted", replace(again, waits=True)
    elif state.acted:
        is_allowed, is_asked = state.repeats < state.retries, state.stop == "interrupt"
        may_run = is_allowed or (state.can_look_up and (is_asked or state.repeats < MAX_LOOKUPS))
        repeats = state.repeats + (is_allowed or (may_run and not is_asked))
        again = replace(again, repeats=repeats, in_doubt=not is_allowed, waits=state.can_look_up)
    elif state.fault is not None:
        again = replace(again, setbacks=state.setbacks + (state.fault == "suspect"))
        may_run = again.setbacks < MAX_SETBACKS
    else:
        again = replace(again, losses=state.losses + (state.stop != "interrupt"))
        # Its owner counts on no row needing a person, and a troubled fleet loses a few in a row.
        most = max_losses * (2 if state.can_look_up else 1)
        may_run = state.stop == "interrupt" or again.losses < most
    if may_run:
        return again
    if reason in (Reason.INTERRUPTED, Reason.POD_FAILED):
        # `interrupted` tells a person to look at the application before a retry.
        reason = Reason.INTERRUPTED if state.acted or state.ever_acted else Reason.POD_FAILED
    return replace(again, status=Status.FAILED, reason=reason, in_doubt=False, waits=False)


@dataclass(frozen=True)
class Earlier:
    """The task that stands for a row so far, compared with the row as it is now."""

    status: Status
    reason: Reason | None
    acted: bool
    is_void: bool
    same_values: bool
    same_work: bool = True
    """The job makes the same task of it."""
    is_own: bool = True
    """It is the task that the row's batch has for it."""


def was_refused(status: Status, reason: Reason | None) -> bool:
    """By a person, whom no change to a file overrules."""
    return status == Status.CANCELLED or reason == Reason.DENIED


def judge_row(cause: Cause, earlier: Earlier | None, *, can_look_up: bool) -> RowState:
    """What becomes of a row. It runs if that is one of `RUNS`."""
    if earlier is None:
        return RowState.NEW
    is_void = earlier.is_void and cause != "follow"
    if cause in ("retry", "confirm") and not (earlier.is_own or earlier.same_values or is_void):
        return RowState.CONFLICT
    if not earlier.status.is_final:
        if cause == "follow":
            return RowState.RUNNING
        is_queued = earlier.status == Status.QUEUED
        if earlier.same_values or (is_queued and not earlier.acted):
            return RowState.QUEUED if is_queued else RowState.RUNNING
        return RowState.CONFLICT
    if earlier.status == Status.SUCCEEDED and not is_void:
        return RowState.DONE if earlier.same_values else RowState.CONFLICT
    if is_void and not earlier.acted:
        return RowState.NEW

    is_same = earlier.same_values and earlier.same_work
    has_changed = not is_same and not was_refused(earlier.status, earlier.reason)
    if cause == "follow" or (cause == "submit" and not (has_changed or is_void)):
        return RowState.FAILED
    if earlier.acted and not can_look_up and cause != "confirm":
        return RowState.UNCONFIRMED
    return RowState.CHANGED


@dataclass(frozen=True)
class Undone:
    """A task, as far as it bears on what a person has to do about it."""

    status: Status
    outcome: str | None
    acted: bool
    is_void: bool
    is_settled: bool
    """A person has dealt with this ending, and it has stayed as it was."""

    @property
    def is_rehearsal(self) -> bool:
        return self.is_void and self.status != Status.CANCELLED


def need_of(task: Undone) -> RowNeed | None:
    """Of the task that stands for a row. One that failed untouched needs only a retry."""
    if task.status not in UNDONE or task.is_rehearsal or task.is_settled:
        return None
    return "rejected" if task.outcome else "in_doubt" if task.acted else None


def obstacle_to_settling(
    task: Undone, *, stands_for_row: bool, is_as_read: bool | None
) -> Literal["rehearsal", "not undone", "superseded", "changed", "settled"] | None:
    """`is_as_read` is None if the person has not said what they read."""
    if task.is_rehearsal:
        return "rehearsal"
    if task.status not in UNDONE:
        return "not undone"
    if not stands_for_row:
        return "superseded"
    if is_as_read is None:
        return "settled" if task.is_settled else None
    return None if is_as_read else "changed"
