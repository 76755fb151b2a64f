"""Seeded text that is hard to type."""

import unicodedata

_BLOCKS = [
    (0x20, 0x7E),
    (0xA1, 0x24F),  # accented Latin
    (0x300, 0x36F),  # combining marks
    (0x370, 0x52F),  # Greek, Cyrillic
    (0x5D0, 0x6FF),  # Hebrew, Arabic
    (0x900, 0xE7F),  # Indic scripts, Thai
    (0x2010, 0x22FF),  # punctuation, currencies, mathematics
    (0x3041, 0x30FF),  # kana
    (0x4E00, 0x9FFF),  # Han
    (0xAC00, 0xD7A3),  # Hangul
    (0x1F300, 0x1F64F),  # emoji
    (0x20000, 0x2A6DF),  # rare Han
]


def random_text(random, length):
    text = ""
    while len(text) < length:
        character = chr(random.randint(*random.choice(_BLOCKS)))
        if unicodedata.category(character) not in ("Cn", "Zl", "Zp"):
            text += character
    return text
