"""A request as the model reads it: a sequence of blocks, each validated, counted and hashed."""

import hashlib
import json
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from deskfleet.standin.api_rules import parameters
from deskfleet.standin.api_rules.browser_state import BrowserStates
from deskfleet.standin.api_rules.errors import ApiError, require
from deskfleet.standin.api_rules.images import ImageReader, InputImage, image_tokens
from deskfleet.standin.api_rules.message_order import as_blocks, read_messages
from deskfleet.standin.api_rules.model_table import rules_for, undated
from deskfleet.standin.api_rules.parameters import Json, only_fields, thinking_type

_BLOCK_FIELDS = {
    "text": {"type", "text", "citations", "cache_control"},
    "image": {"type", "source", "transformations", "cache_control"},
    "thinking": {"type", "thinking", "signature"},
    "tool_use": {"type", "id", "name", "input", "toolset_name", "caller", "cache_control"},
    "tool_result": {"type", "tool_use_id", "content", "is_error", "toolset_name", "cache_control"},
    "browser_state": {"type", "tabs", "state_changes", "cache_control"},
}
_RESULT_PARTS = ("text", "image", "browser_state")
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


def _seal(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class ThinkingSignature:
    """Holds all that is needed to check a thinking block later, so the server keeps no state."""

    history: str
    """A digest of the tools, the system text and every earlier block but thinking."""
    follows: str
    """The seal of the thinking block before this one, which shows a gap in the middle."""
    tokens: int
    seal: str

    @classmethod
    def sign(cls, thinking: str, history: str, follows: str, tokens: int) -> Self:
        return cls(history, follows, tokens, _seal(thinking, history, follows, tokens))

    @classmethod
    def read(cls, text: str, thinking: str, path: str) -> Self:
        parts = text.split(".")
        if len(parts) == 4 and parts[2].isdecimal():
            signature = cls.sign(thinking, parts[0], parts[1], int(parts[2]))
            if signature.seal == parts[3]:
                return signature
        raise ApiError(400, f"{path}: Invalid `signature` in `thinking` block")

    def __str__(self) -> str:
        return f"{self.history}.{self.follows}.{self.tokens}.{self.seal}"


class Prompt:
    """Raises ApiError for a request that the API would refuse."""

    def __init__(self, body: Json, betas: Collection[str], image_reader: ImageReader) -> None:
        self.body = body
        self.prefixes: list[Prefix] = []
        self.images: dict[int, InputImage] = {}
        """By the `id()` of the image's block, in order."""
        self.state_texts: dict[str, str] = {}
        """What the model reads in place of a result's `browser_state`, by the call's id."""
        self.last_seal = ""
        self._calls: dict[str, Json] = {}
        self._browser_states = BrowserStates()
        self._image_reader = image_reader
        self._history = b""
        self._ttls: list[int] = []
        self._dropping_thinking = False
        try:
            self.model: str = body["model"]
            self.rules = rules_for(self.model)
            parameters.check_parameters(body, self.rules, betas)
            self.messages = read_messages(body["messages"], self.rules)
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
            built_in = parameters.built_in_tool_tokens(tool, self.rules)
            tokens = built_in or text_tokens(_canonical(definition))
            self._add("tool", definition, tokens, self._breakpoint(tool))
        for index, block in enumerate(as_blocks(body.get("system") or [])):
            require(block["type"] == "text", f"system.{index}: must be a text block")
            self._add_block("preamble", block, f"system.{index}")
        # These settings are no part of the history, but the cached messages depend on them.
        settings = [body.get("tool_choice"), body.get("output_config")]
        settings += [thinking_type(body, self.rules), body.get("thinking", {}).get("budget_tokens")]
        self._digest = _chain(self._digest, _canonical(settings).encode())
        for message in self.messages:
            for path, block in message.blocks:
                self._add_block(message.role, block, path)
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
            image = self.images[id(block)] = self._image_reader.read(block["source"], path)
            strict = (block.get("transformations") or {}).get("oversized_image") == "error"
            return [image.digest], self._image_tokens(image, path, strict or in_toolset)
        if kind == "browser_state":
            return None, 0  # Its result counts the text that it becomes.
        if kind == "tool_use":
            self._calls[block["id"]] = block
            require(isinstance(block["input"], dict), f"{path}.input: must be an object")
            call = [block["id"], block["name"], block.get("toolset_name"), block["input"]]
            return call, call_tokens(block)
        return self._measure_result(block, path)

    def _measure_result(self, result: Json, path: str) -> tuple[Any, int]:
        call_id, parts = result["tool_use_id"], as_blocks(result.get("content") or [])
        content, tokens = [call_id, bool(result.get("is_error"))], _RESULT_TOKENS
        for index, part in enumerate(parts):
            where = f"{path}.content.{index}"
            require(part["type"] in _RESULT_PARTS, f"{where}: must be one of {_RESULT_PARTS}")
            identity, count = self._measure(part, where, bool(result.get("toolset_name")))
            content.append(identity)
            tokens += count
        if not result.get("is_error"):
            state_text = self._browser_states.read(self._calls[call_id], parts, path)
            self.state_texts[call_id] = state_text
            content.append(state_text)
            tokens += text_tokens(state_text)
        return content, tokens

    def _image_tokens(self, image: InputImage, path: str, must_fit: bool) -> int:
        (width, height), rules = image.size, self.rules
        scale = min(1, rules.image_edge / max(width, height))
        if must_fit and (scale < 1 or image_tokens(width, height) > rules.image_tokens):
            limits = f"{rules.image_edge} pixels a side and {rules.image_tokens} tokens"
            raise ApiError(400, f"{path}: a {width}x{height} image exceeds {limits}")
        return min(image_tokens(width * scale, height * scale), rules.image_tokens)

    def _add_thinking(self, block: Json, path: str) -> None:
        only_fields(block, _BLOCK_FIELDS["thinking"], path)
        signature = ThinkingSignature.read(block["signature"], block["thinking"], path)
        in_place = signature.history == self.history and self.last_seal in ("", signature.follows)
        if self.rules.binds_thinking and not in_place:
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
        rules, ttls, images = self.rules, self._ttls, len(self.images)
        require(
            len(ttls) <= _BREAKPOINTS,
            f"A maximum of 4 blocks with cache_control may be provided. Found {len(ttls)}.",
        )
        require(ttls == sorted(ttls, reverse=True), "cache_control: '1h' cannot come after '5m'")
        require(images <= rules.image_count, f"Too many images: {images} > {rules.image_count}")
        require(
            images <= _MANY_IMAGES
            or all(max(image.size) <= _SIDE_AMONG_MANY for image in self.images.values()),
            "At least one image exceeds the size allowed in many-image requests: 2000 pixels",
        )
        require(
            self.tokens <= rules.context,
            f"prompt is too long: {self.tokens} tokens > {rules.context} maximum",
        )
