"""A person watches a desktop, or takes its mouse and keyboard.

Frames and inputs pass through the store, so the viewer and the pod may reach different controllers.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, delete, func, insert, select, update

from controller.errors import ConflictError, InvalidError
from controller.store.tables import events, frames, inputs, leases
from controller.store.transaction import Transaction
from controller.work import approvals, renewals, reports, rows
from deskfleet.actions import Action
from deskfleet.record import Decision, Event, EventKind

_WATCH_S = 5.0
_LAPSE_S = 600.0


def latest_frame(tx: Transaction, task: Row[Any]) -> tuple[bytes | None, bool]:
    """The frame, and whether `watch` is due. Most looks then need no write."""
    lease = _running(tx, task)
    jpeg = tx.run(select(frames.c.jpeg).where(frames.c.attempt == lease.attempt)).scalar()
    return jpeg, (lease.watched_until or 0) < tx.now + _WATCH_S * 0.7


def watch(tx: Transaction, task: Row[Any]) -> None:
    this, until = leases.c.task == task.key, tx.now + _WATCH_S
    if not renewals.signal(tx, this & leases.c.watched_until.is_(None), watched_until=until):
        tx.run(update(leases).where(this).values(watched_until=until))


def store_frame(tx: Transaction, attempt: int, jpeg: bytes) -> None:
    if renewals.require_lease(tx, attempt).watched_until is not None:
        tx.upsert(frames, [{"attempt": attempt, "jpeg": jpeg}], replace=("jpeg",))


def take_over(tx: Transaction, task: Row[Any], by: str) -> None:
    lease = _running(tx, task)
    reports.commit_acted(tx, [lease])
    renewals.signal(tx, leases.c.attempt == lease.attempt, taken_over_until=tx.now + _LAPSE_S)
    if lease.taken_over_until is None:
        _note(tx, lease, f"{by} took over the mouse and keyboard.")
    approvals.show_whether_waiting(tx, lease.attempt)


def send_inputs(tx: Transaction, task: Row[Any], actions: Sequence[Action]) -> None:
    lease = _taken_over(tx, task)
    if any(action.name in ("screenshot", "zoom") for action in actions):
        raise InvalidError("Only the mouse and keyboard take input; ask for a frame to look.")
    tx.run_many(
        insert(inputs),
        [
            {"attempt": lease.attempt, "ordinal": ordinal, "body": action.model_dump_json()}
            for ordinal, action in enumerate(actions, lease.inputs)
        ],
    )
    this = leases.c.attempt == lease.attempt
    renewals.signal(
        tx, this, inputs=lease.inputs + len(actions), taken_over_until=tx.now + _LAPSE_S
    )


def hand_back(tx: Transaction, task: Row[Any], by: str, note: str) -> None:
    lease = _taken_over(tx, task)
    _release(tx, lease, f"{by} handed back. {note}".strip())
    if question := approvals.open_question(tx, lease.attempt):
        approvals.close_question(tx, question, Decision(verdict="handed_back", note=note, by=by))


def expire(tx: Transaction) -> None:
    for lease in tx.all(select(leases).where(leases.c.taken_over_until < tx.now)):
        _release(tx, lease, "The takeover lapsed for lack of input.")
    if renewals.signal(tx, leases.c.watched_until < tx.now, watched_until=None):
        watched = select(leases.c.attempt).where(leases.c.watched_until.is_not(None))
        tx.run(delete(frames).where(frames.c.attempt.not_in(watched)))


def _release(tx: Transaction, lease: Row[Any], account: str) -> None:
    renewals.signal(tx, leases.c.attempt == lease.attempt, taken_over_until=None)
    _note(tx, lease, account)
    approvals.show_whether_waiting(tx, lease.attempt)


def _note(tx: Transaction, lease: Row[Any], text: str) -> None:
    # The pod numbers its events from 0 up, so the controller's go from -1 down.
    lowest = select(func.min(events.c.ordinal)).where(events.c.attempt == lease.attempt)
    ordinal = min(tx.run(lowest).scalar() or 0, 0) - 1
    body = Event(index=ordinal, kind=EventKind.TAKEOVER, text=text).model_dump_json()
    tx.run(
        insert(events), {"attempt": lease.attempt, "ordinal": ordinal, "at": tx.now, "body": body}
    )


def _running(tx: Transaction, task: Row[Any]) -> Row[Any]:
    lease = rows.lease_of(tx, task)
    if lease is None:
        raise ConflictError(f"Task {task.id!r} is not running.")
    return lease


def _taken_over(tx: Transaction, task: Row[Any]) -> Row[Any]:
    lease = _running(tx, task)
    if lease.taken_over_until is None:
        raise ConflictError(f"Task {task.id!r} is not taken over.")
    return lease
