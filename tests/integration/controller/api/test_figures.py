"""The counts and sums that the API gives of a batch and of the fleet."""

import asyncio
import threading

from pytest import approx

from controller.views import batches
from tests.support.in_process_controller import ok, task

JOB = task(job="pay", key="{n}", instruction="Pay {n}.", outcomes={"closed": "It is closed."})
ENDINGS = [
    {"verified": True},
    {},
    {"rehearsal": True, "verified": True},
    {"reason": "gave_up", "outcome": "closed"},
    {"reason": "gave_up"},
]


async def read(fleet, path, **query):
    return ok(await fleet.http.get(f"/v1/{path}", params=query))


async def test_the_breakdown_follows_endings_duplicates_retries_and_deletions(fleet):
    async def breakdown(path):
        return {name: n for name, n in (await read(fleet, path))["breakdown"].items() if n}

    rows = [{"cells": {"n": str(n)}} for n in range(1, 6)]
    await fleet.submit(job=JOB, rows=rows)
    for ending in ENDINGS:
        ok(await (await fleet.claim()).post("finish", **ending))
    await fleet.submit(job=JOB, rows=rows[:2], name="again")
    first = {"verified": 1, "rehearsed": 1, "turned_down": 1}
    assert await breakdown("batches/b") == first
    assert await breakdown("batches/again") == {"duplicates": 2}
    assert await breakdown("fleet") == first | {"duplicates": 2}
    (now,) = await read(fleet, "fleet/history", minutes=1, points=1)
    assert (now["succeeded"], now["turned_down"], now["failed"]) == (2, 1, 1)

    ok(await fleet.http.post("/v1/batches/b/retry", json={"outcomes": ["closed"]}))
    ok(await fleet.http.post("/v1/delete", json={"batch": "b", "ids": ["1", "3"]}))
    assert await breakdown("batches/b") == {}
    assert await breakdown("fleet") == {"duplicates": 2}


async def test_tasks_are_counted_by_their_labels(fleet):
    async def counts(*labels):
        found = await read(fleet, "batches/b/counts", label=labels)
        return {name: n for part in found.values() for name, n in part.items() if n}

    tasks = [task(labels={"a": a, "b": b}, outcomes=JOB["outcomes"]) for a, b in ("11", "12", "22")]
    await fleet.submit(*tasks)
    await fleet.submit(*tasks, name="other")
    ok(await (await fleet.claim()).post("finish", reason="gave_up", outcome="closed"))
    ended = {"failed": 1, "gave_up": 1, "closed": 1}
    assert await counts() == ended | {"queued": 2}
    assert await counts("a=1") == ended | {"queued": 1}
    assert await counts("a=1", "b=2") == {"queued": 1}
    assert await counts("a=3") == {}
    refused = await fleet.http.get("/v1/batches/b/counts?status=failed")
    assert "Only a label" in refused.json()["detail"]


async def test_a_long_step_is_counted_in_the_minute_in_which_it_is_timed(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    ok(await attempt.post("report", steps=[{"index": 1}]))
    fleet.now += 68
    done = {"index": 1, "complete": True, "seconds": {"action": 68}}
    ok(await attempt.post("report", steps=[done]))
    history = await read(fleet, "fleet/history", minutes=3, points=3)
    assert [(each["steps"], each["step_seconds"]) for each in history] == [(0, 0), (0, 0), (1, 68)]


async def test_the_fleet_gives_all_that_its_daily_budget_counts(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    ok(await attempt.post("permit", index=0, prompt_tokens=0, uncached_tokens=0, max_tokens=2000))
    ok(await attempt.post("finish", reason="model_error"))
    today = await read(fleet, "fleet")
    assert (today["cost_today_usd"], today["unconfirmed_today_usd"]) == (0, approx(0.02))


async def test_slow_reports_hold_no_other_request_up(fleet, monkeypatch):
    def slowly(*arguments):
        assert let_go.wait(30)
        return report(*arguments)

    let_go, report = threading.Event(), batches.report
    monkeypatch.setattr(batches, "report", slowly)
    await fleet.submit(task())
    reports = asyncio.gather(*(read(fleet, "batches/b/report") for _ in range(8)))
    for _ in range(10):
        await read(fleet, "batches/b")
    let_go.set()
    await reports
