"""Steps and the check belong to the attempt, so the model loop is only one possible driver."""

from agent_pod.agent.attempt.check import drive
from agent_pod.agent.loop.driver import ModelLoop
from agent_pod.agent.step_meter import StepMeter
from agent_pod.agent.tools.base import ToolCall
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.result import Reason
from deskfleet.schema.task import Task
from deskfleet.standin import Script, StandIn, click
from tests.support.loop import RecordingAttempt, RecordingDesktop, client_for, models

TASK = Task(instruction="Click.", max_steps=2)
MODEL = models()[TASK.model]


class Clicker:
    """A driver with no model: one click each time that it is run."""

    def __init__(self, pipeline, ending):
        self.pipeline, self.ending, self.complaints = pipeline, ending, []

    async def run(self, complaint=None):
        self.complaints.append(complaint)
        meter, call = StepMeter(), ToolCall("computer", "left_click", {"coordinate": [1, 1]})
        with self.pipeline.step(meter) as step:
            await self.pipeline.run_calls([call], step, meter)
        return self.ending


def reviewing(*complaints):
    left = list(complaints)

    async def review(_):
        return left.pop(0)

    return review


async def test_any_driver_is_recorded_and_sent_back_by_a_failed_check():
    attempt = RecordingAttempt()
    driver = Clicker(RecordingDesktop().pipeline(TASK, MODEL, attempt), Ending())
    assert (await drive(driver, reviewing("Not saved.", None))).reason is None
    assert driver.complaints == [None, "Not saved."]
    steps = attempt.steps.values()
    assert [(step.index, step.actions[0].state) for step in steps] == [(1, "done"), (2, "done")]
    assert [acting for acting, _ in attempt.flushes] == [True, True]


async def test_a_driver_that_failed_is_not_checked():
    pipeline = RecordingDesktop().pipeline(TASK, MODEL, RecordingAttempt())
    ending = await drive(Clicker(pipeline, Ending(reason=Reason.STUCK)), reviewing())
    assert ending.reason is Reason.STUCK


async def test_the_model_loop_numbers_on_from_another_driver_and_keeps_all_its_own_replies():
    attempt = RecordingAttempt()
    pipeline = RecordingDesktop().pipeline(TASK, MODEL, attempt)
    await Clicker(pipeline, Ending()).run()
    with StandIn(Script([click(2, 2), "Done."])) as stand_in:
        async with client_for(stand_in) as client:
            ending = await ModelLoop(client, TASK, MODEL, attempt, pipeline).run()
    assert (ending.reason, list(attempt.steps)) == (None, [1, 2, 3])
