"""Gives each row one task that may run it, whatever batches it comes in.

Every batch has its own task for a row, and `row_keys` names the owner. Another task with that key
copies the owner's result, waits for it, or takes its place. All of that happens in `place`, under
the write lock, so two submitters at once cannot both get a row.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from controller.jobs import keys
from controller.lifecycle.row_changes import Change, TaskChanges, withdrawn
from controller.lifecycle.row_verdicts import Placement, Verdict, judge, progress
from controller.metrics import recording
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.queries.row_keys import Address
from controller.store.schema import RowKeyRow, TaskRow
from controller.store.transaction import Transaction
from controller.webhooks import outbox
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Reason, Status
from deskfleet.taskfiles.keys import digest_of


def place(
    tx: Transaction, batch: int, placements: Sequence[Placement], *, more_to_come: bool = False
) -> Counter[RowState]:
    """Judges the rows as they stand now, and makes it so."""
    verdicts = judge(tx, placements)
    _rename_keys(tx, verdicts)
    made = TaskChanges(tx)
    changes = [change for verdict in verdicts for change in made.of(batch, verdict)]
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
        if v.takes_key
    ]
    queries.row_keys.put(tx, taken)
    return Counter(verdict.state for verdict in verdicts)


def _is_other_row(old: TaskRow, new: TaskRow) -> bool:
    return new.row_key is None and old.key_digest not in (None, new.key_digest)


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
        if progress(task) or (was_refused and not task.is_void):
            kept.append(RowKeyRow(*address, None, json.dumps(vars(keys.Deleted.of(task)))))
        else:
            dropped.append(address)
    queries.row_keys.put(tx, kept)
    queries.row_keys.remove(tx, dropped)
