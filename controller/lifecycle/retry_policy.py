"""Whether a task runs again: when an attempt ends, on its owner's request, or once amended.

The promise is at-most-once: a task that has acted never runs again unless its owner allowed it.
"""

from dataclasses import dataclass

from controller.errors import ConflictError
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.queries import selections
from controller.store.queries.selections import Selection
from controller.store.schema import BatchRow, StopRequest, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import Changed, RetryPreview, RetryRequest
from deskfleet.schema.result import Reason, Status

# Endings that say nothing about the job itself: the pod or its desktop went away.
CUT_SHORT = (Reason.INTERRUPTED, Reason.DESKTOP_FAILED, Reason.POD_FAILED)


@dataclass(frozen=True)
class RetryState:
    acted: bool
    """In the attempt that ended."""
    stop: StopRequest | None
    """What the pod had been told."""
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
    """What the end of an attempt means for its task."""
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


def runs_again_once_amended(task: TaskRow) -> bool:
    """One that failed without acting gets another try, unless a person had turned it down."""
    return task.status == Status.FAILED and not task.acted and task.reason != Reason.DENIED


def preview_retry(tx: Transaction, batch: BatchRow, request: RetryRequest) -> RetryPreview:
    return _preview(tx, _selection(tx, batch, request), request)


def retry(tx: Transaction, batch: BatchRow, request: RetryRequest) -> Changed:
    chosen = _selection(tx, batch, request)
    found = _preview(tx, chosen, request)
    # Up to a cursor, tasks can only leave the selection. So the same count means the same tasks.
    if request.counted and found.count != request.counted.count:
        raise ConflictError(
            f"These are no longer the {request.counted.count:,} tasks that were counted, so none"
            " was queued. Count them again."
        )
    selections.requeue(tx, chosen, include_acted=request.include_acted)
    tx.topics.add(DEMAND)
    return Changed(count=found.count, skipped_acted=found.skipped_acted)


def _preview(tx: Transaction, chosen: Selection, request: RetryRequest) -> RetryPreview:
    by_acted = selections.count_by_acted(tx, chosen)
    skipped = 0 if request.include_acted else by_acted[True]
    count = by_acted.total() - skipped
    return RetryPreview(count=count, skipped_acted=skipped, cursor=chosen.batch.finishes)


def _selection(tx: Transaction, batch: BatchRow, request: RetryRequest) -> Selection:
    statuses = [Status.FAILED]
    if request.ids is not None or Reason.CANCELLED in (request.reasons or ()):
        statuses.append(Status.CANCELLED)
    named = [(t.key, t.id, t.status) for t in queries.tasks.find_all(tx, batch, request.ids or [])]
    for _, task_id, status in named:
        if status not in statuses:
            raise ConflictError(f"Task {task_id!r} is {status}, so it cannot be retried.")
    keys = None if request.ids is None else [key for key, _, _ in named]
    last_finish = request.counted.cursor if request.counted else None
    return Selection(batch, statuses, keys, request.labels, request.reasons, last_finish)
