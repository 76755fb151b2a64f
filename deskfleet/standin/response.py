"""A policy's reply in the API's own form: whole, or as a stream of events."""

import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass

from deskfleet.schema.result import Tokens
from deskfleet.standin.api_rules.model_table import TOOLSET
from deskfleet.standin.api_rules.parameters import Json, thinking_type
from deskfleet.standin.api_rules.prompt import Prompt, ThinkingSignature, call_tokens, text_tokens
from deskfleet.standin.scripting.replies import Reply, ToolCall

_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")


@dataclass(frozen=True)
class ResponseMessage:
    id: str
    model: str
    content: list[Json]
    stop_reason: str
    stop_details: Json | None
    tokens: Tokens
    billed: bool
    cut_off: bool

    def as_json(self) -> Json:
        return {**self._envelope(self.tokens), **self._ending(), "content": self.content}

    def events(self) -> list[Json]:
        opening = self._envelope(self.tokens.model_copy(update={"output": 1}))
        events: list[Json] = [{"type": "message_start", "message": opening}, {"type": "ping"}]
        for index, block in enumerate(self.content):
            unfinished = self.cut_off and index == len(self.content) - 1
            start, *deltas = _start_and_deltas(block, unfinished)
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
            events.append({"type": "content_block_stop", "index": index})
        usage = _usage(self.tokens)
        del usage["cache_creation"]
        events.append({"type": "message_delta", "delta": self._ending(), "usage": usage})
        return [*events, {"type": "message_stop"}]

    def _envelope(self, tokens: Tokens) -> Json:
        return {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage(tokens),
        }

    def _ending(self) -> Json:
        return {
            "stop_reason": self.stop_reason,
            "stop_sequence": None,
            "stop_details": self.stop_details,
        }


def compose_response(reply: Reply, prompt: Prompt, prompt_tokens: Tokens) -> ResponseMessage:
    body, choice = prompt.body, prompt.body.get("tool_choice", {})
    actions = [] if choice.get("type") == "none" else list(reply.actions)
    if choice.get("disable_parallel_tool_use"):
        del actions[1:]
    blocks = [(block, call_tokens(block)) for block in (_tool_use(call, body) for call in actions)]
    if reply.text is not None:
        blocks.insert(0, ({"type": "text", "text": reply.text}, text_tokens(reply.text)))
    output = sum(count for _, count in blocks)
    unseen = max(0, reply.output_tokens - output)
    if output and thinking_type(body, prompt.rules) != "disabled":
        unseen = max(unseen, text_tokens(reply.thinking))
        blocks.insert(0, (_thinking(reply.thinking, unseen, prompt), unseen))
    output += unseen

    stop_reason = reply.stop_reason or ("tool_use" if actions else "end_turn")
    room = min(body["max_tokens"], prompt.rules.context - prompt.tokens)
    if output > room:
        at_limit = room == body["max_tokens"]
        output, stop_reason = room, "max_tokens" if at_limit else "model_context_window_exceeded"
        while sum(count for _, count in blocks[:-1]) >= room and blocks:
            blocks.pop()
    content = [block for block, _ in blocks]
    cut_off = stop_reason in ("max_tokens", "model_context_window_exceeded")
    if cut_off and content:
        content[-1] = _unfinished(content[-1])

    refused = stop_reason == "refusal"
    return ResponseMessage(
        id=f"msg_standin_{secrets.token_hex(8)}",
        model=prompt.model,
        content=content,
        stop_reason=stop_reason,
        stop_details={"type": "refusal", "category": reply.refusal_category} if refused else None,
        tokens=prompt_tokens.model_copy(update={"output": output}),
        billed=not refused or bool(content) or reply.refusal_category in _BILLED_REFUSALS,
        cut_off=cut_off,
    )


def _tool_use(call: ToolCall, body: Json) -> Json:
    block = {"type": "tool_use", "id": f"toolu_standin_{secrets.token_hex(8)}"}
    if call.action is None:
        return {**block, "name": call.tool, "input": call.input}
    if call.tool == "browser" or any(t.get("type") == TOOLSET for t in body.get("tools", [])):
        return {**block, "name": call.action, "toolset_name": call.tool, "input": call.input}
    return {**block, "name": "computer", "input": {"action": call.action, **call.input}}


def _thinking(summary: str, tokens: int, prompt: Prompt) -> Json:
    shown = summary if prompt.body.get("thinking", {}).get("display") == "summarized" else ""
    signature = ThinkingSignature.sign(shown, prompt.history, prompt.last_seal, tokens)
    return {"type": "thinking", "thinking": shown, "signature": str(signature)}


def _unfinished(block: Json) -> Json:
    if block["type"] == "thinking":
        return {**block, "signature": ""}
    if block["type"] == "text":
        return {**block, "text": _halves(block["text"])[0]}
    # What is left still parses, so only the stop reason shows that it must not be run.
    return {**block, "input": dict(list(block["input"].items())[:-1])}


def _halves(text: str) -> tuple[str, str]:
    middle = (len(text) + 1) // 2
    return text[:middle], text[middle:]


def _start_and_deltas(block: Json, unfinished: bool) -> Iterator[Json]:
    """A block's opening form, then its deltas."""
    if block["type"] == "text":
        yield {**block, "text": ""}
        yield from ({"type": "text_delta", "text": h} for h in _halves(block["text"]) if h)
    elif block["type"] == "thinking":
        yield {**block, "thinking": "", "signature": ""}
        if block["thinking"]:
            yield {"type": "thinking_delta", "thinking": block["thinking"]}
        if block["signature"]:
            yield {"type": "signature_delta", "signature": block["signature"]}
    else:
        yield {**block, "input": {}}
        text = json.dumps(block["input"]).removesuffix("}" if unfinished else "")
        parts = [text] if "toolset_name" in block else _halves(text)
        yield from ({"type": "input_json_delta", "partial_json": part} for part in parts)


def _usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write + tokens.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": tokens.cache_write,
            "ephemeral_1h_input_tokens": tokens.cache_write_1h,
        },
    }
