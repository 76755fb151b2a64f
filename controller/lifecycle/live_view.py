"""Live frames of a desktop, for as long as somebody watches.

They pass through the store, so the viewer and the pod may reach different controllers. They show
what a person types, so each is sealed to the controllers that were asked for it.
"""

from contextlib import suppress

from controller.store import queries
from controller.store.schema import LeaseRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.encryption import Key, seal

_WATCH_S = 5.0
_KEY = Key()


def latest(tx: Transaction, task: TaskRow) -> tuple[bytes | None, bool]:
    """The frame, and whether `watch` is due. Most requests then need no write."""
    lease = queries.leases.require_running(tx, task)
    due = _KEY.public not in _readers(lease) or (lease.watched_until or 0) < tx.now + _WATCH_S * 0.7
    if sealed := queries.leases.frame(tx, lease.attempt):
        with suppress(LookupError):
            return _KEY.open(sealed), due
    return None, due


def watch(tx: Transaction, task: TaskRow) -> None:
    lease, until = queries.leases.require_running(tx, task), tx.now + _WATCH_S
    if _KEY.public in _readers(lease):
        queries.leases.change(tx, {lease.attempt: {"watched_until": until}})
    else:
        # On any signal the pod sends a frame again, changed or not.
        readers = [*_readers(lease), _KEY.public]
        queries.leases.signal(tx, lease.attempt, watched_until=until, frame_keys=readers)


def store_frame(tx: Transaction, attempt: int, jpeg: bytes) -> None:
    if readers := _readers(queries.leases.require(tx, attempt)):
        queries.leases.put_frame(tx, attempt, seal(jpeg, readers))


def _readers(lease: LeaseRow) -> list[str]:
    return [] if lease.watched_until is None else lease.frame_keys or []
