import anthropic
import pytest

from deskfleet.standin import StandIn
from tests.support.messages_api import (
    BASH,
    EDITOR,
    HOUR_MARK,
    MARK,
    TOOLSET,
    answered,
    assistant,
    call,
    image,
    request,
    result,
    text,
    user,
)

GO = user(text("Go."))
OLD = {"name": "computer", "display_width_px": 1280, "display_height_px": 800}
NOVEMBER = {"type": "computer_20251124", **OLD}
HAIKU = {"model": "claude-haiku-4-5", "tools": []}
JPEG_IN_NAME = {"type": "image", "source": {**image()["source"], "media_type": "image/jpeg"}}


def after(*blocks):
    return request(GO, assistant(call("a")), user(*blocks))


def custom(**schema):
    return {"name": "finish", "strict": True, "input_schema": {"type": "object", **schema}}


REFUSED = [
    ("temperature: Extra", request(extra_body={"temperature": 0})),
    ("max_tokens: must", request(max_tokens=64_001, timeout=30, **HAIKU)),
    ("does not simulate", request(extra_body={"thread": {"type": "create"}})),
    ("does not support tool type", request(tools=[NOVEMBER])),
    ("does not support tool type", request(model="claude-opus-4-7")),
    ("needs the beta header", request(model="claude-opus-4-7", tools=[NOVEMBER])),
    ("tools.0.name: Extra", request(tools=[{**TOOLSET, "name": "computer"}])),
    ("configs.fly: Extra", request(tools=[{**TOOLSET, "configs": {"fly": {}}}])),
    ("must be unique", request(tools=[TOOLSET, TOOLSET])),
    ("must be 'bash'", request(tools=[{**BASH, "name": "shell"}])),
    ("should match pattern", request(tools=[{**custom(), "name": "a.b"}])),
    ("must be false", request(tools=[custom()])),
    ("'minimum' is not", request(tools=[custom(minimum=1)])),
    ("'disabled' is not supported", request(thinking={"type": "disabled"})),
    ("'adaptive' is not supported", request(thinking={"type": "adaptive"}, **HAIKU)),
    ("at least 1024", request(thinking={"type": "enabled", "budget_tokens": 4000}, **HAIKU)),
    ("up to 'high'", request(thinking={"type": "between_tools"}, output_config={"effort": "max"})),
    ("effort: 'low' is not", request(output_config={"effort": "low"}, **HAIKU)),
    ("tool_choice: type 'any'", request(tool_choice={"type": "any"})),
    ("prefill", request(GO, assistant(text("Well")))),
    ("no 'system' role", request(GO, {"role": "system", "content": "Hurry."}, **HAIKU)),
    ("non-empty content", request(user())),
    ("must be non-empty", request(GO, assistant(text("")), GO)),
    ("must be non-empty", after(result("a", text(" ")))),
    ("without `tool_result`", after(text("Go on."))),
    ("without `tool_result`", after(text("First."), result("a"))),
    ("without `tool_result`", request(GO, assistant(call("a"), call("b")), user(result("a")))),
    ("has no `tool_use`", after(result("a"), result("b"))),
    ("toolset_name: must equal", after(result("a", toolset_name=None))),
    ("must be type `text`", after(result("a", image(), is_error=True))),
    ("cannot be empty", after(result("a", is_error=True, content=""))),
    ("2600x100 image exceeds", after(result("a", image(2600, 100)))),
    ("2500x1600 image exceeds", after(result("a", image(2500, 1600)))),
    ("exceed 8000", request(user(image(8001, 1)))),
    ("not a valid image/jpeg", request(user(JPEG_IN_NAME))),
    ("many-image", request(user(*({**image(2001, 8)} for _ in range(21))))),
    ("101 > 100", request(user(*({**image(8, 8)} for _ in range(101))), **HAIKU)),
    ("prompt is too long", request(user(text("word" * 200_001)), **HAIKU)),
    ("Found 5", request(user(*(text(n, **MARK) for n in "abcd")), **MARK)),
    ("another ttl", request(user(text("Go.", **HOUR_MARK)), **MARK)),
    ("cannot come after", request(user(text("a", **MARK), text("b", **HOUR_MARK)))),
    ("text: Field required", request(user({"type": "text"}))),
    ("wrong type", request(user(text(5)))),
]


@pytest.mark.parametrize(("words", "body"), REFUSED, ids=[words for words, _ in REFUSED])
def test_refuses_what_the_api_refuses(model, client, words, body):
    with pytest.raises(anthropic.BadRequestError) as refused:
        client.messages.create(**body)
    assert words in refused.value.api_message
    assert [each.error for each in model.served.refusals] == [refused.value.api_message]
    assert model.served.cost_usd == 0


def test_takes_requests_at_the_limits(client):
    client.messages.create(**request(user(*({**image(2001, 8)} for _ in range(20)))))
    client.messages.create(**after(result("a", image(2576, 1440)), text("Go on.")))
    client.messages.create(**request(GO, {"role": "system", "content": "Hurry."}))


def test_shrinks_a_large_image_outside_a_toolset_result(client):
    usage = client.messages.create(**request(user(image(2560, 1440)), **HAIKU)).usage
    assert usage.input_tokens == 1568


def test_counts_tokens_as_the_api_does(client):
    usage = client.messages.create(**request(user(image()), tools=[TOOLSET, BASH, EDITOR])).usage
    assert usage.input_tokens == 4520 + 245 + 700 + 1334


def test_refuses_an_unknown_model_and_a_wrong_key(client):
    with pytest.raises(anthropic.NotFoundError):
        client.messages.create(**request(model="claude-imagined"))
    with pytest.raises(anthropic.AuthenticationError):
        client.copy(api_key="another").messages.create(**request())


def test_refuses_a_body_over_the_cap(client):
    with StandIn(body_bytes=1000) as small, pytest.raises(anthropic.ContentTooLargeError):
        client.copy(base_url=small.url).messages.create(**request(user(text("x" * 1000))))


@pytest.fixture
def history(client):
    messages = [user(text("Go."), image())]
    for _ in range(3):
        messages += answered(client.messages.create(**request(*messages)))
    return messages


def without_thinking(messages, *indexes):
    return [assistant(*m["content"][1:]) if i in indexes else m for i, m in enumerate(messages)]


def test_thinking_is_bound_to_all_that_came_before(client, history):
    for edited in (
        request(user(text("Go."), image(shade=1)), *history[1:]),
        request(*history, system="Today is another day."),
        request(*history, tools=[TOOLSET, BASH]),
        request(*without_thinking(history, 3)),
    ):
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            client.messages.create(**edited)


def test_markers_and_thinking_at_either_end_may_change(client, history):
    client.messages.create(**request(user(text("Go.", **MARK), image()), *history[1:]))
    for dropped in ([1], [5], [1, 3, 5]):
        client.messages.create(**request(*without_thinking(history, *dropped)))


def test_misplaced_thinking_is_dropped_on_request(client, history):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    body = request(*history, system="Changed.", thinking=thinking)
    reply = client.beta.messages.create(**body, betas=["thinking-binding-controls-2026-08-01"])
    assert reply.stop_reason == "tool_use"


@pytest.mark.parametrize("change", [{"signature": ""}, {"thinking": "Reworded."}])
def test_refuses_unsigned_or_altered_thinking(client, history, change):
    history[1]["content"][0].update(change)
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        client.messages.create(**request(*history))
