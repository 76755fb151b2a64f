"""Turns validation errors into a message that names the task and the field."""

from collections.abc import Mapping, Sequence
from typing import Any

_SHOWN = 5


def explain(errors: Sequence[Mapping[str, Any]], data: object = None) -> str:
    """`errors` are pydantic's, and `data` is what was validated, for the ids of its `tasks`."""
    lines = [_line(error, data) for error in errors[:_SHOWN]]
    if len(errors) > _SHOWN:
        lines.append(f"and {len(errors) - _SHOWN} more")
    return "\n".join(lines)


def _line(error: Mapping[str, Any], data: object) -> str:
    place = list(error["loc"])
    parts = []
    if len(place) >= 2 and place[0] == "tasks" and isinstance(place[1], int):
        parts.append(f"task {_task_name(data, place[1])}")
        place = place[2:]
    if place:
        parts.append(".".join(str(part)[:80] for part in place))
    parts.append(str(error["msg"]).removeprefix("Value error, ")[:500])
    return ": ".join(parts)


def _task_name(data: Any, position: int) -> str:
    try:
        return repr(data["tasks"][position]["id"])[:80]
    except (KeyError, TypeError, IndexError):
        return str(position + 1)
