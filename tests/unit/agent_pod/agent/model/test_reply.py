import copy

import pytest

from agent_pod.agent.model.reply import BrokenStreamError, ReplyStream
from deskfleet.schema.result import Tokens

USAGE = {
    "input_tokens": 1000,
    "output_tokens": 1,
    "cache_read_input_tokens": 50_000,
    "cache_creation_input_tokens": 6000,
    "cache_creation": {"ephemeral_5m_input_tokens": 4000, "ephemeral_1h_input_tokens": 2000},
}
USE = {"type": "tool_use", "id": "t", "name": "left_click", "toolset_name": "computer", "input": {}}


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def events(written='{"coordinate": [1, 2]}', signature="s"):
    return [
        {"type": "message_start", "message": {"usage": USAGE}},
        *block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "signature_delta", "signature": signature},
        ),
        *block(1, {"type": "redacted_thinking", "data": "d"}),
        {"type": "a_future_event"},
        *block(2, USE, {"type": "input_json_delta", "partial_json": written}),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 300, "input_tokens": None},
        },
        {"type": "message_stop"},
    ]


def read(events):
    stream = ReplyStream()
    for event in copy.deepcopy(events):
        stream.take(event)
    return stream.reply()


def test_whole_blocks_are_kept_as_they_came_and_no_token_is_counted_twice():
    reply = read(events())
    assert reply.intact
    assert reply.content == [
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "redacted_thinking", "data": "d"},
        USE | {"input": {"coordinate": [1, 2]}},
    ]
    assert reply.tokens == Tokens(
        input=1000, output=300, cache_read=50_000, cache_write=4000, cache_write_1h=2000
    )


def test_a_stream_that_ends_anywhere_early_is_no_reply():
    for length in range(len(events())):
        with pytest.raises(BrokenStreamError):
            read(events()[:length])


def test_a_call_with_no_input_is_whole():
    assert read(events(written="")).uses == [USE]


@pytest.mark.parametrize(
    "spoiled",
    [
        events(written='{"coordinate": [1, 2'),
        events(written="[1]"),
        events(written='{"duration": NaN}'),
        events(signature=""),
        [*events()[:-3], *events()[-2:]],
    ],
)
def test_a_reply_with_an_unfinished_block_is_not_intact(spoiled):
    assert not read(spoiled).intact


@pytest.mark.parametrize("event", [[], {}, {"type": "content_block_stop", "index": 9}])
def test_a_malformed_event_breaks_the_stream(event):
    with pytest.raises(BrokenStreamError):
        read([event])
