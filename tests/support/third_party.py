"""What the web applications that we did not write have in common.

Each is a `Server` on loopback with one account, and a SQLite database by which tests judge it.
"""

import sqlite3
import subprocess
from contextlib import closing

from tests.support.services import Server, listens

USER, PASSWORD = "robot", "made-up-password"


class ThirdPartyApplication(Server):
    database: str
    """Its SQLite file, within its folder."""

    def __init__(self):
        super().__init__(f"deskfleet-{type(self).__name__.lower()}-")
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
