"""Finds the task that stands for each row so far, and judges the row against it. It only reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controller.jobs import keys
from controller.lifecycle.retry_policy import RUNS, Cause, Earlier, judge_row
from controller.store import queries
from controller.store.queries.row_keys import Address
from controller.store.queries.tasks import NewTask
from controller.store.schema import TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Reason, Status

_NOT_WORK = ("id", "row", "row_types", "labels", "priority")


class Placement(NamedTuple):
    """A row to place in a batch. The order of its fields is stored data, as for `NewTask`."""

    task: NewTask
    cause: Cause = "submit"
    own: int | None = None
    """The task that the batch has for it."""
    same_as_own: bool | None = None
    """Whether it has that task's values, where their digests cannot tell."""
    alias: str | None = None
    """The digest that the row had before its job got a key."""
    unlike: str | None = None
    """A digest that it shares with other work, which then gets a new one."""

    @classmethod
    def of(cls, task: TaskRow, cause: Cause) -> "Placement":
        corrected = task.correction and NewTask(*json.loads(task.correction))
        return cls(corrected or NewTask.of(task), cause, task.key)


@dataclass(slots=True)
class Verdict:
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
    def keeps_identity(self) -> bool:
        """With no key, other cells are another digest, which a task gets only with those cells."""
        return self.same_values or self.placement.task.row_key is not None

    @property
    def takes_key(self) -> bool:
        is_owner = self.own and self.owner and self.owner.task.key == self.own.key
        if self.placement.task.key_digest is None or is_owner:
            return False
        return self.state in RUNS or (self.is_own and self.keeps_identity)


def judge(tx: Transaction, placements: Sequence[Placement]) -> list[Verdict]:
    owns = queries.tasks.by_keys(tx, (each.own for each in placements if each.own))
    by_key = {task.key: task for task in owns}
    owners = keys.owners(tx, {address for each in placements for address in _addresses(each)})
    verdicts = []
    for each in placements:
        own = by_key.get(each.own or 0)
        owner = next(filter(None, map(owners.get, _addresses(each))), None)
        earlier = _earlier(own, owner.task if owner else None)
        same = not earlier or keys.same_values(earlier.value_digests, each.task.value_digests)
        if earlier is own and each.same_as_own is not None:
            same = each.same_as_own
        seen = _compared(earlier, each.task, same_values=same) if earlier else None
        state = judge_row(each.cause, seen, can_look_up=each.task.lookup_wait_s is not None)
        verdicts.append(Verdict(each, state, own, earlier, owner, same))
    return verdicts


def _compared(task: TaskRow, new: NewTask, *, same_values: bool) -> Earlier:
    same_work = task.status != Status.FAILED or is_same_work(task, new)
    return Earlier(task.status, task.reason, task.acted, task.is_void, same_values, same_work)


def _addresses(placement: Placement) -> list[Address]:
    digests = placement.task.key_digest, placement.alias
    return [keys.address_of(placement.task, d) for d in digests if d and d != placement.unlike]


def _earlier(own: TaskRow | None, owner: TaskRow | None) -> TaskRow | None:
    """Mostly the owner. But a task from before its job had keys may know more than that does."""
    if own is None:
        return owner
    if owner and owner.key == own.key:
        return own
    is_copy = own.duplicate_of is not None or own.reason == Reason.CONFLICT
    if owner is None:
        return None if is_copy and not progress(own) else own
    return own if not is_copy and progress(own) > min(progress(owner), 1) else owner


def progress(task: TaskRow) -> int:
    """2 if the row is done or being done, 1 if it may be, and 0 if it is not."""
    is_done = task.status in (Status.RUNNING, Status.WAITING, Status.SUCCEEDED)
    return 2 if is_done and not task.is_void else int(task.acted)


def is_same_work(task: TaskRow, new: NewTask) -> bool:
    if task.spec == new.spec or not task.key:
        return True
    old_spec, new_spec = (json.loads(each.spec) | dict.fromkeys(_NOT_WORK) for each in (task, new))
    return bool(old_spec == new_spec)
