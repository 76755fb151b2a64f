"""Text as the key events that a US keyboard gives a page."""

import string
from collections.abc import Iterator

from agent_pod.desktop.browser.devtools import Json

HOME, DOWN = "\x01", "\x0e"
"""Keys that type nothing. A text that the model types holds no such control character."""

_SHIFTED = 8
_SHIFT = {"key": "Shift", "code": "ShiftLeft", "windowsVirtualKeyCode": 16, "location": 1}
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
_LAYOUT: dict[str, Json] = {
    character: {"code": code, "windowsVirtualKeyCode": number, "modifiers": _SHIFTED * level}
    for characters, code, number in _KEYS
    for level, character in enumerate(characters)
} | {
    "\n": {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"},
    "\b": {"key": "Backspace", "code": "Backspace", "windowsVirtualKeyCode": 8, "text": ""},
    HOME: {"key": "Home", "code": "Home", "windowsVirtualKeyCode": 36, "text": ""},
    DOWN: {"key": "ArrowDown", "code": "ArrowDown", "windowsVirtualKeyCode": 40, "text": ""},
}


def key_events(text: str, timestamp: float) -> list[Json]:
    """All have one timestamp, by which the page's side knows them from any later keys."""
    return [event | {"timestamp": timestamp} for each in text for event in _of_character(each)]


def _of_character(character: str) -> Iterator[Json]:
    key = {"key": character, "text": character} | _LAYOUT.get(character, {})
    if shifted := key.get("modifiers"):
        yield _SHIFT | {"type": "keyDown", "modifiers": _SHIFTED}
    yield key | {"type": "keyDown", "unmodifiedText": key["text"]}
    yield key | {"type": "keyUp", "text": ""}
    if shifted:
        yield _SHIFT | {"type": "keyUp"}
