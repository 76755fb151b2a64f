"""Runs transactions on SQLite or PostgreSQL.

The whole fleet shares one write lock: SQLite's own, or an advisory lock on PostgreSQL. So a write
function may read, decide in Python and write, with no race to think about, and both databases
behave alike. Throughput comes from doing many pods' work in one transaction (see `group_commit`).
Reads run beside writes, each on one snapshot. Behind a pooler nothing outlives a transaction.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError

from controller.errors import ConflictError, StoreUnavailableError
from controller.store import file_permissions
from controller.store.clock import FleetClock, Reading, ask_for_last_reading
from controller.store.commit_queue import CommitQueue
from controller.store.notifications import Notifier
from controller.store.postgres_runner import PostgresRunner, set_up
from controller.store.runners import SqliteRunner, StatementRunner
from controller.store.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate[Transaction, P], T]

DriverError = DBAPIError
# PostgreSQL reports some disk failures as internal errors.
_SERVER_FAULTS = (OperationalError, InterfaceError, InternalError)
_READERS = 4
_WAIT_FOR_LOCK_S = 30
_WAIT_FOR_READERS_MS = 250
_QUICK_REWRITE_BYTES = 100 * 2**20
_TURN_S = 0.04
# Another process that waits for SQLite's lock is in no queue: it only tries now and then.
_BETWEEN_TURNS_S = 0.01
# A frozen controller or a cut network must not keep the write lock from the others. The limit is
# set in each transaction, since a pooler refuses start-up options and shares its sessions.
_START = (
    "SELECT extract(epoch FROM clock_timestamp())::float8,"
    " set_config('idle_in_transaction_session_timeout', '10s', true)"
)
_START_READING = text(_START)
_TAKE_WRITE_LOCK = text(f"{_START} FROM pg_advisory_xact_lock(7301)")
# PostgreSQL would plan a statement anew for each list of keys, which takes longer than running it.
# A plan that was made while a table was small must not go on reading all of it. A scan that cannot
# be avoided then counts as so costly that the server would compile it.
_PLAN_ONCE = text(
    "SELECT set_config('plan_cache_mode', 'force_generic_plan', true),"
    " set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
)
_BEGIN_SQLITE_READ, _BEGIN_SQLITE_WRITE = text("BEGIN"), text("BEGIN IMMEDIATE")
_POSTGRES_OPTIONS = {
    # On a database made under the C locale, the driver would otherwise give bytes for text.
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}


def cause_of(error: BaseException) -> str:
    """The driver's own words, without the statement and its values."""
    return str(error.orig if isinstance(error, DriverError) else error).partition("\n")[0]


def unavailable(error: DriverError) -> StoreUnavailableError:
    return StoreUnavailableError(f"The database cannot be used: {cause_of(error)}")


def port_of(url: str) -> int | None:
    return make_url(url).port


class Database:
    def __init__(
        self, url: str, clock: FleetClock | None = None, *, read_only: bool = False
    ) -> None:
        self.url = make_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.file = Path(self.url.database or "")
        """Only on SQLite."""
        self.read_only = read_only
        self.engine = (
            _sqlite_engine(self.url, read_only) if self.is_sqlite else _postgres_engine(self.url)
        )
        self.notifier = Notifier()
        # Light work finds its rows by their keys, so that one plan suits any values.
        write_light = partial(self._queue_write, is_light=True)
        self.step_writes = CommitQueue(write_light)
        self.background_writes = CommitQueue(write_light, yields_to=self.step_writes)
        self.clock = clock or FleetClock()
        self._file_has_deleted_text = False
        # An earlier process may have been killed just after a deletion.
        self._log_has_deleted_text = True
        self._writer = ThreadPoolExecutor(1, "store-write")
        self._readers = ThreadPoolExecutor(_READERS, "store-read")
        self._scanner = ThreadPoolExecutor(1, "store-scan")

    async def write(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._queue_write(lambda tx: work(tx, *args, **kwargs))

    async def write_even_if_cancelled(self, work: Callable[[Transaction], None]) -> None:
        """For cleaning up. Cancelling drops any other write that is still waiting its turn."""
        await asyncio.shield(self._queue_write(work))

    def _queue_write(
        self, work: Callable[[Transaction], T], *, is_light: bool = False
    ) -> Awaitable[T]:
        loop = asyncio.get_running_loop()

        def run() -> T:
            with self.writing(is_light=is_light) as tx:
                value = work(tx)
            for callback in tx.on_commit:
                loop.call_soon_threadsafe(callback)
            if tx.topics:
                loop.call_soon_threadsafe(self.notifier.announce, *tx.topics)
            return value

        return loop.run_in_executor(self._writer, run)

    async def write_until_done(self, step: Callable[[Transaction], object]) -> None:
        """Repeats a small step while it gives a true value, taking turns with other writes."""

        def take_turn(tx: Transaction) -> bool:
            ends_at = time.monotonic() + _TURN_S
            while step(tx):
                if time.monotonic() > ends_at:
                    return True
            return False

        while await self.write(take_turn):
            await asyncio.sleep(_BETWEEN_TURNS_S)

    async def write_each(self, work: Callable[[Transaction, T], None], items: Iterable[T]) -> None:
        left = iter(items)

        def step(tx: Transaction) -> bool:
            for item in left:
                work(tx, item)
                return True
            return False

        await self.write_until_done(step)

    async def read(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._read_on(self._readers, lambda tx: work(tx, *args, **kwargs))

    async def scan(self, work: Callable[[Transaction], T]) -> T:
        """For a read that may be long. These take turns, and leave the readers to the rest."""
        return await self._read_on(self._scanner, work)

    async def _read_on(self, threads: ThreadPoolExecutor, work: Callable[[Transaction], T]) -> T:
        def run() -> T:
            with self.reading() as tx:
                return work(tx)

        return await asyncio.get_running_loop().run_in_executor(threads, run)

    @contextmanager
    def writing(self, *, is_light: bool = False) -> Iterator[Transaction]:
        if self.read_only:
            raise ConflictError("The records were opened only to look at them.")
        with self._connect() as connection:
            tx = self._begin(connection, to_write=True, is_light=is_light)
            yield tx
            tx.flush_sums()
            tx.runner.commit()
            if tx.erases:
                self._file_has_deleted_text = self._log_has_deleted_text = True

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self._connect() as connection:
            tx = self._begin(connection, to_write=False)
            yield tx
            tx.runner.commit()

    async def erase_deleted_text(self, *, at_any_size: bool) -> None:
        """SQLite overwrites a deleted row, but keeps earlier copies of it in two places.

        One is the unused part of a page that it was moved from. Only rewriting the file clears
        that, and stops every write for a time that grows with the file. The other is the
        write-ahead log. A long read, such as a backup, keeps that until a later call.
        """

        def erase() -> None:
            with self._connect() as connection:
                run = connection.exec_driver_sql
                if self._file_has_deleted_text:
                    self._file_has_deleted_text = False
                    pages = run("PRAGMA page_count").scalar_one()
                    size = pages * run("PRAGMA page_size").scalar_one()
                    if at_any_size or size <= _QUICK_REWRITE_BYTES:
                        run("VACUUM").close()
                # No pod can write while this waits.
                run(f"PRAGMA busy_timeout = {_WAIT_FOR_READERS_MS}").close()
                try:
                    is_busy = run("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                finally:
                    run(f"PRAGMA busy_timeout = {_WAIT_FOR_LOCK_S * 1000}").close()
            self._log_has_deleted_text = bool(is_busy)

        if self.is_sqlite and self._log_has_deleted_text:
            await asyncio.get_running_loop().run_in_executor(self._writer, erase)

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        self._scanner.shutdown()
        self.engine.dispose()

    def _begin(
        self, connection: Connection, *, to_write: bool, is_light: bool = False
    ) -> Transaction:
        runner: StatementRunner
        asked = None
        if self.is_sqlite:
            runner = SqliteRunner(connection)
            runner.run(_BEGIN_SQLITE_WRITE if to_write else _BEGIN_SQLITE_READ)
            wall = time.time()
        else:
            # Whatever the server's default, a write must see what was committed while it waited.
            begin = f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if to_write else 'REPEATABLE READ'}"
            runner = PostgresRunner(connection, f"{begin} READ ONLY" if self.read_only else begin)
            started = runner.run(_TAKE_WRITE_LOCK if to_write else _START_READING)
            if is_light:
                runner.run(_PLAN_ONCE)
                asked = ask_for_last_reading(runner)
            wall = started.scalar_one()
        clock = self.clock
        wall, monotonic = clock.wall() if clock.wall else wall, clock.monotonic()

        def read_clock() -> Reading:
            fetch_last = asked or ask_for_last_reading(runner)
            if to_write:
                return clock.move_on(runner, fetch_last(), wall, monotonic)
            return clock.read(fetch_last(), wall, monotonic)

        return Transaction(runner, wall, read_clock)

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                try:
                    yield connection
                except InternalError:
                    # After a failover it may lead to what is now a standby, which takes no writes.
                    connection.invalidate()
                    raise
        except DBAPIError as error:
            if error.connection_invalidated or isinstance(error, _SERVER_FAULTS):
                raise unavailable(error) from error
            raise


def _sqlite_engine(url: URL, read_only: bool) -> Engine:
    # With no isolation level the driver begins nothing by itself, so BEGIN IMMEDIATE is ours.
    engine = create_engine(
        url,
        pool_size=_READERS + 2,
        connect_args={"timeout": _WAIT_FOR_LOCK_S, "isolation_level": None},
    )

    if url.database not in (None, "", ":memory:") and "uri" not in url.query:
        file = Path(url.database or "").resolve()
        for_reading = uri_for_reading(file) if read_only else None

        @event.listens_for(engine, "do_connect")
        def _open(_: object, __: object, arguments: list[str], options: dict[str, object]) -> None:
            if for_reading:
                arguments[0], options["uri"] = for_reading, True
            else:
                _make_private(file)

    @event.listens_for(engine, "connect")
    def _prepare(connection: sqlite3.Connection, _: object) -> None:
        if read_only:
            connection.execute("PRAGMA query_only = ON")
            return
        connection.execute("PRAGMA journal_mode = WAL")
        # `acted` has to survive a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        # Deleted rows are overwritten. Not every build of SQLite does that by default.
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def uri_for_reading(file: Path) -> str:
    if Path(f"{file}-wal").exists():
        return f"{file.as_uri()}?mode=ro"
    # `mode=ro` would make the -wal and -shm files, and either leave them behind or fail.
    writable = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    return f"{file.as_uri()}?{'mode=rw' if writable else 'mode=ro&immutable=1'}"


def _make_private(file: Path) -> None:
    """SQLite gives new -wal and -shm files the mode of the database."""
    # One that exists must not be opened: closing it would drop this process's locks on it.
    with suppress(OSError):
        file.touch(0o600, exist_ok=False)
    for part in (file, Path(f"{file}-wal"), Path(f"{file}-shm")):
        with suppress(OSError):
            if part.is_file():
                file_permissions.close(part)


def _postgres_engine(url: URL) -> Engine:
    options = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"), pool_size=_READERS + 2, connect_args=options
    )

    @event.listens_for(engine, "connect", insert=True)
    def _set_up(driver: Any, pooled: Any) -> None:
        set_up(driver, pooled.info)

    return engine
