"""Decides what the end of an attempt means for its task.

This is the promise: a task that has acted never runs again unless its owner allowed it.
"""

from dataclasses import dataclass

from deskfleet.schema.result import Reason, Status

# Endings that say nothing about the job itself: the pod or its desktop went away.
CUT_SHORT = (Reason.INTERRUPTED, Reason.DESKTOP_FAILED, Reason.POD_FAILED)


@dataclass(frozen=True)
class RetryState:
    acted: bool
    """In the attempt that ended."""
    stop: str | None
    """What the pod had been told: `cancel`, `interrupt` or nothing."""
    losses: int
    repeats: int
    retries: int


@dataclass(frozen=True)
class RetryDecision:
    status: Status
    reason: Reason | None = None
    losses: int = 0
    repeats: int = 0


def decide(reason: Reason | None, state: RetryState, max_losses: int) -> RetryDecision:
    losses, repeats = state.losses, state.repeats
    if reason is None:
        return RetryDecision(Status.SUCCEEDED, None, losses, repeats)
    if reason == Reason.CANCELLED or (state.stop == "cancel" and reason in CUT_SHORT):
        return RetryDecision(Status.CANCELLED, Reason.CANCELLED, losses, repeats)
    if reason not in CUT_SHORT:
        return RetryDecision(Status.FAILED, reason, losses, repeats)

    if state.acted:
        if repeats < state.retries:
            return RetryDecision(Status.QUEUED, None, losses, repeats + 1)
        named = Reason.INTERRUPTED if reason == Reason.POD_FAILED else reason
        return RetryDecision(Status.FAILED, named, losses, repeats)
    if state.stop == "interrupt":
        return RetryDecision(Status.QUEUED, None, losses, repeats)
    if losses + 1 < max_losses:
        return RetryDecision(Status.QUEUED, None, losses + 1, repeats)
    cause = Reason.POD_FAILED if reason == Reason.INTERRUPTED else reason
    return RetryDecision(Status.FAILED, cause, losses + 1, repeats)
