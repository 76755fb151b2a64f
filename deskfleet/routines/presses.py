"""From a lesson's inputs to what they came to: fields that were changed, and things pressed.

How a field got its value does not count. A click and typing, a chain of Tabs, a correction and
`form_input` all leave the same form, and so rows that were done in different ways can agree.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

from deskfleet.routines.explaining import shows_row
from deskfleet.routines.templates import RowValues, page_of
from deskfleet.schema.actions import CLICKS
from deskfleet.schema.lesson import ActionAt, Lesson, LessonMove, PageControl, PageView

_ENTER = ("return", "enter", "kp_enter")
_AS_KEY = {"\n": "Return", "\r": "Return", "\r\n": "Return", "\t": "Tab"}
_HISTORY_KEYS = {"alt+left": "back", "alt+right": "forward", "f5": "reload", "ctrl+r": "reload"}
_MOVING_KEYS = re.compile(
    r"(ctrl\+|shift\+)*(tab|escape|home|end|page_?(up|down)|prior|next|up|down|left|right)"
    r"|ctrl\+(shift\+)?([acfgl0+=-]|plus|minus|equal)|f3|f6"
)
_EDITING_KEYS = re.compile(r"(shift\+)?(.|space|backspace|delete)|ctrl\+([vxyz]|backspace|delete)")
_OPENING = ("link", "tab", "combobox", "textbox", "searchbox")
"""Pressing one of these changes only what is in view, unless it sends something."""
ENTERING = ("type", "form_input", "file_upload")
_INPUTS = (*CLICKS, *ENTERING, "key", "mouse_move", "navigate")


@dataclass(frozen=True)
class FieldEdit:
    before: str | None
    typed: str = ""
    """For a password box, which cannot be read."""


@dataclass(frozen=True, eq=False)
class RowPress:
    action: str
    """As a `RoutineStep` has it."""
    view: PageView
    target: PageControl | None = None
    text: str = ""
    edits: dict[str, FieldEdit] = field(default_factory=dict)
    """The fields that were changed since the last press, by key and in order."""
    asked: str | None = None
    sends: bool = False
    """A request that could change something followed it."""
    leaves: bool = False
    """Another address followed it."""
    matters: bool = True
    """Otherwise another row may get to the same place without it."""
    why: str = ""
    """For `model`."""
    arrival: PageView | None = None
    """Before its edits."""
    at: ActionAt | None = None

    @cached_property
    def fields(self) -> dict[str, PageControl]:
        return fields_of(self.view)

    @property
    def page(self) -> str:
        return page_of(self.view.address)


@dataclass(frozen=True, eq=False)
class LessonRun:
    lesson: Lesson
    values: RowValues
    presses: list[RowPress]
    """The last is `end`."""

    @cached_property
    def learnable(self) -> list[RowPress]:
        """Up to the first that is left to the model."""
        last = next(at for at, each in enumerate(self.presses) if each.action in ("model", "end"))
        return self.presses[: last + 1]


def fields_of(view: PageView) -> dict[str, PageControl]:
    return {each.key: each for each in view.controls if each.key}


def run_of(lesson: Lesson, values: RowValues) -> LessonRun:
    reader = _PressReader(values)
    ahead = [*lesson.moves[1:], LessonMove(action="end", view=lesson.end)]
    for move, following in zip(lesson.moves, ahead, strict=False):
        reader.take(move, following)
    reader.end(lesson.end)
    return LessonRun(lesson, values, reader.presses)


def _has_changed(before: PageView, after: PageView) -> bool:
    return (before.address, before.dialog, fields_of(before).keys()) != (
        after.address,
        after.dialog,
        fields_of(after).keys(),
    )


def _entered_in(move: LessonMove) -> set[str]:
    target = move.view.target
    return {target.key} if target and target.key and move.action in ENTERING else set()


class _PressReader:
    def __init__(self, values: RowValues) -> None:
        self.presses: list[RowPress] = []
        self._values = values
        self._edits: dict[str, FieldEdit] = {}
        self._asked: str | None = None
        self._last_kind = ""
        """Of the field that had the last input. Its list or file chooser is not in the page."""
        self._address_typed = ""
        self._arrival: PageView | None = None

    def take(self, move: LessonMove, following: LessonMove) -> None:
        view, after = move.view, following.view
        self._arrival = self._arrival or view
        if move.action == "type" and move.text in _AS_KEY:
            move = move.model_copy(update={"action": "key", "text": _AS_KEY[move.text]})
        if move.action == "ask":
            self._asked = move.text
        elif press := self._press_in(move, following):
            sends = after.writes > view.writes
            leaves = after.address != view.address
            matters = press.matters or sends
            self.add(replace(press, sends=sends, leaves=leaves, matters=matters, at=move.at))
        elif (self._changed(view).keys() | _entered_in(move)) - fields_of(after).keys():
            self.add(_for_model(view, "a field left the page as it was filled in"))
        elif self._asked is not None and after.writes > view.writes:
            # A replay asks once the fields are filled in, which would be too late.
            self.add(_for_model(view, "the model asked before it set a field that saves itself"))

    def add(self, press: RowPress) -> None:
        edits, asked = self._changed(press.view), self._asked
        matters = press.matters or asked is not None
        arrival = self._arrival if edits else None
        self.presses.append(
            replace(press, edits=edits, asked=asked, matters=matters, arrival=arrival)
        )
        self._edits, self._asked, self._last_kind, self._arrival = {}, None, "", None

    def end(self, view: PageView) -> None:
        if self._asked is not None:
            self.add(_for_model(view, "the model asked a person after its last click"))
        self.add(RowPress("end", view))

    def _changed(self, view: PageView) -> dict[str, FieldEdit]:
        now = fields_of(view)
        return {k: e for k, e in self._edits.items() if k in now and now[k].value != e.before}

    def _press_in(self, move: LessonMove, following: LessonMove) -> RowPress | None:
        view = move.view
        if move.action not in _INPUTS:
            if move.action == "question":
                self._asked = move.text
                return _for_model(view, "the model asked a question")
            return _for_model(view, f"the model used {move.action}")
        if move.action == "navigate":
            return RowPress("navigate", view, text=move.text, matters=False)
        if view.place != "page":
            return self._beside_page(move, following.view)
        if view.unread:
            return _for_model(view, view.unread)
        if move.action == "key":
            return self._key(move, following)
        if move.action == "mouse_move":
            is_control = view.target and view.target.role != "text"
            return RowPress("hover", view, view.target, matters=False) if is_control else None
        return self._on_target(move, following)

    def _beside_page(self, move: LessonMove, after: PageView) -> RowPress | None:
        view = move.view
        if self._last_kind == ("file" if view.place == "outside" else "select"):
            return None
        if view.place == "outside":
            return _for_model(view, "the model worked outside the browser")
        if move.action == "type":
            self._address_typed += move.text
        if view.address == after.address:
            return None
        typed, self._address_typed = self._address_typed, ""
        to = typed if typed.startswith(("http://", "https://")) else after.address
        return RowPress("navigate", view, text=to, matters=False)

    def _on_target(self, move: LessonMove, following: LessonMove) -> RowPress | None:
        view, target, is_click = move.view, move.view.target, move.action in CLICKS
        is_idle = not _has_changed(view, following.view) and view.writes == following.view.writes
        is_record = bool(target and target.is_listed and self._shows_row(*target.row))
        if target and target.kind in ("toggle", "radio") and is_record:
            return RowPress("left_click", view, target)
        if target and target.kind:
            then = following.view.target
            if is_click and target.kind == "text" and then and then.role == "option":
                return RowPress("left_click", view, target, matters=False)
            return self._edit(target, move)
        if not is_click:
            return _for_model(view, "the model typed where there was no field")
        if target is None:
            return None if is_idle else _for_model(view, "the model clicked on no control")
        is_plain_text = target.role == "text" and not self._shows_row(target.name)
        if is_plain_text and is_idle and not target.is_listed:
            return None  # To close a list, or to leave a field.
        return self._click(move, target, following.view)

    def _click(self, move: LessonMove, target: PageControl, after: PageView) -> RowPress:
        view, is_click = move.view, move.action in CLICKS
        leaves = view.address != after.address and view.dialog is None
        return RowPress(
            move.action if is_click else "left_click",
            view,
            target,
            move.text if is_click else "",
            matters=target.role == "option" or not (leaves or target.role in _OPENING),
        )

    def _key(self, move: LessonMove, following: LessonMove) -> RowPress | None:
        view, after, target = move.view, following.view, move.view.target
        key, kind = move.text.lower().replace("control+", "ctrl+"), target.kind if target else ""
        is_enter, has_changed = key in _ENTER, _has_changed(view, after)
        if key in _HISTORY_KEYS:
            return RowPress("navigate", view, text=_HISTORY_KEYS[key], matters=False)
        # The highlighted option is only the first match, so a replay has to find it by its name.
        if view.highlighted and (is_enter or (key == "tab" and kind and has_changed)):
            return replace(self._click(move, view.highlighted, after), matters=True)
        # Only the browser's own dialogs have no lines. There, Escape presses a button.
        is_pressing = is_enter or key == "space" or (key == "escape" and not view.lines)
        if target and not kind and target.role != "text" and is_pressing:
            return self._click(move, target, after)
        if target and kind:
            submits = is_enter and (kind in ("text", "password") or view.address != after.address)
            if submits or (key == "tab" and target.key not in fields_of(after)):
                is_search = not has_changed or view.address != after.address
                return RowPress(
                    "key", view, target, "Return" if is_enter else "Tab", matters=not is_search
                )
            if is_enter or _EDITING_KEYS.fullmatch(key) or key.endswith(("up", "down")):
                if kind in ("toggle", "radio"):
                    return self._on_target(move, following)
                return self._edit(target, move)
        if key == "escape" and has_changed:
            return RowPress("key", view, text="Escape", matters=view.dialog is not None)
        if _MOVING_KEYS.fullmatch(key):
            return None
        return RowPress("key", view, text=move.text)

    def _edit(self, target: PageControl, move: LessonMove) -> RowPress | None:
        edit = self._edits.get(target.key, FieldEdit(target.value))
        if target.kind == "password" and move.action not in CLICKS:
            typed = {"type": edit.typed + move.text, "form_input": move.text}.get(move.action, "")
            edit = FieldEdit(None, typed)
        self._edits[target.key], self._last_kind = edit, target.kind
        return None

    def _shows_row(self, *texts: str) -> bool:
        return any(shows_row(text, self._values) for text in texts)


def _for_model(view: PageView, why: str) -> RowPress:
    return RowPress("model", view, why=why)
