"""Moves rows between a store and an SQLite file, whatever tables their format has."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, URL, Connection, NullPool, Table, Text, cast, create_engine, select
from sqlalchemy import MetaData as Schema
from sqlalchemy.exc import DBAPIError

from controller.store.database import Database, StoreUnavailableError, unavailable
from controller.store.migrate import format_of, formats, upgrade
from controller.store.sqlite_snapshot import copy_sqlite

# A row can be a live frame, or a task of a megabyte.
_ROWS_AT_ONCE = 200


def copy_database(database: Database, file: Path) -> None:
    """One snapshot of either kind of database, as a new SQLite file of the same format."""
    if database.is_sqlite:
        copy_sqlite(Path(database.url.database or ""), file)
        return
    with database.reading() as tx, open_copy(file) as copy:
        allow_pauses(tx.connection)
        if found := format_of(tx.connection):
            upgrade(copy, found)
            for table in tables_of(copy).values():
                copy_rows(table, tx.connection, copy)


@contextmanager
def open_copy(file: Path) -> Iterator[Connection]:
    """One transaction on a file that nothing else uses. It stays a single file, with no log."""
    engine = create_engine(URL.create("sqlite", database=str(file)), poolclass=NullPool)
    with engine.begin() as connection:
        yield connection


def tables_of(connection: Connection) -> dict[str, Table]:
    schema = Schema()
    schema.reflect(connection, only=lambda name, _: name != "alembic_version")
    return dict(schema.tables)


def copy_rows(table: Table, source: Connection, target: Connection) -> None:
    # JSON goes as text, which keeps JSON's null apart from SQL's.
    columns = [cast(c, Text) if isinstance(c.type, JSON) else c for c in table.columns]
    found = source.execute(select(*columns), execution_options={"yield_per": _ROWS_AT_ONCE})
    quote = target.dialect.identifier_preparer.quote
    into = f"{quote(table.name)} ({', '.join(quote(column.name) for column in table.columns)})"
    driver: Any = target.connection.driver_connection
    if target.dialect.name == "sqlite":
        marks = ", ".join("?" * len(columns))
        driver.executemany(f"INSERT INTO {into} VALUES ({marks})", map(tuple, found))
        return
    with driver.cursor() as cursor, cursor.copy(f"COPY {into} FROM STDIN") as copy:
        for row in found:
            copy.write_row(tuple(row))
    if "key" in table.columns:
        # New keys must follow those that were copied.
        target.exec_driver_sql(
            f"SELECT setval(pg_get_serial_sequence('{table.name}', 'key'), max(key))"
            f" FROM {quote(table.name)}"
        )


def allow_pauses(connection: Connection) -> None:
    """The work between two statements of a copy can take longer than a controller's ever does."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10min'")


def describe(database: Database) -> str:
    """Without a password, which the URL's query can hold too."""
    url = database.url
    if database.is_sqlite:
        return str(url.database)
    return f"the PostgreSQL database {url.database!r} on {url.host or 'this machine'}"


@contextmanager
def open_read_only(url: str) -> Iterator[Database]:
    """One of an earlier format is read through a temporary copy, and only that is migrated."""
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(url, read_only=True)))
        try:
            with database.reading() as tx:
                found = format_of(tx.connection)
            if found != formats()[-1]:
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-"))
                database = stack.enter_context(closing(_migrated_copy(database, Path(scratch))))
        except DBAPIError as error:
            raise unavailable(error) from None
        yield database


def _migrated_copy(stored: Database, folder: Path) -> Database:
    file = folder / "copy.db"
    try:
        copy_database(stored, file)
    except (OSError, sqlite3.Error) as error:
        raise StoreUnavailableError(
            f"The database has an earlier format, and could not be copied to {folder}: {error}. "
            "TMPDIR chooses another place."
        ) from None
    with open_copy(file) as connection:
        upgrade(connection)
    return Database(f"sqlite:///{file}", read_only=True)
