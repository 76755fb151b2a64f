"""The file store as a running controller uses it.

Each write is noted in the database first, so that retention finds a file which nothing ever comes
to name. Each failure is either that one file's, which refuses it, or the store's, which holds work.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from controller.errors import (
    FileRefusedError,
    FileStoreError,
    LeaseLostError,
    StoreUnavailableError,
)
from controller.holds.file_store import FileStoreWatch
from controller.store import queries
from controller.store.database import Database
from controller.store.file_store import LONGEST_REQUEST_S, FileStore
from controller.store.group_commit import GroupCommit
from controller.store.schema import LooseFileRow
from controller.store.transaction import Transaction

T = TypeVar("T")
# A pod's file is also spared for as long as its attempt runs.
_SPARE_PODS_S = 2 * LONGEST_REQUEST_S
_SPARE_OTHERS_S = 86400


class StoredFiles:
    def __init__(self, database: Database, store: FileStore, controller: str) -> None:
        self._store = store
        self._note: GroupCommit[tuple[str, int], None] = GroupCommit(
            database, _note_writes, in_background=True
        )
        self.location = store.location
        self.watch = FileStoreWatch(database, store, controller)

    async def put(self, digest: str, content: bytes, attempt: int = 0) -> None:
        # A store that hangs would otherwise have every pod's upload waiting here, in memory.
        self.watch.require_working()
        await self._note((digest, attempt))
        try:
            await self._store.put(digest, content)
        except FileStoreError as error:
            await self.watch.note_failure(str(error), digest, len(content))
            raise

    async def first_part(self, digest: str) -> tuple[int, bytes]:
        return await self._finding_the_fault(lambda: self._store.first_part(digest))

    async def part(self, digest: str, start: int) -> bytes:
        return await self._store.part(digest, start)

    async def delete(self, digest: str) -> None:
        await self._finding_the_fault(lambda: self._store.delete(digest))

    async def _finding_the_fault(self, request: Callable[[], Awaitable[T]]) -> T:
        """A failure is the file's own if it happens again after a probe has passed."""
        try:
            return await request()
        except FileStoreError:
            if not self._store.read_only:
                await self.watch.check()
            if self._store.read_only or self.watch.problem:
                raise
        try:
            return await request()
        except FileStoreError as error:
            await self.watch.check()
            if self.watch.problem or not error.is_lasting:
                raise
            raise FileRefusedError(f"The file store refuses this file: {error.cause}.") from None


def _note_writes(tx: Transaction, writes: Sequence[tuple[str, int]]) -> list[Exception | None]:
    running = queries.leases.held_among(tx, (attempt for _, attempt in writes))
    doomed = queries.files.being_deleted(tx, [digest for digest, _ in writes])
    answers: list[Exception | None] = []
    rows = {}
    for digest, attempt in writes:
        if attempt and attempt not in running:
            answers.append(LeaseLostError())
        elif digest in doomed:
            answers.append(StoreUnavailableError("An old copy is being deleted. Send it again."))
        else:
            until = tx.now + (_SPARE_PODS_S if attempt else _SPARE_OTHERS_S)
            rows[digest, attempt] = LooseFileRow(digest, attempt, until, deleting=False)
            answers.append(None)
    queries.files.put_loose(tx, list(rows.values()))
    return answers
