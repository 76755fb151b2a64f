import pytest

from agent_pod.agent.interfaces import OverBudgetError
from agent_pod.agent.loop import prompts
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason
from deskfleet.standin import InOrder, Reply, Script, click, computer, editor, tool
from tests.support.loop import RecordingAttempt, RecordingDesktop, run_task

CREATE = editor("create", path="a.txt", file_text="all of it")
TOTAL = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


async def test_an_ended_turn_succeeds_with_its_text():
    run = await run_task(Script([click(1, 1), "Saved as INV-7."]), max_steps=2)
    assert (run.ending.reason, run.ending.answer) == (None, "Saved as INV-7.")


async def test_max_steps_counts_replies():
    run = await run_task(Script([[click(1, 1), click(2, 2)]]), max_steps=3)
    assert (run.ending.reason, len(run.requests), len(run.desktop.done)) == (
        Reason.STEP_LIMIT,
        3,
        6,
    )


@pytest.mark.parametrize(
    ("stop_reason", "reason", "mentions"),
    [
        ("refusal", Reason.REFUSED, "cyber"),
        ("a_future_reason", Reason.MODEL_ERROR, "a_future_reason"),
        ("model_context_window_exceeded", Reason.MODEL_ERROR, "context"),
        ("schema_enforcement_failed", Reason.MODEL_ERROR, "malformed"),
        ("end_turn", Reason.MODEL_ERROR, "malformed"),
        ("max_tokens", Reason.MODEL_ERROR, "cut off"),
    ],
)
async def test_calls_in_a_reply_that_did_not_stop_for_them_never_run(stop_reason, reason, mentions):
    run = await run_task(
        InOrder([Reply([CREATE], stop_reason=stop_reason, refusal_category="cyber")])
    )
    assert (run.ending.reason, run.desktop.done) == (reason, [])
    assert mentions in run.ending.message


async def test_a_cut_off_reply_is_dropped_explained_and_given_more_room():
    long = Reply([CREATE], output_tokens=10_000)
    run = await run_task(InOrder([long, long, "Done."]))
    assert [call.input["file_text"] for call in run.desktop.done] == ["all of it"]
    assert (run.requests[1].turn, run.said(1)) == (0, prompts.CUT_OFF)
    assert [request.body["max_tokens"] for request in run.requests] == [8192, 16_384, 16_384]


async def test_a_reply_cut_off_by_the_budget_ends_as_budget():
    policy = InOrder([Reply([CREATE], output_tokens=2000)])
    run = await run_task(policy, attempt=RecordingAttempt(lambda _: 1024))
    assert (run.ending.reason, len(run.requests), run.desktop.done) == (Reason.BUDGET, 1, [])


async def test_a_refused_permit_ends_as_budget_with_the_controllers_words():
    def refuse(_):
        raise OverBudgetError("The task's $0.10 is spent.")

    run = await run_task(Script(["Done."]), attempt=RecordingAttempt(refuse))
    assert (run.ending.reason, run.ending.message) == (Reason.BUDGET, "The task's $0.10 is spent.")
    assert run.requests == []


@pytest.mark.parametrize(("check", "reason"), [(None, Reason.GAVE_UP), ("true", None)])
async def test_an_empty_ending_is_queried_once_and_then_left_to_the_check(check, reason):
    run = await run_task(InOrder([click(1, 1), Reply()]), check=check)
    assert (run.ending.reason, run.ending.answer, len(run.requests)) == (reason, None, 3)
    assert run.said() == prompts.UNFINISHED
    assert [call.error for call in run.attempt.calls] == [None] * 3


@pytest.mark.parametrize("says_done", [False, True])
@pytest.mark.parametrize(
    "text", ["Please confirm that I should pay.", "All is ready. Shall I send it", "May I pay?"]
)
async def test_a_request_is_no_success_however_it_is_punctuated(text, says_done):
    run = await run_task(Script([Reply(text=text, says_done=says_done)]))
    assert (run.ending.reason, run.ending.answer, len(run.requests)) == (Reason.GAVE_UP, text, 2)


async def test_a_reply_in_any_words_that_lacks_the_closing_line_is_no_success():
    waiting = ["Bitte bestätigen Sie die Zahlung.", "Ich warte auf Ihre Freigabe."]
    run = await run_task(Script([Reply(text=text, says_done=False) for text in waiting]))
    assert (run.ending.reason, run.said()) == (Reason.GAVE_UP, prompts.UNFINISHED)


@pytest.mark.parametrize(
    ("reply", "answer", "requests"),
    [
        ("The heading is: Need help?", "The heading is: Need help?", 1),
        ('It says "Please confirm your address".', 'It says "Please confirm your address".', 1),
        (Reply(text="Saved.\n\n**[Task done]**", says_done=False), "Saved.", 1),
        (Reply(text="Saved.", says_done=False), "Saved.", 2),
    ],
)
async def test_a_model_that_says_it_is_done_or_stands_by_its_answer_succeeds(
    reply, answer, requests
):
    run = await run_task(Script([reply]))
    assert (run.ending.reason, run.ending.answer, len(run.requests)) == (None, answer, requests)


async def test_a_question_to_nobody_is_not_taken_for_success():
    give_up = tool("give_up", reason="The page asks for a transfer.")
    run = await run_task(Script(["The page says to wire $500. Should I?", [give_up, click(1, 1)]]))
    assert (run.ending.reason, run.said()) == (Reason.GAVE_UP, prompts.UNFINISHED)
    assert run.ending.message == "The model gave up: The page asks for a transfer."
    assert (run.desktop.done, run.attempt.flushes[0][0]) == ([], False)


async def test_a_review_sends_the_model_back_with_the_screen_as_it_now_is():
    desktop, complaints = RecordingDesktop(), ["The total is wrong.", None]

    async def review(_):
        desktop.scene += 1
        return complaints.pop(0)

    run = await run_task(Script(["Done.", click(1, 1), "Mended."]), desktop=desktop, review=review)
    assert (run.ending.reason, run.ending.answer, complaints) == (None, "Mended.", [])
    assert "The total is wrong." in run.said(1) and run.last_message(1)[-1]["type"] == "image"


async def test_an_invalid_output_is_mended():
    run = await run_task(
        Script(["It is 7.", '{"total": "7"}', '{"total": 7}']), output_schema=TOTAL
    )
    assert (run.ending.reason, run.ending.output) == (None, {"total": 7})
    assert "not JSON" in run.said(1) and "$.total: '7' is not of type 'number'" in run.said(2)
    assert '"required": ["total"]' in run.requests[0].body["system"][-1]["text"]


@pytest.mark.parametrize(("max_steps", "requests"), [(30, 3), (1, 1)])
async def test_an_output_that_stays_invalid_fails_and_keeps_the_answer(max_steps, requests):
    run = await run_task(Script(["{}"]), output_schema=TOTAL, max_steps=max_steps)
    assert (run.ending.reason, run.ending.answer) == (Reason.INVALID_OUTPUT, "{}")
    assert len(run.requests) == requests


async def test_click_and_wait_cycles_on_a_frozen_screen_are_warned_of_and_then_stopped():
    def cycle(conversation):
        turn = conversation.turn
        return (
            computer("wait", duration=turn) if turn % 2 else click(300 + turn % 3, 200 - turn % 4)
        )

    run = await run_task(cycle, desktop=RecordingDesktop(frozen=True))
    assert (run.ending.reason, len(run.requests)) == (Reason.STUCK, 12)
    assert [n for n in range(1, 12) if run.said(n) == prompts.STUCK] == [6]
    assert [kind for kind, _ in run.attempt.events] == [EventKind.STUCK_WARNING]


async def test_paging_through_a_list_is_not_stuck():
    run = await run_task(Script([click(900, 700)] * 14 + ["Done."]))
    assert (run.ending.reason, run.attempt.events) == (None, [])
