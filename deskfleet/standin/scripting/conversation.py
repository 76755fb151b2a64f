"""What a policy is shown."""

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
        return _text(self._prompt.turns[0].of_type("text"))

    @property
    def tools(self) -> list[str]:
        return [tool.get("name", "computer") for tool in self.body.get("tools", [])]

    @property
    def turn(self) -> int:
        """How many replies this conversation already holds."""
        return sum(turn.role == "assistant" for turn in self._prompt.turns)

    @property
    def said(self) -> str:
        """Text since the last reply, outside tool results. Empty on the first turn."""
        blocks: list[Json] = []
        for turn in reversed(self._prompt.turns):
            if turn.role == "assistant":
                return _text(blocks)
            blocks[:0] = turn.of_type("text")
        return ""

    @property
    def pictures(self) -> list[InputImage]:
        return list(self._prompt.pictures.values())

    @property
    def screen(self) -> InputImage | None:
        """The newest image."""
        return next(reversed(self._prompt.pictures.values()), None)

    @property
    def results(self) -> list[ToolResult]:
        """What came of the last reply's calls."""
        turns = self._prompt.turns
        replies = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
        return self._outcomes(since=replies[-1]) if replies else []

    @property
    def history(self) -> list[ToolResult]:
        """What came of every call in this conversation."""
        return self._outcomes(since=0)

    def _outcomes(self, since: int) -> list[ToolResult]:
        turns = self._prompt.turns[since:]
        calls = {call["id"]: call for turn in turns for call in turn.of_type("tool_use")}
        results = (result for turn in turns for result in turn.of_type("tool_result"))
        return [self._outcome(calls[result["tool_use_id"]], result) for result in results]

    def _outcome(self, call: Json, result: Json) -> ToolResult:
        arguments, parts = dict(call["input"]), as_blocks(result.get("content") or [])
        name = arguments.pop("action", "") if call["name"] == "computer" else call["name"]
        pictures = [self._prompt.pictures[id(part)] for part in parts if part["type"] == "image"]
        picture = pictures[-1] if pictures else None
        return ToolResult(name, arguments, _text(parts), picture, bool(result.get("is_error")))
