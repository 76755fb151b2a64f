"""A request, as a policy sees it."""

from dataclasses import dataclass
from typing import Any

from deskfleet.standin.api_rules.images import InputImage
from deskfleet.standin.api_rules.message_order import as_blocks
from deskfleet.standin.api_rules.parameters import Json
from deskfleet.standin.api_rules.prompt import Prompt


@dataclass(frozen=True)
class ToolResult:
    """A tool call and its result."""

    name: str
    """The computer's action, whichever version it came through, or the tool's name."""
    input: dict[str, Any]
    text: str
    image: InputImage | None
    is_error: bool


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


class Conversation:
    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self.body = prompt.body
        """The request, as it was sent."""

    @property
    def system(self) -> str:
        return _text(as_blocks(self.body.get("system") or []))

    @property
    def task(self) -> str:
        """The text of the opening message, which holds the instruction and any notes."""
        return _text(self._prompt.messages[0].of_type("text"))

    @property
    def tools(self) -> list[str]:
        return [tool.get("name", "computer") for tool in self.body.get("tools", [])]

    @property
    def turn(self) -> int:
        """How many replies this conversation already holds."""
        return sum(message.role == "assistant" for message in self._prompt.messages)

    @property
    def said(self) -> str:
        """Text since the last reply, outside tool results. Empty before the first reply."""
        blocks: list[Json] = []
        for message in reversed(self._prompt.messages):
            if message.role == "assistant":
                return _text(blocks)
            blocks[:0] = message.of_type("text")
        return ""

    @property
    def pictures(self) -> list[InputImage]:
        return list(self._prompt.images.values())

    @property
    def screen(self) -> InputImage | None:
        """The newest image."""
        return next(reversed(self._prompt.images.values()), None)

    @property
    def results(self) -> list[ToolResult]:
        """The results of the last reply's calls."""
        messages = self._prompt.messages
        replies = [index for index, message in enumerate(messages) if message.role == "assistant"]
        return self._results(since=replies[-1]) if replies else []

    @property
    def history(self) -> list[ToolResult]:
        """The results of every call in this conversation."""
        return self._results(since=0)

    def _results(self, since: int) -> list[ToolResult]:
        messages = self._prompt.messages[since:]
        calls = {call["id"]: call for message in messages for call in message.of_type("tool_use")}
        results = (result for message in messages for result in message.of_type("tool_result"))
        return [self._result(calls[result["tool_use_id"]], result) for result in results]

    def _result(self, call: Json, result: Json) -> ToolResult:
        arguments, parts = dict(call["input"]), as_blocks(result.get("content") or [])
        name = arguments.pop("action", "") if call["name"] == "computer" else call["name"]
        images = [self._prompt.images[id(part)] for part in parts if part["type"] == "image"]
        image = images[-1] if images else None
        return ToolResult(name, arguments, _text(parts), image, bool(result.get("is_error")))
