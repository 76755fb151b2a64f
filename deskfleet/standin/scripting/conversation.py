"""A request, as a policy sees it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from deskfleet.standin.api_rules.images import InputImage
from deskfleet.standin.api_rules.message_order import as_blocks
from deskfleet.standin.api_rules.parameters import Json, tool_name
from deskfleet.standin.api_rules.prompt import Prompt

_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
# A role, perhaps a name, and the first tag that is outside quotes.
_CONTROL_LINE = re.compile(
    rf'^ *([a-z][\w-]*)(?: ({_QUOTED}))?(?:{_QUOTED}|[^"\n])*? \[(ref_\d+)\]', re.MULTILINE
)


@dataclass(frozen=True)
class ToolResult:
    """A tool call and its result."""

    name: str
    """The computer's action in any version, the browser's member, or the tool's name."""
    input: dict[str, Any]
    text: str
    image: InputImage | None
    is_error: bool
    browser_state: dict[str, Any] | None = None
    state_text: str = ""
    """What the API makes of `browser_state` for the model to read, after `text`."""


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
        return [tool_name(tool) for tool in self.body.get("tools", [])]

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

    @property
    def browser_state(self) -> dict[str, Any] | None:
        """The newest such block, as it was sent."""
        return next(self._newest_first("browser_state"), None)

    @property
    def page(self) -> str:
        """The newest read of a page, asked for or not: the last text that lists a reference."""
        texts = (block["text"] for block in self._newest_first("text"))
        return next((text for text in texts if _CONTROL_LINE.search(text)), "")

    def ref(self, role: str, name: str = "") -> str:
        """The reference of the one control in `page` that has exactly this role and name."""
        found = {
            ref
            for its_role, quoted, ref in _CONTROL_LINE.findall(self.page)
            if (its_role, json.loads(quoted or '""')) == (role, name)
        }
        if len(found) != 1:
            raise LookupError(f'{len(found)} controls are {role} "{name}" in:\n{self.page[:4000]}')
        return str(found.pop())

    def _newest_first(self, kind: str) -> Iterator[Json]:
        """Blocks that the model was sent, those in results included, but not in errors."""
        for message in reversed(self._prompt.messages):
            for _, block in reversed(message.blocks):
                if message.role != "assistant" and not block.get("is_error"):
                    parts = as_blocks(block.get("content") or [block])
                    yield from (part for part in reversed(parts) if part["type"] == kind)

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
        is_error = bool(result.get("is_error"))
        state = next((part for part in parts if part["type"] == "browser_state"), None)
        state_text = self._prompt.state_texts.get(call["id"], "")
        return ToolResult(name, arguments, _text(parts), image, is_error, state, state_text)
