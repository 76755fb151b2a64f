"""Whether the controller slows down from 50 to 5,000 open batches, and whether projects share it.

Cost: two stores hold one project's batches of one task, under a daily budget, with 8 tasks running.
Each operation is repeated 40 times on the two in turn, through the controller's HTTP application in
this process. The table gives the median time with the smaller store, and the larger's as a ratio.
In "held", a hold on their host stops every batch but the last 25, which have to be found. In
"closed" and "full", those batches are of a job that is outside its hours, or at its `max_running`.

Shares: project A has 500 batches of one task, or one batch at priority 1, and project B has one
batch. Scripted pods take the scheduler's choice, and finish in a random order. No model is used.
"""

import argparse
import asyncio
import itertools
import logging
import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import structlog

from controller.dispatch.offers import InProcessQueue, choose_offers
from controller.holds import hours, table
from controller.lifecycle import bulk_changes, submission
from controller.store import queries, scopes
from controller.store.schema import to_datetime
from deskfleet.schema.api import BatchRequest, HoldKind
from tests.support.in_process_controller import Attempt, InProcessFleet, ok, task
from tests.support.services import Postgres

REPEATS = 40
RUNNING = 8
STARTS = 400
CASES = ("open", "held", "closed", "full")
DOWN, UP = "127.0.0.1:8001", "127.0.0.1:8002"


class EightPods(InProcessQueue):
    def room(self, pool, idle_pods, offered):
        return 8


def fill(fleet, project, hosts, rows=1, job=0, **fields):
    rules = fleet.controller.rules
    with fleet.database.writing() as tx:
        for host in hosts:
            request = BatchRequest(tasks=[task(start_url=f"http://{host}/", **fields)] * rows)
            ready = submission.prepare(request, project, rules.resources)
            bulk_changes.apply_whole(
                tx, fleet.controller.rules, project, ready.name, ready.plan(tx)
            )
            if job:
                queries.batches.change(
                    tx, queries.batches.find(tx, project, ready.name).key, job=job
                )


def add_job(tx):
    return queries.jobs.add(tx, "default", version=1, hours=[], column_sets=[]).key


def stop(tx, how, job):
    if how == "held":
        table.place(tx, scopes.host("default", DOWN), HoldKind.SIGN_IN_REFUSED, "Held.")
    elif how == "closed":
        queries.jobs.change(tx, job, hours=[f"{to_datetime(tx.wall + 2 * 86_400):%a}"])
        hours.review(tx, job)
    elif how == "full":
        queries.jobs.change(tx, job, max_running=RUNNING)


async def timed(work):
    began = time.perf_counter()
    answer = await work
    return time.perf_counter() - began, answer


async def one_of_each(fleet):
    pod, seconds = await fleet.pod(), {}
    ok(await pod.post("/pod/wait", json={"ready": True, "hold_s": 0}))
    dispatch = fleet.database.read(choose_offers, fleet.controller.rules, EightPods())
    seconds["Dispatch round"], offers = await timed(dispatch)
    assert len(offers) == 8
    first = {"task": next(iter(offers))}
    seconds["Claim"], answer = await timed(pod.post("/pod/claim", json=first))
    claim = ok(answer)["claim"]
    for path in ("/v1/fleet", "/metrics"):
        seconds[f"`{path}`"], answer = await timed(fleet.http.get(path))
        answer.raise_for_status()
    # It is queued again, so the number of open batches stays.
    again = Attempt(fleet.client(claim["token"]), pod, claim)
    ok(await again.post("finish", reason="interrupted", fault={"source": "wait"}))
    return seconds


async def costs(folder, new_url, sizes, how):
    fleets = [InProcessFleet(folder, new_url()) for _ in sizes]
    for fleet, size in zip(fleets, sizes, strict=True):
        ok(await fleet.http.put("/v1/projects/default", json={"daily_budget_usd": 1000}))
        job = await fleet.database.write(add_job)
        fill(fleet, "default", [DOWN] * (size - 25), job=job)
        fill(fleet, "default", [UP] * 25)
        for _ in range(RUNNING):
            await fleet.claim()
        await fleet.database.write(stop, how, job)
    runs = [[await one_of_each(fleet) for fleet in fleets] for _ in range(REPEATS)]
    for fleet in fleets:
        fleet.database.close()
    return {
        name: [statistics.median(run[n][name] for run in runs) * 1000 for n in (0, 1)]
        for name in runs[0][0]
    }


async def share_of_b(folder, url, pods, batches, priority):
    fleet, chance = InProcessFleet(folder, url), random.Random(pods)
    fill(fleet, "a", [UP] * batches, 500 // batches, priority=priority)
    fill(fleet, "b", [UP], 500)
    running, starts = [], Counter()
    while starts.total() < STARTS:
        if len(running) == pods:
            ok(await running.pop(chance.randrange(pods)).post("finish"))
        fleet.now += 0.01
        running.append(await fleet.claim())
        lease = await fleet.database.read(queries.leases.get, running[-1].claim["attempt"])
        starts[lease.project] += 1
    fleet.database.close()
    return starts["b"] / STARTS


async def main(sizes, cases):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    with tempfile.TemporaryDirectory() as temporary, Postgres() as postgres:
        folder, numbers = Path(temporary), iter(range(99))
        stores = {
            "SQLite": lambda: f"sqlite:///{folder}/{next(numbers)}.db",
            "PostgreSQL": postgres.new_database,
        }
        for number, (name, how) in enumerate(itertools.product(stores, cases)):
            found = await costs(folder, stores[name], sizes, how)
            if number == 0:
                print(f"| |{''.join(f' {row} |' for row in found)}\n|---|{'---:|' * len(found)}")
            cells = (f" {a:.1f} ms, {b / a:.2f} |" for a, b in found.values())
            print(f"| {name}, {how} |{''.join(cells)}", flush=True)

        print("\n| Project A | B's share of the starts: 1 pod | 3 pods | 12 pods |")
        print("|---|---:|---:|---:|")
        for name, shape in {"500 batches": (500, 0), "One batch at priority 1": (1, 1)}.items():
            shares = [await share_of_b(folder, stores["SQLite"](), n, *shape) for n in (1, 3, 12)]
            print(f"| {name} |{''.join(f' {share:.1%} |' for share in shares)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, nargs=2, default=[50, 5000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.batches, arguments.cases))
