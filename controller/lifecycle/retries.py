"""An owner's request to run failed tasks again."""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.errors import ConflictError
from controller.lifecycle import row_owners
from controller.lifecycle.plans import ROWS_PER_PART, Plan, cut, rows_for
from controller.lifecycle.retry_policy import UNDONE
from controller.lifecycle.row_verdicts import Placement
from controller.store import queries
from controller.store.queries import selections
from controller.store.queries.selections import Selection
from controller.store.schema import BatchRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import Changed, RetryPreview, RetryRequest
from deskfleet.schema.result import Reason, Status


def preview_retry(tx: Transaction, batch: BatchRow, request: RetryRequest) -> RetryPreview:
    return _preview(tx, _selection(tx, batch, request), request)


@dataclass(frozen=True)
class Retry:
    """A request for `bulk_changes`."""

    batch: int
    request: RetryRequest

    def is_small(self, tx: Transaction) -> bool:
        if self.request.ids is not None:
            return len(self.request.ids) <= ROWS_PER_PART
        batch = queries.batches.get(tx, self.batch)
        return batch.failed + batch.cancelled <= ROWS_PER_PART

    def plan(self, tx: Transaction) -> Plan:
        request = self.request
        chosen = _selection(tx, queries.batches.get(tx, self.batch), request)
        found = _preview(tx, chosen, request)
        # Up to a cursor, tasks can only leave the selection: the same count is the same tasks.
        if request.counted and found.count != request.counted.count:
            raise ConflictError(
                f"These are no longer the {request.counted.count:,} tasks that were counted, so"
                " none was queued. Count them again."
            )
        items = (
            ((task.key, task.acted and request.include_acted), rows_for(task.chars))
            for task in selections.find(tx, chosen)
            if request.include_acted or not task.needs_a_person
        )
        changed = Changed(count=found.count, skipped_acted=found.skipped_acted)
        return Plan(changed, list(cut("retry", items)))


def requeue(tx: Transaction, batch: int, items: Sequence[tuple[int, bool]]) -> None:
    """Each task comes with whether a person has allowed for its having acted."""
    confirmed = dict(items)
    placements = [
        Placement.of(task, "confirm" if confirmed[task.key] else "retry")
        for task in queries.tasks.by_keys(tx, confirmed)
        if task.status in UNDONE or task.is_void
    ]
    row_owners.place(tx, batch, placements)


def _preview(tx: Transaction, chosen: Selection, request: RetryRequest) -> RetryPreview:
    by_need = selections.count_by_need_of_a_person(tx, chosen)
    skipped = 0 if request.include_acted else by_need[True]
    count = by_need.total() - skipped
    return RetryPreview(count=count, skipped_acted=skipped, cursor=chosen.batch.finishes)


def _selection(tx: Transaction, batch: BatchRow, request: RetryRequest) -> Selection:
    is_named = request.ids is not None or Reason.CANCELLED in (request.reasons or ())
    statuses = UNDONE if is_named else [Status.FAILED]
    named = []
    for task in queries.tasks.find_all(tx, batch, request.ids or []):
        # A row that had acted before it was rehearsed runs only once it is confirmed.
        if task.status not in statuses and not (task.is_void and task.acted):
            raise ConflictError(f"Task {task.id!r} is {task.status}, so it cannot be retried.")
        named.append(task.key)
    return Selection(
        batch,
        list(Status) if named else statuses,
        keys=None if request.ids is None else named,
        labels=request.labels,
        reasons=request.reasons,
        outcomes=request.outcomes,
        last_finish=request.counted.cursor if request.counted else None,
        with_withdrawn=request.ids is not None,
    )
