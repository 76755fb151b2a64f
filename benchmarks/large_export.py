"""The peak memory of listing and exporting 100,000 rows.

Method. A SQLite store is filled with a batch of finished tasks, each with a row of eight columns,
an answer, an output and a step. A batch of 1,000 in the same store is the baseline. Each line has
a new controller. A command is a process of its own that writes to /dev/null, and the figures are
the kernel's peak resident memory of it and of the controller. `download` asks for the record of
each task that has run, so only one task in a hundred has an attempt counted. With `--items`,
each output also holds a list of that many invoices.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.usage import peak_mb, run_measured
from deskfleet.schema.task import DEFAULT_MODEL
from tests.support.controller_process import Controller

_COMMAND = [sys.executable, "-m", "deskfleet"]
_CLIENT = "import sys, deskfleet\nfor _ in deskfleet.Client().{}(sys.argv[1]): pass"
_CONSOLE = """import os, sys, httpx2
url = f"{os.environ['DESKFLEET_URL']}/v1/batches/{sys.argv[2]}/export?format={sys.argv[1]}"
headers = {"authorization": f"Bearer {os.environ['DESKFLEET_TOKEN']}"}
with httpx2.stream("GET", url, headers=headers, timeout=None, trust_env=False) as answer:
    for _ in answer.raise_for_status().iter_bytes(): pass
"""
_FORMATS = ("csv", "xlsx", "jsonl")
WAYS = {
    "list": [*_COMMAND, "list"],
    "list --json": [*_COMMAND, "list", "--json"],
    **{f"export {kind}": [*_COMMAND, "export", "--format", kind] for kind in _FORMATS},
    "report": [*_COMMAND, "report"],
    "download": [*_COMMAND, "download"],
    **{name: [sys.executable, "-c", _CLIENT.format(name)] for name in ("iter_tasks", "results")},
    **{f"route {kind}": [sys.executable, "-c", _CONSOLE, kind] for kind in _FORMATS},
}


def store_batch(folder, batch, count, first_key, items):
    line = {"date": "2026-12-31", "amount": 12.5, "text": "Goods and services as ordered"}
    invoices = [{"number": f"INV-{n:05}", **line} for n in range(items)]

    def task(key):
        row = {f"Column {n}": f"value {key * n:012}" for n in range(8)}
        spec = {"instruction": f"Enter invoice {key}, then save it. " * 10, "row": row}
        outcome = {"answer": f"Invoice {key} is saved. " * 8, "output": {"number": key}}
        outcome["output"] |= {"invoices": invoices} if invoices else {}
        return key, batch, str(key), json.dumps(spec), json.dumps(outcome), key % 100 == 0, key

    keys = range(first_key, first_key + count)
    seconds = json.dumps({"model": 2.5, "action": 0.1, "settle": 0.2, "screenshot": 0.05})
    with closing(sqlite3.connect(Path(folder, "deskfleet.db"))) as database, database:
        database.execute(
            "INSERT INTO batches (key, project, name, created_at, succeeded)"
            " VALUES (?, 'default', ?, 0, ?)",
            (batch, f"rows-{count}", count),
        )
        database.executemany(
            "INSERT INTO tasks (key, batch, id, spec, outcome, attempts, finish, model, priority,"
            " status, created_at, queued_at, started_at, finished_at)"
            f" VALUES (?, ?, ?, ?, ?, ?, ?, '{DEFAULT_MODEL}', 0, 'succeeded', 1, 1, 2, 3)",
            map(task, keys),
        )
        # The steps belong to tasks whose records `download` does not ask for.
        stepped = [key for key in keys if key % 100]
        database.executemany(
            "INSERT INTO attempts (key, task, batch, number, pod, started_at, ended_at)"
            " VALUES (?, ?, ?, 1, 'pod', 2, 3)",
            ((key, key, batch) for key in stepped),
        )
        database.executemany(
            "INSERT INTO steps (attempt, ordinal, at, body, seconds) VALUES (?, 0, 2, '{}', ?)",
            ((key, seconds) for key in stepped),
        )


def measure(folder, command, count):
    with Controller(folder, purpose="steer") as controller:
        env = os.environ | {"DESKFLEET_URL": controller.url, "DESKFLEET_TOKEN": controller.token}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        status, _, own_mb = run_measured([*command, f"rows-{count}"], env=env, **quiet)
        assert status == 0, command
        return own_mb, peak_mb(controller.process.pid)


def main(rows, only, items):
    small, large = rows
    with tempfile.TemporaryDirectory() as folder:
        with Controller(folder):
            pass
        store_batch(folder, 1, small, 1, items)
        store_batch(folder, 2, large, small + 1, items)
        print(f"| Peak MB | Command, {small:,} | {large:,} | Controller, {small:,} | {large:,} |")
        print("|---|" + "---:|" * 4)
        for name in only or WAYS:
            few, many = (measure(folder, WAYS[name], count) for count in rows)
            cells = (f" {a:.0f} | {b:.0f} |" for a, b in zip(few, many, strict=True))
            print(f"| {name} |{''.join(cells)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs=2, default=[1000, 100_000])
    parser.add_argument("--only", nargs="+", choices=WAYS)
    parser.add_argument("--items", type=int, default=0)
    main(**vars(parser.parse_args()))
