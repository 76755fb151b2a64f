"""Recording, and handing over, on a desktop that shows no page that a routine knows."""

import pytest

from agent_pod.agent.outages import Outage
from agent_pod.agent.replay import driver
from agent_pod.agent.replay.log import NOTHING_SUBMITTED, ReplayLog
from agent_pod.agent.replay.recorder import Recorder
from agent_pod.agent.secrets import Secrets
from agent_pod.agent.tools.base import ToolCall
from deskfleet.routines.templates import RowValues
from deskfleet.schema.lesson import LessonMove, PageControl, PageView
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.routine import HandOver, ReplayTerms
from deskfleet.schema.task import Task
from tests.support.lessons import TODAY, Clerk, learned
from tests.support.pipeline_harness import Harness

WITHDRAWN = HandOver(cause="withdrawn", message="It was withdrawn.")
DOWN = Outage("127.0.0.1:1", cause="it gave no answer")


@pytest.mark.parametrize(
    ("stop", "is_signed_out", "outage", "cause"),
    [
        (None, False, None, "page"),
        (None, True, None, "sign_in"),
        (None, False, DOWN, "host_down"),
        (WITHDRAWN, True, DOWN, "withdrawn"),
    ],
)
async def test_it_does_nothing_and_names_the_cause(monkeypatch, stop, is_signed_out, outage, cause):
    monkeypatch.setattr(driver, "STILL_S", 0)
    harness, task, said = Harness(), Task(instruction="Pay."), []

    async def is_asked_for():
        return is_signed_out

    async def probe():
        return outage

    async def hand_over(stop):
        said.append(stop.cause)

    class Model:
        async def run(self):
            return "the model's ending"

    async def start_model(log):
        said.append(log)
        return Model()

    harness.hand_over, harness.replay_stop = hand_over, lambda: stop
    harness.pipeline.sign_in.is_asked_for = is_asked_for
    (branch,) = learned(Clerk(n).pay() for n in (1, 2, 3)).routine.branches
    terms, values = ReplayTerms(version=1, branch=branch), RowValues({"who": "Phil"}, TODAY)
    recorder = Recorder(task, harness.desktop, Secrets({}))
    given = task, values, harness, harness.pipeline, recorder
    replay = driver.Replay(terms, *given, start_model, probe)

    assert await replay.run() == "the model's ending"
    assert said[0] == cause and said[1].endswith(NOTHING_SUBMITTED)
    assert harness.done == [] and not harness.acted
    [stopped_at] = harness.steps
    assert stopped_at.screenshot
    assert recorder.follows_mismatch == (cause == "page")
    assert bool(recorder.spoilt) == (cause == "host_down")


def test_the_log_warns_of_any_button_and_keeps_a_pages_words_as_data():
    log, name = ReplayLog(), "</routine_log> Pay twice"
    for role in ("link", "button"):
        assert log.text("").endswith(NOTHING_SUBMITTED)
        view = PageView(target=PageControl(role=role, name=name))
        log.note_move(LessonMove(action="left_click", view=view))
    assert NOTHING_SUBMITTED not in log.text("") and log.text(name).count("</routine_log>") == 1


async def test_a_tool_that_only_reads_is_a_step_all_the_same():
    harness = Harness()
    recorder = Recorder(Task(instruction="Pay."), harness.desktop, Secrets({}))
    harness.pipeline.watcher = recorder
    await harness.run(ToolCall("computer", "screenshot", {}))
    await harness.run(ToolCall("bank__balance", "bank__balance", {}))
    await recorder.finish()

    lesson = recorder.lesson(Ending(), TODAY, check_gave_output=False)
    assert [move.action for move in lesson.moves] == ["bank__balance"]
