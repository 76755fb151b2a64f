"""Sends statements to PostgreSQL together, in libpq's pipeline mode.

A statement is held back until a reply is looked at, or the commit. So writes travel with the next
read, and cost no round trip of their own under the write lock. If one fails, the server refuses all
that follow it, and commits nothing.
"""

import select
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGconn, PGresult
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from controller.store.compiling import DriverCall, Row, StatementShape
from controller.store.runners import Fetch, StatementRunner

_PREPARE_AFTER_USES = 5
_MOST_KNOWN = 1000
_LONGEST_PREPARED = 10_000
# The server ends a transaction that looks idle, and what is held back takes memory.
_LONGEST_HELD_S = 0.05
# libpq sends whenever it has 8 kB. The server's limit on an idle transaction does not run between a
# statement and its sync, so a controller that froze there would keep the write lock.
_BYTES_A_SYNC = 8000
_SESSION = "session"


class _ServerSession:
    """What outlives a transaction on one connection."""

    def __init__(self, driver: psycopg.Connection[Any], *, can_prepare: bool) -> None:
        self.values = Transformer(driver)
        self.can_prepare = can_prepare
        self.uses: Counter[Hashable] = Counter()
        self.names: dict[Hashable, bytes] = {}
        self.has_failed = False
        """The server may have skipped the preparing of some of `names`."""


@dataclass(slots=True)
class _Message:
    sql: str
    arguments: Sequence[Any] | None = None
    types: tuple[int, ...] | None = None
    formats: Sequence[int] | None = None
    result: PGresult | None = None

    @property
    def most_bytes(self) -> int:
        return 100 + len(self.sql) + sum(10 + len(each or b"") for each in self.arguments or ())


def set_up(driver: psycopg.Connection[Any], kept: dict[Any, Any]) -> None:
    """For each new connection. `kept` is the pool's `info` on it."""
    # The driver would drop our prepared statements with its own, at each rollback.
    driver.prepare_threshold = None
    # A pooler makes up the process id that it announces. It may give each transaction another
    # session, which lacks this connection's prepared statements or has others by their names.
    found = driver.execute("SELECT pg_backend_pid()").fetchone()
    driver.rollback()
    kept[_SESSION] = _ServerSession(driver, can_prepare=found == (driver.info.backend_pid,))


class PostgresRunner(StatementRunner):
    def __init__(self, connection: Connection, begin: str) -> None:
        super().__init__(connection)
        self._session: _ServerSession = connection.info[_SESSION]
        self._held = [_Message(begin)]
        self._send_by = time.monotonic() + _LONGEST_HELD_S
        self._failure: Exception | None = None
        session = self._session
        if session.can_prepare and (session.has_failed or len(session.uses) > _MOST_KNOWN):
            self._held.append(_Message("DEALLOCATE ALL"))
            session.uses.clear()
            session.names.clear()
            session.has_failed = False

    def connection(self) -> Connection:
        self._send()
        return super().connection()

    def commit(self) -> None:
        self._held.append(_Message("COMMIT"))
        self._send()

    def _start(self, shape: StatementShape, calls: list[DriverCall]) -> Fetch:
        values = self._session.values
        if not self._held:
            self._send_by = time.monotonic() + _LONGEST_HELD_S
        for sql, arguments in calls:
            try:
                dumped = values.dump_sequence(arguments, [PyFormat.AUTO] * len(arguments))
            except psycopg.Error as error:
                self._fail(sql, error)
            self._held.append(message := _Message(sql, dumped, values.types, values.formats))
        if time.monotonic() > self._send_by:
            self._send()

        def fetch() -> tuple[list[Row], int]:
            if message.result is None:
                self._send()
            result = message.result
            assert result is not None
            values.set_pgresult(result)
            rows = values.load_rows(0, result.ntuples, tuple)
            values.set_pgresult(None)
            return shape.converted(rows, result.ftype), result.command_tuples or 0

        return fetch

    def _send(self) -> None:
        if self._failure:
            raise self._failure
        held, self._held = self._held, []
        if not held:
            return
        server: PGconn = self._driver.pgconn
        failed: tuple[str, psycopg.Error] | None = None
        try:
            server.enter_pipeline_mode()
            awaited: deque[_Message] = deque()
            parts = _in_parts(held)
            for part in parts:
                for message in part:
                    awaited += self._write(server, message)
                server.pipeline_sync()
            for result in _results(server, syncs=len(parts)):
                message = awaited.popleft() if awaited else held[-1]
                message.result = result
                if result.status == ExecStatus.FATAL_ERROR:
                    failed = failed or (message.sql, psycopg.errors.error_from_result(result))
            server.exit_pipeline_mode()
        except BaseException as error:
            # Replies may still be on their way, so nothing else can use this connection.
            server.finish()
            if not isinstance(error, psycopg.Error):
                self._connection.invalidate()
                raise
            failed = failed or (held[-1].sql, error)
        if failed:
            self._session.has_failed = True
            for message in held:
                message.result = None
            self._fail(*failed)

    def _write(self, server: PGconn, message: _Message) -> list[_Message]:
        """Gives the message once for each result that the server will send for it."""
        session, key = self._session, (message.sql, message.types)
        awaited = [message]
        name = session.names.get(key)
        if name is None and session.can_prepare and len(message.sql) <= _LONGEST_PREPARED:
            session.uses[key] += 1
            if session.uses[key] > _PREPARE_AFTER_USES:
                name = session.names[key] = b"statement_%d" % len(session.names)
                server.send_prepare(name, message.sql.encode(), message.types)
                awaited.append(message)
        if name:
            server.send_query_prepared(name, message.arguments, message.formats)
        else:
            sql = message.sql.encode()
            server.send_query_params(sql, message.arguments, message.types, message.formats)
        return awaited

    def _fail(self, sql: str, error: psycopg.Error) -> NoReturn:
        if is_lost := self._driver.closed:
            # When SQLAlchemy finds a connection lost, it replaces all of the pool's.
            with suppress(DBAPIError):
                self._connection.exec_driver_sql("SELECT 1")
        self._failure = DBAPIError.instance(
            sql, None, error, psycopg.Error, connection_invalidated=is_lost
        )
        raise self._failure from error


def _in_parts(messages: list[_Message]) -> list[list[_Message]]:
    parts: list[list[_Message]] = []
    room = 0
    for message in messages:
        if (size := message.most_bytes) > room:
            parts.append([])
            room = _BYTES_A_SYNC
        parts[-1].append(message)
        room -= size
    return parts


def _results(server: PGconn, syncs: int) -> Iterator[PGresult]:
    socket = select.poll()
    while server.flush():
        # The server stops reading while nobody takes its replies.
        socket.register(server.socket, select.POLLIN | select.POLLOUT)
        socket.poll()
        server.consume_input()
    socket.register(server.socket, select.POLLIN)
    while syncs:
        while server.is_busy():
            socket.poll()
            server.consume_input()
        if (result := server.get_result()) is not None:
            if result.status == ExecStatus.PIPELINE_SYNC:
                syncs -= 1
            else:
                yield result
        elif server.status == ConnStatus.BAD:
            raise psycopg.OperationalError("the connection is lost")
