"""Faults that the stand-in injects into valid requests."""

import random
from collections.abc import Sequence
from typing import Literal, get_args

Fault = Literal["cut", "early_end", "error_event", "stall", "overloaded", "server_error"]
"""The first four begin a reply and are billed for what was sent. The last two are 529 and 500."""

FAULTS: tuple[Fault, ...] = get_args(Fault)


class Faults:
    """Fails a share of the replies. A stall lasts until the client leaves, or for `stall_s`."""

    def __init__(
        self, rate: float = 0, kinds: Sequence[Fault] = FAULTS, seed: int = 0, stall_s: float = 600
    ) -> None:
        self.rate, self.kinds, self.stall_s = rate, kinds, stall_s
        self._random = random.Random(seed)

    def draw(self) -> Fault | None:
        return self._random.choice(self.kinds) if self._random.random() < self.rate else None

    def share_sent(self) -> float:
        """The share of a stream that is sent before its fault."""
        return self._random.random()
