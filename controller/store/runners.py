"""Runs a transaction's statements on the driver itself, which takes a fraction of the CPU.

SQLAlchemy still opens and pools the connections, and a failure is one of its errors.
"""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Executable
from sqlalchemy.exc import DBAPIError

from controller.store.compiling import DriverCall, Row, StatementShape, Values, calls_for

Fetch = Callable[[], tuple[list[Row], int]]
"""Gives a statement's rows and how many it changed, after waiting for them if need be."""


class StatementReply:
    """Only a look at it waits for the database."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch

    def __iter__(self) -> Iterator[Row]:
        return iter(self.all())

    @property
    def rowcount(self) -> int:
        return self._fetch()[1]

    def all(self) -> list[Row]:
        return self._fetch()[0]

    def first(self) -> Row | None:
        return next(iter(self), None)

    def one(self) -> Row:
        (row,) = self.all()
        return row

    def scalar(self) -> Any | None:
        return row[0] if (row := self.first()) else None

    def scalar_one(self) -> Any:
        return self.one()[0]


class StatementRunner(ABC):
    """Statements run in order. One that fails may raise only at a later one, or at the commit."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._driver: Any = connection.connection.driver_connection
        self.dialect = connection.dialect

    def run(self, statement: Executable, runs: Sequence[Values] = ({},)) -> StatementReply:
        """Runs it once with each set of values. The reply is of use only after a single run."""
        return StatementReply(self._start(*calls_for(self.dialect, statement, runs)))

    def connection(self) -> Connection:
        """SQLAlchemy's, in the same transaction and after every statement so far."""
        # Alembic commits by itself on one that knows of no transaction.
        if not self._connection.in_transaction():
            self._connection.begin()
        return self._connection

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def _start(self, shape: StatementShape, calls: list[DriverCall]) -> Fetch: ...


class SqliteRunner(StatementRunner):
    def commit(self) -> None:
        try:
            self._driver.commit()
        except sqlite3.Error as error:
            raise DBAPIError.instance("COMMIT", None, error, sqlite3.Error) from error

    def _start(self, shape: StatementShape, calls: list[DriverCall]) -> Fetch:
        try:
            for sql, arguments in calls:
                cursor = self._driver.execute(sql, arguments)
                rows = cursor.fetchall()
        except sqlite3.Error as error:
            raise DBAPIError.instance(sql, None, error, sqlite3.Error) from error
        found = shape.converted(rows, lambda _: None), cursor.rowcount
        return lambda: found
