"""Large changes are made in short writes, and still whole or not at all."""

import asyncio
from contextlib import contextmanager
from itertools import pairwise

import pytest
from sqlalchemy import func, select

from controller.errors import StoreUnavailableError
from controller.lifecycle import bulk_changes, claims
from controller.lifecycle.plans import ROWS_PER_PART
from controller.scheduling import fair_order
from controller.store import database, queries, schema
from tests.support.in_process_controller import ok, task

MANY = 3 * ROWS_PER_PART + 50
BATCH = "/v1/batches/b"


@pytest.fixture(autouse=True)
def one_step_a_write(monkeypatch):
    monkeypatch.setattr(database, "_TURN_S", 0)
    monkeypatch.setattr(database, "_BETWEEN_TURNS_S", 0)


def rows_in(fleet, table, *conditions):
    with fleet.database.reading() as tx:
        return tx.number(select(func.count()).select_from(table).where(*conditions))


def queued(fleet):
    return rows_in(fleet, schema.tasks, schema.TASK_IS_IN_A_LANE)


@contextmanager
def after_each_write(fleet, look):
    writing = fleet.database.writing

    @contextmanager
    def watched(**how):
        with writing(**how) as tx:
            yield tx
        look()

    fleet.database.writing = watched
    try:
        yield
    finally:
        del fleet.database.writing


@contextmanager
def dying_once(fleet, condition):
    """From then on no write of this controller reaches the database."""

    def refuse(**_):
        raise StoreUnavailableError("It died.")

    def look():
        if condition():
            fleet.database.writing = refuse

    with after_each_write(fleet, look):
        yield


async def take_over(fleet):
    fleet.restart()
    fleet.now += bulk_changes.TERM_S + 1
    await fleet.controller.bulk_changes.take_over()
    assert rows_in(fleet, schema.bulk_changes) == rows_in(fleet, schema.bulk_parts) == 0


async def counts(fleet):
    return {status: n for status, n in ok(await fleet.http.get(BATCH))["counts"].items() if n}


async def test_no_write_changes_more_than_a_part_and_no_task_starts_in_between(fleet):
    ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/"}))
    amended = schema.tasks.c.spec.contains("check")
    seen = [(0, 0, False)]

    def look():
        with fleet.database.reading() as tx:
            may_start = bool(fair_order.startable(tx, fleet.controller.rules, 1))
        seen.append((queued(fleet), rows_in(fleet, schema.tasks, amended), may_start))

    with after_each_write(fleet, look):
        assert (await fleet.submit(*[task()] * MANY))["added"] == MANY
        assert (await fleet.submit(*[task(check="true")] * MANY))["added"] == 0
        assert ok(await fleet.http.post(f"{BATCH}/cancel"))["count"] == MANY
        again = await fleet.http.post(f"{BATCH}/retry", json={"reasons": ["cancelled"]})
        assert ok(again)["count"] == MANY
    for before, after in pairwise(seen):
        assert max(abs(after[n] - before[n]) for n in (0, 1)) <= ROWS_PER_PART
    assert {each[:2] for each in seen if each[2]} == {(MANY, 0), (MANY, MANY)}
    assert seen[-1] == (MANY, MANY, True) and await counts(fleet) == {"queued": MANY}

    assert rows_in(fleet, schema.deliveries) == MANY + 1
    ok(await fleet.http.delete("/v1/webhooks/1"))
    assert rows_in(fleet, schema.deliveries) == rows_in(fleet, schema.webhooks) == 0


async def test_few_tasks_that_are_large_are_stored_in_parts_too(fleet):
    stored = set()
    with after_each_write(fleet, lambda: stored.add(queued(fleet))):
        await fleet.submit(*[task(instruction="x" * 100_000)] * 12)
    assert stored == {0, 3, 6, 9, 12}


async def test_a_cancel_whose_controller_dies_starts_nothing_and_is_finished_by_another(fleet):
    await fleet.submit(*[task()] * MANY)
    await fleet.submit(task(), name="other")
    running = await fleet.claim()
    with dying_once(fleet, lambda: queued(fleet) < MANY):
        answer = await fleet.http.post(f"{BATCH}/cancel")
    assert answer.status_code == 503 and "was accepted" in answer.text
    assert ok(await running.post("renew"))["stop"] == "cancel"

    pod = await fleet.database.write(queries.pods.register, ["idle"])
    late = await fleet.database.write(claims.claim, fleet.controller.rules, *pod, MANY)
    assert "being changed" in late.refusal
    assert (await fleet.claim()).claim["batch"] == "other"

    await take_over(fleet)
    assert await counts(fleet) == {"running": 1, "cancelled": MANY - 1}
    results = ok(await fleet.http.get(f"{BATCH}/results?limit=1000"))["results"]
    assert [result["id"] for result in results] == [str(n) for n in range(2, MANY + 1)]


@pytest.mark.parametrize(("table", "stored"), [(schema.bulk_parts, 0), (schema.tasks, MANY)])
async def test_a_batch_whose_controller_dies_is_stored_whole_or_not_at_all(fleet, table, stored):
    with dying_once(fleet, lambda: rows_in(fleet, table)):
        answer = await fleet.http.post("/v1/batches", json={"name": "b", "tasks": [task()] * MANY})
    assert answer.status_code == 503 and queued(fleet) < MANY
    await take_over(fleet)
    assert (queued(fleet), rows_in(fleet, schema.batches)) == (stored, bool(stored))
    assert (await fleet.submit(*[task()] * MANY))["added"] == MANY - stored


async def test_a_request_finishes_what_a_dead_controller_left_in_its_way(fleet):
    with dying_once(fleet, lambda: queued(fleet)):
        await fleet.http.post("/v1/batches", json={"name": "b", "tasks": [task()] * MANY})
    fleet.now += bulk_changes.TERM_S + 1
    assert ok(await fleet.http.post(f"{BATCH}/tasks/1/cancel"))["count"] == 1
    assert await counts(fleet) == {"queued": MANY - 1, "cancelled": 1}


async def test_a_controller_that_stalled_and_was_taken_over_changes_nothing(fleet):
    def drop():
        if rows_in(fleet, schema.bulk_parts):
            with fleet.database.engine.begin() as connection:
                connection.execute(schema.bulk_changes.delete())

    with after_each_write(fleet, drop):
        answer = await fleet.http.post("/v1/batches", json={"name": "b", "tasks": [task()] * MANY})
    assert answer.status_code == 503 and "changed nothing" in answer.text
    await take_over(fleet)
    assert rows_in(fleet, schema.batches) == 0


async def test_a_large_request_that_is_refused_changes_nothing_and_holds_nothing(fleet):
    await fleet.submit(task(id="last"))
    tasks = [task()] * MANY + [task(id="last", instruction="Another.")]
    answer = await fleet.http.post("/v1/batches", json={"name": "b", "tasks": tasks})
    assert answer.status_code == 409 and await counts(fleet) == {"queued": 1}
    assert (await fleet.claim()).claim["task"]["id"] == "last"


async def test_changes_to_one_batch_that_arrive_together_take_turns(fleet):
    sizes = (MANY, 1, MANY + 10)
    answers = await asyncio.gather(*(fleet.submit(*[task()] * size) for size in sizes))
    assert sum(answer["added"] for answer in answers) == MANY + 10
    assert await counts(fleet) == {"queued": MANY + 10}
