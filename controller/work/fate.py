"""Decides what the end of an attempt means for its task.

This is the promise: a task that has acted never runs again unless its owner allowed it.
"""

from dataclasses import dataclass

from deskfleet.schema.result import Reason, Status

# Endings that say nothing about the job itself: the pod or its desktop went away.
CUT_SHORT = (Reason.INTERRUPTED, Reason.DESKTOP_FAILED, Reason.POD_FAILED)


@dataclass(frozen=True)
class Standing:
    acted: bool
    """In the attempt that ended."""
    stop: str | None
    """What the pod had been told: `cancel`, `interrupt` or nothing."""
    losses: int
    repeats: int
    retries: int


@dataclass(frozen=True)
class Fate:
    status: Status
    reason: Reason | None = None
    losses: int = 0
    repeats: int = 0


def decide(reason: Reason | None, standing: Standing, max_losses: int) -> Fate:
    losses, repeats = standing.losses, standing.repeats
    if reason is None:
        return Fate(Status.SUCCEEDED, None, losses, repeats)
    if reason == Reason.CANCELLED or (standing.stop == "cancel" and reason in CUT_SHORT):
        return Fate(Status.CANCELLED, Reason.CANCELLED, losses, repeats)
    if reason not in CUT_SHORT:
        return Fate(Status.FAILED, reason, losses, repeats)

    if standing.acted:
        if repeats < standing.retries:
            return Fate(Status.QUEUED, None, losses, repeats + 1)
        named = Reason.INTERRUPTED if reason == Reason.POD_FAILED else reason
        return Fate(Status.FAILED, named, losses, repeats)
    if standing.stop == "interrupt":
        return Fate(Status.QUEUED, None, losses, repeats)
    if losses + 1 < max_losses:
        return Fate(Status.QUEUED, None, losses + 1, repeats)
    cause = Reason.POD_FAILED if reason == Reason.INTERRUPTED else reason
    return Fate(Status.FAILED, cause, losses + 1, repeats)
