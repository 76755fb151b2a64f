"""Leases, and what lives only as long as one: a takeover's inputs and the live frame."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import ColumnElement, bindparam, delete, exists, insert, select, update

from controller.errors import ConflictError, LeaseLostError
from controller.store import schema
from controller.store.records import among, select_for
from controller.store.schema import LeaseRow, LeaseSignals, TaskRow, frames, inputs, leases
from controller.store.transaction import Transaction, Values

_THESE = among(leases.c.attempt, "attempts")
_BY_ATTEMPT = select(leases).where(_THESE)
_HELD = select(leases.c.attempt).where(_THESE)
_OF_TASK = select(leases).where(leases.c.task == bindparam("task"))
_JOB = select(schema.batches.c.job).where(schema.batches.c.key == bindparam("of_batch"))
_ADD = insert(leases).values(job=_JOB.scalar_subquery())
_RENEW = update(leases).where(_THESE).returning(*select_for(LeaseSignals, leases).selected_columns)
_REMOVE = [delete(table).filter_by(attempt=bindparam("this")) for table in (leases, frames, inputs)]
_VERSIONS = select(leases.c.attempt, leases.c.version).where(schema.LEASE_WAS_SIGNALLED)
_HAS_POD = exists().where(
    schema.attempts.c.key == leases.c.attempt, schema.pods.c.name == schema.attempts.c.pod
)
_LOST = select(leases).where((leases.c.until < bindparam("at")) | ~_HAS_POD.correlate(leases))
# A takeover and a watch each begin with a signal.
_SIGNALLED = select(leases).where(schema.LEASE_WAS_SIGNALLED)
_LAPSED_TAKEOVERS = _SIGNALLED.where(leases.c.taken_over_until < bindparam("now"))
_LAPSED_WATCHES = _SIGNALLED.where(leases.c.watched_until < bindparam("now"))
_FRAME = select(frames.c.sealed).where(frames.c.attempt == bindparam("this"))


def by_attempt(tx: Transaction, keys: Iterable[int]) -> dict[int, LeaseRow]:
    found = tx.all(LeaseRow, _BY_ATTEMPT, {"attempts": list(set(keys))})
    return {lease.attempt: lease for lease in found}


def held_among(tx: Transaction, keys: Iterable[int]) -> set[int]:
    return set(tx.column(_HELD, {"attempts": list(set(keys))}))


def get(tx: Transaction, attempt: int | None) -> LeaseRow | None:
    return None if attempt is None else by_attempt(tx, [attempt]).get(attempt)


def require(tx: Transaction, attempt: int) -> LeaseRow:
    """This is the fencing: an attempt that has lost its lease can write nothing."""
    if lease := get(tx, attempt):
        return lease
    raise LeaseLostError


def of_task(tx: Transaction, task: TaskRow) -> LeaseRow | None:
    return tx.first(LeaseRow, _OF_TASK, {"task": task.key})


def require_running(tx: Transaction, task: TaskRow) -> LeaseRow:
    """The task's lease, for a person who wants its desktop."""
    if lease := of_task(tx, task):
        return lease
    raise ConflictError(f"Task {task.id!r} is not running.")


def overdue_or_without_pod(tx: Transaction, at: float) -> list[LeaseRow]:
    return tx.all(LeaseRow, _LOST, {"at": at})


def with_lapsed_takeover(tx: Transaction) -> list[LeaseRow]:
    return tx.all(LeaseRow, _LAPSED_TAKEOVERS, {"now": tx.now})


def versions(tx: Transaction) -> dict[int, int]:
    """By attempt, of the leases that were ever signalled."""
    return tx.mapping(_VERSIONS)


def add(tx: Transaction, attempt: int, task: TaskRow, **columns: object) -> None:
    copied = {name: getattr(task, name) for name in ("batch", "model", "host", "priority", "pool")}
    own = {"attempt": attempt, "task": task.key, "of_batch": task.batch, "started_at": tx.now}
    tx.run(_ADD, own | copied | columns)


def change(tx: Transaction, changes: Mapping[int, Values]) -> None:
    """Takes the same columns for each attempt."""
    tx.update(leases, [{"attempt": attempt, **columns} for attempt, columns in changes.items()])


def renew(tx: Transaction, keys: list[int], until: float) -> dict[int, LeaseSignals]:
    renewed = tx.all(LeaseSignals, _RENEW, {"attempts": keys, "until": until})
    return {lease.attempt: lease for lease in renewed}


def remove(tx: Transaction, attempt: int) -> None:
    for statement in _REMOVE:
        tx.run(statement, {"this": attempt})


def signal(tx: Transaction, attempt: int, **columns: object) -> None:
    signal_where(tx, leases.c.attempt == attempt, **columns)


def interrupt_batch(tx: Transaction, batch: int) -> int:
    return signal_where(tx, (leases.c.batch == batch) & leases.c.stop.is_(None), stop="interrupt")


def signal_where(tx: Transaction, which: ColumnElement[bool], **columns: object) -> int:
    """Change leases in a way that their pods must be told of. Gives how many."""
    statement = update(leases).where(which).values(version=leases.c.version + 1, **columns)
    changed: list[int] = tx.column(statement.returning(leases.c.attempt))
    tx.topics.update(("attempt", attempt) for attempt in changed)
    return len(changed)


def add_inputs(tx: Transaction, new: Sequence[schema.InputRow]) -> None:
    tx.run_many(insert(inputs), [*map(vars, new)])


def inputs_from(tx: Transaction, attempt: int, index: int) -> list[bytes]:
    query = select(inputs.c.sealed).where(inputs.c.attempt == attempt, inputs.c.index >= index)
    return tx.column(query.order_by(inputs.c.index))


def delete_inputs_before(tx: Transaction, attempt: int, index: int) -> None:
    tx.run(delete(inputs).where(inputs.c.attempt == attempt, inputs.c.index < index))


def frame(tx: Transaction, attempt: int) -> bytes | None:
    return tx.run(_FRAME, {"this": attempt}).scalar()


def put_frame(tx: Transaction, attempt: int, sealed: bytes) -> None:
    tx.upsert(frames, [{"attempt": attempt, "sealed": sealed}], replace=("sealed",))


def end_lapsed_watching(tx: Transaction) -> None:
    for lease in tx.all(LeaseRow, _LAPSED_WATCHES, {"now": tx.now}):
        signal(tx, lease.attempt, watched_until=None)
        tx.run(delete(frames).filter_by(attempt=lease.attempt))
