import asyncio
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_pod.agent.clocks import Lifespan, TaskClock, now
from agent_pod.concurrency import alongside, first_of
from tests.support.virtual_time import run


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(1, 40), st.lists(st.tuples(st.integers(0, 40), st.integers(1, 30)), max_size=5))
def test_a_task_runs_out_after_its_limit_of_time_outside_all_waits(limit, waits):
    async def wait(clock, start, length):
        await asyncio.sleep(start)
        with clock.stopped():
            await asyncio.sleep(length)

    async def scenario():
        clock = TaskClock()
        async with alongside(asyncio.gather(*(wait(clock, *each) for each in waits))):
            await clock.sleep(limit)
            return now()

    waiting = {second for start, length in waits for second in range(start, start + length)}
    working = [second for second in range(200) if second not in waiting]
    assert run(scenario()) == pytest.approx(working[limit - 1] + 1)


@pytest.mark.parametrize(("life", "moments"), [(3600, (460, 3610, 3700)), (20, (102, 116, 120))])
def test_a_life_keeps_most_of_itself_for_the_task_and_some_for_its_ending(life, moments):
    assert Lifespan.starting(100, life) == Lifespan(*moments)


def test_without_a_longest_life_nothing_is_too_late():
    assert Lifespan.starting(100, None) == Lifespan(math.inf, math.inf, math.inf)


def test_a_race_ends_only_after_its_losers_have_cleaned_up():
    cleaned = []

    async def loser():
        try:
            await asyncio.sleep(100)
        finally:
            await asyncio.sleep(1)
            cleaned.append(now())

    assert run(first_of(loser(), asyncio.sleep(5, "won"))) == "won"
    assert cleaned == [6]
