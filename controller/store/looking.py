"""Opens a database so that nothing can change it, whatever format it has."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import JSON, MetaData, insert, select
from sqlalchemy.exc import DBAPIError

from controller.errors import SetUpError
from controller.store.database import Database, StoreUnavailableError, unavailable
from controller.store.transaction import Transaction

_ROWS_AT_ONCE = 1000


@contextmanager
def open_to_look(url: str) -> Iterator[Database]:
    """One of an earlier format is read through a temporary copy, and only that is migrated."""
    config = Config()
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    formats = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    with (
        closing(Database(url, read_only=True)) as stored,
        tempfile.TemporaryDirectory(prefix="deskfleet-") as scratch,
    ):
        copy = Path(scratch, "copy.db")
        try:
            with stored.reading() as tx:
                found = MigrationContext.configure(tx.connection).get_current_revision()
                if found is not None and found not in formats:
                    raise SetUpError(
                        f"The database was written by a newer deskfleet (format {found}); "
                        "upgrade this one."
                    )
                if found != formats[0]:
                    _make_migrated_copy(tx, found, copy, config)
        except DBAPIError as error:
            raise unavailable(error) from None
        except sqlite3.Error as error:
            raise StoreUnavailableError(
                f"The database has an earlier format, and its copy in {scratch} failed: {error}."
            ) from None
        if found == formats[0]:
            yield stored
        else:
            with closing(Database(f"sqlite:///{copy}", read_only=True)) as migrated:
                yield migrated


def _make_migrated_copy(source: Transaction, found: str | None, file: Path, config: Config) -> None:
    driver = source.connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        with closing(sqlite3.connect(file)) as target:
            driver.backup(target)
    with closing(Database(f"sqlite:///{file}")) as copy, copy.writing() as tx:
        config.attributes["connection"] = tx.connection
        if found and not isinstance(driver, sqlite3.Connection):
            command.upgrade(config, found)
            _copy_rows(source, tx)
        command.upgrade(config, "head")


def _copy_rows(source: Transaction, target: Transaction) -> None:
    tables = MetaData()
    tables.reflect(target.connection, only=lambda name, _: name != "alembic_version")
    for table in tables.sorted_tables:
        for column in table.columns:
            if isinstance(column.type, JSON):
                column.type = JSON(none_as_null=bool(column.nullable))
        rows = source.run(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
        for page in rows.mappings().partitions(_ROWS_AT_ONCE):
            target.run_many(insert(table), [dict(row) for row in page])
