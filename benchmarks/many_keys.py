"""Whether a job that holds a million keys is slower to submit to than an empty one.

Method. A real controller, on PostgreSQL and then on SQLite, gets 100,000 rows of a job with a key
through the Python client. The baseline is a new store. In the other, the job has a million rows
that succeeded, and every second submitted row is one of them. Those are written straight into the
database, as copies of a task that was really submitted, each with its own key and values. Times are
of the whole call, with a store of its own each time. Memory is the controller's peak.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from dataclasses import replace

from sqlalchemy import insert, text, update

from benchmarks.usage import cpu_s, peak_mb
from controller.jobs import keys
from controller.store import queries, schema
from controller.store.database import Database
from controller.store.transaction import pages
from deskfleet.client import Client
from deskfleet.schema.hosts import site_of
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Status
from deskfleet.taskfiles.keys import KeyTemplate
from tests.support.controller_process import Controller
from tests.support.services import Postgres

JOB = {
    "job": "invoices",
    "key": "{invoice}",
    "instruction": "Enter invoice {invoice} of {supplier} for {amount}, then save it.",
    "start_url": "http://127.0.0.1:1/",
    "allow_hosts": ["127.0.0.1:1"],
}


def row(number):
    return {"invoice": f"A{number}", "supplier": f"S{number % 97}", "amount": f"{number % 991}.50"}


def store_done_rows(url, count):
    template = KeyTemplate(JOB["key"])
    with closing(Database(url)) as database:
        with database.reading() as tx:
            first = queries.tasks.get(tx, 1)
        produced = json.dumps({"answer": "The invoice is saved."})
        done = replace(first, status=Status.SUCCEEDED, reason=None, produced=produced, attempts=1)

        def copy(number):
            cells = row(number)
            key = template.fill([cells["invoice"]])
            return vars(done) | {
                "key": number + 2,
                "finish": number + 2,
                "id": key.text,
                "spec": json.dumps(json.loads(first.spec) | {"row": cells}),
                "row_key": key.text,
                "key_digest": key.digest,
                "value_digests": keys.value_digests(cells, tuple(cells), ()),
            }

        site = {"job": first.job, "host": site_of(first.host)}
        for start in range(0, count, 50_000):
            with database.writing() as tx:
                tx.allow_pauses()
                for page in pages(range(start, min(start + 50_000, count))):
                    tasks = [*map(copy, page)]
                    owned = [site | {"digest": t["key_digest"], "task": t["key"]} for t in tasks]
                    tx.run_many(insert(schema.tasks), tasks)
                    tx.run_many(insert(schema.row_keys), owned)
        with database.writing() as tx:
            tx.run(update(schema.batches).values(succeeded=count, finishes=count + 1))
            if not database.is_sqlite:
                # As its autovacuum would have, long before a million.
                tx.run(text("ANALYZE"))


def measure(rows, held, new_database):
    with tempfile.TemporaryDirectory() as folder:
        url = new_database(folder)
        if held:
            with (
                Controller(folder, database=url) as first,
                Client(first.url, first.token) as client,
            ):
                client.submit(rows=[row(-1)], job=JOB, name="earlier")
                client.cancel("earlier")
            store_done_rows(url, held)
        spacing = max(held // rows, 1)
        sheet = [row(n * spacing if n % 2 else 10**8 + n) for n in range(rows)]
        with Controller(folder, database=url) as fleet, Client(fleet.url, fleet.token) as client:
            began, used = time.perf_counter(), cpu_s(fleet.process.pid)
            counts = client.submit(rows=sheet, job=JOB, name="today").comparison.counts
            seconds = time.perf_counter() - began
            assert counts.get(RowState.DONE, 0) == (rows // 2 if held else 0), counts
            return seconds, cpu_s(fleet.process.pid) - used, peak_mb(fleet.process.pid)


def main(rows, held, repeats, only):
    print("| Database | Empty job, s | Full job, s | Ratio | Controller's CPU, s | Peak MB |")
    print("|---|" + "---:|" * 5)
    with Postgres() as postgres:
        databases = {
            "PostgreSQL": lambda folder: postgres.new_database(),
            "SQLite": lambda folder: f"sqlite:///{folder}/deskfleet.db",
        }
        for name in only or databases:
            empty, full = (
                min(measure(rows, count, databases[name]) for _ in range(repeats))
                for count in (0, held)
            )
            print(
                f"| {name} | {empty[0]:.1f} | {full[0]:.1f} | {full[0] / empty[0]:.2f}"
                f" | {empty[1]:.1f} and {full[1]:.1f} | {empty[2]:.0f} and {full[2]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--held", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=1, help="the best counts")
    parser.add_argument("--only", nargs="+", choices=["PostgreSQL", "SQLite"])
    main(**vars(parser.parse_args()))
