"""What one step has used: tokens, dollars, and seconds by phase."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from deskfleet.schema.record import Phase
from deskfleet.schema.result import Tokens


class StepMeter:
    def __init__(self) -> None:
        self.tokens = Tokens()
        self.cost_usd = 0.0
        self._began = time.monotonic()
        self._seconds: dict[Phase, float] = defaultdict(float)
        self._waited_s = 0.0

    def bill(self, tokens: Tokens, cost_usd: float) -> None:
        self.tokens += tokens
        self.cost_usd += cost_usd

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._seconds[phase] += time.monotonic() - began

    def set_aside_waits(self, settle_s: float, waited_s: float) -> None:
        """Of the time that an action took, some was the screen's and some a person's."""
        self._seconds["action"] -= settle_s + waited_s
        self._seconds["settle"] += settle_s
        self._waited_s += waited_s

    def seconds(self) -> dict[Phase, float]:
        elapsed = time.monotonic() - self._began - self._waited_s
        phases = self._seconds.copy()
        phases["overhead"] = elapsed - sum(self._seconds.values())
        return {phase: round(max(0.0, seconds), 6) for phase, seconds in phases.items()}
