"""Deletes tasks of one batch, and perhaps the batch, as a request for `bulk_changes`.

Their keys are kept as digests, and their files are released: `retention` deletes those that
nothing else names. A queued task is deleted like a finished one. A running one is refused.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import structlog

from controller.config.task_resources import Rules
from controller.errors import ConflictError
from controller.holds import table
from controller.lifecycle import row_owners
from controller.lifecycle.plans import ROWS_PER_PART, Part, Plan, cut, rows_for
from controller.metrics import catalogue
from controller.store import queries, scopes
from controller.store.queries import deletions, selections
from controller.store.queries.deletions import ChosenTask
from controller.store.queries.selections import Selection
from controller.store.schema import BatchRow, TaskRow
from controller.store.transaction import Transaction
from controller.webhooks import outbox
from deskfleet import saved_screens
from deskfleet.schema.api import Changed
from deskfleet.schema.result import Status

log = structlog.get_logger()

_RUNNING = (Status.RUNNING, Status.WAITING)
_STEPS_PER_ROW = 4
_MOST_NAMED = 10


@dataclass
class Delete:
    """The tasks of a batch that meet every condition that is given. With none, the batch too."""

    batch: BatchRow
    keys: Sequence[int] | None = None
    labels: Mapping[str, str] | None = None
    at_most: int | None = None
    chosen: list[ChosenTask] = field(default_factory=list)
    """What `plan` has found."""

    @property
    def is_whole(self) -> bool:
        return self.keys is None and self.labels is None

    def is_small(self, tx: Transaction) -> bool:
        return (_total(tx, self.batch) if self.keys is None else len(self.keys)) <= ROWS_PER_PART

    def plan(self, tx: Transaction) -> Plan:
        if table.is_restored(tx):
            # The record of a task that is in doubt is all that keeps its row from running twice.
            raise ConflictError(
                "Nothing can be deleted while the fleet is held after a restore. Release it first."
            )
        batch = queries.batches.get(tx, self.batch.key)
        found = selections.find(tx, Selection(batch, list(Status), self.keys, self.labels))
        self.chosen = list(deletions.describe(tx, [task.key for task in found]))
        _refuse_running(batch, [task.id for task in self.chosen if task.status in _RUNNING])
        require_at_most(len(self.chosen), self.at_most)
        return _plan("delete", self.chosen, with_batch=self.is_whole)


@dataclass(frozen=True)
class Expire:
    """The tasks of a batch that ended before `cutoff`, and the batch if it has no others."""

    batch: BatchRow
    cutoff: float

    def is_small(self, tx: Transaction) -> bool:
        return _total(tx, self.batch) <= ROWS_PER_PART

    def plan(self, tx: Transaction) -> Plan:
        batch = queries.batches.get(tx, self.batch.key)
        old = deletions.describe(tx, deletions.ended_before(tx, batch.key, self.cutoff))
        # An unfinished batch's file may be run again, and only its record stops a task with no key.
        chosen = [t for t in old if t.status.is_final and (t.has_key or not batch.is_open)]
        return _plan("expire", chosen, with_batch=len(chosen) == sum(batch.counts.values()))


def require_at_most(count: int, at_most: int | None) -> None:
    if at_most is not None and count > at_most:
        raise ConflictError(
            f"More tasks match now than the {at_most:,} that were counted, so none was deleted."
            " Count them again."
        )


def _total(tx: Transaction, batch: BatchRow) -> int:
    return sum(queries.batches.get(tx, batch.key).counts.values())


def _refuse_running(batch: BatchRow, ids: Sequence[str]) -> None:
    if ids:
        more = f" and {len(ids) - _MOST_NAMED:,} more" if len(ids) > _MOST_NAMED else ""
        raise ConflictError(
            f"Running tasks cannot be deleted, and batch {batch.name!r} is running"
            f" {', '.join(map(repr, ids[:_MOST_NAMED]))}{more}. Cancel them or let them end, then"
            " delete again. On a fleet that was killed, they end once it is started."
        )


def _plan(
    kind: Literal["delete", "expire"], chosen: Sequence[ChosenTask], *, with_batch: bool
) -> Plan:
    parts = list(cut(kind, ((t.key, rows_for(t.chars) + t.steps / _STEPS_PER_ROW) for t in chosen)))
    return Plan(Changed(count=len(chosen)), parts + [Part("delete batch", [])] * with_batch)


def delete_tasks(
    tx: Transaction, rules: Rules, batch: BatchRow, keys: Sequence[int], cause: str
) -> None:
    def read() -> list[TaskRow]:
        found = queries.tasks.by_keys(tx, keys)
        return [task for task in found if task.batch == batch.key and task.status not in _RUNNING]

    row_owners.release(tx, read())
    # The release has ended those that were queued with a key.
    gone, before = read(), queries.batches.get(tx, batch.key)
    deletions.remove_tasks(tx, batch, gone)
    if before.is_open:
        outbox.tasks_finished(tx, before)
    tx.count(catalogue.DELETED_TASKS.key, len(gone), cause=cause)
    _remove_screens(rules.data_dir, batch, [task.id for task in gone])


def delete_batch(tx: Transaction, rules: Rules, batch: BatchRow) -> None:
    if _total(tx, batch) == 0:
        held = queries.holds.on(tx, [scopes.batch(batch.project, batch.key)])
        table.lift(tx, [replace(hold, message="The batch was deleted.") for hold in held])
        deletions.remove_batch(tx, batch)
        _remove_screens(rules.data_dir, batch, None)


def _remove_screens(data_dir: Path | None, batch: BatchRow, ids: Sequence[str] | None) -> None:
    """Before the commit, since nothing would say after a crash that these copies are to go."""
    try:
        if data_dir:
            saved_screens.remove(data_dir, batch.name, ids)
    except OSError as error:
        log.warning("saved screens were not deleted", batch=batch.name, cause=error.strerror)
