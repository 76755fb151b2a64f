"""Frames of the screen: where two differ, whether that matters, and how one is encoded."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from PIL import Image, ImageChops

from agent_pod.desktop_protocol.interface import Size
from agent_pod.screen import png_encoder
from agent_pod.screen.gestures import Box
from deskfleet.schema.actions import Point

TILE = 16
Tile = tuple[int, int]
"""A square of the screen, by column and row."""

_PIXEL_BYTES = 4
_TARGET_REACH = (40, 16)
_NOTICEABLE = [0] * 33 + [255] * 223
_CARET_WIDTH = 3
_MATERIAL_PIXELS = 16
_BORDER = 5
_TINT_LEVELS = 64


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: bytes
    """Blue, green, red and a spare byte, as the X server keeps them."""
    size: Size

    def image(self) -> Image.Image:
        return Image.frombytes("RGB", self.size, self.pixels, "raw", "BGRX")

    def crop(self, box: Box) -> Image.Image:
        """Only the box's own rows are converted."""
        left, top, right, bottom = box
        band = self.rows(max(top, 0), max(bottom, 0)).image()
        return band.crop((left, min(top, 0), right, bottom - max(top, 0)))

    def rows(self, top: int, bottom: int) -> "Frame":
        length = self.size[0] * _PIXEL_BYTES
        pixels = self.pixels[top * length : bottom * length]
        return Frame(pixels, (self.size[0], len(pixels) // length))


def changed_tiles(old: Frame, new: Frame) -> set[Tile]:
    """XDamage cannot say this: Chromium reports one box around all that a frame changed."""
    width, height = new.size
    if old.size != new.size:
        return {
            (x // TILE, y // TILE) for x in range(0, width, TILE) for y in range(0, height, TILE)
        }
    tiles: set[Tile] = set()
    if old is new:
        return tiles
    pixels, length = memoryview(new.pixels), width * TILE * _PIXEL_BYTES
    for row in range(-(-height // TILE)):
        # Compared in place. Most rows are the same, and copying them would be most of the work.
        if not old.pixels.startswith(pixels[row * length : (row + 1) * length], row * length):
            bands = (each.rows(row * TILE, (row + 1) * TILE).image() for each in (old, new))
            columns = bytes(ImageChops.difference(*bands).getprojection()[0])
            tiles.update(
                (x // TILE, row) for x in range(0, width, TILE) if 1 in columns[x : x + TILE]
            )
    return tiles


def with_tiles(base: Frame, source: Frame, tiles: Iterable[Tile]) -> Frame:
    """`base`, with these tiles as they are in `source`."""
    width, height = base.size
    pixels, taken = bytearray(base.pixels), memoryview(source.pixels)
    for column, row in tiles:
        length = min(TILE, width - column * TILE) * _PIXEL_BYTES
        for y in range(row * TILE, min((row + 1) * TILE, height)):
            at = (y * width + column * TILE) * _PIXEL_BYTES
            pixels[at : at + length] = taken[at : at + length]
    return Frame(bytes(pixels), base.size)


def box_of(tile: Tile) -> Box:
    left, top = tile[0] * TILE, tile[1] * TILE
    return left, top, left + TILE, top + TILE


def blacked_out(frame: Frame, boxes: Sequence[Box]) -> Frame:
    if not boxes:
        return frame
    image = frame.image()
    for box in boxes:
        image.paste(0, box)
    return Frame(image.tobytes("raw", "BGRX"), frame.size)


def around(point: Point, size: Size) -> Box:
    """About one control's worth of screen."""
    (x, y), (across, down) = point, _TARGET_REACH
    return max(x - across, 0), max(y - down, 0), min(x + across, size[0]), min(y + down, size[1])


def differs_materially(old: Frame, new: Frame, box: Box, ignored: set[Tile]) -> bool:
    """A changed digit is material. A caret, or a slight change of shade, is not."""
    if old is new:
        return False
    changed = _difference(old, new, box).point(_NOTICEABLE)
    for column, row in ignored:
        left, top = column * TILE - box[0], row * TILE - box[1]
        changed.paste(0, (left, top, left + TILE, top + TILE))
    extent = changed.getbbox()
    if extent is None or extent[2] - extent[0] <= _CARET_WIDTH:
        return False
    return changed.histogram()[255] >= _MATERIAL_PIXELS


def is_outline(old: Frame, new: Frame, box: Box) -> bool:
    """Whether all that differs there is a border or an underline, as when the focus moves."""
    if not (extent := _difference(old, new, box).point(_NOTICEABLE).getbbox()):
        return False
    left, top, right, bottom = (at + box[index % 2] for index, at in enumerate(extent))
    if bottom - top <= _CARET_WIDTH:
        return True
    inside = left + _BORDER, top + _BORDER, right - _BORDER, bottom - _BORDER
    is_roomy = min(right - left, bottom - top) >= TILE + _BORDER
    return is_roomy and not differs_materially(old, new, inside, set())


def is_shaded(old: Frame, new: Frame, point: Point) -> bool:
    """Whether most pixels around it differ, however slightly, as on a button that lights up."""
    x, y = point
    counts = _difference(old, new, (x - _BORDER, y - _BORDER, x + _BORDER, y + _BORDER)).histogram()
    return counts[0] * 2 < sum(counts)


def is_tinted(old: Frame, new: Frame, box: Box) -> bool:
    """Whether nothing there has been drawn or erased, but only made lighter or darker."""
    return not any(_difference(old, new, box).histogram()[_TINT_LEVELS:])


def _difference(old: Frame, new: Frame, box: Box) -> Image.Image:
    red, green, blue = ImageChops.difference(old.crop(box), new.crop(box)).split()
    return ImageChops.lighter(ImageChops.lighter(red, green), blue)


def png(frame: Frame, size: Size) -> bytes:
    return png_encoder.encode(_resized(frame.image(), size))


def jpeg(frame: Frame, size: Size) -> bytes:
    content = io.BytesIO()
    _resized(frame.image(), size).save(content, "JPEG", quality=75)
    return content.getvalue()


def zoomed_png(frame: Frame, box: Box, within: Size) -> bytes:
    crop = frame.crop(box)
    factor = min(within[0] / crop.width, within[1] / crop.height)
    size = max(round(crop.width * factor), 1), max(round(crop.height * factor), 1)
    return png_encoder.encode(_resized(crop, size))


def _resized(image: Image.Image, size: Size) -> Image.Image:
    return image if image.size == size else image.resize(size, Image.Resampling.BICUBIC)
