"""What a value means for a form's control, or why it cannot go there. No guess is ever made.

Each function raises ActionError, and none quotes the value, which may be a secret.
"""

import difflib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from agent_pod.desktop_protocol import keysyms
from agent_pod.desktop_protocol.interface import ActionError
from deskfleet import limits

_LISTED = 10
_QUOTED_CHARS = 200
_FORMATS = {
    "date": "a date as YYYY-MM-DD",
    "time": "a time as HH:MM or HH:MM:SS, in 24 hours",
    "datetime-local": "a date and time as YYYY-MM-DDTHH:MM",
    "month": "a month as YYYY-MM",
    "week": "a week as YYYY-Www, such as 2025-W09",
    "color": "a colour as #rrggbb",
    "range": "a number that its slider stops at",
}
_SLIDER_LIMITS = {"min": "0", "max": "100", "step": "1"}
_DISABLED = "is disabled. Something else on the page may enable it."
_NOT_SET_BY_VALUE = {
    "file": "is a file input. Use file_upload.",
    "other": (
        "is not a field that form_input can set. If it is a dropdown that the page draws itself, "
        "left_click it, and then its option."
    ),
}


class SelectOption(BaseModel):
    index: int
    value: str
    label: str
    is_disabled: bool = False
    is_selected: bool = False

    @property
    def shown(self) -> str:
        return " ".join(self.label.split())


class FormControl(BaseModel):
    """As `scripts/forms.js` describes it."""

    kind: Literal["text", "formatted", "checkbox", "radio", "select", "file", "other"]
    type: str = ""
    is_disabled: bool = False
    is_read_only: bool = False
    is_one_line: bool = False
    takes_several: bool = False
    takes_folder: bool = False
    is_checked: bool | None = False
    """None if it is partly so."""
    value: str = ""
    would_hold: str = ""
    """What a formatted field makes of the value that it was asked about."""
    limits: dict[str, str] = {}
    options: list[SelectOption] = []


def _quoted(words: str) -> str:
    """A page's. Long ones are left out, since a cut could go through a secret."""
    return json.dumps(words if len(words) <= _QUOTED_CHARS else "…", ensure_ascii=False)


def check_settable(control: FormControl, name: str) -> None:
    if control.kind in _NOT_SET_BY_VALUE:
        raise ActionError(f"{name} {_NOT_SET_BY_VALUE[control.kind]}")
    if control.is_disabled:
        raise ActionError(f"{name} {_DISABLED}")
    if control.is_read_only:
        raise ActionError(f"{name} is read-only. If a click on it opens a picker, use that.")


def check_takes_files(control: FormControl, name: str, count: int) -> None:
    if control.kind != "file":
        raise ActionError(f"{name} is neither a file input nor a button that opens a chooser.")
    if control.is_disabled:
        raise ActionError(f"{name} {_DISABLED}")
    if control.takes_folder:
        raise ActionError(f"{name} takes a whole folder, which file_upload cannot give.")
    if count > 1 and not control.takes_several:
        raise ActionError(f"{name} takes one file, not {count}. Nothing was attached.")


def text_for(control: FormControl, name: str, value: str | bool) -> str:
    if isinstance(value, bool):
        raise ActionError(f"{name} takes text, not true or false. Give the value as a string.")
    if len(value) > limits.TEXT_CHARS:
        raise ActionError(f"value is over the limit of {limits.TEXT_CHARS:,} characters.")
    try:
        text = keysyms.typeable(value)
    except ActionError:
        raise ActionError("The value holds a control character, which no field takes.") from None
    if control.is_one_line and "\n" in text:
        raise ActionError(
            f"{name} holds one line, and the value has a line break. "
            "If the lines are one value, join them with a space."
        )
    return text


def goes_by_keys(control: FormControl, text: str) -> bool:
    """Or is inserted at once. A page may make 0 of a number's first keys, such as a minus sign."""
    return control.type != "number" and bool(re.fullmatch(r"[^\t\n]{1,200}", text))


def formatted_for(control: FormControl, name: str, value: str | bool) -> str:
    """A slider and a colour are never empty: they make some value of anything."""
    holds, bounds = control.would_hold, control.limits
    if isinstance(value, bool):
        fits = False
    elif control.type == "range":
        bounds = _SLIDER_LIMITS | bounds
        fits = bool(re.fullmatch(r"-?\d*\.?\d+", value)) and float(value) == float(holds or "nan")
    elif control.type == "color":
        fits = holds == value.lower()
    else:
        fits = bool(holds or not value)
    if not fits:
        within = "".join(f", {bound} {_quoted(limit)}" for bound, limit in bounds.items())
        raise ActionError(f"{name} takes {_FORMATS[control.type]}{within}. It was not changed.")
    return holds


def checked_for(control: FormControl, name: str, value: str | bool) -> bool:
    word = str(value).lower()
    if word not in ("true", "false"):
        raise ActionError(f"{name} takes true or false.")
    if control.kind == "radio" and word == "false":
        raise ActionError(f"{name} cannot be set to false. Set another of its group to true.")
    return word == "true"


def options_for(
    control: FormControl, name: str, value: str | bool, *, is_secret: bool
) -> list[SelectOption]:
    """A list for several also takes a JSON array, and "" for none."""
    wanted = [json.dumps(value) if isinstance(value, bool) else value]
    if control.takes_several and not _named(control.options, wanted[0]):
        with suppress(ValidationError):
            wanted = TypeAdapter(list[str]).validate_json(wanted[0] or "[]")
    return [_option_for(control, name, each, is_secret) for each in wanted]


def _named(options: Sequence[SelectOption], wanted: str) -> list[SelectOption]:
    return [each for each in options if wanted in (each.value, each.label, each.shown)]


def _option_for(control: FormControl, name: str, wanted: str, is_secret: bool) -> SelectOption:
    listed = named = _named(control.options, wanted)
    if not named:
        problem = "has no option with exactly that value or label."
        if control.takes_several:
            problem += ' For several, give a JSON array in a string: ["One", "Two"].'
        listed = _nearest(control.options, wanted)
    # A long list often repeats a few options at its top.
    elif len({(each.value, each.shown) for each in named}) > 1:
        problem = (
            "has several options with that value or label. Give a value or label that only one "
            "has, or click the list and type the label."
        )
    elif enabled := [each for each in named if not each.is_disabled]:
        return enabled[0]
    else:
        problem = "has that option, but it is disabled."
        listed = _nearest(control.options, wanted)
    # Which options are near a secret would tell of it.
    listing = ", ".join(map(_written, [] if is_secret else listed[:_LISTED]))
    nearest = listing and f" The nearest of its {len(control.options)} options: {listing}."
    raise ActionError(f"Nothing was chosen: {name} {problem}{nearest}")


def _nearest(options: Sequence[SelectOption], wanted: str) -> list[SelectOption]:
    folded = wanted[:_QUOTED_CHARS].casefold()
    matcher = difflib.SequenceMatcher(b=folded)

    def likeness(words: str) -> float:
        matcher.set_seq1(start := words[:_QUOTED_CHARS].casefold())
        return matcher.quick_ratio() + (folded in start)

    return sorted(options, key=lambda each: -max(likeness(each.shown), likeness(each.value)))


def _written(option: SelectOption) -> str:
    value = "" if option.value == option.label else f" (value {_quoted(option.value)})"
    return f"{_quoted(option.label)}{value}{' (disabled)' * option.is_disabled}"
