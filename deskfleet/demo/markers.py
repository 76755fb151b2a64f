"""What the application draws and the policy recognises: flat colours and seven-segment digits."""

FIELD_COLOURS = {"supplier": "#7c5cdb", "number": "#e08a1e", "amount": "#1899b5"}
SAVE_COLOUR = "#2456e6"
RECEIPT_COLOUR = "#0b3d2e"
LIT_COLOUR = "#7df0b8"

RECEIPT_DIGITS = 6
RECEIPT_SIZE = (312, 104)

# Left, top, width and height within a digit.
_SEGMENTS = {
    "a": (6, 0, 20, 6),
    "b": (26, 5, 6, 23),
    "c": (26, 32, 6, 23),
    "d": (6, 54, 20, 6),
    "e": (0, 32, 6, 23),
    "f": (0, 5, 6, 23),
    "g": (6, 27, 20, 6),
}
DIGIT_SEGMENTS = {
    "0": "abcdef",
    "1": "bc",
    "2": "abdeg",
    "3": "abcdg",
    "4": "bcfg",
    "5": "acdfg",
    "6": "acdefg",
    "7": "abc",
    "8": "abcdefg",
    "9": "abcdfg",
}


def segment_boxes(place: int) -> dict[str, tuple[int, int, int, int]]:
    """Where the segments of a receipt's nth digit lie on its panel."""
    return {name: (25 + 46 * place + x, 22 + y, w, h) for name, (x, y, w, h) in _SEGMENTS.items()}
