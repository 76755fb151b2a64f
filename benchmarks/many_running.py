"""Whether the controller slows down from 100 to 10,000 running tasks, beside the first release.

Two stores differ only in how many tasks are running. Each operation is repeated on the two in turn,
through the controller's HTTP application in one process. The table gives the median CPU time with
the smaller store, and the larger's as a ratio. On PostgreSQL it includes the server's processes.

In "budgets", three projects have a daily budget each, and a batch with a budget and `max_running`.
Every running task has an open permit. "everything" adds a second pool, and a fourth project whose
job has a routine, `max_running` and an account. The first release has none of those three. No limit
binds. A few attempts are claimed, and the rest are copies of their rows. No pod or model is used.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.first_release import COMMIT, first_release, running_from
from tests.support.services import Postgres

REPOSITORY = Path(__file__).parent.parent
OPERATIONS = ("Claim", "Claim of a replay", "Dispatch round", "Permit", "End of a task")
OPERATIONS += ("`/v1/fleet`", "`/metrics`", "Scan of leases")


def measure(folder, **given):
    command = [sys.executable, "-P", REPOSITORY / "benchmarks/running_load.py", json.dumps(given)]
    found = json.loads(subprocess.check_output(command, **running_from(folder)))
    cells = (found.get(name) for name in OPERATIONS)
    return "".join(f" {ms[0]:.1f} ms, {ms[1] / ms[0]:.2f} |" if ms else " |" for ms in cells)


def main(sizes, repeats):
    print(f"| |{''.join(f' {name} |' for name in OPERATIONS)}\n|---|{'---:|' * len(OPERATIONS)}")
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, first_release() as first:
        numbers = itertools.count()
        stores = {
            "SQLite": lambda: f"sqlite:///{folder}/{next(numbers)}.db",
            "PostgreSQL": postgres.new_database,
        }
        sides = [(first, "budgets"), (REPOSITORY, "budgets"), (REPOSITORY, "everything")]
        for (name, new_url), (code, case) in itertools.product(stores.items(), sides):
            urls = [new_url() for _ in sizes]
            row = measure(code, case=case, urls=urls, sizes=sizes, repeats=repeats)
            print(f"| {name}, {case}{f', {COMMIT}' if code == first else ''} |{row}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--running", type=int, nargs=2, default=[100, 10_000])
    parser.add_argument("--repeats", type=int, default=40)
    arguments = parser.parse_args()
    main(arguments.running, arguments.repeats)
