"""What an action would press, so that its names can be searched first."""

import re
from dataclasses import dataclass, field

from agent_pod.desktop import keys
from agent_pod.desktop.interface import Control, Desktop
from agent_pod.tools.inputs import CLICKS
from deskfleet.schema.actions import Action

_LINE_BREAKS = "\r\n\v\f\x85\u2028\u2029"
_UP_TO_A_FOCUS_CHANGE = re.compile(f"[^\t{_LINE_BREAKS}]*(?:\r\n|[\t{_LINE_BREAKS}]|\\Z)")
_ENTER = frozenset(keys.chord("Return+KP_Enter+ISO_Enter+Linefeed"))
_PRESSING = _ENTER.union(keys.chord("space+KP_Space"))
_LEAVING = frozenset(keys.chord("Tab+ISO_Left_Tab+Escape+shift"))
_ERASING = frozenset(keys.chord("Delete+KP_Delete+BackSpace"))
_ALT, _CTRL = (frozenset(keys.chord(f"{name}+right{name}")) for name in ("alt", "ctrl"))
# What nearly every application means by these, in the words that a pattern would look for.
_USUAL_MEANINGS = {
    "ctrl+s": "Save",
    "ctrl+shift+s": "Save As",
    "ctrl+Return": "Send",
    "ctrl+p": "Print",
}


@dataclass
class Pressed:
    labels: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    """Options of a list, any of which it may choose."""
    keys: list[str] = field(default_factory=list)
    unread: str = ""
    """Why it may press something else."""


def stages(action: Action) -> list[Action]:
    """The same action in parts, each of which reaches only what has the focus as it starts."""
    text = action.text or ""
    if action.name == "key":
        chords = keys.chords(text)
        if len(chords) == 1 and _PRESSING.isdisjoint(chords[0]):
            return [action]
        names = text.split() if len(chords) > 1 else [text]
        return [Action(name="key", text=name) for name in names] * action.repeat
    if action.name != "type":
        return [action]
    return [Action(name="type", text=run) for run in _UP_TO_A_FOCUS_CHANGE.findall(text) if run]


async def pressed_by(desktop: Desktop, stage: Action) -> Pressed:
    if stage.name in ("type", "key", "hold_key"):
        return pressed_by_keys(stage, await desktop.focused_control())
    if stage.name == "left_click_drag":
        # A short drag is a click, and a long one may end on "Trash".
        points = [stage.start_coordinate, stage.coordinate]
    elif stage.name in (*CLICKS, "left_mouse_down", "left_mouse_up"):
        points = [stage.coordinate]
    else:
        return Pressed()
    controls = [await desktop.control_at(point) for point in points]
    return Pressed(
        labels=list(dict.fromkeys(name for each in controls for name in each.names)),
        choices=[name for each in controls if each.list_is_open for name in each.choices],
        unread=max(each.unread for each in controls),
    )


def pressed_by_keys(stage: Action, focus: Control) -> Pressed:
    text = stage.text or ""
    typed = stage.name == "type"
    keysyms = keys.keysyms_of_text(text) if typed else keys.chord(text)
    enter = not _ENTER.isdisjoint(keysyms)
    pressed = Pressed()
    if typed:
        pressed.keys = keys.spellings([keys.RETURN]) if enter else []
    elif not (focus.takes_text and _ERASING.issuperset(set(keysyms) - _CTRL)):
        spellings = keys.spellings(keysyms)
        meanings = [_USUAL_MEANINGS[each] for each in spellings if each in _USUAL_MEANINGS]
        pressed.keys = [text, *spellings, *meanings]
    if not _LEAVING.issuperset(keysyms):
        pressed.choices = focus.choices
        if focus.in_browser and not focus.address:
            pressed.unread = focus.unread  # The page has not said whether a list has the focus.
    if not _PRESSING.isdisjoint(keysyms) and (enter or not focus.takes_text):
        pressed.labels = list(dict.fromkeys([*focus.names, *focus.by_enter * enter]))
        pressed.unread = focus.unread or focus.unread_by_enter * enter
    if not typed and _is_access_key(keysyms):
        pressed.unread = "Alt with a letter presses whichever control has that letter"
    return pressed


def _is_access_key(chord: list[int]) -> bool:
    return not _ALT.isdisjoint(chord) and _CTRL.isdisjoint(chord) and chord[-1] < 0x100
