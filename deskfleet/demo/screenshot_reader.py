"""Reads the application's state from a screenshot's pixels, at any position and scale."""

from dataclasses import dataclass

from PIL import Image, ImageColor

from deskfleet.demo import markers

Box = tuple[int, int, int, int]
Point = tuple[int, int]

_TOLERANCE = 4
_BLOCK_PX = 4
_INK_SHADE = 110
_DIGITS = {segments: digit for digit, segments in markers.DIGIT_SEGMENTS.items()}


@dataclass(frozen=True)
class FormField:
    point: Point
    filled: bool


@dataclass(frozen=True)
class Form:
    fields: dict[str, FormField]
    save: Point


def find_form(screen: Image.Image) -> Form | None:
    if not (button := _find(screen, markers.SAVE_COLOUR)):
        return None
    fields = {}
    for name, colour in markers.FIELD_COLOURS.items():
        if not (icon := _find(screen, colour)):
            return None
        # A field runs from its icon to the button's right edge.
        inside = (
            icon[2] + _BLOCK_PX,
            icon[1] + _BLOCK_PX,
            button[2] - _BLOCK_PX,
            icon[3] - _BLOCK_PX,
        )
        ink = (
            screen.crop(inside)
            .convert("L")
            .point(lambda shade: 255 * (shade < _INK_SHADE))
            .getbbox()
        )
        wider_than_caret = ink is not None and ink[2] - ink[0] > 3
        fields[name] = FormField(_middle(inside), wider_than_caret)
    return Form(fields, _middle(button))


def read_receipt(screen: Image.Image) -> str | None:
    if not (box := _find(screen, markers.RECEIPT_COLOUR)):
        return None
    shades = screen.crop(box).convert("L").resize(markers.RECEIPT_SIZE).tobytes()
    digits = ""
    for place in range(markers.RECEIPT_DIGITS):
        lit = "".join(
            name
            for name, (x, y, width, height) in markers.segment_boxes(place).items()
            if shades[(y + height // 2) * markers.RECEIPT_SIZE[0] + x + width // 2] > _INK_SHADE
        )
        if lit not in _DIGITS:
            return None
        digits += _DIGITS[lit]
    return digits


def _find(screen: Image.Image, colour: str) -> Box | None:
    """The box around a patch of one colour, ignoring stray pixels such as a letter's edge."""
    wanted = ImageColor.getrgb(colour)
    table = [255 * (abs(value - part) <= _TOLERANCE) for part in wanted for value in range(256)]
    mask = _white_only(screen.point(table).convert("L"))
    if not (solid := _white_only(mask.reduce(_BLOCK_PX)).getbbox()):
        return None
    left, top = (solid[0] - 1) * _BLOCK_PX, (solid[1] - 1) * _BLOCK_PX
    exact = mask.crop((left, top, (solid[2] + 1) * _BLOCK_PX, (solid[3] + 1) * _BLOCK_PX)).getbbox()
    return exact and (left + exact[0], top + exact[1], left + exact[2], top + exact[3])


def _white_only(image: Image.Image) -> Image.Image:
    return image.point([0] * 255 + [255])


def _middle(box: Box) -> Point:
    return (box[0] + box[2]) // 2, (box[1] + box[3]) // 2
