"""Text and key combinations as the key events that a US keyboard gives a page.

None has a native key code. Without one, the browser never takes a key for a shortcut of its own.
"""

import string
from collections.abc import Iterator

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop_protocol import keysyms
from agent_pod.desktop_protocol.interface import ActionError

HOME, DOWN = "\x01", "\x0e"
"""Keys that type nothing. A text that the model types holds no such control character."""

_SHIFTED = 8
_MODIFIERS = {"Alt": 1, "Control": 2, "Meta": 4, "Shift": _SHIFTED}
_KEYS = [
    # What it types without and with Shift, its `code`, and its `keyCode`.
    *((c.lower() + c, f"Key{c}", ord(c)) for c in string.ascii_uppercase),
    *((f"{n}{sign}", f"Digit{n}", ord(str(n))) for n, sign in enumerate(")!@#$%^&*(")),
    (" ", "Space", 32),
    (";:", "Semicolon", 186),
    ("=+", "Equal", 187),
    (",<", "Comma", 188),
    ("-_", "Minus", 189),
    (".>", "Period", 190),
    ("/?", "Slash", 191),
    ("`~", "Backquote", 192),
    ("[{", "BracketLeft", 219),
    ("\\|", "Backslash", 220),
    ("]}", "BracketRight", 221),
    ("'\"", "Quote", 222),
]
_WITH_SHIFT = {characters[0]: characters[-1] for characters, _, _ in _KEYS}


def _named(key: str, number: int, code: str = "", text: str = "", **more: int) -> Json:
    return {"key": key, "code": code or key, "windowsVirtualKeyCode": number, "text": text, **more}


_NAMED = {
    # By their names in X.
    **dict.fromkeys(("Return", "ISO_Enter", "Linefeed"), _named("Enter", 13, text="\r")),
    "BackSpace": _named("Backspace", 8),
    "Tab": _named("Tab", 9),
    "ISO_Left_Tab": _named("Tab", 9, modifiers=_SHIFTED),
    "Pause": _named("Pause", 19),
    "Caps_Lock": _named("CapsLock", 20),
    "Escape": _named("Escape", 27),
    "Prior": _named("PageUp", 33),
    "Next": _named("PageDown", 34),
    "End": _named("End", 35),
    "Home": _named("Home", 36),
    **{way: _named(f"Arrow{way}", n) for n, way in enumerate(("Left", "Up", "Right", "Down"), 37)},
    "Insert": _named("Insert", 45),
    "Delete": _named("Delete", 46),
    **{f"F{n}": _named(f"F{n}", 111 + n) for n in range(1, 25)},
    **{
        f"{name}_{side[0]}": _named(key, number, key + side, location=location)
        for name, key, number in (
            ("Shift", "Shift", 16),
            ("Control", "Control", 17),
            ("Alt", "Alt", 18),
            ("Super", "Meta", 91),
        )
        for location, side in enumerate(("Left", "Right"), 1)
    },
    "KP_Enter": _named("Enter", 13, "NumpadEnter", "\r", isKeypad=True),
    **{
        f"KP_{name}": _named(key, number, f"Numpad{name}", key, isKeypad=True)
        for name, key, number in (
            *((n, str(n), 96 + n) for n in range(10)),
            ("Multiply", "*", 106),
            ("Add", "+", 107),
            ("Subtract", "-", 109),
            ("Decimal", ".", 110),
            ("Divide", "/", 111),
        )
    },
}
_SHIFT = _NAMED["Shift_L"]
_LAYOUT: dict[str, Json] = {
    character: {"code": code, "windowsVirtualKeyCode": number, "modifiers": _SHIFTED * level}
    for characters, code, number in _KEYS
    for level, character in enumerate(characters)
} | {
    "\n": _NAMED["Return"],
    "\b": _NAMED["BackSpace"],
    HOME: _NAMED["Home"],
    DOWN: _NAMED["Down"],
}


def key_events(text: str, timestamp: float) -> list[Json]:
    """All have one timestamp, by which the page's side knows them from any later keys."""
    return [event | {"timestamp": timestamp} for each in text for event in _of_character(each)]


def chord_events(chord: list[int]) -> tuple[list[Json], list[Json]]:
    """Those that press these keysyms, and those that let go of them. Raises ActionError."""
    keys = sorted(map(_of_keysym, chord), key=lambda key: key["key"] not in _MODIFIERS)
    if any(key.get("modifiers") for key in keys) and all(key["key"] != "Shift" for key in keys):
        keys.insert(0, _SHIFT)
    held, downs, ups = 0, list[Json](), list[Json]()
    for plain in keys:
        shifted = _WITH_SHIFT.get(plain["key"]) if held & _SHIFTED else None
        key = plain | {"key": shifted, "text": shifted} if shifted else plain
        ups.insert(0, key | {"type": "keyUp", "modifiers": held, "text": ""})
        held |= _MODIFIERS.get(key["key"], 0)
        text = "" if held & ~_SHIFTED else key["text"]
        down = {"type": "keyDown", "modifiers": held, "text": text, "unmodifiedText": key["text"]}
        downs.append(key | down)
    return downs, ups


def _of_keysym(keysym: int) -> Json:
    if character := keysyms.character_of(keysym):
        return _typing(character)
    if (name := keysyms.name_of(keysym)) not in _NAMED:
        raise ActionError(f"The key {name} cannot be sent to a page. To enter text, use type.")
    return _NAMED[name]


def _typing(character: str) -> Json:
    return {"key": character, "text": character} | _LAYOUT.get(character, {})


def _of_character(character: str) -> Iterator[Json]:
    key = _typing(character)
    if shifted := key.get("modifiers"):
        yield _SHIFT | {"type": "keyDown", "modifiers": _SHIFTED}
    yield key | {"type": "keyDown", "unmodifiedText": key["text"]}
    yield key | {"type": "keyUp", "text": ""}
    if shifted:
        yield _SHIFT | {"type": "keyUp"}
