"""Which controls an action would press, so that their labels can be read first."""

import re

from agent_pod.desktop import keys
from agent_pod.desktop.interface import Desktop
from agent_pod.tools.inputs import CLICKS
from deskfleet.actions import Action

_LINE_BREAKS = "\r\n\v\f\x85\u2028\u2029"
_UP_TO_A_FOCUS_CHANGE = re.compile(f"[^\t{_LINE_BREAKS}]*(?:\r\n|[\t{_LINE_BREAKS}]|\\Z)")
_ENTER = frozenset(keys.chord("Return+KP_Enter+ISO_Enter+Linefeed"))
_PRESSING = _ENTER.union(keys.chord("space+KP_Space"))


def stages(action: Action) -> list[Action]:
    """The same action in parts, each of which presses only what has the focus as it starts."""
    text = action.text or ""
    if action.name == "key" and _pressing_keys(action):
        chords = text.split() if len(keys.chords(text)) > 1 else [text]
        return [Action(name="key", text=chord) for chord in chords] * action.repeat
    if action.name != "type":
        return [action]
    keys.keysyms_of_text(text)  # Text that cannot be typed is refused before any part of it is.
    parts: list[str] = []
    for run in filter(None, _UP_TO_A_FOCUS_CHANGE.findall(text)):
        if parts and _PRESSING.isdisjoint(keys.keysyms_of_text(run)):
            parts[-1] += run
        else:
            parts.append(run)
    return [Action(name="type", text=part) for part in parts]


async def labels_pressed(desktop: Desktop, stage: Action) -> list[str]:
    if stage.name in (*CLICKS, "left_mouse_down"):
        labels = [await desktop.label_at(stage.coordinate)]
    elif stage.name == "left_click_drag":
        # A short drag is a click, and a long one may end on "Trash".
        ends = (stage.start_coordinate, stage.coordinate)
        labels = [await desktop.label_at(point) for point in ends]
    elif pressing := _pressing_keys(stage):
        labels = [await desktop.focused_label(space_only=_ENTER.isdisjoint(pressing))]
    else:
        labels = []
    # Each name by itself, so that a pattern such as `^Pay$` finds it.
    return list(dict.fromkeys(name for label in labels for name in label.splitlines() if name))


def _pressing_keys(action: Action) -> frozenset[int]:
    """The Enters and Spaces that reach whatever has the focus as the action starts."""
    text = action.text or ""
    if action.name == "type":
        return _PRESSING.intersection(keys.keysyms_of_text(_UP_TO_A_FOCUS_CHANGE.findall(text)[0]))
    if action.name in ("key", "hold_key"):
        return _PRESSING.intersection(key for chord in keys.chords(text) for key in chord)
    return frozenset()
