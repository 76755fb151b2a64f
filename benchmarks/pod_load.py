"""One side of `many_pods`: runs a fleet, and prints a line of JSON for each length of step.

It is started from the folder of the code to measure, so the pods, the controller and its harness
are that code's own, and only the measuring is shared.
"""

import argparse
import asyncio
import gc
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import psycopg
import structlog
import uvloop

from benchmarks.many_pods import Controller, Fleet, RunningAttempt
from benchmarks.usage import cpu_s, resident_mb
from controller.views.batches import spread
from tests.support.services import Postgres

TASKS_A_POD = 20
STARTS_A_SECOND = 50
LOCK_SAMPLES_A_SECOND = 20
LOCK_IS_HELD = "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND granted"
flush_waits = []


def time_flushes():
    flush = RunningAttempt.flush

    async def timed(self, **options):
        began = time.monotonic()
        await flush(self, **options)
        flush_waits.append(time.monotonic() - began)

    RunningAttempt.flush = timed


def server_cpu_s(pid):
    """With its children, living and ended."""
    ended = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    living = (cpu_s(each) for each in (pid, *children) if Path(f"/proc/{each}").exists())
    return sum(living) + sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")


def stolen_s():
    """For which a virtual machine's host has kept its cores waiting."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def share_locked(url, seconds):
    samples, ends_at = [], time.monotonic() + seconds
    with psycopg.connect(url, autocommit=True) as connection:
        while time.monotonic() < ends_at:
            samples.append(connection.execute(LOCK_IS_HELD).fetchone()[0])
            time.sleep(1 / LOCK_SAMPLES_A_SECOND)
    return sum(samples) / len(samples)


async def measure(fleets, postgres, seconds):
    pids = [fleet.controller.process.pid for fleet in fleets]

    def used():
        spent = sum(map(cpu_s, pids)), server_cpu_s(postgres.process.pid), time.process_time()
        return time.monotonic(), stolen_s(), *spent

    for waits in (flush_waits, *(fleet.permit_waits for fleet in fleets)):
        waits.clear()
    before = used()
    locked = await asyncio.to_thread(share_locked, postgres.url(), seconds)
    passed_s, away_s, *spent_s = (now - then for now, then in zip(used(), before, strict=True))
    permit_waits = [wait for fleet in fleets for wait in fleet.permit_waits]
    permits, flushes = spread(permit_waits), spread(flush_waits)
    return {
        "steps_a_second": len(permit_waits) / passed_s,
        "permit_ms": [permits.p50 * 1000, permits.p99 * 1000],
        "flush_ms": [flushes.p50 * 1000, flushes.p99 * 1000],
        "cpu_ms": [each * 1000 / len(permit_waits) for each in spent_s],
        "cores": sum(spent_s) / passed_s,
        "stolen": away_s / passed_s / os.cpu_count(),
        "locked": locked,
        "memory_mb": max(map(resident_mb, pids)),
        "lost": sum(fleet.lost for fleet in fleets),
    }


async def run(controllers, postgres, options):
    tasks = [{"instruction": "Enter the invoice.", "allow_hosts": []}]
    batch = {"name": "many", "max_cost_usd": 10**6, "tasks": tasks * options.pods * TASKS_A_POD}
    controllers[0].http.post("/v1/batches", json=batch).raise_for_status()
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=30)
    async with aiohttp.ClientSession(connector=connector) as session, asyncio.TaskGroup() as group:
        last_step_s = options.step_s[0]
        fleets = [Fleet(controller, session, last_step_s) for controller in controllers]
        pods = []
        for number in range(options.pods):
            pods.append(group.create_task(fleets[number % len(fleets)].keep_one_pod()))
            await asyncio.sleep(1 / STARTS_A_SECOND)
        # Pods with short steps never all have a task at once.
        deadline = time.monotonic() + 6 * last_step_s
        while sum(f.running for f in fleets) < 0.98 * options.pods and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
        for step_s in options.step_s:
            for fleet in fleets:
                fleet.step_s = step_s
            # Until every pod has begun a step of the new length.
            await asyncio.sleep(last_step_s * 1.2)
            figures = await measure(fleets, postgres, options.seconds)
            print(json.dumps({"step_s": step_s, **figures}), flush=True)
            last_step_s = step_s
        for pod in pods:
            pod.cancel()


if __name__ == "__main__":
    options = argparse.Namespace(**json.loads(sys.argv[1]))
    # A real pod has a small heap of its own. Here the collector would walk a thousand pods'.
    gc.freeze()
    gc.set_threshold(100_000)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    time_flushes()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, ExitStack() as stack:
        database = postgres.new_database()
        controllers = [
            stack.enter_context(Controller(folder, database=database))
            for _ in range(options.controllers)
        ]
        uvloop.run(run(controllers, postgres, options))
