import asyncio

import pytest

from controller.errors import LeaseLostError
from controller.permits import service
from controller.permits.service import PermitService
from tests.support.permit_store import MODELS
from tests.support.statements import statements_run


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
    (attempt,), permits = store.running(store.batch()), open_service()
    await permits.request(attempt, store.request(attempt))

    with statements_run(store.database) as statements:
        await asyncio.sleep(0.5)
    assert statements == []


async def test_once_a_queue_has_ended_requests_no_longer_wait_for_a_round(store, monkeypatch):
    first, second = store.running(store.batch(max_cost_usd=0.06), 2)
    during, later = store.running(store.batch(), 2)
    assert store.granted([first])
    permits, grant = PermitService(store.database, MODELS, 60), service.grant_round
    loop, arrivals = asyncio.get_running_loop(), []

    def ask(attempt):
        return permits.request(attempt, store.request(attempt))

    def with_an_arrival(*arguments):
        if not arrivals:
            arrivals.append(asyncio.run_coroutine_threadsafe(ask(during), loop))
        return grant(*arguments)

    held = asyncio.create_task(ask(second))
    await asyncio.sleep(0)
    await store.database.step_writes.caught_up()
    await asyncio.sleep(0)
    assert not held.done()
    store.settle(first)
    monkeypatch.setattr(service, "grant_round", with_an_arrival)
    rounds = asyncio.create_task(permits.run())
    assert (await held).verdict == "granted"
    rounds.cancel()
    async with asyncio.timeout(30):
        assert (await asyncio.wrap_future(arrivals[0])).verdict == "granted"
        assert (await ask(later)).verdict == "granted"
