"""Content blocks for the Messages API, each with what it adds to a prompt."""

import base64
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from PIL import Image, ImageOps

from deskfleet.schema.models import ModelSpec, count_image_tokens

Json = dict[str, Any]

# The API wraps each block in markup of its own. These allow for it, at most and as a rule.
_MAX_FRAMING_TOKENS = 48
_USUAL_FRAMING_TOKENS = 8
_USUAL_BYTES_PER_TOKEN = 3.5
_JPEG_QUALITY = 85


@dataclass(frozen=True)
class PromptSize:
    """A part of a prompt that the API has not counted yet."""

    upper_bound_tokens: int = 0
    likely_tokens: int = 0
    images: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.upper_bound_tokens + other.upper_bound_tokens,
            self.likely_tokens + other.likely_tokens,
            self.images + other.images,
        )

    @classmethod
    def of_tokens(cls, tokens: int, images: int = 0) -> Self:
        return cls(tokens + _MAX_FRAMING_TOKENS, tokens + _USUAL_FRAMING_TOKENS, images)

    @classmethod
    def of_text(cls, text: str) -> Self:
        # No token is shorter than a byte. Any smaller bound fails on some script or on base64.
        size = len(text.encode(errors="replace"))
        likely = round(size / _USUAL_BYTES_PER_TOKEN)
        return cls(size + _MAX_FRAMING_TOKENS, likely + _USUAL_FRAMING_TOKENS)


@dataclass(frozen=True)
class Block:
    wire: Json
    size: PromptSize

    def cached(self) -> "Block":
        """This block as the end of a prefix that other requests can read from the cache."""
        return Block(self.wire | {"cache_control": {"type": "ephemeral"}}, self.size)


def size_of(blocks: Iterable[Block]) -> PromptSize:
    return sum((block.size for block in blocks), PromptSize())


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def texts(*parts: str | None) -> list[Block]:
    """A block for each part that says something: the API refuses a blank one."""
    return [
        Block({"type": "text", "text": part}, PromptSize.of_text(part))
        for part in parts
        if part and not part.isspace()
    ]


def image_block(content: bytes, model: ModelSpec, max_bytes: int = 2_000_000) -> Block:
    """The image as it is, or a JPEG if it is too large in pixels or bytes. Call in a thread."""
    with Image.open(io.BytesIO(content)) as image:
        size, kind = image.size, image.format
        fits = model.screenshot_size(size) == size and len(content) <= max_bytes
        if not fits or kind not in ("PNG", "JPEG"):
            upright = ImageOps.exif_transpose(image).convert("RGB")
            size, kind, encoded = model.screenshot_size(upright.size), "JPEG", io.BytesIO()
            upright.resize(size).save(encoded, kind, quality=_JPEG_QUALITY)
            content = encoded.getvalue()
    data = base64.b64encode(content).decode()
    source = {"type": "base64", "media_type": f"image/{str(kind).lower()}", "data": data}
    return Block(
        {"type": "image", "source": source}, PromptSize.of_tokens(count_image_tokens(size), 1)
    )


def browser_state(wire: Json) -> Block:
    """The API turns it into text of about the same size."""
    return Block(wire, PromptSize.of_text(json.dumps(wire, ensure_ascii=False)))


def tool_result(use: Json, content: list[Block], *, is_error: bool) -> Block:
    content = content or texts("Failed." if is_error else "OK")
    wire = {
        "type": "tool_result",
        "tool_use_id": use["id"],
        "content": [block.wire for block in content],
    }
    if use.get("toolset_name"):
        wire["toolset_name"] = use["toolset_name"]
    if is_error:
        wire["is_error"] = True
    return Block(wire, size_of(content) + PromptSize.of_tokens(0))
