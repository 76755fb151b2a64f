"""Erases from an SQLite store what people typed in takeovers, which was once stored readable."""

from contextlib import closing

from alembic.runtime.migration import MigrationContext

from controller.store.database import Database

_READABLE_IN = ("0001", "0002")


def erase_typing(database: Database) -> None:
    """Call it before the upgrade, so that the copy that is taken then has none either.

    On PostgreSQL the migration drops the tables' files, and the server reuses its log by itself.
    """
    if not database.is_sqlite:
        return
    with closing(database.engine.connect()) as connection:
        if MigrationContext.configure(connection).get_current_revision() not in _READABLE_IN:
            return
        # Deleted rows stay in free pages and in the write-ahead log until both are written anew.
        for statement in (
            "DELETE FROM inputs",
            "DELETE FROM frames",
            "VACUUM",
            "PRAGMA wal_checkpoint(TRUNCATE)",
        ):
            connection.exec_driver_sql(statement).close()
