"""Chores take the write lock only if they have something to write."""

import asyncio

import pytest

from controller.dispatch.offers import InProcessQueue, offer_tasks
from controller.holds import upkeep
from controller.lifecycle import lease_expiry
from controller.store.dry_run import write_if_needed
from tests.support.in_process_controller import ok, task

FRAME = "/v1/batches/b/tasks/1/frame"


@pytest.fixture
def writes(fleet, monkeypatch):
    """Gets an item for each time that the lock is taken."""
    taken, writing = [], fleet.database.writing
    monkeypatch.setattr(fleet.database, "writing", lambda **how: taken.append(1) or writing(**how))
    return taken


async def do_chores(fleet):
    rules = fleet.controller.rules
    await write_if_needed(fleet.database, lease_expiry.expire, rules)
    await write_if_needed(fleet.database, upkeep.tick, rules)
    with (queue := InProcessQueue()).waiting("default", "pod", asyncio.Event()):
        await offer_tasks(fleet.database, rules, queue)


async def test_chores_write_only_once_something_is_due(fleet, writes):
    ok(await fleet.http.put("/v1/projects/default", json={"daily_budget_usd": 50}))
    await fleet.submit(task(), task(), max_running=1)
    attempt = await fleet.claim()
    ok(await attempt.post("report", acted=True))
    ok(await (await fleet.pod()).post("/pod/wait", json={"ready": True, "hold_s": 0}))
    writes.clear()
    await do_chores(fleet)
    assert not writes

    fleet.now += fleet.settings.lease_s + 1
    await do_chores(fleet)
    assert (len(writes), (await fleet.result())["reason"]) == (1, "interrupted")


async def test_a_scan_during_an_outage_ends_no_lease(fleet, writes):
    await fleet.submit(task())
    await fleet.claim()
    fleet.outage(3600)
    writes.clear()
    await do_chores(fleet)
    assert (writes, (await fleet.result())["status"]) == ([], "running")


async def test_a_frame_for_this_controller_alone_is_not_written(fleet, writes):
    await fleet.submit(task())
    attempt = await fleet.claim()
    await fleet.http.get(FRAME)
    writes.clear()
    ok(await attempt.http.put(f"{attempt.path}/frame", content=b"first"))
    assert ((await fleet.http.get(FRAME)).content, writes) == (b"first", [])

    # The pod's next request reaches another controller, and the one after that this one again.
    viewer = fleet.http
    fleet.restart()
    elsewhere = fleet.client(attempt.claim["token"])
    for pod, jpeg in ((elsewhere, b"second"), (attempt.http, b"third"), (elsewhere, b"fourth")):
        ok(await pod.put(f"{attempt.path}/frame", content=jpeg))
        assert (await viewer.get(FRAME)).content == jpeg


async def test_of_two_controllers_that_choose_a_task_at_once_one_offers_it(fleet):
    await fleet.submit(task())
    ok(await (await fleet.pod()).post("/pod/wait", json={"ready": True, "hold_s": 0}))
    queues, rules = (InProcessQueue(), InProcessQueue()), fleet.controller.rules
    with (
        queues[0].waiting("default", "a", asyncio.Event()) as a,
        queues[1].waiting("default", "b", asyncio.Event()) as b,
    ):
        # Neither can write until both have chosen.
        with fleet.database.writing():
            rounds = asyncio.gather(*(offer_tasks(fleet.database, rules, each) for each in queues))
            await asyncio.sleep(0.2)
        await asyncio.wait_for(rounds, 60)
    assert [a.task_ref, b.task_ref].count(None) == 1
