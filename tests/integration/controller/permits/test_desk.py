import asyncio

import pytest
from sqlalchemy import event

from controller.errors import LeaseLostError
from controller.permits.desk import PermitDesk
from tests.support.permit_store import MODELS


@pytest.fixture
async def open_desk(books):
    running = []

    def open_desk(hold_s=60):
        desk = PermitDesk(books.database, MODELS, hold_s)
        running.append(asyncio.create_task(desk.run()))
        return desk

    yield open_desk
    for task in running:
        task.cancel()
    await books.database.write(lambda tx: None)


async def test_a_held_request_is_granted_when_money_is_freed_elsewhere(books, open_desk):
    first, second = books.running(books.batch(max_cost_usd=0.06), 2)
    assert books.granted([first])
    answer = await open_desk(hold_s=0).request(second, books.request(second))
    assert answer.verdict == "wait"

    held = asyncio.create_task(open_desk().request(second, books.request(second)))
    await asyncio.sleep(0.1)
    assert not held.done()
    books.settle(first)
    assert (await held).verdict == "granted"


async def test_two_controllers_share_one_budget(books, open_desk):
    books.learn()
    attempts = books.running(books.batch(max_cost_usd=0.501), 30)
    desks = open_desk(hold_s=0), open_desk(hold_s=0)
    asking = [desks[attempt % 2].request(attempt, books.request(attempt)) for attempt in attempts]
    assert sum(answer.max_tokens for answer in await asyncio.gather(*asking)) == 10 * 4000


async def test_a_repeat_takes_over_from_the_request_that_it_repeats(books, open_desk):
    (attempt,), desk = books.running(books.batch()), open_desk()
    twice = [desk.request(attempt, books.request(attempt)) for _ in range(2)]
    assert [answer.verdict for answer in await asyncio.gather(*twice)] == ["wait", "granted"]


async def test_a_lost_lease_or_a_bad_request_fails_alone(books, open_desk):
    (lost, bad, sound), desk = books.running(books.batch(), 3), open_desk()
    books.end(lost)
    answers = await asyncio.gather(
        desk.request(lost, books.request(lost)),
        desk.request(bad, books.request(bad, prompt_tokens=-1)),
        desk.request(sound, books.request(sound)),
        return_exceptions=True,
    )
    assert isinstance(answers[0], LeaseLostError) and isinstance(answers[1], ValueError)
    assert answers[2].verdict == "granted"


async def test_with_nobody_waiting_the_database_is_left_alone(books, open_desk):
    (attempt,), desk, statements = books.running(books.batch()), open_desk(), []
    await desk.request(attempt, books.request(attempt))

    def note(*_):
        statements.append(None)

    event.listen(books.database.engine, "before_cursor_execute", note)
    await asyncio.sleep(0.5)
    event.remove(books.database.engine, "before_cursor_execute", note)
    assert statements == []
