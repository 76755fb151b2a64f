"""What an action would press, so that its names can be searched first."""

from dataclasses import dataclass, field, replace
from itertools import chain

from agent_pod.desktop_protocol import keysyms
from agent_pod.desktop_protocol.browser_interface import Aim, BrowserDesktop, PageAction
from agent_pod.desktop_protocol.interface import Control, Place
from deskfleet.schema.actions import KEY_ACTIONS, Action

_NOT_PRESSING = ("mouse_move", "scroll")
_LEAVING = frozenset(keysyms.chord("Tab+ISO_Left_Tab+Escape+shift"))
_ERASING = frozenset(keysyms.chord("Delete+KP_Delete+BackSpace"))
_ALT, _CTRL = (frozenset(keysyms.chord(f"{name}+right{name}")) for name in ("alt", "ctrl"))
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
    places: list[Place] = field(default_factory=list, compare=False)
    """Where it presses, if that is known."""


async def pressed_by(desktop: BrowserDesktop, action: Action | PageAction) -> Pressed:
    if action.name in KEY_ACTIONS:
        return replace(pressed_by_keys(action, await focus_of(desktop, action)), places=["focus"])
    if action.name in _NOT_PRESSING:
        return Pressed()
    if isinstance(action, PageAction):
        aim = await desktop.browser.aim(action)
        controls, points = _controls_of(aim), [(x, y) for x, y in aim.points]
    else:
        # A short drag is a click, and a long one may end on "Trash".
        start = [action.start_coordinate] if action.name == "left_click_drag" else []
        ends = (*start, action.coordinate)
        controls = [await desktop.control_at(point) for point in ends]
        points = [point for point in ends if point] if all(ends) else []
    return Pressed(
        labels=list(dict.fromkeys(name for each in controls for name in each.names)),
        choices=[name for each in controls if each.list_is_open for name in each.choices],
        unread=max(each.unread for each in controls),
        places=[*points],
    )


async def focus_of(desktop: BrowserDesktop, action: Action | PageAction | None) -> Control:
    """What would get the action's text."""
    if isinstance(action, PageAction):
        return _controls_of(await desktop.browser.aim(action))[0]
    return await desktop.focused_control()


def _controls_of(aim: Aim) -> list[Control]:
    controls = aim.controls or [Control(unread="the page did not say")]
    return [each.model_copy(update={"in_browser": True}) for each in controls]


def pressed_by_keys(action: Action | PageAction, focus: Control) -> Pressed:
    text = action.text or ""
    typed = action.name == "type"
    # A sequence of keys comes whole if there is no pattern to judge each by.
    chord = keysyms.keysyms_of_text(text) if typed else [*chain(*keysyms.chords(text))]
    enter = not keysyms.ENTER.isdisjoint(chord)
    pressed = Pressed()
    if typed:
        pressed.keys = keysyms.spellings([keysyms.RETURN]) if enter else []
    elif not (focus.takes_text and _ERASING.issuperset(set(chord) - _CTRL)):
        spellings = keysyms.spellings(chord)
        meanings = [_USUAL_MEANINGS[each] for each in spellings if each in _USUAL_MEANINGS]
        pressed.keys = [text, *spellings, *meanings]
    if not _LEAVING.issuperset(chord):
        pressed.choices = focus.choices
        if focus.in_browser and not focus.address:
            pressed.unread = focus.unread  # The page has not said whether a list has the focus.
    if not keysyms.PRESSING.isdisjoint(chord) and (enter or not focus.takes_text):
        pressed.labels = list(dict.fromkeys([*focus.names, *focus.by_enter * enter]))
        pressed.unread = focus.unread or focus.unread_by_enter * enter
    if not typed and _is_access_key(chord):
        pressed.unread = "Alt with a letter presses whichever control has that letter"
    return pressed


def _is_access_key(chord: list[int]) -> bool:
    return not _ALT.isdisjoint(chord) and _CTRL.isdisjoint(chord) and chord[-1] < 0x100
