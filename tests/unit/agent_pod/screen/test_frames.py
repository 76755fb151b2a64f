"""Where two frames differ, and whether that matters."""

import io
import random

import pytest
from PIL import Image, ImageDraw

from agent_pod.screen import frames
from agent_pod.screen.frames import TILE, Frame

SIZE = (203, 75)  # Neither side is a whole number of tiles.
WHOLE = (0, 0, *SIZE)


def frame(*boxes, colour="black"):
    image = Image.new("RGB", SIZE, "white")
    for box in boxes:
        ImageDraw.Draw(image).rectangle(box, colour)
    return Frame(image.tobytes("raw", "BGRX"), SIZE)


def test_exactly_the_tiles_with_a_changed_pixel_are_found_and_can_be_copied():
    seeded = random.Random(0)
    for _ in range(50):
        points = [(seeded.randrange(SIZE[0]), seeded.randrange(SIZE[1])) for _ in range(6)]
        points.append((SIZE[0] - 1, SIZE[1] - 1))
        new = frame(*(point * 2 for point in points), colour=(255, 255, 254))
        tiles = frames.changed_tiles(frame(), new)
        assert tiles == {(x // TILE, y // TILE) for x, y in points}
        assert frames.with_tiles(frame(), new, tiles).pixels == new.pixels


@pytest.mark.parametrize(
    ("new", "material"),
    [
        (frame((20, 20, 26, 28)), True),
        (frame((20, 20, 21, 40)), False),
        (frame(WHOLE, colour=(235, 235, 235)), False),
        (frame((150, 20, 190, 60)), False),
    ],
    ids=["a digit", "a caret", "a shade", "another control"],
)
def test_what_counts_as_a_material_change_of_a_target(new, material):
    assert frames.differs_materially(frame(), new, frames.around((25, 25), SIZE), set()) == material


def test_ignored_tiles_do_not_count():
    assert not frames.differs_materially(frame(), frame((16, 16, 31, 31)), WHOLE, {(1, 1)})
    assert frames.differs_materially(frame(), frame((16, 16, 47, 31)), WHOLE, {(1, 1)})


def test_a_png_holds_the_very_pixels_and_a_zoom_keeps_its_shape():
    red = frame((5, 5, 50, 50), colour="red")
    decoded = Image.open(io.BytesIO(frames.png(red, SIZE)))
    assert decoded.getpixel((9, 9)) == (255, 0, 0)
    assert decoded.tobytes() == red.image().tobytes()
    assert Image.open(io.BytesIO(frames.zoomed_png(red, (0, 0, 20, 10), SIZE))).size == (150, 75)
