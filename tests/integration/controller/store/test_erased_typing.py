import sqlite3
import subprocess
from contextlib import closing

from tests.support.in_process_controller import open_fleet
from tests.support.kept_stores import STORED

TYPED = "hunter2-493021"


async def test_an_upgrade_erases_the_typing_that_an_earlier_version_left(tmp_path):
    def holding_it():
        # Another process reads them: closing a file here would drop SQLite's locks on it.
        found = subprocess.run(["grep", "-rl", TYPED, "."], cwd=tmp_path, capture_output=True)
        return sorted(found.stdout.decode().split())

    subprocess.run(["tar", "-xf", STORED / "1-sqlite.tar.gz", "-C", tmp_path], check=True)
    # While this stays open, the log stays, as it does after a controller was killed.
    with closing(sqlite3.connect(tmp_path / "deskfleet.db", isolation_level=None)) as earlier:
        earlier.execute("PRAGMA secure_delete = OFF")
        earlier.execute("INSERT INTO frames VALUES (1, ?)", [TYPED * 50_000])
        earlier.execute("DELETE FROM frames")
        earlier.execute("PRAGMA wal_checkpoint")
        earlier.execute("INSERT INTO inputs VALUES (1, 0, ?)", [TYPED])
        assert holding_it() == ["./deskfleet.db", "./deskfleet.db-wal"]
        async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/deskfleet.db") as fleet:
            assert (await fleet.result("done"))["verified"]
            assert holding_it() == []
