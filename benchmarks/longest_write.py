"""How long the largest requests hold the write lock.

Method. A controller in this process gets each request over HTTP, with one webhook that wants every
result. Each write is timed from taking the lock to its commit, and the longest is shown. The
baseline is the same request for 200 tasks, which is a single write. On SQLite the time is the
writing thread's CPU. On PostgreSQL, which works in another process, it is the time on the clock.
"""

import argparse
import asyncio
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.in_process_controller import ok, open_fleet, task
from tests.support.services import Postgres

BASELINE = 200


def time_writes(database):
    writing, seconds = database.writing, []
    clock = time.thread_time if database.is_sqlite else time.perf_counter

    @contextmanager
    def timed(**how):
        with writing(**how) as tx:
            began = clock()
            yield tx
        seconds.append(clock() - began)

    database.writing = timed
    return seconds


def requests(count):
    def batch(**fields):
        rows = (task(labels={"region": "abcd"[n % 4]}, **fields) for n in range(count))
        return {"name": "b", "tasks": list(rows)}

    yield "submit", "/v1/batches", batch()
    yield "submit again", "/v1/batches", batch()
    yield "amend", "/v1/batches", batch(check="true")
    yield "cancel", "/v1/batches/b/cancel", {}
    yield "retry", "/v1/batches/b/retry", {"reasons": ["cancelled"]}
    yield "cancel by id", "/v1/batches/b/cancel", {"ids": [str(n + 1) for n in range(count)]}
    yield "remove the webhook", "/v1/webhooks/1", None


async def measure(count, url):
    """By request: its longest write, and all of its writes together."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        async with open_fleet(Path(folder), url or f"sqlite:///{folder}/store.db") as fleet:
            ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/"}))
            seconds = time_writes(fleet.database)
            for name, path, body in requests(count):
                seconds.clear()
                ok(await fleet.http.request("DELETE" if body is None else "POST", path, json=body))
                found[name] = max(seconds), sum(seconds)
    return found


def report(title, count, new_url):
    small, large = (asyncio.run(measure(size, new_url())) for size in (BASELINE, count))
    print(f"{title}, {count:,} tasks: longest write, ÷ that for {BASELINE}, all writes")
    for name, (longest, total) in large.items():
        print(f"  {name:20}{longest * 1000:7.0f} ms{longest / small[name][0]:7.1f}{total:7.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    arguments = parser.parse_args()
    if arguments.only != "postgresql":
        report("SQLite", arguments.tasks, lambda: None)
    if arguments.only != "sqlite":
        with Postgres() as server:
            report("PostgreSQL", arguments.tasks, server.new_database)


if __name__ == "__main__":
    main()
