"""What happens often costs no more for more running tasks. SQLite counts the cost, in steps."""

import pytest
from sqlalchemy import event

from controller.dispatch.offers import InProcessQueue, choose_offers
from tests.support import busy_fleet, routine_pods
from tests.support.in_process_controller import ok, open_fleet, task

MORE = 24


class OnePod(InProcessQueue):
    def room(self, pool, idle_pods, offered):
        return 1


@pytest.fixture
async def fleet(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/db", secrets_dir=tmp_path) as fleet:
        yield fleet


async def test_no_common_operation_reads_every_running_task(fleet, configure):
    configure(requests_per_minute=10**9)
    await busy_fleet.queue_replays(fleet, MORE, trial_rows=5)
    other = await fleet.token("other", "submit")
    ok(await fleet.http.put("/v1/projects/other", json={"daily_budget_usd": 10**6}))
    limits = {"max_cost_usd": 10**6, "max_running": 999}
    ok(await other.post("/v1/batches", json={"name": "c", "tasks": [task()] * MORE, **limits}))
    ok(await (await fleet.pod()).post("/pod/wait", json={"ready": True, "hold_s": 0}))
    sizes = {"index": 0, "prompt_tokens": 9, "uncached_tokens": 9, "max_tokens": 9}
    steps = [0]

    @event.listens_for(fleet.database.engine, "checkout")
    def count(connection, *_):
        connection.set_progress_handler(lambda: steps.__setitem__(0, steps[0] + 1), 1)

    async def permit(attempt):
        fleet.now += 0.001
        assert ok(await attempt.post("permit", **sizes))["verdict"] == "granted"

    async def start(count):
        for _ in range(count):
            attempt = await fleet.claim()
            if not attempt.claim["replay"]:
                await permit(attempt)

    async def costs():
        found = {}

        async def cost(name, work):
            before = steps[0]
            answer = await work
            found[name] = steps[0] - before
            return answer

        rules = fleet.controller.rules
        assert await cost("dispatch", fleet.database.read(choose_offers, rules, OnePod()))
        attempts = {}
        for _ in range(2):
            attempt = await cost("claim", routine_pods.try_claim(fleet, await fleet.next_task()))
            kind = "replay" if attempt.claim["replay"] else "task"
            attempts[kind], found[f"claim of a {kind}"] = attempt, found.pop("claim")
        await cost("permit", permit(attempts["task"]))
        ok(await attempts["task"].post("report", calls=[{"permit": 0}]))
        for kind, attempt in attempts.items():
            ok(await cost(f"end of a {kind}", attempt.post("finish")))
        for path in ("/v1/fleet", "/metrics"):
            (await cost(path, fleet.http.get(path))).raise_for_status()
        return found

    # Calls are counted by the second, and charts by the minute.
    fleet.now = fleet.now // 60 * 60 + 60
    await start(4)
    await costs()
    few = await costs()
    await start(MORE)
    many = await costs()
    # To read a row takes three steps or more, and half of the tasks are of each kind.
    assert {name: many[name] - few[name] for name in few if many[name] - few[name] > MORE} == {}
