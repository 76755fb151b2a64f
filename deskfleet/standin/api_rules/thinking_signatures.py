"""Signatures of thinking blocks. They hold all that is needed to check them later."""

import hashlib
from dataclasses import dataclass
from typing import Self

from deskfleet.standin.api_rules.errors import ApiError


def _seal(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Signature:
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
