import asyncio
import hashlib

import pytest

from agent_pod.agent.tools.base import ToolResult
from deskfleet.schema.result import Tokens
from deskfleet.standin import (
    Reply,
    Script,
    StandIn,
    bash,
    click,
    computer,
    screenshot,
    tool,
    type_text,
)
from tests.support.loop import RecordingAttempt, RecordingDesktop, run_on, run_task, screen

FAILURE = ToolResult("That point is off the screen.", png=screen(7), is_error=True)


def kinds(blocks):
    return [block["type"] for block in blocks]


def states(step):
    return [action.state for action in step.actions]


async def test_a_batch_stops_at_its_first_failure_and_every_call_is_answered():
    script = Script([[type_text("a"), click(9999, 1), type_text("b"), bash("ls")], "Done."])
    desktop = RecordingDesktop(lambda call: FAILURE if call.name == "left_click" else None)
    run = await run_task(script, desktop=desktop)
    *results, _, shown = run.last_message()
    assert [(r.get("is_error", False), *(b["text"] for b in r["content"])) for r in results] == [
        (False, "OK"),
        (True, "That point is off the screen."),
        (True, "Not executed: an earlier computer action in this turn failed."),
        (True, "Not executed: an earlier call in this turn failed."),
    ]
    assert shown["type"] == "image", "what the typing did is shown, outside the error results"
    assert len(desktop.done) == 1
    assert states(run.attempt.steps[1]) == ["done", "failed", "skipped", "skipped"]


async def test_no_request_holds_empty_text():
    results = iter([ToolResult(" \n"), ToolResult(is_error=True)])
    script = Script([Reply([bash("true"), bash("false")], text=""), "Done."])
    run = await run_task(script, desktop=RecordingDesktop(lambda _: next(results)), system=" ")
    assert run.ending.reason is None
    assert kinds(run.requests[1].body["messages"][1]["content"]) == [
        "thinking",
        "tool_use",
        "tool_use",
    ]


async def test_an_unasked_screenshot_follows_only_the_last_action_and_only_if_it_is_new():
    desktop = RecordingDesktop(lambda call: ToolResult() if call.name == "wait" else None)
    zoom = computer("zoom", region=[0, 0, 9, 9])
    steps = [
        [click(1, 1), click(2, 2)],
        computer("wait", duration=1),
        screenshot(),
        zoom,
        bash("ls"),
    ]
    run = await run_task(Script([*steps, [click(3, 3), screenshot()], "Done."]), desktop=desktop)
    assert [[kinds(r["content"]) for r in run.last_message(n)] for n in range(1, 7)] == [
        [["text"], ["image"]],
        [["text"]],
        [["image"]],
        [["image"]],
        [["text"]],
        [["text"], ["image"]],
    ]
    assert run.last_message(2)[0]["content"][0]["text"] == "The screen has not changed."


async def test_a_screenshot_too_heavy_to_resend_goes_as_a_jpeg_and_is_stored_as_it_was():
    run = await run_task(Script(["Done."]), desktop=RecordingDesktop(padding=2_500_000))
    assert run.last_message()[-1]["source"]["media_type"] == "image/jpeg"
    stored = hashlib.sha256(screen(0, padding=2_500_000)).hexdigest()
    assert run.attempt.steps[0].screenshot == stored


async def test_a_step_is_stored_as_planned_before_it_acts_and_then_in_full():
    attempt = RecordingAttempt()

    def on_call(call):
        [(acting, step)] = attempt.flushes
        assert (acting, step.complete, states(step)) == (True, False, ["planned", "planned"])
        return ToolResult("a.txt", settle_s=0.25) if call.tool == "bash" else None

    script = Script([Reply([click(1, 1), bash("ls")], text="Saving."), "Done."])
    run = await run_task(script, attempt=attempt, desktop=RecordingDesktop(on_call))
    opening, step, last = attempt.steps.values()
    assert opening.screenshot == hashlib.sha256(screen(0)).hexdigest()
    assert step.screenshot == hashlib.sha256(screen(1)).hexdigest()
    assert (step.complete, step.text, step.actions[1].output) == (True, "Saving.", "a.txt")
    assert step.seconds.keys() == {"permit", "model", "action", "settle", "overhead"}
    assert step.seconds["settle"] == 0.25
    assert step.tokens + last.tokens == sum((request.tokens for request in run.requests), Tokens())
    assert step.cost_usd == pytest.approx(run.requests[0].cost_usd)


@pytest.mark.parametrize(
    ("actions", "acting"),
    [
        ([screenshot()], False),
        ([screenshot(), type_text("a")], True),
        ([computer("left_click", x=1), type_text("a")], False),
        ([tool("give_up", reason="No."), type_text("a")], False),
    ],
)
async def test_acted_is_committed_ahead_only_if_the_first_change_is_certain(actions, acting):
    run = await run_task(Script([actions, "Done."]))
    assert [acting for acting, _ in run.attempt.flushes] == [acting]


async def test_a_cancel_in_mid_action_records_which_actions_may_have_happened():
    attempt, running = RecordingAttempt(), asyncio.Event()

    async def on_call(call):
        if call.tool == "bash":
            running.set()
            await asyncio.Event().wait()

    with StandIn(Script([[click(1, 1), bash("sleep 999"), click(2, 2)]])) as model:
        loop = asyncio.create_task(
            run_on(model, attempt=attempt, desktop=RecordingDesktop(on_call))
        )
        await running.wait()
        loop.cancel()
        await asyncio.wait([loop])
    assert loop.cancelled()
    assert states(attempt.steps[1]) == ["done", "planned", "skipped"]
    assert attempt.steps[1].tokens == model.served.tokens
