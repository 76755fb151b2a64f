"""The raw input of a built-in tool's call, checked before anything is done with it."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from agent_pod.desktop.interface import Edit
from deskfleet import limits
from deskfleet.schema.actions import Action

CLICKS = ("left_click", "right_click", "middle_click", "double_click", "triple_click")

_FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    # What each action needs, and what it also takes.
    **dict.fromkeys(CLICKS, ((), ("coordinate", "text"))),
    "screenshot": ((), ()),
    "zoom": (("region",), ()),
    "cursor_position": ((), ()),
    "wait": (("duration",), ()),
    "mouse_move": (("coordinate",), ()),
    "left_click_drag": (("start_coordinate", "coordinate"), ("text",)),
    "left_mouse_down": ((), ("coordinate",)),
    "left_mouse_up": ((), ("coordinate",)),
    "scroll": (("scroll_direction", "scroll_amount"), ("coordinate", "text")),
    "type": (("text",), ()),
    "key": (("text",), ("repeat",)),
    "hold_key": (("text", "duration"), ()),
}

_Input = TypeVar("_Input", bound=BaseModel)


class InvalidCallError(Exception):
    """The call is malformed. The text tells the model how."""


class BashCall(BaseModel):
    command: str = ""
    restart: bool = False


class AskCall(BaseModel):
    text: str = Field(min_length=1, max_length=limits.TEXT_CHARS)
    question: bool = False


def check_text(given: dict[str, Any]) -> None:
    try:
        json.dumps(given, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InvalidCallError("The input holds half of a surrogate pair.") from None


def read_action(name: str, given: dict[str, Any], *, drags_from_pointer: bool = False) -> Action:
    if name not in _FIELDS:
        raise InvalidCallError(f"There is no action {name!r}. Use one of: {', '.join(_FIELDS)}.")
    needed, optional = _FIELDS[name]
    fields = _present(given)
    if "text" in optional and "key" in fields and not fields.get("text"):
        fields["text"] = fields.pop("key")  # The older tools' name for modifiers to hold.
    if name == "left_click_drag" and drags_from_pointer:
        needed, optional = ("coordinate",), ("start_coordinate", "text")
    # Were `x` and `y` just ignored, the click would land wherever the pointer is.
    if unknown := [field for field in fields if field not in needed + optional]:
        taken = ", ".join(needed + optional) or "no input"
        raise InvalidCallError(f"{name} does not take {', '.join(unknown)}. It takes {taken}.")
    if missing := [field for field in needed if fields.get(field, "") == ""]:
        raise InvalidCallError(f"{name} needs {' and '.join(missing)}.")
    action = _validated(Action, {**fields, "name": name})
    if len(action.text or "") > limits.TEXT_CHARS:
        raise InvalidCallError(f"text may have {limits.TEXT_CHARS:,} characters at most.")
    return action


def read_bash(given: dict[str, Any]) -> BashCall:
    call = _validated(BashCall, given)
    if not call.restart and not call.command.strip():
        raise InvalidCallError("Give a command, or restart: true.")
    return call


def read_edit(command: str, given: dict[str, Any]) -> Edit:
    return _validated(Edit, {**given, "command": command})


def read_ask(given: dict[str, Any]) -> AskCall:
    return _validated(AskCall, given)


def _present(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}


def _validated(kind: type[_Input], given: dict[str, Any]) -> _Input:
    try:
        return kind.model_validate(_present(given))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        raise InvalidCallError(" ".join(faults)) from None
