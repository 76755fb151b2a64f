"""Copies of a database in an SQLite file: for a backup, a restore, or reading an earlier format.

A copy may have any format, so this reads its tables by reflection or with plain SQL.
"""

import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, delete, select, text
from sqlalchemy.exc import DBAPIError

from controller.errors import StoreUnavailableError
from controller.store import clock, queries, schema
from controller.store.clock import Reading
from controller.store.database import Database, unavailable
from controller.store.migrate import format_of, formats, upgrade
from controller.store.queries.fleet_state import IDENTITY
from controller.store.queries.pods import SCALING_STATUS
from controller.store.runners import SqliteRunner
from controller.store.sqlite_snapshot import copy_sqlite
from controller.store.transaction import Transaction

# A row can be a live frame, or a task of a megabyte.
_ROWS_AT_ONCE = 200
_SHOWING = ("steps", "approvals", "tasks")
_KEPT = "SELECT digest FROM kept_files"
_DIGESTS_IN = "SELECT part.value FROM {0}, json_tree({0}.{1}) AS part WHERE part.key = 'digest'"
# These describe running processes. The new fleet keeps its own, so no pod of the old one gets in.
_OWN_TABLES = (schema.leaders.name, schema.offers.name, schema.pods.name)
_OWN_STATE = (IDENTITY, clock.STATE_NAME, SCALING_STATUS.name)
# A controller writes to these as well before it has been given any work.
_REPLACED_TABLES = (schema.projects.name, schema.totals.name, schema.holds.name)


def copy_database(database: Database, file: Path) -> None:
    """One snapshot of either kind of database, as a new SQLite file of the same format."""
    if database.is_sqlite:
        copy_sqlite(database.file, file)
        return
    with database.reading() as tx, open_copy(file) as copy:
        tx.allow_pauses()
        if found := format_of(tx.connection):
            upgrade(copy.connection, found)
            for table in _tables_of(copy.connection).values():
                _copy_rows(table, tx.connection, copy.connection)


@contextmanager
def open_copy(file: Path) -> Iterator[Transaction]:
    """One transaction on a file that nothing else uses. It stays a single file, with no log."""
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(file)), poolclass=sa.NullPool)
    with engine.begin() as connection:
        runner = SqliteRunner(connection)
        yield Transaction(runner, 0, lambda: clock.ask_for_last_reading(runner)() or Reading(0))


def _tables_of(connection: Connection) -> dict[str, sa.Table]:
    """In the order for copying. Triggers make the counts anew, from leases that follow tasks."""
    found, skipped = sa.MetaData(), {"alembic_version", *(table.name for table in schema.COUNTS)}
    found.reflect(connection, only=lambda name, _: name not in skipped)
    return dict(sorted(found.tables.items(), key=lambda each: each[0] == schema.leases.name))


def _copy_rows(table: sa.Table, source: Connection, target: Connection) -> None:
    # JSON goes as text, which keeps JSON's null apart from SQL's.
    columns = [sa.cast(c, sa.Text) if isinstance(c.type, sa.JSON) else c for c in table.columns]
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


def describe(database: Database) -> str:
    """Without a password, which the URL's query can hold too."""
    url = database.url
    if database.is_sqlite:
        return str(url.database)
    return f"the PostgreSQL database {url.database!r} on {url.host or 'this machine'}"


@contextmanager
def open_read_only(url: str) -> Iterator[Database]:
    """A database of an earlier format is read through a temporary copy, which is migrated."""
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
    with open_copy(file) as copy:
        upgrade(copy.connection)
    return Database(f"sqlite:///{file}", read_only=True)


def count_tasks(copy: Transaction) -> int:
    return copy.number(text("SELECT count(*) FROM tasks"))


def count_unsuccessful_attempts(copy: Transaction) -> int:
    return copy.number(text("SELECT count(*) FROM attempts WHERE reason IS NOT NULL"))


def named_files(copy: Transaction) -> set[str]:
    shown = (f"SELECT screenshot FROM {table} WHERE screenshot IS NOT NULL" for table in _SHOWING)
    return set(copy.column(text(" UNION ".join([_KEPT, *shown]))))


def kept_files(copy: Transaction) -> set[str]:
    return set(copy.column(text(_KEPT)))


def attached_or_collected_files(copy: Transaction) -> set[str]:
    naming = [("tasks", "spec"), ("tasks", "outcome"), ("job_versions", "definition")]
    has_table = sa.inspect(copy.connection).has_table
    parts = (_DIGESTS_IN.format(table, column) for table, column in naming if has_table(table))
    return set(copy.column(text(" UNION ".join(parts))))


def forget_files(copy: Transaction, missing: Collection[str]) -> None:
    if not missing:
        return
    copy.run(text("CREATE TEMP TABLE missing (digest TEXT PRIMARY KEY)"))
    copy.run_many(text("INSERT INTO missing VALUES (:digest)"), [{"digest": d} for d in missing])
    for table in _SHOWING:
        copy.run(text(f"UPDATE {table} SET screenshot = NULL WHERE screenshot IN missing"))
    copy.run(text("DELETE FROM kept_files WHERE digest IN missing"))


def first_used_table(tx: Transaction) -> str | None:
    """None if nobody has stored anything yet."""
    if format_of(tx.connection) is None:
        return None
    for name in ("batches", "tokens", "webhooks", "kept_files"):
        if tx.column(text(f"SELECT 1 FROM {name} LIMIT 1")):
            return name
    untouched = schema.ProjectRow(schema.DEFAULT_PROJECT, daily_budget_usd=None)
    return "projects" if queries.access.all_projects(tx) not in ([], [untouched]) else None


def load(tx: Transaction, copy: Transaction) -> None:
    """Fills an unused store from a copy of this release's format."""
    state = schema.fleet_state
    for name, table in _tables_of(copy.connection).items():
        if name in _REPLACED_TABLES:
            tx.run(delete(table))
        if name not in (*_OWN_TABLES, state.name):
            _copy_rows(table, copy.connection, tx.connection)
    is_restored = state.c.name.not_in(_OWN_STATE)
    tx.run(delete(state).where(is_restored))
    for name, value in copy.mapping(select(state).where(is_restored)).items():
        queries.fleet_state.put(tx, name, value)
    # The store now has times from both clocks, and none may lie in the future.
    tx.clock = tx.clock.no_earlier_than(copy.clock)
    queries.fleet_state.put(tx, clock.STATE_NAME, vars(tx.clock))
