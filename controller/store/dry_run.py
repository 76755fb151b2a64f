"""Chores that seldom find anything to write. They look without the write lock."""

from collections.abc import Sequence
from typing import ParamSpec, TypeVar

from sqlalchemy import Executable

from controller.store.database import Database, Work
from controller.store.runners import StatementReply
from controller.store.transaction import Bound, Transaction, Values
from deskfleet.errors import DeskfleetError

P = ParamSpec("P")
T = TypeVar("T")


class _WouldWriteError(DeskfleetError):
    """A dry run has come to its first change."""


class _DryRun(Transaction):
    def run(self, statement: Executable, values: Bound = None) -> StatementReply:
        if not statement.is_select:
            raise _WouldWriteError
        return super().run(statement, values)

    def run_many(self, statement: Executable, rows: Sequence[Values]) -> None:
        if rows:
            raise _WouldWriteError


async def write_if_needed(
    database: Database, work: Work[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Runs the work as a read. If it comes to change anything, it starts again as a write.

    So the work must have no effect outside its transaction, and should look before it updates.
    """

    def look(tx: Transaction) -> list[T]:
        dry = _DryRun(tx.runner, tx.wall, lambda: tx.clock)
        try:
            value = work(dry, *args, **kwargs)
            dry.flush_sums()
        except _WouldWriteError:
            return []
        return [] if dry.topics or dry.on_commit else [value]

    looked = await database.read(look)
    return looked[0] if looked else await database.write(work, *args, **kwargs)
