"""What the web applications that we did not write have in common.

Each is a `Server` on loopback with one account, and a SQLite database by which tests judge it.
"""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from deskfleet.schema.result import Result
from tests.support.services import Server, listens

USER, PASSWORD = "robot", "made-up-password"


class ThirdPartyApplication(Server):
    database: str
    """Its SQLite file, within its folder."""

    def __init__(self, **place):
        super().__init__(f"deskfleet-{type(self).__name__.lower()}-", **place)
        self.url = f"http://127.0.0.1:{self.port}"

    def prepare(self, *command, **options):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    def serve(self, *command, **options):
        self.spawn(command, **options)
        self.wait_for(lambda: listens(self.port))

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.folder / self.database, timeout=60)) as connection:
            rows = connection.execute(statement, values).fetchall()
            connection.commit()
            return rows


def run_job(model, folder, *arguments, status=0, password=PASSWORD):
    """`deskfleet run`, with the secret PASSWORD. Gives each row's result by its key."""
    done = subprocess.run(
        [sys.executable, "-m", "deskfleet", "run", *arguments, "--json"],
        env=os.environ | model.env | {"DESKFLEET_SECRET_PASSWORD": password},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    print(done.stderr)
    assert status in (None, done.returncode), done.stdout
    return {r.key: r for r in map(Result.model_validate_json, done.stdout.splitlines())}
