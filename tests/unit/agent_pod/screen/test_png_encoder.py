"""A screenshot holds the very pixels, in fewer bytes than Pillow's quick PNG."""

import io
import random

import pytest
from PIL import Image, ImageDraw

from agent_pod.screen.png_encoder import encode


def noise(size):
    return Image.frombytes("RGB", size, random.Random(0).randbytes(size[0] * size[1] * 3))


def photo(size):
    return noise((size[0] // 12 + 1, size[1] // 12 + 1)).resize(size, Image.Resampling.BICUBIC)


def form(size):
    draw = ImageDraw.Draw(image := Image.new("RGB", size, "white"))
    for top in range(0, size[1], 30):
        draw.text((4, top + 6), f"Invoice {top * 7919}", "black")
        draw.rectangle((100, top + 2, size[0] + 100, top + 24), outline="teal")
    return image


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 1), (64, 32), (203, 75)])
@pytest.mark.parametrize("draw", [noise, photo, form])
def test_every_pixel_is_kept(draw, size):
    decoded = Image.open(io.BytesIO(encode(draw(size))), formats=["PNG"])
    assert (decoded.size, decoded.tobytes()) == (size, draw(size).tobytes())


def test_a_form_is_smaller_than_pillow_makes_it():
    form((1280, 800)).save(pillows := io.BytesIO(), "PNG", compress_level=1)
    assert len(encode(form((1280, 800)))) < 0.8 * pillows.tell()


def test_a_photo_is_compressed_though_nothing_in_it_repeats():
    assert len(encode(photo((640, 400)))) < 0.75 * 640 * 400 * 3
