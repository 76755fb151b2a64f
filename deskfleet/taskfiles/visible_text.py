"""Text as a person sees it. What is pasted from a phone, a page or a chat has invisible marks."""

import re
from unicodedata import category, normalize

# Unicode's default ignorable characters outside the category Cf, and the blank Braille pattern.
_OTHER_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
# Direction marks, zero-width spaces and soft hyphens. Joiners and selectors shape what they follow.
_PADDING = (
    "\xad\u061c\u180e\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2060\u2066\u2067\u2068\u2069\ufeff"
) + "".join(filter(str.isspace, map(chr, range(0x3001))))


def as_seen(text: str) -> str:
    """For telling values apart: trimmed, in NFC, with plain spaces and nothing invisible."""
    if not text.isascii():
        shown = (
            " " if kind == "Zs" else each
            for each in _OTHER_INVISIBLE.sub("", text)
            if (kind := category(each)) != "Cf"
        )
        text = normalize("NFC", "".join(shown))
    return text.strip()


def trimmed(text: str) -> str:
    """For entering a value: without the spaces and invisible marks around it."""
    return text.strip() if text.isascii() else text.strip(_PADDING)
