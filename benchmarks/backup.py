"""Whether a backup ends while pods write to the store, and how long it and a restore take.

Method. A store is filled with tasks and steps until its database has the size asked for, and with
screenshots of 60 kB. A real controller then runs on it, with the real pod code on fake desktops,
clicking as fast as the stand-in answers. `deskfleet backup` is timed from start to exit, and the
steps that the fleet stored meanwhile are counted. The baseline runs under the same pods: SQLite's
`.backup`, or `pg_dump`. Neither copies the files. Last, with the pods stopped, the backup is
restored into an empty store. It is also checked: the running batch's counts must agree with its
tasks, as they do in one snapshot, and every file that the database names must be in the backup.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import text

from controller.store.database import Database
from controller.store.file_store import digest_of
from controller.store.migrate import migrate
from deskfleet.standin import Script, StandIn, click
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task
from tests.support.pods import PodsInProcess
from tests.support.services import Postgres, wait_until
from tests.support.stored_work import STEPS_A_TASK, store_work

STEP_BYTES = 900
_COUNTS_DISAGREE = """
    SELECT name FROM batches WHERE name = 'live' AND (queued, running, succeeded) != (
        SELECT sum(status = 'queued'), sum(status = 'running'), sum(status = 'succeeded')
        FROM tasks WHERE batch = batches.key)
"""
_NAMED = (
    "SELECT digest FROM kept_files UNION SELECT screenshot FROM steps WHERE screenshot NOT NULL"
)


@dataclass
class Timing:
    seconds: float
    ended: bool
    steps: int
    """Stored by the fleet meanwhile."""


@dataclass
class Outcome:
    database_mb: float
    backup: Timing
    baseline: Timing | None
    restore_s: float
    faults: list[str]


def fill(folder: Path, url: str, megabytes: float, files: int) -> None:
    with closing(Database(url)) as database:
        migrate(database)
        store_work(database, range(1, int(megabytes * 1e6 / STEP_BYTES / STEPS_A_TASK)))
        digests = []
        for _ in range(files):
            digests.append(digest_of(content := os.urandom(60_000)))
            path = folder / "files" / digests[-1][:2] / digests[-1]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        with database.writing() as tx:
            tx.run(text("UPDATE steps SET body = :body"), {"body": "x" * STEP_BYTES})
            tx.run(text("UPDATE attempts SET ended_at = :now"), {"now": tx.now})
            tx.run(text("DELETE FROM tasks WHERE status = 'queued'"))
            tx.run(text("DELETE FROM batches WHERE name = 'queued'"))
            tx.run_many(
                text("UPDATE steps SET screenshot = :digest WHERE attempt = :n AND ordinal = 0"),
                [{"digest": digest, "n": n} for n, digest in enumerate(digests, 1)],
            )


def run(folder, megabytes, files, pods, *, urls=(None, None), baseline=None, patience_s=120):
    """`urls` are the store's and an empty database's; None is SQLite."""
    data, saved = folder / "data", folder / "saved"
    data.mkdir()
    fill(data, urls[0] or f"sqlite:///{data}/deskfleet.db", megabytes, files)

    def deskfleet(order, data_dir, url):
        command = [sys.executable, "-m", "deskfleet", order, saved, "--data-dir", data_dir]
        env = os.environ | {"DESKFLEET_DATABASE": url or ""}
        subprocess.run(command, env=env, check=True, stdout=sys.stderr)

    def steps():
        return sum(part["steps"] for part in ok(fleet.http.get("/v1/fleet/history?minutes=120")))

    def timed(work):
        before, began, ended = steps(), time.monotonic(), False
        with suppress(subprocess.TimeoutExpired):
            work()
            ended = True
        return Timing(time.monotonic() - began, ended, steps() - before)

    script = Script([*(click(10 * n, 10) for n in range(1, 10)), "Done."])
    with (
        Controller(data, database=urls[0], lease_s=120) as fleet,
        StandIn(script, keep_bodies=False, keep_requests=1) as model,
        PodsInProcess(fleet, model, count=pods),
    ):
        ok(fleet.http.post("/v1/batches", json={"name": "live", "tasks": [task()] * 2000}))
        wait_until(lambda: steps() >= 2 * pods, "the pods to work", 300, every=0.2)
        ours = timed(lambda: deskfleet("backup", data, urls[0]))
        theirs = baseline and timed(
            lambda: subprocess.run(baseline, cwd=folder, check=True, timeout=patience_s)
        )

    began = time.monotonic()
    deskfleet("restore", folder / "restored", urls[1])
    restore_s = time.monotonic() - began
    with closing(sqlite3.connect(saved / "deskfleet.db")) as copy:
        faults = [name for (name,) in copy.execute(_COUNTS_DISAGREE)]
        faults += [d for (d,) in copy.execute(_NAMED) if not (saved / "files" / d[:2] / d).exists()]
    return Outcome((saved / "deskfleet.db").stat().st_size / 1e6, ours, theirs, restore_s, faults)


def print_row(name: str, outcome: Outcome) -> None:
    cells = [
        f"{'' if timing.ended else 'not ended after '}{timing.seconds:.1f} s, {timing.steps} steps"
        for timing in (outcome.backup, outcome.baseline)
    ]
    print(
        f"| {name} | {outcome.database_mb:.0f} MB | {' | '.join(cells)}"
        f" | {outcome.restore_s:.1f} s | {len(outcome.faults)} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=16)
    options = parser.parse_args()
    sizes = options.megabytes, options.files, options.pods
    print(
        "| Database | Size | `deskfleet backup` | Baseline | Restore | Faults |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        baseline = ["sqlite3", "data/deskfleet.db", ".backup baseline.db"]
        print_row("SQLite", run(Path(folder), *sizes, baseline=baseline))
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        urls = server.new_database(), server.new_database()
        baseline = [server.bin / "pg_dump", "--format=custom", "--file=baseline", urls[0]]
        print_row("PostgreSQL", run(Path(folder), *sizes, urls=urls, baseline=baseline))


if __name__ == "__main__":
    main()
