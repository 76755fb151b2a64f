import asyncio

import pytest
from sqlalchemy import event

from controller.errors import LeaseLostError
from controller.permits.service import PermitService
from tests.support.permit_store import MODELS


@pytest.fixture
async def open_service(store):
    running = []

    def open_service(hold_s=60):
        permits = PermitService(store.database, MODELS, hold_s)
        running.append(asyncio.create_task(permits.run()))
        return permits

    yield open_service
    for task in running:
        task.cancel()
    await store.database.write(lambda tx: None)


async def test_a_held_request_is_granted_when_money_is_freed_elsewhere(store, open_service):
    first, second = store.running(store.batch(max_cost_usd=0.06), 2)
    assert store.granted([first])
    answer = await open_service(hold_s=0).request(second, store.request(second))
    assert answer.verdict == "wait"

    held = asyncio.create_task(open_service().request(second, store.request(second)))
    await asyncio.sleep(0.1)
    assert not held.done()
    store.settle(first)
    assert (await held).verdict == "granted"


async def test_two_controllers_share_one_budget(store, open_service):
    store.learn()
    attempts = store.running(store.batch(max_cost_usd=0.501), 30)
    desks = open_service(hold_s=0), open_service(hold_s=0)
    asking = [desks[attempt % 2].request(attempt, store.request(attempt)) for attempt in attempts]
    assert sum(answer.max_tokens for answer in await asyncio.gather(*asking)) == 10 * 4000


async def test_a_repeat_takes_over_from_the_request_that_it_repeats(store, open_service):
    (attempt,), permits = store.running(store.batch()), open_service()
    twice = [permits.request(attempt, store.request(attempt)) for _ in range(2)]
    assert [answer.verdict for answer in await asyncio.gather(*twice)] == ["wait", "granted"]


async def test_a_lost_lease_or_a_bad_request_fails_alone(store, open_service):
    (lost, bad, sound), permits = store.running(store.batch(), 3), open_service()
    store.end(lost)
    answers = await asyncio.gather(
        permits.request(lost, store.request(lost)),
        permits.request(bad, store.request(bad, prompt_tokens=-1)),
        permits.request(sound, store.request(sound)),
        return_exceptions=True,
    )
    assert isinstance(answers[0], LeaseLostError) and isinstance(answers[1], ValueError)
    assert answers[2].verdict == "granted"


async def test_with_nobody_waiting_the_database_is_left_alone(store, open_service):
    (attempt,), permits, statements = store.running(store.batch()), open_service(), []
    await permits.request(attempt, store.request(attempt))

    def note(*_):
        statements.append(None)

    event.listen(store.database.engine, "before_cursor_execute", note)
    await asyncio.sleep(0.5)
    event.remove(store.database.engine, "before_cursor_execute", note)
    assert statements == []
