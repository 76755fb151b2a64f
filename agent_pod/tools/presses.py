"""Which controls an action would press, so that their labels can be read first."""

import re

from agent_pod.desktop.interface import Desktop
from agent_pod.tools.inputs import CLICKS
from deskfleet.actions import Action

_LINE_BREAKS = "\r\n\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_UP_TO_A_FOCUS_CHANGE = re.compile(f"[^\t{_LINE_BREAKS}]*(?:\r\n|[\t{_LINE_BREAKS}]|\\Z)")
_PRESSING_KEY = re.compile(r"return|enter|linefeed|space|[\r\n]|(^|\+) $", re.IGNORECASE)


def stages(action: Action) -> list[Action]:
    """The same action in parts, each of which presses only what has the focus as it starts."""
    if action.name == "key" and _presses_focus(action):
        return [action.model_copy(update={"repeat": 1})] * action.repeat
    if action.name != "type":
        return [action]
    texts: list[str] = []
    for run in filter(None, _UP_TO_A_FOCUS_CHANGE.findall(action.text or "")):
        if texts and not _types_a_press(run):
            texts[-1] += run
        else:
            texts.append(run)
    return [action.model_copy(update={"text": text}) for text in texts]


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
    keys = re.sub("(?i)back[_ -]?space", "", text)
    return action.name in ("key", "hold_key") and bool(_PRESSING_KEY.search(keys))


def _types_a_press(run: str) -> bool:
    return run.startswith(" ") or run.endswith(tuple(_LINE_BREAKS))
