"""A list that is handed in page by page."""

import json

import pytest

from agent_pod.agent.output_rules import InvalidOutputError, lists_in
from deskfleet import limits
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason
from deskfleet.standin import InOrder, Reply, Script, hand_in
from tests.support.loop import RecordingAttempt, run_task

LINE = {
    "type": "object",
    "properties": {"number": {"type": "string"}, "amount": {"type": "number"}},
    "required": ["number", "amount"],
}
LINES = {"type": "array", "items": {"$ref": "#/$defs/line"}}
STATEMENT = {
    "type": "object",
    "properties": {"supplier": {"type": "string"}, "invoices": LINES},
    "required": ["supplier", "invoices"],
    "$defs": {"line": LINE},
}
INVOICES = [{"number": f"INV-{n:05}", "amount": n + 0.25} for n in range(400)]
PAGES = [hand_in(INVOICES[n * 50 : n * 50 + 50], page=n + 1) for n in range(8)]
LAST = '{"supplier": "Acme", "invoices": []}'
NUMBERS = {"type": "array", "items": {"type": "integer"}}


def outputs(run):
    return [action.output for step in run.attempt.steps.values() for action in step.actions]


async def test_400_lines_come_in_pages_and_are_no_action():
    class NeverActs(RecordingAttempt):
        async def clear_to_act(self, *, changes):
            assert not changes
            return True

    run = await run_task(Script([*PAGES, LAST]), output_schema=STATEMENT, attempt=NeverActs())
    assert run.ending.output == {"supplier": "Acme", "invoices": INVOICES}
    assert [acting for acting, _ in run.attempt.flushes] == [False] * 8


async def test_pages_outlive_the_conversation_and_are_not_doubled_when_sent_again():
    full = Reply(text="", stop_reason="model_context_window_exceeded")
    renumbered = hand_in(INVOICES[100:150], page=5)
    replies = [*PAGES[:4], full, PAGES[3], renumbered, *PAGES[4:], LAST]
    run = await run_task(InOrder(replies), output_schema=STATEMENT)
    assert EventKind.NEW_CONVERSATION in dict(run.attempt.events)
    assert "Items in output.invoices: 200. Its next page is 5. Its last item" in run.said(5)
    assert '"number":"INV-00199"' in run.said(5)
    assert run.ending.output["invoices"] == INVOICES


@pytest.mark.parametrize(
    ("second", "told"),
    [
        (hand_in([4, "5"], page=2), "items[1]: '5' is not of type 'integer'"),
        (hand_in([4, 5], page=3), "page 2 has to come first"),
        (hand_in([2, 3, 4, 5], page=2), "its first 2 of 4 items have been handed in"),
    ],
)
async def test_a_bad_page_is_refused_as_it_comes_and_the_list_cannot_end_without_it(second, told):
    replies = [hand_in([1, 2, 3], page=1), second, "[]", hand_in([4, 5], page=2), "[]"]
    run = await run_task(Script(replies), output_schema=NUMBERS)
    assert told in outputs(run)[1]
    assert "page 2 of output was refused" in run.said(3)
    assert run.ending.output == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("replies", "output"),
    [
        ([hand_in([7], page=1), hand_in([7], page=2, repeats=True), "[]"], [7, 7]),
        ([hand_in([1, 9], page=1), hand_in([3], page=2), hand_in([1], page=1), "[]"], [1, 3]),
        ([hand_in([1, 2], page=1), "[1, 2]"], [1, 2]),
        ([hand_in([1], page=1), "[2]", hand_in([2], page=2), "[]"], [1, 2]),
        ([hand_in(["1"], page=1), "[1]"], [1]),
        ([hand_in(["1"], page=1), "[]", hand_in([1], page=1), "[]"], [1]),
        (["[1, 2]"], [1, 2]),
    ],
)
async def test_the_output_has_each_item_as_often_as_it_was_meant(replies, output):
    run = await run_task(Script(replies), output_schema=NUMBERS)
    assert (run.ending.reason, run.ending.output) == (None, output)


async def test_each_of_several_lists_is_named():
    schema = {"properties": {"paid": NUMBERS, "late": {"properties": {"days": NUMBERS}}}}
    named = [hand_in([1], page=1, to="output.paid"), hand_in([2], page=1, to="output.late.days")]
    run = await run_task(Script([hand_in([1], page=1), named, "{}"]), output_schema=schema)
    assert "output.paid, output.late.days" in outputs(run)[0]
    assert run.ending.output == {"paid": [1], "late": {"days": [2]}}


async def test_the_merged_output_is_validated_whole():
    replies = [hand_in([1, 2], page=1), hand_in([3], page=2), "[]"]
    run = await run_task(Script(replies), output_schema=NUMBERS | {"maxItems": 2})
    assert (run.ending.reason, run.ending.output) == (Reason.INVALID_OUTPUT, None)
    assert "is too long" in run.ending.message


@pytest.mark.parametrize(
    "replies", [[*PAGES, LAST], [PAGES[0], json.dumps({"supplier": "x" * 4000})]]
)
async def test_passing_the_limit_fails_the_task_and_cuts_nothing(replies, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 5000)
    run = await run_task(Script(replies), output_schema=STATEMENT)
    assert (run.ending.reason, run.ending.output) == (Reason.INVALID_OUTPUT, None)
    assert "longer than 5,000 bytes" in run.ending.message


@pytest.mark.parametrize(("schema", "offered"), [(None, False), (LINE, False), (NUMBERS, True)])
async def test_only_a_task_with_a_list_gets_the_tool(schema, offered):
    run = await run_task(Script(["[]"]), output_schema=schema, max_steps=1)
    assert ("hand_in" in [tool.get("name") for tool in run.requests[0].body["tools"]]) == offered


@pytest.mark.parametrize(
    ("schema", "names"),
    [
        ({"properties": {"a": {"anyOf": [NUMBERS, {"type": "null"}]}}}, ["output.a"]),
        ({"properties": {"a": {"type": ["array", "null"]}}}, ["output.a"]),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [NUMBERS]}}}, ["output"]),
        ({"properties": {"a": NUMBERS, "next": {"$ref": "#"}}}, ["output.a"]),
        ({"type": "array", "items": {"properties": {"a": NUMBERS}}}, ["output"]),
        ({"type": "array", "prefixItems": [{"type": "string"}]}, []),
        ({"$ref": "#"}, []),
    ],
)
def test_lists_are_found_through_references_and_choices(schema, names):
    assert [each.name for each in lists_in(schema)] == names


def test_an_item_may_fit_either_of_two_lists():
    (either,) = lists_in({"oneOf": [NUMBERS, {"items": {"type": "string", "format": "date"}}]})
    either.check_items([1, "2026-12-31"])
    with pytest.raises(InvalidOutputError, match=r"items\[0\]"):
        either.check_items(["31/12/2026"])
