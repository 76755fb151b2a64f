"""Puts a reply together from its stream of events, and tells whether all of it came.

The SDK's own accumulator passes off a stream that ends early as a message, and half a call's input
as the whole: a `left_click` that lost its coordinate is a valid click somewhere else.
"""

import math
from dataclasses import dataclass

from pydantic import JsonValue
from pydantic_core import from_json

from agent_pod.agent.model.blocks import Json
from deskfleet import limits
from deskfleet.errors import DeskfleetError
from deskfleet.schema.result import Tokens

_TEXT_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
# What the model writes travels inside a report, and the whole must stay within the limit.
_DEPTH = limits.NESTING_DEPTH - 8


class BrokenStreamError(DeskfleetError):
    """The events do not make a whole reply."""


@dataclass(frozen=True)
class ModelReply:
    content: list[Json]
    """The blocks that came whole and may be sent back."""
    stop_reason: str
    stop_details: Json
    tokens: Tokens
    intact: bool
    """No block was left open, unsigned or unreadable."""

    @property
    def text(self) -> str:
        return self._join("text")

    @property
    def thinking(self) -> str:
        return self._join("thinking")

    @property
    def uses(self) -> list[Json]:
        return [block for block in self.content if block["type"] == "tool_use"]

    def _join(self, kind: str) -> str:
        return "\n\n".join(block[kind] for block in self.content if block["type"] == kind).strip()


class ReplyStream:
    def __init__(self) -> None:
        self.ended = False
        self._usage: Json = {}
        self._stop: Json = {}
        self._open: dict[int, tuple[Json, list[str]]] = {}
        self._content: list[Json] = []
        self._intact = True

    def take(self, event: Json) -> None:
        try:
            match event["type"]:
                case "message_start":
                    self._take_usage(event["message"]["usage"])
                case "content_block_start":
                    self._open[event["index"]] = (event["content_block"], [])
                case "content_block_delta":
                    self._extend(*self._open[event["index"]], event["delta"])
                case "content_block_stop":
                    self._close(*self._open.pop(event["index"]))
                case "message_delta":
                    self._take_usage(event["usage"])
                    self._stop |= event["delta"]
                case "message_stop":
                    self.ended = True
        except (KeyError, TypeError, AttributeError) as error:
            raise BrokenStreamError(f"The reply held a malformed event ({error!r}).") from None

    @property
    def tokens(self) -> Tokens:
        """What the API has said that it billed so far."""
        usage = self._usage
        written_1h = usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0
        return Tokens(
            input=usage.get("input_tokens", 0),
            output=usage.get("output_tokens", 0),
            cache_read=usage.get("cache_read_input_tokens", 0),
            cache_write=max(0, usage.get("cache_creation_input_tokens", 0) - written_1h),
            cache_write_1h=written_1h,
        )

    def reply(self) -> ModelReply:
        if not self.ended or not self._stop.get("stop_reason"):
            raise BrokenStreamError("The reply's stream ended early.")
        return ModelReply(
            content=self._content,
            stop_reason=self._stop["stop_reason"],
            stop_details=self._stop.get("stop_details") or {},
            tokens=self.tokens,
            intact=self._intact and not self._open,
        )

    def _take_usage(self, usage: Json) -> None:
        # Later counts are totals, and leave out or null what has not changed.
        self._usage |= {name: count for name, count in usage.items() if count is not None}

    @staticmethod
    def _extend(block: Json, input_parts: list[str], delta: Json) -> None:
        if delta["type"] == "input_json_delta":
            input_parts.append(delta["partial_json"])
        elif field := _TEXT_DELTAS.get(delta["type"]):
            block[field] = (block.get(field) or "") + delta[field]

    def _close(self, block: Json, input_parts: list[str]) -> None:
        if block["type"] == "text" and not block["text"].strip():
            return
        if written := "".join(input_parts):
            try:
                block["input"] = read_json(written)
            except ValueError:
                block["input"] = None
        unreadable = block["type"] == "tool_use" and not isinstance(block["input"], dict)
        unsigned = block["type"] == "thinking" and not block.get("signature")
        if unreadable or unsigned:
            self._intact = False
        else:
            self._content.append(block)


def read_json(text: str) -> JsonValue:
    """JSON that the model wrote. Raises ValueError unless it can be stored and sent back."""
    value: JsonValue = from_json(text)
    _check(value, depth=0)
    return value


def _check(value: JsonValue, depth: int) -> None:
    if depth > _DEPTH:
        raise ValueError(f"nested more than {_DEPTH} deep")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is not finite")
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            _check(member, depth + 1)
