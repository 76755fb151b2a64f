"""Encodes a screenshot exactly, as a PNG.

Pillow's own encoder tries every filter on every row, which is slow and makes text larger. And in
the time of zlib's fastest level, libdeflate's middle one gives a fifth less. Lossless WebP would
give half, but takes two to ten times as long, and this is on the path of every step.
"""

import ctypes
import mmap
import struct
import zlib
from functools import cache

from PIL import Image, ImageChops

from agent_pod.desktop_protocol.requirements import LIBDEFLATE

_NO_FILTER, _UP_FILTER = 0, 2
_LEVEL, _PHOTO_LEVEL = 5, 1
_BAND_ROWS = 16
_PHOTO_BYTES_A_PIXEL = 0.7


def encode(image: Image.Image) -> bytes:
    """Of an RGB image. The same pixels give the same bytes, so they are stored once."""
    row_filter, level = _NO_FILTER, _LEVEL
    if (cost := _bytes_a_pixel(image)) > _PHOTO_BYTES_A_PIXEL:
        # A photo's row is much like the one above, and holds few repeats to search for.
        above = image.crop((0, -1, image.width, image.height - 1))
        if _bytes_a_pixel(difference := ImageChops.subtract_modulo(image, above)) < cost:
            image, row_filter, level = difference, _UP_FILTER, _PHOTO_LEVEL
    chunks = (
        b"IHDR" + struct.pack("!IIBBBBB", *image.size, 8, 2, 0, 0, 0),
        b"IDAT" + _compressed(_rows(image, row_filter), level),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks
    )


def _bytes_a_pixel(image: Image.Image) -> float:
    """Once compressed, going by one row of each band."""
    size = image.width, -(-image.height // _BAND_ROWS)
    sample = image.resize(size, Image.Resampling.NEAREST)
    return len(zlib.compress(sample.tobytes(), 1)) / (sample.width * sample.height)


def _rows(image: Image.Image, row_filter: int) -> bytearray:
    """Each starts with its filter's number, for which the row before it is padded."""
    stride = image.width * 3 + 1
    rows = bytearray(stride * image.height + 1)
    # In bands, since fresh memory for whole copies would take as long as compressing does.
    for top in range(0, image.height, _BAND_ROWS):
        bottom = min(top + _BAND_ROWS, image.height)
        band = image.crop((0, top, image.width, bottom))
        rows[top * stride + 1 : bottom * stride + 1] = band.tobytes("raw", "RGB", stride)
    del rows[-1]
    rows[::stride] = bytes([row_filter]) * image.height
    return rows


def _compressed(data: bytearray, level: int) -> bytes:
    """As `zlib.compress` gives it. Other threads run meanwhile."""
    library = _libdeflate()
    if not (compressor := library.libdeflate_alloc_compressor(level)):
        raise MemoryError
    try:
        room = library.libdeflate_zlib_compress_bound(compressor, len(data))
        # Little of it is written to, and the rest costs nothing.
        with mmap.mmap(-1, room, mmap.MAP_PRIVATE) as output:
            size = library.libdeflate_zlib_compress(
                compressor, _address(data), len(data), _address(output), room
            )
            return output[:size]
    finally:
        library.libdeflate_free_compressor(compressor)


def _address(buffer: bytearray | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


@cache
def _libdeflate() -> ctypes.CDLL:
    library, pointer, size = ctypes.CDLL(LIBDEFLATE), ctypes.c_void_p, ctypes.c_size_t
    library.libdeflate_alloc_compressor.restype = pointer
    library.libdeflate_zlib_compress_bound.restype = size
    library.libdeflate_zlib_compress_bound.argtypes = [pointer, size]
    library.libdeflate_zlib_compress.restype = size
    library.libdeflate_zlib_compress.argtypes = [pointer, pointer, size, pointer, size]
    library.libdeflate_free_compressor.argtypes = [pointer]
    return library
