"""Validates the images in a request. A conversation resends each, so each is decoded once."""

import base64
import hashlib
import io
import math
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from deskfleet.standin.api_rules.errors import ApiError, require

_FORMATS = {"image/png": "PNG", "image/jpeg": "JPEG", "image/gif": "GIF", "image/webp": "WEBP"}
_BASE64_BYTES = 10_000_000
_LONGEST_SIDE = 8000
_CACHED_IMAGES = 50_000


@dataclass(frozen=True)
class InputImage:
    digest: str
    """The SHA-256 of the file."""
    size: tuple[int, int]
    data: str = field(repr=False)

    @property
    def content(self) -> bytes:
        return base64.b64decode(self.data)

    def open(self) -> Image.Image:
        return Image.open(io.BytesIO(self.content)).convert("RGB")


def image_tokens(width: float, height: float) -> int:
    return math.ceil(width / 28) * math.ceil(height / 28)


class ImageReader:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, int, int], tuple[str, tuple[int, int]]] = {}

    def read(self, source: dict[str, Any], path: str) -> InputImage:
        require(source["type"] == "base64", f"{path}: the stand-in takes only base64 images")
        media_type, data = source["media_type"], source["data"]
        require(media_type in _FORMATS, f"{path}: media_type must be one of {list(_FORMATS)}")
        require(len(data) <= _BASE64_BYTES, f"{path}: image exceeds 10 MB maximum")
        key = (media_type, len(data), hash(data))
        if key not in self._seen:
            if len(self._seen) >= _CACHED_IMAGES:
                self._seen.clear()
            self._seen[key] = _decode(data, media_type, path)
        return InputImage(*self._seen[key], data)


def _decode(data: str, media_type: str, path: str) -> tuple[str, tuple[int, int]]:
    try:
        content = base64.b64decode(data, validate=True)
        size = Image.open(io.BytesIO(content), formats=[_FORMATS[media_type]]).size
    except (ValueError, OSError, Image.DecompressionBombError):
        raise ApiError(400, f"{path}: the data is not a valid {media_type} image") from None
    require(max(size) <= _LONGEST_SIDE, f"{path}: image dimensions exceed {_LONGEST_SIDE} pixels")
    return hashlib.sha256(content).hexdigest(), size
