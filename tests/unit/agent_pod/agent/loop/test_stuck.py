import random

import pytest

from agent_pod.agent.loop.stuck import StuckDetector
from deskfleet.schema.record import ActionRecord, Step


def step(screen, tool="computer", name="key", output="", **arguments):
    action = ActionRecord(tool=tool, name=name, input=arguments, output=output)
    return Step(index=1, screenshot=f"{screen:064x}", actions=[action])


def verdicts(steps):
    return [verdict for verdict in map(StuckDetector().judge, steps) if verdict != "fine"]


caret = random.Random(1)
STUCK = {
    "a blinking caret": [step(caret.randrange(2), text="Return") for _ in range(13)],
    "a menu opened and shut": [step(n % 2, text="alt") for n in range(12)],
    "a failing command": [step(0, "bash", "bash", "No such file", command="cat a")] * 11,
}
WORKING = {
    "paging there and back": [step(n, text="Next") for n in range(15)]
    + [step(n, text="Prior") for n in range(14, 0, -1)],
    "polling a job that moves": [
        step(0, "bash", "bash", f"{n}%", command="jobs") for n in range(20)
    ],
    "different commands": [step(0, "bash", "bash", command=f"touch {n}") for n in range(20)],
    "trying different places": [
        step(0, name="left_click", coordinate=[n * 20, 5]) for n in range(20)
    ],
    "entering record after record": [
        each for n in range(9) for each in (step(0, text="F2"), step(n + 1, text=str(n)), step(0))
    ],
    "malformed points": [step(0, coordinate=[str(n), None]) for n in range(20)],
}


@pytest.mark.parametrize("case", STUCK)
def test_repeats_that_change_nothing_are_stopped_within_twelve(case):
    assert verdicts(STUCK[case])[:2] == ["warn", "stop"]


@pytest.mark.parametrize("case", WORKING)
def test_work_that_only_looks_repetitive_is_left_alone(case):
    assert verdicts(WORKING[case]) == []
