"""The calls that a step comes to on a page, each with the move that a lesson would have for it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from agent_pod.agent.tools.base import Json, ToolCall
from agent_pod.desktop_protocol.browser_interface import FillManner
from deskfleet.routines import matching
from deskfleet.routines.describing import quoted, spelt_control
from deskfleet.routines.matching import MismatchError
from deskfleet.routines.templates import RowValues, is_of_row
from deskfleet.schema.lesson import LessonMove, PageControl, PageView
from deskfleet.schema.routine import FieldRule, RoutineStep


class PlannedCall(NamedTuple):
    call: ToolCall
    move: LessonMove


def fill(
    rule: FieldRule, view: PageView, values: RowValues, files: Sequence[str]
) -> PlannedCall | None:
    """None if the field is to be left, or holds its value. Raises MismatchError."""
    text, sets = matching.text_for(rule.cases, values, spelt_control(rule.field))
    if text is None or not sets:
        return None
    control = matching.find(rule.field, view, values)
    if control.value == text:
        return None
    given: Json = {"value": text}
    if rule.kind == "file":
        given = {"paths": [path for path in files if PurePosixPath(path).name == text]}
    elif rule.kind == "radio":
        control, given = matching.radio_named(text, control, view), {"value": True}
    return _planned(
        "file_upload" if rule.kind == "file" else "form_input", control, view, text, given
    )


def with_manners(
    fills: Sequence[PlannedCall], step: RoutineStep, view: PageView, values: RowValues
) -> list[PlannedCall]:
    """A page may change a field as it is left, so that has to come before the read-back.

    Not if the thing to press is a suggestion, which is not there until the text is.
    """
    last: FillManner = "stay"
    if step.target is None or step.action == "key":
        last = "stay" if step.known_fields is None and step.action != "end" else "leave"
    elif step.target.role == "option":
        last = "search" if any(map(is_of_row, step.target.names)) else "stay"
    else:
        with suppress(MismatchError):
            matching.find(step.target, view, values)
            last = "leave"
    manners: list[FillManner] = ["stay"] * (len(fills) - 1)
    return [
        PlannedCall(replace(call, manner=manner) if call.name == "form_input" else call, move)
        for (call, move), manner in zip(fills, [*manners, last], strict=True)
    ]


def focus(target: PageControl, view: PageView) -> PlannedCall:
    return _planned("left_click", target, view, "", {})


def press(
    step: RoutineStep,
    target: PageControl | None,
    view: PageView,
    values: RowValues,
    screenshot: str | None,
) -> PlannedCall:
    text = matching.text_for(step.text, values, "the step").text if step.text else None
    field = {"navigate": "url", "key": "text"}.get(step.action, "modifiers")
    call, move = _planned(step.action, target, view, text or "", {field: text} if text else {})
    return PlannedCall(replace(call, screenshot=screenshot), move)


def request(
    step: RoutineStep, view: PageView, values: RowValues, columns: Sequence[str]
) -> PlannedCall:
    """With this row's values, and none of the model's claims about another row."""
    what = spelt_control(step.target, values) if step.target else "next step"
    row = "; ".join(f"{name}: {quoted(values.cells[name])}" for name in columns)
    text = f"The model asked here in earlier rows. Go on with the {what}? The row is {row}."
    move = LessonMove(action="ask", text=text, view=view)
    return PlannedCall(ToolCall("ask", "ask", {"text": text}), move)


def _planned(
    action: str, control: PageControl | None, view: PageView, text: str, given: Json
) -> PlannedCall:
    if control and action != "key":
        given = given | {"target": {"type": "ref", "ref": control.ref}}
    seen = view.model_copy(update={"target": control, "highlighted": None})
    move = LessonMove(action="mouse_move" if action == "hover" else action, text=text, view=seen)
    return PlannedCall(ToolCall("browser", action, given), move)
