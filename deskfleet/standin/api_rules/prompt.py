"""A request as the model would read it: a row of blocks, each checked, counted and digested."""

import hashlib
import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from deskfleet.standin.api_rules.errors import ApiError, require
from deskfleet.standin.api_rules.images import InputImage, Pictures, picture_tokens
from deskfleet.standin.api_rules.message_order import as_blocks, read_turns
from deskfleet.standin.api_rules.model_table import (
    TOOL_TOKENS,
    TOOLSET,
    ZOOM_TOKENS,
    rules_for,
    undated,
)
from deskfleet.standin.api_rules.parameters import (
    Json,
    check_options,
    enabled_members,
    only_fields,
    thinking_type,
)
from deskfleet.standin.api_rules.thinking_signatures import Signature

_BLOCK_FIELDS = {
    "text": {"type", "text", "citations", "cache_control"},
    "image": {"type", "source", "transformations", "cache_control"},
    "thinking": {"type", "thinking", "signature"},
    "tool_use": {"type", "id", "name", "input", "toolset_name", "caller", "cache_control"},
    "tool_result": {"type", "tool_use_id", "content", "is_error", "toolset_name", "cache_control"},
}
_TTL_S = {"5m": 300, "1h": 3600}
_BREAKPOINTS = 4
_MANY_IMAGES, _SIDE_AMONG_MANY = 20, 2000
_CALL_TOKENS, _RESULT_TOKENS = 20, 8

_canonical = json.JSONEncoder(sort_keys=True).encode


def text_tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / 4)


def call_tokens(call: Json) -> int:
    return _CALL_TOKENS + text_tokens(call["name"] + _canonical(call["input"]))


def _chain(digest: bytes, addition: bytes) -> bytes:
    return hashlib.blake2b(digest + addition, digest_size=16).digest()


@dataclass(slots=True)
class Prefix:
    """The prompt up to the end of one block."""

    digest: bytes
    tokens: int
    position: int
    """For the cache's lookback, where a run of calls or of results counts once."""
    kind: str
    ttl_s: int | None
    """Set at a breakpoint."""


class Prompt:
    """Raises ApiError for a request that the API would refuse."""

    def __init__(self, body: Json, betas: Collection[str], pictures: Pictures) -> None:
        self.body = body
        self.prefixes: list[Prefix] = []
        self.pictures: dict[int, InputImage] = {}
        """By the `id()` of the image's block, in order."""
        self.last_seal = ""
        self._reader = pictures
        self._history = b""
        self._ttls: list[int] = []
        self._dropping_thinking = False
        try:
            self.model: str = body["model"]
            self.facts = rules_for(self.model)
            check_options(body, self.facts, betas)
            self.turns = read_turns(body["messages"], self.facts)
            self._digest = undated(self.model).encode()
            self._read()
        except KeyError as missing:
            raise ApiError(400, f"{missing.args[0]}: Field required") from None
        except (TypeError, AttributeError) as error:
            raise ApiError(400, f"A field has the wrong type: {error}") from None

    @property
    def tokens(self) -> int:
        return self.prefixes[-1].tokens if self.prefixes else 0

    @property
    def history(self) -> str:
        return self._history.hex()

    def _read(self) -> None:
        body = self.body
        for tool in body.get("tools", []):
            definition = {name: value for name, value in tool.items() if name != "cache_control"}
            self._add("tool", definition, _tool_tokens(definition), self._breakpoint(tool))
        for index, block in enumerate(as_blocks(body.get("system") or [])):
            require(block["type"] == "text", f"system.{index}: must be a text block")
            self._add_block("preamble", block, f"system.{index}")
        # These settings are no part of the history, but the cached messages depend on them.
        settings = [body.get("tool_choice"), body.get("output_config")]
        settings += [thinking_type(body, self.facts), body.get("thinking", {}).get("budget_tokens")]
        self._digest = _chain(self._digest, _canonical(settings).encode())
        for turn in self.turns:
            for path, block in turn.blocks:
                self._add_block(turn.role, block, path)
        self._place_automatic_breakpoint()
        self._check_totals()

    def _add(self, kind: str, content: Any, tokens: int, ttl_s: int | None) -> None:
        encoded = _canonical(content).encode()
        self._digest = _chain(self._digest, encoded)
        if kind != "thinking":
            self._history = _chain(self._history, encoded)
        last = self.prefixes[-1] if self.prefixes else Prefix(b"", 0, 0, "", None)
        continues_run = kind == last.kind and kind in ("tool_use", "tool_result")
        position = last.position + (not continues_run)
        self.prefixes.append(Prefix(self._digest, last.tokens + tokens, position, kind, ttl_s))

    def _add_block(self, role: str, block: Json, path: str) -> None:
        kind = block["type"]
        if kind == "thinking":
            self._add_thinking(block, path)
            return
        earlier_breakpoints = len(self._ttls)
        content, tokens = self._measure(block, path, in_toolset=False)
        ttl_s = self._ttls[-1] if len(self._ttls) > earlier_breakpoints else None
        self._add(kind, [role, content], tokens, ttl_s)

    def _measure(self, block: Json, path: str, in_toolset: bool) -> tuple[Any, int]:
        """What identifies a block, and its tokens."""
        kind = block["type"]
        only_fields(block, _BLOCK_FIELDS[kind], path)
        self._breakpoint(block)
        if kind == "text":
            require(block["text"].strip(), f"{path}: text content blocks must be non-empty")
            return block["text"], text_tokens(block["text"])
        if kind == "image":
            picture = self.pictures[id(block)] = self._reader.read(block["source"], path)
            strict = (block.get("transformations") or {}).get("oversized_image") == "error"
            return [picture.digest], self._picture_tokens(picture, path, strict or in_toolset)
        if kind == "tool_use":
            require(isinstance(block["input"], dict), f"{path}.input: must be an object")
            call = [block["id"], block["name"], block.get("toolset_name"), block["input"]]
            return call, call_tokens(block)
        content, tokens = [block["tool_use_id"], bool(block.get("is_error"))], _RESULT_TOKENS
        for index, part in enumerate(as_blocks(block.get("content") or [])):
            where = f"{path}.content.{index}"
            require(part["type"] in ("text", "image"), f"{where}: must be text or an image")
            identity, count = self._measure(part, where, bool(block.get("toolset_name")))
            content.append(identity)
            tokens += count
        return content, tokens

    def _picture_tokens(self, picture: InputImage, path: str, must_fit: bool) -> int:
        (width, height), facts = picture.size, self.facts
        scale = min(1, facts.image_edge / max(width, height))
        if must_fit and (scale < 1 or picture_tokens(width, height) > facts.image_tokens):
            limits = f"{facts.image_edge} pixels a side and {facts.image_tokens} tokens"
            raise ApiError(400, f"{path}: a {width}x{height} image exceeds {limits}")
        return min(picture_tokens(width * scale, height * scale), facts.image_tokens)

    def _add_thinking(self, block: Json, path: str) -> None:
        only_fields(block, _BLOCK_FIELDS["thinking"], path)
        signature = Signature.read(block["signature"], block["thinking"], path)
        in_place = signature.history == self.history and self.last_seal in ("", signature.follows)
        if self.facts.binds_thinking and not in_place:
            binding = self.body.get("thinking", {}).get("block_binding") or {}
            require(
                binding.get("prefix_mismatch_behavior") == "drop_block",
                f"{path}: this `thinking` block is bound to a different conversation",
            )
            self._dropping_thinking = True
        if not self._dropping_thinking:
            self.last_seal = signature.seal
            self._add("thinking", signature.seal, signature.tokens, None)

    def _breakpoint(self, holder: Json) -> int | None:
        if not (control := holder.get("cache_control")):
            return None
        ttl = control.get("ttl", "5m")
        require(
            control["type"] == "ephemeral" and ttl in _TTL_S,
            "cache_control: the type must be 'ephemeral', and the ttl '5m' or '1h'",
        )
        self._ttls.append(_TTL_S[ttl])
        return _TTL_S[ttl]

    def _place_automatic_breakpoint(self) -> None:
        if ttl_s := self._breakpoint(self.body):
            last = next(prefix for prefix in reversed(self.prefixes) if prefix.kind != "thinking")
            require(last.ttl_s in (None, ttl_s), "cache_control: the last block has another ttl")
            last.ttl_s = ttl_s

    def _check_totals(self) -> None:
        facts, ttls, images = self.facts, self._ttls, len(self.pictures)
        require(
            len(ttls) <= _BREAKPOINTS,
            f"A maximum of 4 blocks with cache_control may be provided. Found {len(ttls)}.",
        )
        require(ttls == sorted(ttls, reverse=True), "cache_control: '1h' cannot come after '5m'")
        require(images <= facts.image_count, f"Too many images: {images} > {facts.image_count}")
        require(
            images <= _MANY_IMAGES
            or all(max(picture.size) <= _SIDE_AMONG_MANY for picture in self.pictures.values()),
            "At least one image exceeds the size allowed in many-image requests: 2000 pixels",
        )
        require(
            self.tokens <= facts.context,
            f"prompt is too long: {self.tokens} tokens > {facts.context} maximum",
        )


def _tool_tokens(tool: Json) -> int:
    if tool.get("type") == TOOLSET and "zoom" not in enabled_members(tool):
        return TOOL_TOKENS[TOOLSET] - ZOOM_TOKENS
    return TOOL_TOKENS.get(tool.get("type", "")) or text_tokens(_canonical(tool))
