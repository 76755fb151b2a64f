"""One side of `many_running`: prints a line of JSON with each operation's CPU at both sizes.

It is started from the folder of the code to measure, so the controller and its harness are that
code's own.
"""

import asyncio
import gc
import itertools
import json
import logging
import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import sqlalchemy as sa
import structlog

try:
    from controller.dispatch.offers import choose_offers
    from controller.lifecycle.lease_expiry import expire
    from tests.support import busy_fleet
    from tests.support.in_process_controller import Attempt, ok, open_fleet, task
except ImportError:
    from controller.dispatch.offering import choose_offers
    from controller.work.expiry import expire
    from tests.support.office import Attempt, ok, task
    from tests.support.office import open_office as open_fleet

AMPLE = 10**6
PROJECTS = ("a", "b", "c")
HEADERS = {
    f"anthropic-ratelimit-{kind}-{part}": str(limit)
    for kind, limit in (("requests", 10**8), ("input-tokens", 10**12), ("output-tokens", 10**11))
    for part in ("limit", "remaining")
}
SIZES = {"prompt_tokens": 4000, "uncached_tokens": 4000, "max_tokens": 4000}


class EightPods:
    def room(self, *_):
        return 8


async def claim(fleet, pod, key):
    answer = ok(await pod.post("/pod/claim", json={"task": key}))
    assert answer["claim"], answer
    return Attempt(fleet.client(answer["claim"]["token"]), pod, answer["claim"])


async def permit(fleet, attempt, index):
    fleet.now += 0.05
    assert ok(await attempt.post("permit", index=index, **SIZES))["verdict"] == "granted"


async def settle(attempt, index):
    call = {"permit": index, "tokens": {"input": 4000, "output": 300}, "headers": HEADERS}
    ok(await attempt.post("report", calls=[call]))


async def fill(fleet, case, running, queued):
    """Gives the pools."""
    pools = [None]
    if case == "everything":
        await busy_fleet.queue_replays(fleet, queued)
        await fleet.claim()
        pools.append("office")
    for project, pool in zip(PROJECTS, itertools.cycle(pools)):
        http = await fleet.token(project, "submit", "read")
        ok(await fleet.http.put(f"/v1/projects/{project}", json={"daily_budget_usd": AMPLE}))
        tasks = [task(**({"desktop": pool} if pool else {}))] * queued
        batch = {"name": "b", "tasks": tasks, "max_cost_usd": AMPLE, "max_running": AMPLE}
        ok(await http.post("/v1/batches", json=batch))
    for _ in PROJECTS:
        key = await fleet.next_task()
        attempt = await claim(fleet, await pod_for(fleet, key), key)
        await permit(fleet, attempt, 0)
        fleet.now += 4
        await settle(attempt, 0)
        await permit(fleet, attempt, 1)
    with fleet.database.writing() as tx:
        copy_attempts(tx.connection, running)
    for pool in pools:
        pod = await (fleet.pod(pool=pool) if pool else fleet.pod())
        ok(await pod.post("/pod/wait", json={"ready": True, "hold_s": 0}))


async def pod_for(fleet, key):
    with fleet.database.reading() as tx:
        row = tx.connection.exec_driver_sql(f"SELECT * FROM tasks WHERE key = {key}").one()
    return await (fleet.pod(pool=row.pool) if "pool" in row._fields else fleet.pod())


def copy_attempts(connection, total):
    """Claiming them one by one would take the first release a quarter of an hour."""
    (found := sa.MetaData()).reflect(connection)
    tables, chance, copies = found.tables, random.Random(1), defaultdict(list)

    def rows(table, **equal):
        return connection.execute(tables[table].select().filter_by(**equal)).mappings().all()

    leases = rows("leases")
    for place, lease in enumerate(leases):
        (own,), (pod,) = rows("tasks", key=lease["task"]), rows("pods", attempt=lease["attempt"])
        (attempt,) = rows("attempts", key=lease["attempt"])
        permits = rows("permits", attempt=lease["attempt"])
        keys = range(AMPLE + len(leases) + place, AMPLE + total, len(leases))
        for key in keys:
            name, at = f"copy-{key}", lease["started_at"] - chance.uniform(0, 40)
            spent = own["cost_usd"] * chance.uniform(0, 20)
            copies["tasks"].append({**own, "key": key, "id": name, "cost_usd": spent})
            copies["pods"].append({**pod, "name": name, "token_digest": name, "attempt": key})
            copies["attempts"].append({**attempt, "key": key, "task": key, "pod": name})
            copies["leases"].append({**lease, "attempt": key, "task": key, "started_at": at})
            copies["permits"] += [{**each, "attempt": key, "granted_at": at} for each in permits]
        counted = {
            "batches": {"key": lease["batch"]},
            "project_counts": {"project": lease["project"]},
        }
        for name in counted.keys() & tables.keys():
            more = tables[name].update().values(running=tables[name].c.running + len(keys))
            connection.execute(more.filter_by(**counted[name]))
    for name, new in copies.items():
        connection.execute(tables[name].insert(), new)
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("ANALYZE")


def cpu_s(backends):
    """This process's, and that of its connections' processes in PostgreSQL."""
    stats = (Path(f"/proc/{pid}/schedstat").read_text() for pid in backends)
    return time.process_time() + sum(int(each.split()[0]) for each in stats) / 1e9


def backends_of(fleet):
    with fleet.database.reading() as tx:
        if tx.connection.dialect.name == "sqlite":
            return []
        query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        query += " AND backend_type = 'client backend'"
        return tx.connection.exec_driver_sql(query).scalars().all()


async def one_of_each(fleet, found):
    backends, rules, key = backends_of(fleet), fleet.controller.rules, await fleet.next_task()

    @contextmanager
    def measured(name):
        before = cpu_s(backends)
        yield
        found[name].append(cpu_s(backends) - before)

    with measured("Dispatch round"):
        assert await fleet.database.write(choose_offers, rules, EightPods())
    await fleet.database.write(lambda tx: tx.connection.exec_driver_sql("DELETE FROM offers"))
    pod = await pod_for(fleet, key)
    with measured("Claim"):
        attempt = await claim(fleet, pod, key)
    if not attempt.claim.get("replay"):
        with measured("Permit"):
            await permit(fleet, attempt, 0)
        await settle(attempt, 0)
    else:
        found["Claim of a replay"].append(found["Claim"].pop())
    with measured("End of a task"):
        ok(await attempt.post("finish"))
    for path in ("/v1/fleet", "/metrics"):
        with measured(f"`{path}`"):
            (await fleet.http.get(path)).raise_for_status()
    with measured("Scan of leases"):
        await fleet.database.write(expire, rules)


async def main(case, urls, sizes, repeats):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    if case == "everything":
        os.environ.update(busy_fleet.POOLS)
    async with AsyncExitStack() as stack:
        fleets, found = [], [defaultdict(list) for _ in sizes]
        for url, size in zip(urls, sizes, strict=True):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            opening = open_fleet(folder, url, secrets_dir=folder, lease_s=300)
            fleets.append(await stack.enter_async_context(opening))
            await fill(fleets[-1], case, size, repeats + 20)
        gc.collect()
        gc.freeze()
        for _ in range(repeats):
            for fleet, own in zip(fleets, found, strict=True):
                await one_of_each(fleet, own)
    print(json.dumps({n: [statistics.median(own[n]) * 1000 for own in found] for n in found[0]}))


if __name__ == "__main__":
    asyncio.run(main(**json.loads(sys.argv[1])))
