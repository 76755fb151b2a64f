"""The second promise: a store of each format opens whole.

tests/integration/controller/test_stored_data.py opens the kept stores. These tests fail when a
format has none, or when one is kept and never opened.
"""

import sqlite3
import tarfile
from contextlib import closing

import pytest

from controller.store.migrate import formats
from tests.support.kept_stores import STORED
from tests.support.manual import REPOSITORY

# The first release applied migrations 0001 and 0002 together, so no store was ever left at 0001.
FORMATS = formats()[1:]


@pytest.mark.parametrize(("number", "migration"), list(enumerate(FORMATS, 1)))
def test_each_format_has_a_kept_store_for_both_databases(number, migration, tmp_path):
    sqlite, postgresql = (STORED / f"{number}-{kind}.tar.gz" for kind in ("sqlite", "postgresql"))
    assert sqlite.exists() and postgresql.exists(), (
        f"Migration {migration} makes format {number}, which has no kept store. "
        f"Run `python -m tests.support.kept_stores {number}`, and commit both archives."
    )
    with tarfile.open(sqlite) as archive:
        (tmp_path / "kept.db").write_bytes(archive.extractfile("./deskfleet.db").read())
    with closing(sqlite3.connect(tmp_path / "kept.db")) as database:
        (found,) = database.execute("SELECT version_num FROM alembic_version").fetchone()
    assert found == migration, f"{sqlite.name} was made at migration {found}, not {migration}."


def test_every_kept_store_is_opened():
    (tests,) = (REPOSITORY / "tests/integration").rglob("test_stored_data.py")
    names = sorted(file.name.removesuffix(".tar.gz") for file in STORED.glob("*.tar.gz"))
    unopened = [name for name in names if f'"{name}' not in tests.read_text()]
    assert unopened == [], f"Add these to the stores that {tests.name} opens."
