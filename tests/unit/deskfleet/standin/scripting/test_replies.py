import asyncio

import anthropic
import pytest

from deskfleet.standin import InOrder, Reply, Script, bash, click, editor, key, look_only
from tests.support.messages_api import answered, image, request, text, user


def streamed(client, body):
    with client.messages.stream(**body) as stream:
        return stream.get_final_message()


def test_a_streamed_reply_equals_a_whole_one(model, client):
    model.policy = lambda _: Reply([click(1, 2), bash("ls")], text="Voilà.", thinking="Hm.")
    body = request(thinking={"type": "adaptive", "display": "summarized"})
    for reply in (streamed(client, body), client.messages.create(**body)):
        thinking, said, clicked, ran = reply.content
        assert (thinking.thinking, said.text, reply.stop_reason) == ("Hm.", "Voilà.", "tool_use")
        assert (clicked.toolset_name, clicked.name) == ("computer", "left_click")
        assert (clicked.input, ran.input) == ({"coordinate": [1, 2]}, {"command": "ls"})
        assert reply.usage.output_tokens == model.served.requests[0].tokens.output


def test_an_action_is_rendered_for_an_older_tool(model, client):
    tool = {"type": "computer_20250124", "name": "computer"}
    tool |= {"display_width_px": 800, "display_height_px": 600}
    body = request(model="claude-haiku-4-5", tools=[tool], betas=["computer-use-2025-01-24"])
    (call,) = client.beta.messages.create(**body).content
    assert (call.name, call.toolset_name) == ("computer", None)
    assert call.input == {"action": "left_click", "coordinate": [3, 4]}


def test_thinking_is_empty_unless_a_summary_is_asked_for(client):
    assert streamed(client, request()).content[0].thinking == ""


def test_max_tokens_cuts_off_the_last_call(model, client):
    model.policy = lambda _: editor("create", path="a.txt", file_text="word" * 5000)
    reply = streamed(client, request(max_tokens=1024))
    assert (reply.stop_reason, reply.usage.output_tokens) == ("max_tokens", 1024)
    assert reply.content[-1].input == {"command": "create", "path": "a.txt"}


def test_thinking_can_use_up_max_tokens(model, client):
    model.policy = lambda _: Reply([click(1, 1)], output_tokens=2000)
    (thinking,) = streamed(client, request(max_tokens=1024)).content
    assert thinking.signature == ""


@pytest.mark.parametrize(("category", "billed"), [("bio", True), ("cyber", False)])
def test_an_outright_refusal_is_billed_by_category(model, client, category, billed):
    model.policy = lambda _: Reply(stop_reason="refusal", refusal_category=category)
    reply = streamed(client, request())
    assert (reply.stop_reason, reply.stop_details.category) == ("refusal", category)
    assert (model.served.cost_usd > 0) == billed


def test_a_policy_sees_the_conversation_and_may_be_async(model, client):
    seen = []

    async def policy(conversation):
        await asyncio.sleep(0)
        seen.append(conversation)
        return key("Tab")

    model.policy = policy
    opening = user(text("Go."), image(40, 30))
    turn = answered(
        streamed(client, request(opening, system="Be kind.")),
        text("Pressed."),
        image(40, 30, shade=9),
    )
    streamed(client, request(opening, *turn, user(text("Hurry.")), system="Be kind."))
    last = seen[-1]
    assert (last.task, last.system, last.said, last.turn) == ("Go.", "Be kind.", "Hurry.", 1)
    assert [(r.name, r.input, r.text) for r in last.results] == [
        ("key", {"text": "Tab"}, "Pressed.")
    ]
    assert last.screen.open().getpixel((0, 0)) == (9, 9, 9)


def test_a_failing_policy_is_named_and_not_retried(model, client):
    model.policy = lambda _: 1 / 0
    with pytest.raises(anthropic.BadRequestError, match="policy failed: ZeroDivisionError"):
        streamed(client, request())


def test_a_script_keeps_its_place_through_retries_and_new_conversations(model, client):
    model.policy = Script([key("a"), key("b"), key("c")])
    messages = [user(text("Go."))]
    for expected in "ab":
        replies = [streamed(client, request(*messages)) for _ in range(2)]
        assert [reply.content[-1].input["text"] for reply in replies] == [expected] * 2
        messages += answered(replies[0])
    notes = streamed(client, request(*messages, user(text("Write notes.")))).content[-1].text
    resumed = streamed(client, request(user(text("Go."), text(notes))))
    assert resumed.content[-1].input == {"text": "c"}


def test_in_order_moves_on_with_each_request(model, client):
    model.policy = InOrder(["one", "two"])
    assert [streamed(client, request()).content[-1].text for _ in range(3)] == ["one", "two", "two"]


def test_an_unknown_task_gets_a_look_and_a_plain_statement(model, client):
    model.policy = look_only
    first = streamed(client, request())
    assert first.content[-1].name == "screenshot"
    last = streamed(client, request(user(text("Go.")), *answered(first, image())))
    assert "I am a stand-in, not Claude. I saw a 1280x800 screen" in last.content[-1].text
