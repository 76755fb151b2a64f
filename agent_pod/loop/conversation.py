"""A history that only grows, and the size of the prompt that it makes.

Each message is encoded once, when it is added. A request is then one copy of bytes, however many
screenshots it holds, and nothing can edit what the cache and the thinking signatures depend on.
"""

from agent_pod.loop.blocks import Block, Json, Weight, encode, texts, weigh
from agent_pod.loop.request import Preamble
from deskfleet.schema.result import Tokens

_CACHE_LIFE_S = 300


class Conversation:
    def __init__(self, preamble: Preamble, first: list[Block], cached_at: float | None = None):
        """`cached_at` is when an earlier conversation last sent this preamble."""
        self.preamble = preamble
        self.replies = 0
        self.cached_at = cached_at
        self._messages = bytearray(_message("user", [b.wire for b in preamble.opening + first]))
        self._counted = 0
        self._uncounted = preamble.weight + weigh(first)
        self.images = self._uncounted.images

    def add_user(self, blocks: list[Block]) -> None:
        self._add("user", [block.wire for block in blocks], weigh(blocks))

    def add_postscript(self, text: str) -> None:
        """To the last message, which must not have been sent yet."""
        [block] = texts(text)
        self._messages[-len(b"]}") :] = b"," + encode(block.wire) + b"]}"
        self._uncounted += block.weight

    def add_reply(self, content: list[Json], output_tokens: int) -> None:
        # Thinking returns to the prompt at its full length, which only the usage tells.
        framing = sum((Weight.of_tokens(0) for _ in content), Weight.of_tokens(output_tokens))
        self._add("assistant", content, framing)
        self.replies += 1

    def _add(self, role: str, content: list[Json], weight: Weight) -> None:
        self._messages += b"," + _message(role, content)
        self._uncounted += weight
        self.images += weight.images

    def count(self, tokens: Tokens, sent_at: float) -> None:
        """Take the API's own count of everything so far in place of ours."""
        if tokens.prompt:
            self._counted, self._uncounted = tokens.prompt, Weight()
            self.cached_at = sent_at if tokens.prompt > tokens.input else None

    @property
    def most_tokens(self) -> int:
        return self._counted + self._uncounted.most_tokens

    @property
    def likely_tokens(self) -> int:
        return self._counted + self._uncounted.likely_tokens

    def likely_uncached_tokens(self, now: float) -> int:
        if self.cached_at is None or now - self.cached_at >= _CACHE_LIFE_S:
            return self.likely_tokens
        return self.likely_tokens - (self._counted or self.preamble.weight.likely_tokens)

    @property
    def size_bytes(self) -> int:
        return len(self.preamble.tools_and_system) + len(self._messages)

    def body(self, max_tokens: int) -> bytes:
        return self.preamble.body(self._messages, max_tokens)


def _message(role: str, content: list[Json]) -> bytes:
    return encode({"role": role, "content": content})
