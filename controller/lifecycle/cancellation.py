"""Cancels or interrupts tasks. A queued task ends at once; a running one's pod is told to stop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from controller.errors import ConflictError
from controller.lifecycle import row_owners
from controller.lifecycle.plans import ROWS_PER_PART, Plan, cut, rows_for
from controller.lifecycle.row_changes import called_off
from controller.store import queries
from controller.store.queries import selections
from controller.store.queries.selections import Selection
from controller.store.schema import BatchRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import CancelRequest, Changed
from deskfleet.schema.result import Status


def preview_cancel(tx: Transaction, batch: BatchRow, request: CancelRequest) -> Changed:
    chosen = _selection(tx, batch, request)
    return Changed(count=selections.count_by_need_of_a_person(tx, chosen).total())


@dataclass(frozen=True)
class Cancel:
    """A request for `bulk_changes`."""

    batch: int
    request: CancelRequest

    def is_small(self, tx: Transaction) -> bool:
        if self.request.ids is not None:
            return len(self.request.ids) <= ROWS_PER_PART
        batch = queries.batches.get(tx, self.batch)
        return batch.queued + batch.running + batch.waiting <= ROWS_PER_PART

    def plan(self, tx: Transaction) -> Plan:
        batch, at_most = queries.batches.get(tx, self.batch), self.request.at_most
        found = selections.find(tx, _selection(tx, batch, self.request))
        # Each webhook gets a message about each task.
        copies = 1 + len(queries.webhooks.of_project(tx, batch.project)) / 2
        parts = list(cut("cancel", ((task.key, rows_for(task.chars) * copies) for task in found)))
        keys = {key for part in parts for key in part.items}
        if at_most is not None and len(keys) > at_most:
            raise ConflictError(
                f"More tasks match now than the {at_most:,} that were counted, so none was"
                " cancelled. Count them again."
            )
        stop = partial(selections.stop_running, batch=batch.key, keys=keys, stop="cancel")
        return Plan(Changed(count=len(keys)), parts, accept=stop)


def cancel_queued(tx: Transaction, keys: Sequence[int]) -> None:
    said = "It was cancelled while it was queued."
    queued = [task for task in queries.tasks.by_keys(tx, keys) if task.status == Status.QUEUED]
    row_owners.end_queued(tx, [(task, called_off(tx, task, said)) for task in queued])


def interrupt(tx: Transaction, batch: BatchRow) -> Changed:
    return Changed(count=queries.leases.interrupt_batch(tx, batch.key))


def _selection(tx: Transaction, batch: BatchRow, request: CancelRequest) -> Selection:
    statuses = [each for each in Status if not each.is_final and request.status in (None, each)]
    keys = [task.key for task in queries.tasks.find_all(tx, batch, request.ids or [])]
    return Selection(batch, statuses, None if request.ids is None else keys, request.labels)
