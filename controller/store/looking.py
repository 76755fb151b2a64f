"""Opens a database so that nothing can change it, whatever format it has."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from controller.store.copying import copy_database, open_copy
from controller.store.database import Database, StoreUnavailableError, unavailable
from controller.store.migrate import format_of, formats, upgrade


@contextmanager
def open_to_look(url: str) -> Iterator[Database]:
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
