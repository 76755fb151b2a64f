import random
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from controller.holds import table
from controller.scheduling import fair_order
from controller.store import queries, schema, scopes
from deskfleet.schema.api import HoldKind
from tests.support.in_process_controller import ok, task
from tests.support.permit_store import RULES
from tests.support.statements import statements_run

MODELS = ["claude-sonnet-5-5", "claude-opus-5-5"]
HOSTS = ["", "a:80", "b:80"]
ACCOUNTS = ["", "", "erp", "erp2"]


@pytest.mark.parametrize("pods", [1, 3, 8])
@pytest.mark.parametrize(("batches", "priority"), [(60, 0), (1, 1)])
def test_two_busy_projects_share_the_starts(store, pods, batches, priority):
    store.learn()
    for _ in range(batches):
        store.batch(60 // batches, project="a", task={"priority": priority})
    store.batch(60, project="b")
    running, starts = [], Counter()
    while starts.total() < 40:
        for key in store.read(fair_order.startable, RULES, pods - len(running)):
            running.append(store.start(key))
            starts[store.row(schema.leases, running[-1]).project] += 1
        store.end(running.pop(0))
    assert 0.45 <= starts["b"] / starts.total() <= 0.55


def test_a_long_urgent_queue_starves_no_other_pools_first_task(store):
    batch = store.batch(40, task={"priority": 9})
    _, sap = (store.queue(batch, 3, pool=pool) for pool in ("java", "sap"))
    chosen = store.read(fair_order.choose, RULES, 8)
    assert list(chosen.values()) == ["default", "java", "sap", *["default"] * 5]
    assert list(store.read(fair_order.choose, RULES, 8, {"sap": 2})) == sap[:2]


def test_a_batch_with_a_host_for_each_row_keeps_its_order_and_hides_no_other_batch(store):
    wide = store.batch()
    keys = [store.queue(wide, 1, host=f"{99 - n}.example:443")[0] for n in range(40)]
    (other,) = store.queue(store.batch(), 1)
    assert store.startable(4) == [keys[0], other, keys[1], keys[2]]


def test_choosing_takes_no_more_statements_for_more_batches_or_more_holds(store):
    store.daily_budget("default", 1000)

    def statements_with(more):
        for _ in range(more):
            held = scopes.batch("default", store.batch(1))
            store.do(table.place, held, HoldKind.MANUAL, "Paused.")
            store.batch(1)
        with store.database.reading() as tx, statements_run(store.database) as seen:
            assert len(fair_order.startable(tx, RULES, 5)) == 5
        return len(seen)

    assert statements_with(15) == statements_with(60)


lanes = st.tuples(
    st.sampled_from("pq"),
    st.integers(0, 14),
    st.integers(0, 2),
    *map(st.sampled_from, (MODELS, HOSTS, ACCOUNTS)),
)


@settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(lanes, min_size=20, max_size=40), st.randoms(use_true_random=False))
def test_exactly_the_tasks_that_no_hold_covers_start_by_priority(shared_store, queue, chance):
    store, batches, tasks = shared_store, {}, {}
    store.empty()
    for project, number, priority, model, host, account in queue:
        batch = batches.get((project, number)) or store.batch(project=project)
        batches[project, number] = batch
        (key,) = store.queue(batch, 1, priority=priority, model=model, host=host, account=account)
        tasks[key] = store.read(queries.backlog.lane_of, store.row(schema.tasks, key))
    kinds = {"model": HoldKind.FORBIDDEN, "host": HoldKind.HOST_DOWN, "batch": HoldKind.MANUAL}
    kinds["login"] = HoldKind.LOCKOUT
    narrow = sorted({s for t in tasks.values() for s in scopes.around(t) if s.scope in kinds})
    accounts = [scope for scope in narrow if scope.scope == "login"]
    held = chance.sample(narrow, 2) + chance.sample(accounts, min(1, len(accounts)))
    for scope in accounts:
        # Without a session, an account has room for one task.
        session = schema.SessionRow(scope.project, scope.name, "default", "", 0, 1, b"", True)
        store.do(queries.accounts.put_session, session)
    for scope in held:
        store.do(table.place, scope, kinds[scope.scope], "Held.")

    free = {key for key, lane in tasks.items() if not set(held) & set(scopes.around(lane))}
    assert set(store.startable()) == free == {key for key in tasks if not store.refusal(key)}
    causes = store.read(queries.wait_causes.queued_by_cause, list(kinds), [], [])
    assert causes.total() == len(tasks) - len(free)
    for project in "pq":
        best = sorted(tasks[key].rank for key in free if tasks[key].project == project)
        chosen = [tasks[key].rank for key in store.startable(6) if tasks[key].project == project]
        assert chosen == best[: len(chosen)] and len(chosen) >= min(3, len(best))


async def test_the_lanes_and_the_projects_counts_follow_every_change_of_status(fleet):
    chance, running = random.Random(15), []
    rows = [
        task(id=str(n), priority=n % 2, start_url=f"http://127.0.0.1:{8000 + n % 3}/")
        for n in range(12)
    ]
    await fleet.submit(*rows)

    def compare(tx):
        every = queries.tasks.page(tx, 1, queries.tasks.ResultFilter(), 0, 99)
        queued = Counter((-t.priority, t.host) for t in every if t.status == "queued")
        stored = tx.all(schema.LaneRow, schema.lanes.select())
        assert {(lane.rank, lane.host): lane.queued for lane in stored} == queued
        assert +Counter(queries.statistics.task_counts(tx)) == Counter(t.status for t in every)
        return queued.total()

    for number in range(60):
        move = chance.choice(["claim", "claim", "end", "cancel", "retry", "amend"])
        if move == "claim" and await fleet.database.read(compare):
            ok(await fleet.http.post("/v1/batches/b/resume"))
            running.append(await fleet.claim())
        elif move == "end" and running:
            ok(await running.pop().post("finish", reason=chance.choice(["pod_failed", "gave_up"])))
        elif move == "cancel":
            ok(await fleet.http.post("/v1/batches/b/cancel", json={"ids": [str(number % 12)]}))
        elif move == "retry":
            reasons = {"reasons": ["cancelled", "gave_up"]}
            ok(await fleet.http.post("/v1/batches/b/retry", json=reasons))
        elif move == "amend":
            await fleet.submit(*(row | {"setup": f"echo {number}"} for row in rows))
        await fleet.database.read(compare)
