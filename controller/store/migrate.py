"""Brings a database up to this release's tables."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import structlog
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from controller.errors import FatalError
from controller.store.database import Database, unavailable
from controller.store.sqlite_snapshot import DATABASE, copy_sqlite, whole_folder

log = structlog.get_logger()

_FORMATS_WITH_READABLE_TYPING = ("0001", "0002")
# Deleted rows stay in free pages and in the write-ahead log until both are rewritten.
_ERASE = ("DELETE FROM inputs", "DELETE FROM frames", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)")


def migrate(database: Database) -> None:
    """Runs as one write, so controllers that start together migrate once."""
    try:
        _erase_typing(database)
        with database.writing() as tx:
            found = format_of(tx.connection)
            if found == formats()[-1]:
                return
            if found is None or not database.is_sqlite:
                upgrade(tx.connection)
                return
            with _copied_first(database.file, found):
                upgrade(tx.connection)
    except DBAPIError as error:
        # Such as a damaged file, or a role that may not create tables.
        raise unavailable(error) from None


def format_of(connection: Connection, what: str = "The database") -> str | None:
    """None if deskfleet has no tables there. Refuses a format that this release does not know."""
    found = MigrationContext.configure(connection).get_current_revision()
    if found is not None and found not in formats():
        raise FatalError(
            f"{what} was written by a newer deskfleet (format {found}); upgrade this one."
        )
    return found


@cache
def formats() -> list[str]:
    """Oldest first."""
    scripts = ScriptDirectory.from_config(_config()).walk_revisions()
    return [script.revision for script in scripts][::-1]


def upgrade(connection: Connection, to: str = "head") -> None:
    """Makes no copy. The connection must be inside a transaction."""
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, to)


def _config() -> Config:
    config = Config()
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


@contextmanager
def _copied_first(file: Path, found: str) -> Iterator[None]:
    """The caller holds the write lock, so the copy lacks nothing."""
    kept = file.resolve().with_name(f"before-upgrade-{datetime.now(UTC):%Y%m%d-%H%M%S}")
    try:
        with whole_folder(kept) as folder:
            copy_sqlite(file, folder / DATABASE)
    except (OSError, sqlite3.Error) as error:
        raise FatalError(
            f"The database was not upgraded, since it could not be copied to {kept} first: {error}."
        ) from None
    log.warning("upgrading the database, after copying it", copy=str(kept), copy_format=found)
    try:
        yield
    except Exception:
        # The database is as it was, and a controller that keeps restarting must not fill the disk.
        shutil.rmtree(kept, ignore_errors=True)
        raise


def _erase_typing(database: Database) -> None:
    """Erases what people typed in takeovers, which early formats stored unencrypted.

    It runs before the upgrade, so that the copy that is taken then has none either.
    On PostgreSQL the migration drops the tables' files, and the server reuses its log by itself.
    """
    if not database.is_sqlite:
        return
    with closing(database.engine.connect()) as connection:
        if format_of(connection) not in _FORMATS_WITH_READABLE_TYPING:
            return
        for statement in _ERASE:
            connection.exec_driver_sql(statement).close()
