"""Several pools in one fleet. The tests speak for the pods, and for where pods run."""

import asyncio
from collections import Counter

import pytest

from controller.dispatch.offers import InProcessQueue, choose_offers
from controller.holds import upkeep
from controller.lifecycle import job_edits
from controller.pool.backend import Observation
from controller.pool.reconciler import Reconciler
from controller.scheduling import admission, fair_order
from deskfleet.schema.task import DEFAULT_MODEL
from tests.support.in_process_controller import Attempt, ok, task
from tests.support.sheet_rows import KEYED, submit


class Cluster:
    """A backend whose pods do nothing. Those of the `broken` pools say why they cannot start."""

    name, token_suffix, shared, most_starting, most_per_round = "test", "", False, 99, 99

    def __init__(self, fleet):
        self.fleet, self.pods, self.broken = fleet, {}, set()
        self.restart()

    def restart(self):
        self.fleet.restart()
        own = self.fleet.controller
        self.reconciler = Reconciler(own.database, own.rules, self, own.id, lambda: False)

    def name_prefix(self, pool):
        return pool

    def revision(self, pool):
        return "1"

    def observations(self):
        return {
            name: Observation(problem="No image." if pool in self.broken else None)
            for name, pool in self.pods.items()
        }

    async def start(self, pool, name, token):
        self.pods[name] = pool

    async def stop(self, name):
        del self.pods[name]

    async def settle(self):
        """Gives the pods by pool."""
        for _ in range(6):
            await self.reconciler._round()
        return Counter(self.pods.values())


@pytest.fixture
def cluster(fleet, monkeypatch):
    monkeypatch.setenv("DESKFLEET_POOLS", '{"java": {"max_pods": 3}, "sap": {}}')
    return Cluster(fleet)


async def status(fleet):
    return ok(await fleet.http.get("/v1/fleet"))


async def queued(fleet):
    return {pool["name"]: pool["queued"] for pool in (await status(fleet))["pools"]}


async def test_only_a_pod_of_a_known_pool_claims_its_task_and_pools_take_turns(fleet, cluster):
    refused = await fleet.http.post("/v1/batches", json={"tasks": [task(), task(desktop="jav")]})
    assert "no pool 'jav', only default, java, sap" in refused.json()["detail"]
    assert (await fleet.http.post("/v1/pods", json={"pool": "jav"})).status_code == 422

    await fleet.submit(*[task(desktop="java", priority=9)] * 3, *[task(desktop="sap")] * 3)
    pools, stranger = [], await fleet.pod()
    for _ in range(4):
        fleet.now += 1
        [(key, pool)] = (
            await fleet.database.read(fair_order.choose, fleet.controller.rules, 1)
        ).items()
        answer = ok(await stranger.post("/pod/claim", json={"task": key}))
        assert answer["refusal"] == f"The task is for the pool {pool}, not default."
        pod = await fleet.pod(pool=pool)
        claim = ok(await pod.post("/pod/claim", json={"task": key}))["claim"]
        ok(await Attempt(fleet.client(claim["token"]), pod, claim).post("finish"))
        pools.append(claim["task"]["desktop"])
    assert pools == ["java", "sap", "java", "sap"]


async def test_a_broken_pool_gives_up_its_places_and_a_removed_one_is_held_by_name(
    fleet, cluster, monkeypatch
):
    assert await cluster.settle() == {}
    await fleet.submit(*[task(desktop="java", priority=9)] * 9, name="java")
    assert await cluster.settle() == {"java": 3}
    await fleet.submit(*[task()] * 9, task(desktop="sap"), name="rest")
    assert await cluster.settle() == {"java": 2, "default": 1, "sap": 1}

    cluster.broken = {"java"}
    assert await cluster.settle() == {"default": 3, "sap": 1}
    hold = ok(await fleet.http.get("/v1/batches/java"))["hold"]
    assert (hold["name"], hold["message"]) == ("java", "Pods cannot start: No image.")
    assert ok(await fleet.http.get("/v1/batches/rest"))["holds"] == []
    metrics = (await fleet.http.get("/metrics")).text
    for line in (
        'deskfleet_queued_tasks{cause="no_pods"} 9',
        'deskfleet_pool_failing{pool="java"} 1',
        'deskfleet_pool_failing{pool="sap"} 0',
        'deskfleet_pool_pods{pool="default",state="starting"} 3',
    ):
        assert line in metrics

    cluster.broken, fleet.now = set(), fleet.now + 2
    assert await cluster.settle() == {"java": 1, "default": 2, "sap": 1}

    monkeypatch.setenv("DESKFLEET_POOLS", "sap")
    await fleet.database.write(upkeep.leave, fleet.controller.id)
    cluster.restart()
    assert await cluster.settle() == {"default": 3, "sap": 1}
    [hold] = (await status(fleet))["holds"]
    assert hold["scope"] == "pool" and "has no pool java" in hold["message"]


async def test_a_warm_pool_leaves_the_last_share_of_a_rate_limit_to_a_cold_one(
    fleet, cluster, monkeypatch
):
    await fleet.submit(task(), task(), task(desktop="java"))
    await fleet.claim()
    one_left = property(lambda own: own.__dict__.setdefault("left", {own._group(DEFAULT_MODEL): 1}))
    monkeypatch.setattr(admission.Admission, "_slots", one_left)
    ok(await (await fleet.pod()).post("/pod/wait", json={"ready": True, "hold_s": 0}))
    queue = InProcessQueue()
    with queue.waiting("default", "warm", asyncio.Event()):
        assert await fleet.database.read(choose_offers, fleet.controller.rules, queue) == {}
        cluster.broken = {"java"}
        await cluster.settle()
        offers = await fleet.database.read(choose_offers, fleet.controller.rules, queue)
    assert list(offers.values()) == ["default"]


async def test_an_edit_moves_queued_rows_with_no_pod_and_a_sign_in_uses_the_jobs_pool(
    fleet, cluster, monkeypatch
):
    monkeypatch.setattr(job_edits, "_MOVED_AT_ONCE", 2)
    job = KEYED | {"desktop": "java", "account": "erp"}
    await submit(fleet, "a,1 b,2 c,3", job)
    await submit(fleet, "d,4", job, file="b")
    ok(await fleet.http.put("/v1/jobs/pay", json={"definition": job | {"desktop": "sap"}}))
    await fleet.database.write_until_done(job_edits.move_rows)
    assert await queued(fleet) == {"default": 0, "java": 0, "sap": 4}

    # The edit may come with another file, too.
    await submit(fleet, "e,5", job, file="c")
    await fleet.database.write_until_done(job_edits.move_rows)
    ok(await fleet.http.post("/v1/accounts/erp/sign-in", json={"job": "pay"}))
    assert await queued(fleet) == {"default": 0, "java": 6, "sap": 0}
