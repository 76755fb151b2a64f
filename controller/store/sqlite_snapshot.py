"""Copies an SQLite database as it is at one moment, while others write to it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from controller.store.database import uri_for_reading

DATABASE = "deskfleet.db"


def copy_sqlite(source: Path, copy: Path) -> None:
    """`VACUUM INTO` reads one snapshot. SQLite's backup API starts again after each write."""
    copy.touch(mode=0o600, exist_ok=False)
    uri = uri_for_reading(source.resolve())
    with closing(sqlite3.connect(uri, uri=True, timeout=30)) as connection:
        connection.execute("VACUUM INTO ?", [str(copy.resolve())])
    sync(copy)


@contextmanager
def whole_folder(final: Path) -> Iterator[Path]:
    """A private folder to fill, which gets its final name only once it is complete."""
    partial = Path(tempfile.mkdtemp(prefix=f"{final.name}.partial-", dir=final.parent))
    try:
        yield partial
        for folder, _, _ in os.walk(partial):
            sync(Path(folder))
        partial.rename(final)
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        raise
    sync(final.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
