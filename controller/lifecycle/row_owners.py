"""Gives each row one task that may run it, whatever batches it comes in.

Every batch has its own task for a row, and `row_keys` names the owner. Another task with that key
copies the owner's result, waits for it, or takes its place. All of that happens in `place`, under
the write lock, so two submitters at once cannot both get a row.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

from controller.jobs import keys
from controller.lifecycle.retry_policy import RUNS, Cause, Earlier, judge_row
from controller.metrics import recording
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.queries.row_keys import Address
from controller.store.queries.tasks import BLANK, NewTask
from controller.store.schema import RowKeyRow, TaskRow, to_datetime
from controller.store.transaction import Transaction
from controller.webhooks import outbox
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Reason, Status
from deskfleet.taskfiles.keys import digest_of

DELETED = "(deleted)"
"""As `duplicate_of`."""
_NOT_WORK = ("id", "row", "row_types", "labels", "priority")
_RESULT = ("status", "reason", "outcome", "produced", "verified", "screenshot", "is_void")
_UNFINISHED = {
    **dict.fromkeys(("reason", "message", "produced", "outcome", "finished_at", "finish")),
    **dict.fromkeys(("duplicate_of", "correction")),
    **dict.fromkeys(("verified", "is_void", "in_doubt"), False),
    "status": Status.QUEUED,
}
_NO_TRIES = {"losses": 0, "repeats": 0, "setbacks": 0}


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


def judge(tx: Transaction, placements: Sequence[Placement]) -> list[Verdict]:
    """Only reads."""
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
    same_work = task.status != Status.FAILED or _is_same_work(task, new)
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
        return None if is_copy and not _progress(own) else own
    return own if not is_copy and _progress(own) > min(_progress(owner), 1) else owner


def _progress(task: TaskRow) -> int:
    """2 if the row is done or being done, 1 if it may be, and 0 if it is not."""
    is_done = task.status in (Status.RUNNING, Status.WAITING, Status.SUCCEEDED)
    return 2 if is_done and not task.is_void else int(task.acted)


def _is_same_work(task: TaskRow, new: NewTask) -> bool:
    if task.spec == new.spec or not task.key:
        return True
    old_spec, new_spec = (json.loads(each.spec) | dict.fromkeys(_NOT_WORK) for each in (task, new))
    return bool(old_spec == new_spec)


def place(
    tx: Transaction, batch: int, placements: Sequence[Placement], *, more_to_come: bool = False
) -> Counter[RowState]:
    """Judges the rows as they stand now, and makes it so."""
    verdicts = judge(tx, placements)
    _rename_keys(tx, verdicts)
    writer = Writer(tx)
    changes = [change for verdict in verdicts for change in writer.changes(batch, verdict)]
    # With no key, a correction is a guess. The row as it was may come back, and may have been done.
    _remember(tx, [old for old, new in changes if old and old.acted and _is_other_row(old, new)])
    saved = _save(tx, changes, open_batch=batch if more_to_come else None)
    new_keys = {task.id: task.key for task in saved if task.batch == batch}
    taken = [
        RowKeyRow(
            *keys.address_of(v.placement.task),
            v.own.key if v.own else new_keys[v.placement.task.id],
            None,
        )
        for v in verdicts
        if takes_key(v)
    ]
    queries.row_keys.put(tx, taken)
    return Counter(verdict.state for verdict in verdicts)


def _is_other_row(old: TaskRow, new: TaskRow) -> bool:
    return new.row_key is None and old.key_digest not in (None, new.key_digest)


def takes_key(verdict: Verdict) -> bool:
    task, own, owner = verdict.placement.task, verdict.own, verdict.owner
    if task.key_digest is None or (own and owner and owner.task.key == own.key):
        return False
    return verdict.state in RUNS or (verdict.is_own and _keeps_identity(verdict))


def _keeps_identity(verdict: Verdict) -> bool:
    """With no key, other cells are another digest, which a task gets only with those cells."""
    return verdict.same_values or verdict.placement.task.row_key is not None


def _rename_keys(tx: Transaction, verdicts: Sequence[Verdict]) -> None:
    """Each digest's owner and duplicates stay together."""
    renamed: dict[Address, tuple[str, str | None]] = {}
    for verdict in verdicts:
        each, owner = verdict.placement, verdict.owner
        if each.unlike:
            apart = digest_of(each.unlike, each.task.id, queries.tasks.last_key(tx))
            renamed[keys.address_of(each.task, each.unlike)] = apart, None
        elif each.alias and owner and owner.task.row_key is None:
            renamed[keys.address_of(each.task, each.alias)] = (
                str(each.task.key_digest),
                each.task.row_key,
            )
    digests = {address.digest for address in renamed}
    rows = {Address(r.digest, r.job, r.host): r for r in queries.row_keys.with_digests(tx, digests)}
    moved = [address for address in renamed if address in rows]
    queries.row_keys.remove(tx, moved)
    queries.row_keys.put(tx, [_renamed(rows[address], *renamed[address]) for address in moved])
    tasks = queries.row_keys.tasks_with(tx, {address.digest for address in moved})
    found = ((task.key, renamed.get(keys.address_of(task))) for task in tasks)
    queries.row_keys.rename(tx, [(key, *new) for key, new in found if new])


def _renamed(row: RowKeyRow, digest: str, text: str | None) -> RowKeyRow:
    kept = row.deleted and replace(keys.Deleted.parse(row.deleted), key_text_digest=digest_of(text))
    return replace(row, digest=digest, deleted=json.dumps(vars(kept)) if kept else None)


Change = tuple[TaskRow | None, TaskRow]


class Writer:
    """Says what a verdict changes. It writes nothing."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._blank = replace(BLANK, created_at=tx.wall, queued_at=tx.now)
        self._batch_name = cache(lambda key: queries.batches.get(tx, key).name)

    def name_of(self, task: TaskRow) -> str:
        return f"{self._batch_name(task.batch)}/{task.id}" if task.key else DELETED

    def changes(self, batch: int, verdict: Verdict) -> Iterator[Change]:
        own, earlier, row = verdict.own, verdict.earlier, verdict.placement.task
        if own:
            row = row._replace(id=own.id)
        start = own or _with(self._blank, {"batch": batch})
        if own and verdict.is_own and not self._restarts(verdict):
            new = _kept(own, row, verdict)
        elif verdict.state in RUNS:
            new = self._queued(_with(start, row._asdict()), verdict)
            owner = verdict.owner.task if verdict.owner else None
            if owner and owner.status == Status.QUEUED and owner.key != new.key:
                yield owner, self._moved(owner, new)
        else:
            assert earlier
            new = self._duplicate(_with(start, row._asdict()), earlier, verdict.state)
        if new != own:
            yield own, new

    def _restarts(self, verdict: Verdict) -> bool:
        """A task that has acted keeps its values and version, until it has ended."""
        is_under_way = verdict.state == RowState.QUEUED and verdict.own and verdict.own.acted
        return verdict.state in RUNS and not is_under_way

    def _queued(self, task: TaskRow, verdict: Verdict) -> TaskRow:
        tx, earlier = self._tx, verdict.earlier
        if verdict.is_own and verdict.state == RowState.QUEUED:
            return task
        task = _with(task, _UNFINISHED | _NO_TRIES | {"queued_at": tx.now})
        if earlier is None or not earlier.acted:
            return task
        if earlier.status == Status.QUEUED:
            return replace(task, acted=True, in_doubt=earlier.in_doubt, queued_at=earlier.queued_at)
        wait_s = task.lookup_wait_s or 0
        left_s = min(wait_s, max(0, wait_s - (tx.wall - (earlier.finished_at or tx.wall))))
        in_doubt = verdict.placement.cause != "confirm"
        return replace(task, acted=True, in_doubt=in_doubt, queued_at=tx.now + left_s)

    def _moved(self, task: TaskRow, to: TaskRow) -> TaskRow:
        task, name = replace(task, key_digest=to.key_digest, row_key=to.row_key), self._new_name(to)
        if keys.same_values(task.value_digests, to.value_digests):
            return replace(task, duplicate_of=name, message=None)
        return withdrawn(self._tx, task, f"Its row has moved to {name}, with other values.")

    def _new_name(self, task: TaskRow) -> str:
        return f"{self._batch_name(task.batch)}/{task.id}"

    def _duplicate(self, task: TaskRow, owner: TaskRow, state: RowState) -> TaskRow:
        name = (owner.status.is_final and owner.duplicate_of) or self.name_of(owner)
        new = _with(task, _UNFINISHED)
        if state == RowState.RUNNING:
            return replace(new, duplicate_of=name)
        if state == RowState.CONFLICT:
            said, ended = f"Its row {conflict(owner, name)}", task.finished_at or self._tx.wall
            new = replace(new, status=Status.FAILED, reason=Reason.CONFLICT, finished_at=ended)
        else:
            said = f"It did not run again: it {history(owner, name)}. {owner.message or ''}".strip()
            new = replace(
                new,
                **{column: getattr(owner, column) for column in _RESULT},
                duplicate_of=name,
                acted=owner.acted or task.acted,
                # So that old results never look new.
                started_at=owner.started_at,
                finished_at=owner.finished_at,
            )
        is_news = (new.status, new.reason, new.finished_at) != (
            task.status,
            task.reason,
            task.finished_at,
        )
        return replace(new, message=said, finish=None if is_news else task.finish)


def _with(task: TaskRow, columns: Mapping[str, Any]) -> TaskRow:
    """As `replace`, at a fraction of its cost for so many fields."""
    return TaskRow(**(vars(task) | dict(columns)))


def _kept(own: TaskRow, row: NewTask, verdict: Verdict) -> TaskRow:
    """A task that stands for its row and does not start afresh. A retry takes the newest values."""
    task = own
    if row.key_digest and _keeps_identity(verdict):
        task = replace(task, job=row.job, key_digest=row.key_digest, row_key=row.row_key)
    if verdict.same_values and own.value_digests is None:
        task = replace(task, value_digests=row.value_digests)
    if verdict.state not in (RowState.FAILED, RowState.UNCONFIRMED):
        return task
    if verdict.same_values and _is_same_work(own, row):
        return replace(task, correction=None)
    return replace(task, correction=json.dumps(row), lookup_wait_s=row.lookup_wait_s)


def history(task: TaskRow, name: str) -> str:
    """What became of it, to follow "it"."""
    where = "in a task that is no longer kept" if name == DELETED else f"as {name}"
    if not task.status.is_final:
        has_started = task.status != Status.QUEUED or task.acted
        return f"{'is being done' if has_started else 'is queued'} {where}"
    how = {
        Status.SUCCEEDED: "was rehearsed" if task.is_void else "was done",
        Status.CANCELLED: "was cancelled",
    }.get(task.status, f"ended with {task.outcome or task.reason}")
    return f"{how} on {to_datetime(task.finished_at or 0):%Y-%m-%d at %H:%M} UTC {where}"


def conflict(owner: TaskRow, name: str) -> str:
    return (
        f"{history(owner, name)}, with other values, so it does not run. Change the entry by hand,"
        " or put the old values back."
    )


def withdrawn(tx: Transaction, task: TaskRow, message: str) -> TaskRow:
    """Unlike one that a person has cancelled, it runs if its row is submitted again."""
    return replace(cancelled(tx, task, message), is_void=True)


def cancelled(tx: Transaction, task: TaskRow, message: str) -> TaskRow:
    ended = replace(task, status=Status.CANCELLED, reason=Reason.CANCELLED, message=message)
    return replace(ended, finished_at=tx.wall, finish=None, duplicate_of=None, in_doubt=False)


def end_queued(tx: Transaction, changes: Sequence[Change], open_batch: int | None = None) -> None:
    share_results(tx, _save(tx, changes, open_batch=open_batch))


def _save(tx: Transaction, changes: Sequence[Change], open_batch: int | None) -> list[TaskRow]:
    ending = [new for _, new in changes if new.status.is_final and new.finish is None]
    before = [*map(partial(queries.batches.get, tx), {task.batch for task in ending})]
    saved = queries.tasks.save(tx, changes)
    # A conflict has got nobody's result, and is counted among the submitted rows.
    conflicts = sum(task.reason == Reason.CONFLICT and not task.duplicate_of for task in ending)
    copies = sum(task.duplicate_of is not None for task in ending)
    recording.duplicates_finished(tx, copies)
    recording.queued_tasks_cancelled(tx, len(ending) - copies - conflicts)
    for batch in before:
        outbox.tasks_finished(tx, batch, more_to_come=batch.key == open_batch)
    tx.topics.add(DEMAND)
    return saved


def share_results(tx: Transaction, ended: Sequence[TaskRow]) -> None:
    """Gives the tasks that waited for these their results."""
    addresses = {keys.address_of(task) for task in ended if task.key_digest}
    waiting = queries.row_keys.waiting_tasks(tx, {each.digest for each in addresses})
    by_batch: dict[int, list[Placement]] = {}
    for task in waiting:
        if keys.address_of(task) in addresses:
            by_batch.setdefault(task.batch, []).append(Placement.of(task, "follow"))
    for batch, placements in by_batch.items():
        place(tx, batch, placements)


def owns_its_row(tx: Transaction, task: TaskRow) -> bool:
    """The last guard before a claim. One that does not is placed anew."""
    if task.key_digest is None:
        return True
    address = keys.address_of(task)
    rows = queries.row_keys.with_digests(tx, [address.digest])
    if RowKeyRow(*address, task.key, None) in rows and task.duplicate_of is None:
        return True
    place(tx, task.batch, [Placement.of(task, "follow")])
    return False


def release(tx: Transaction, tasks: Sequence[TaskRow]) -> None:
    """For tasks that are about to be deleted: keeps what stops their rows from running again."""
    keyed = [task for task in tasks if task.key_digest]
    queued = [task for task in keyed if task.status == Status.QUEUED]
    end_queued(tx, [(task, withdrawn(tx, task, "It was deleted.")) for task in queued])
    _remember(tx, keyed)


def _remember(tx: Transaction, tasks: Sequence[TaskRow]) -> None:
    """Those of them that own their keys give them up."""
    owners = keys.owners(tx, {keys.address_of(task) for task in tasks})
    going = {task.key for task in tasks}
    kept, dropped = [], []
    for address, owner in owners.items():
        task = owner.task
        if task.key not in going:
            continue
        was_refused = task.status == Status.CANCELLED or task.reason == Reason.DENIED
        if _progress(task) or (was_refused and not task.is_void):
            kept.append(RowKeyRow(*address, None, json.dumps(vars(keys.Deleted.of(task)))))
        else:
            dropped.append(address)
    queries.row_keys.put(tx, kept)
    queries.row_keys.remove(tx, dropped)
