"""Finds the task that stands for each row so far, and judges the row against it. It only reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from controller.jobs import keys
from controller.jobs.corrections import as_corrected, newest
from controller.lifecycle.retry_policy import RUNS, Cause, Earlier, judge_row
from controller.store import queries
from controller.store.queries.row_keys import Address
from controller.store.queries.tasks import NewTask
from controller.store.schema import TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.hosts import site_of
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Reason, Status

MOVED = "Its row has moved to "
"""A task is recognised by this start of its message, so it is stored data."""
_NOT_WORK = ("id", "row", "row_types", "labels", "priority")


class Placement(NamedTuple):
    """A row to place in a batch. The order of its fields is stored data, as for `NewTask`."""

    task: NewTask
    cause: Cause = "submit"
    own: int | None = None
    """The task that the batch has for it."""
    same_as_own: bool | None = None
    """Whether it has that task's values, where their digests cannot tell."""
    former: Address | None = None
    """Where the row was known by its cells, before its job had this key or this name. Or where it
    was known on another machine."""
    unlike: Address | None = None
    """Where other work has the same cells. That is moved to an address of its own."""

    @classmethod
    def of(cls, task: TaskRow, cause: Cause) -> "Placement":
        return cls(newest(task), cause, task.key)

    @classmethod
    def parse(cls, stored: Sequence[Any]) -> "Placement":
        task, cause, own, same, former, unlike = stored
        addresses = (each and Address(*each) for each in (former, unlike))
        return cls(NewTask(*task), cause, own, same, *addresses)

    @property
    def address(self) -> Address | None:
        return keys.address_of(self.task) if self.task.key_digest else None


@dataclass(slots=True)
class RowVerdict:
    placement: Placement
    state: RowState
    own: TaskRow | None
    earlier: TaskRow | None
    """What the row was judged against: its own task, or that of another batch."""
    owner: keys.Owner | None
    same_values: bool

    @property
    def is_own(self) -> bool:
        return self.own is not None and self.earlier is self.own

    @property
    def is_by_former_address(self) -> bool:
        return self.owner is not None and self.owner.address != self.placement.address

    @property
    def other_site(self) -> str | None:
        """That of the earlier task, if the row has come from there."""
        site = self.owner.address.host if self.owner else None
        return None if site == site_of(self.placement.task.host) else site

    @property
    def keeps_identity(self) -> bool:
        """With no key, other cells are another digest, which a task gets only with those cells."""
        return self.same_values or self.placement.task.row_key is not None

    @property
    def corrects_a_failure(self) -> bool:
        """It brings newer values than another batch's task has, which has ended undone."""
        if self.is_own or self.state not in (RowState.FAILED, RowState.UNCONFIRMED):
            return False
        assert self.earlier
        values = newest(self.earlier).value_digests, self.placement.task.value_digests
        return self.placement.cause == "submit" and not keys.same_values(*values)

    @property
    def takes_key(self) -> bool:
        is_owner = self.own and self.owner and self.owner.task.key == self.own.key
        if self.placement.address is None or (is_owner and not self.is_by_former_address):
            return False
        if self.state in RUNS or self.corrects_a_failure:
            return True
        if self.is_own:
            return self.keeps_identity
        return self.is_by_former_address and self.state not in (RowState.RUNNING, RowState.CONFLICT)


def judge(tx: Transaction, placements: Sequence[Placement]) -> list[RowVerdict]:
    owns = queries.tasks.by_keys(tx, (each.own for each in placements if each.own))
    by_key = {task.key: task for task in owns}
    owners = keys.owners(tx, {address for each in placements for address in _addresses(each)})
    verdicts = []
    for given in placements:
        own = by_key.get(given.own or 0)
        known = filter(None, map(owners.get, _addresses(given)))
        owner = min(known, key=lambda each: has_moved(each.task), default=None)
        earlier = _earlier(own, owner.task if owner else None)
        each = _as_corrected(tx, given, earlier) if earlier and earlier.by_hand else given
        same = earlier is None or _has_same_values(each, earlier, is_own=earlier is own)
        seen = _compared(earlier, each, same_values=same) if earlier else None
        state = judge_row(each.cause, seen, can_look_up=each.task.lookup_wait_s is not None)
        verdicts.append(RowVerdict(each, state, own, earlier, owner, same))
    return verdicts


def has_moved(task: TaskRow) -> bool:
    """Another task has taken its row, and knows what became of it."""
    return (task.message or "").startswith(MOVED)


def _as_corrected(tx: Transaction, row: Placement, earlier: TaskRow) -> Placement:
    if row.cause != "submit" and row.own == earlier.key:
        return row
    task = as_corrected(tx, row.task, earlier)
    return row if task is row.task else row._replace(task=task, same_as_own=None)


def _has_same_values(row: Placement, earlier: TaskRow, *, is_own: bool) -> bool:
    if is_own and row.same_as_own is not None:
        return row.same_as_own
    # A retry must not bring back values that a later file has corrected.
    other = newest(earlier) if row.cause in ("retry", "confirm") and not is_own else earlier
    return keys.same_values(other.value_digests, row.task.value_digests)


def _compared(task: TaskRow, row: Placement, *, same_values: bool) -> Earlier:
    same_work = task.status != Status.FAILED or is_same_work(task, row.task)
    ending = task.status, task.reason, task.acted, task.is_void
    return Earlier(*ending, same_values, same_work, is_own=task.key == row.own)


def _addresses(row: Placement) -> list[Address]:
    return [each for each in (row.address, row.former) if each and each != row.unlike]


class Progress(IntEnum):
    NONE = 0
    PERHAPS = 1
    DONE = 2
    """Or being done."""


def progress(task: TaskRow) -> Progress:
    if task.status in (Status.RUNNING, Status.WAITING, Status.SUCCEEDED) and not task.is_void:
        return Progress.DONE
    return Progress.PERHAPS if task.acted else Progress.NONE


def _earlier(own: TaskRow | None, owner: TaskRow | None) -> TaskRow | None:
    """Mostly the owner. But a task from before its job had keys may know more than that does."""
    if own is None:
        return owner
    if owner and owner.key == own.key:
        return own
    is_copy = own.duplicate_of is not None or own.reason == Reason.CONFLICT
    if owner is None:
        return None if is_copy and progress(own) == Progress.NONE else own
    # With no key it may stand for other cells, and must not be given up while they are in doubt.
    is_busy = own.acted and not own.status.is_final and own.key_digest != owner.key_digest
    knows_more = is_busy or progress(own) == Progress.DONE or progress(own) > progress(owner)
    return own if knows_more and not is_copy else owner


def is_same_work(task: TaskRow, new: NewTask) -> bool:
    if task.spec == new.spec or not task.key:
        return True
    old_spec, new_spec = (json.loads(each.spec) | dict.fromkeys(_NOT_WORK) for each in (task, new))
    return bool(old_spec == new_spec)
