"""What a policy answers with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Use:
    """A tool call. For the computer, `action` says which."""

    tool: str
    input: dict[str, Any] = field(default_factory=dict)
    action: str | None = None


@dataclass(frozen=True)
class Reply:
    actions: Sequence[Use] = ()
    text: str | None = None
    """An empty string sends an empty text block."""
    thinking: str = "The stand-in follows its policy."
    """Sent, signed, when the request has thinking on. Shown only if it asks for a summary."""
    stop_reason: str | None = None
    """The default is `tool_use` with actions and `end_turn` without."""
    refusal_category: str | None = None
    output_tokens: int = 0
    """The least that the reply counts, made up with unseen thinking. `max_tokens` cuts it off."""
    says_done: bool = True
    """Whether text with no action ends with the line by which a model reports success."""


Answer = Reply | Use | Sequence[Use] | str


def as_reply(answer: Answer) -> Reply:
    if isinstance(answer, Reply):
        return answer
    if isinstance(answer, str):
        return Reply(text=answer)
    return Reply([answer] if isinstance(answer, Use) else list(answer))


def computer(action: str, /, **arguments: Any) -> Use:
    return Use("computer", arguments, action)


def screenshot() -> Use:
    return computer("screenshot")


def click(x: int, y: int) -> Use:
    return computer("left_click", coordinate=[x, y])


def type_text(text: str) -> Use:
    return computer("type", text=text)


def key(keys: str) -> Use:
    return computer("key", text=keys)


def bash(command: str) -> Use:
    return Use("bash", {"command": command})


def editor(command: str, /, **arguments: Any) -> Use:
    return Use("str_replace_based_edit_tool", {"command": command, **arguments})


def tool(name: str, /, **arguments: Any) -> Use:
    return Use(name, arguments)
