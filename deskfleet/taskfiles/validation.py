"""Validates a batch's tasks, and describes each error in the user's terms."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from deskfleet import limits
from deskfleet.errors import DeskfleetError
from deskfleet.schema.task import Task
from deskfleet.taskfiles.visible_text import as_seen

_PROBLEMS_SHOWN = 10
_ERRORS_SHOWN = 50


class TaskFileError(DeskfleetError, ValueError):
    """Tasks cannot be read as given. Each line of the message names a location and a cause."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts a location in front of a refusal."""
    try:
        yield
    except TaskFileError as error:
        raise type(error)(f"{place}: {error}") from None


def describe_errors(error: ValidationError) -> list[str]:
    """One `field: cause` for each error."""
    lines = []
    for problem in error.errors(include_url=False, include_context=False)[:_ERRORS_SHOWN]:
        field = ".".join(
            str(part + 1) if isinstance(part, int) else part[: limits.NAME_CHARS]
            for part in problem["loc"]
        )
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            cause = "is required"
        elif problem["input"] is None:
            cause = "has no value"
        elif problem["type"].endswith("_parsing"):
            cause = (
                f"{problem['input']!r:.60} is not a {'whole ' * ('int' in problem['type'])}number"
            )
        lines.append(f"{field}: {cause}" if field else cause)
    if error.error_count() > _ERRORS_SHOWN:
        lines.append(f"and {error.error_count() - _ERRORS_SHOWN:,} more")
    return lines


def validate_tasks(entries: Iterable[tuple[str, Any]], *, with_ids: bool = True) -> list[Task]:
    """Tasks from pairs of a location (such as `row 7`) and its fields. An id is its position."""
    tasks: list[Task] = []
    places: dict[str, str] = {}
    problems: list[str] = []
    for position, (place, entry) in enumerate(entries, 1):
        if position > limits.TASKS_PER_BATCH:
            raise TaskFileError(f"a batch holds at most {limits.TASKS_PER_BATCH:,} tasks")
        if len(problems) >= _PROBLEMS_SHOWN:
            problems.append(f"{place} and those after it were not checked")
            break
        try:
            task = Task.model_validate(entry)
        except ValidationError as error:
            if isinstance(entry, dict) and entry.get("id") is not None:
                place = f"{place} (id {entry['id']!r:.60})"
            problems += [f"{place}: {problem}" for problem in describe_errors(error)]
            continue
        name = task.id or str(position)
        if (seen := as_seen(name)) in places:
            problems.append(f"{place}: duplicate id {name!r}, which {places[seen]} has too")
        places.setdefault(seen, place)
        tasks.append(task if task.id or not with_ids else task.model_copy(update={"id": name}))
    if problems:
        raise TaskFileError("\n".join(problems))
    if not tasks:
        raise TaskFileError("there are no tasks")
    return tasks
