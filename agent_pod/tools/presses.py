"""Which controls an action would press, so that their labels can be read first."""

import re

from agent_pod.desktop import keys
from agent_pod.desktop.interface import Desktop
from agent_pod.tools.inputs import CLICKS
from deskfleet.actions import Action

_LINE_BREAKS = "\r\n\v\f\x85\u2028\u2029"
_UP_TO_A_FOCUS_CHANGE = re.compile(f"[^\t{_LINE_BREAKS}]*(?:\r\n|[\t{_LINE_BREAKS}]|\\Z)")
_PRESSING = frozenset(keys.chord("Return+KP_Enter+ISO_Enter+Linefeed+space+KP_Space"))


def stages(action: Action) -> list[Action]:
    """The same action in parts, each of which presses only what has the focus as it starts."""
    text = action.text or ""
    if action.name == "key" and _presses_focus(action):
        chords = text.split() if len(keys.chords(text)) > 1 else [text]
        return [Action(name="key", text=chord) for chord in chords] * action.repeat
    if action.name != "type":
        return [action]
    keys.keysyms_of_text(text)  # Text that cannot be typed is refused before any part of it is.
    parts: list[str] = []
    for run in filter(None, _UP_TO_A_FOCUS_CHANGE.findall(text)):
        if parts and not _types_a_press(run):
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
    else:
        labels = [await desktop.focused_label()] if _presses_focus(stage) else []
    # Each name by itself, so that a pattern such as `^Pay$` finds it.
    return list(dict.fromkeys(name for label in labels for name in label.splitlines() if name))


def _presses_focus(action: Action) -> bool:
    text = action.text or ""
    if action.name == "type":
        return _types_a_press(_UP_TO_A_FOCUS_CHANGE.findall(text)[0])
    return action.name in ("key", "hold_key") and any(
        _PRESSING.intersection(chord) for chord in keys.chords(text)
    )


def _types_a_press(run: str) -> bool:
    return run.startswith(" ") or run.endswith(tuple(_LINE_BREAKS))
