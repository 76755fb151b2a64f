"""What a policy returns: a reply, and builders for its actions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ToolCall:
    """A tool call. For the computer and the browser, `action` says which."""

    tool: str
    input: dict[str, Any] = field(default_factory=dict)
    action: str | None = None


@dataclass(frozen=True)
class Reply:
    actions: Sequence[ToolCall] = ()
    text: str | None = None
    """An empty string sends an empty text block."""
    thinking: str = "The stand-in follows its policy."
    """Sent, signed, when the request has thinking on. Shown only if it asks for a summary."""
    stop_reason: str | None = None
    """The default is `tool_use` with actions and `end_turn` without."""
    refusal_category: str | None = None
    output_tokens: int = 0
    """A minimum size, padded with hidden thinking. `max_tokens` cuts it off."""
    says_done: bool = True
    """Whether text with no action ends with the line by which a model reports success."""
    rehearsal: bool = False
    """Tells the pod that the task was not attempted, so that its ending marks nothing as done."""


Answer = Reply | ToolCall | Sequence[ToolCall] | str


def as_reply(answer: Answer) -> Reply:
    if isinstance(answer, Reply):
        return answer
    if isinstance(answer, str):
        return Reply(text=answer)
    return Reply([answer] if isinstance(answer, ToolCall) else list(answer))


def computer(action: str, /, **arguments: Any) -> ToolCall:
    return ToolCall("computer", arguments, action)


def browser(member: str, /, **arguments: Any) -> ToolCall:
    """A `target`, or a drag's `from_`, may be a reference such as "ref_3", or a point (x, y)."""
    if "from_" in arguments:
        arguments["from"] = arguments.pop("from_")
    for name in ("from", "target"):
        match arguments.get(name):
            case str(ref):
                arguments[name] = {"type": "ref", "ref": ref}
            case (x, y):
                arguments[name] = {"type": "coordinate", "x": x, "y": y}
    return ToolCall("browser", arguments, member)


def screenshot() -> ToolCall:
    return computer("screenshot")


def click(x: int, y: int) -> ToolCall:
    return computer("left_click", coordinate=[x, y])


def type_text(text: str) -> ToolCall:
    return computer("type", text=text)


def key(keys: str) -> ToolCall:
    return computer("key", text=keys)


def bash(command: str) -> ToolCall:
    return ToolCall("bash", {"command": command})


def editor(command: str, /, **arguments: Any) -> ToolCall:
    return ToolCall("str_replace_based_edit_tool", {"command": command, **arguments})


def hand_in(
    items: Sequence[Any], *, page: int, to: str | None = None, repeats: bool = False
) -> ToolCall:
    """A page of a list in the output. `to` names the list, as `output.invoices`."""
    optional = {"list": to, "repeats": repeats}
    given = {name: value for name, value in optional.items() if value}
    return ToolCall("hand_in", given | {"page": page, "items": list(items)})


def give_up(reason: str, outcome: str | None = None) -> ToolCall:
    return ToolCall("give_up", {"reason": reason} | ({"outcome": outcome} if outcome else {}))


def tool(name: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(name, arguments)
