"""Live frames of a desktop, for as long as somebody watches.

A frame stays in memory if it came to the only controller that is asked for it. Otherwise it passes
through the store, so the viewer and the pod may reach different controllers. Frames show what a
person types, so one that is stored is sealed to the controllers that were asked for it.
"""

from contextlib import suppress
from typing import NamedTuple

from controller.store import queries
from controller.store.database import Database
from controller.store.schema import LeaseRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.encryption import Key, seal

_WATCH_S = 5.0


class _FrameInMemory(NamedTuple):
    jpeg: bytes
    replaces: bytes | None
    """What the store held when it came. Anything else there has come since, by another way."""


class LiveView:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._key = Key()
        self._frames: dict[int, _FrameInMemory] = {}

    def latest(self, tx: Transaction, task: TaskRow) -> tuple[bytes | None, bool]:
        """The frame, and whether `watch` is due. Most requests then need no write."""
        lease = queries.leases.require_running(tx, task)
        if self._key.public not in _readers(lease):
            return None, True
        due = (lease.watched_until or 0) < tx.now + _WATCH_S * 0.7
        sealed = queries.leases.frame(tx, lease.attempt)
        if (frame := self._frames.get(lease.attempt)) and frame.replaces == sealed:
            return frame.jpeg, due
        with suppress(LookupError):
            return sealed and self._key.open(sealed), due
        return None, due

    def watch(self, tx: Transaction, task: TaskRow) -> None:
        lease, until = queries.leases.require_running(tx, task), tx.now + _WATCH_S
        if self._key.public in _readers(lease):
            queries.leases.change(tx, {lease.attempt: {"watched_until": until}})
        else:
            self._frames.pop(lease.attempt, None)
            # On any signal the pod sends a frame again, changed or not.
            readers = [*_readers(lease), self._key.public]
            queries.leases.signal(tx, lease.attempt, watched_until=until, frame_keys=readers)

    async def put(self, attempt: int, jpeg: bytes) -> None:
        def look(tx: Transaction) -> tuple[list[str], bytes | None]:
            return _readers(queries.leases.require(tx, attempt)), queries.leases.frame(tx, attempt)

        readers, stored = await self._database.read(look)
        if readers == [self._key.public]:
            self._frames[attempt] = _FrameInMemory(jpeg, stored)
        elif readers:
            await self._database.write(_store, attempt, seal(jpeg, readers))

    async def forget_unwatched(self) -> None:
        """The background job."""
        if attempts := list(self._frames):
            leases = await self._database.read(queries.leases.by_attempt, attempts)
            for attempt in attempts:
                if attempt not in leases or not _readers(leases[attempt]):
                    self._frames.pop(attempt, None)


def _store(tx: Transaction, attempt: int, sealed: bytes) -> None:
    if _readers(queries.leases.require(tx, attempt)):
        queries.leases.put_frame(tx, attempt, sealed)


def _readers(lease: LeaseRow) -> list[str]:
    return [] if lease.watched_until is None else lease.frame_keys or []
