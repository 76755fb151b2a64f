"""Live pictures of a desktop, for as long as somebody watches.

They pass through the store, so the viewer and the pod may reach different controllers. They show
what a person types, so each is sealed to the controllers that were asked for it.
"""

from contextlib import suppress
from typing import Any

from sqlalchemy import Row, delete, select, update

from controller.lifecycle import lease_renewal
from controller.store.schema import frames, leases
from controller.store.transaction import Transaction
from deskfleet.encryption import Key, seal

_WATCH_S = 5.0
_KEY = Key()


def latest(tx: Transaction, task: Row[Any]) -> tuple[bytes | None, bool]:
    """The frame, and whether `watch` is due. Most looks then need no write."""
    lease = lease_renewal.require_running(tx, task)
    due = not _is_reader(lease) or lease.watched_until < tx.now + _WATCH_S * 0.7
    if sealed := tx.run(select(frames.c.sealed).where(frames.c.attempt == lease.attempt)).scalar():
        with suppress(LookupError):
            return _KEY.open(sealed), due
    return None, due


def watch(tx: Transaction, task: Row[Any]) -> None:
    lease = lease_renewal.require_running(tx, task)
    this, until = leases.c.attempt == lease.attempt, tx.now + _WATCH_S
    if _is_reader(lease):
        tx.run(update(leases).where(this).values(watched_until=until))
    else:
        # On any signal the pod sends its screen again, changed or not.
        lease_renewal.signal(
            tx, this, watched_until=until, frame_keys=[*_readers(lease), _KEY.public]
        )


def store(tx: Transaction, attempt: int, jpeg: bytes) -> None:
    if readers := _readers(lease_renewal.require_lease(tx, attempt)):
        row = {"attempt": attempt, "sealed": seal(jpeg, readers)}
        tx.upsert(frames, [row], replace=("sealed",))


def expire(tx: Transaction) -> None:
    if lease_renewal.signal(tx, leases.c.watched_until < tx.now, watched_until=None):
        watched = select(leases.c.attempt).where(leases.c.watched_until.is_not(None))
        tx.run(delete(frames).where(frames.c.attempt.not_in(watched)))


def _readers(lease: Row[Any]) -> list[str]:
    return [] if lease.watched_until is None else lease.frame_keys or []


def _is_reader(lease: Row[Any]) -> bool:
    return _KEY.public in _readers(lease)
