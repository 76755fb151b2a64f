"""An account's rate limits: token buckets that refill continuously, one set for each model."""

import math
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from deskfleet.standin.api_rules.errors import ApiError


class RateLimits(BaseModel):
    """Amounts for a minute. The defaults are those of the API's lowest tier."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    requests: PositiveInt = 4000
    input_tokens: PositiveInt = 2_000_000
    """Cache reads do not count."""
    output_tokens: PositiveInt = 400_000
    burst_s: PositiveFloat = 60
    """How many seconds' worth a bucket holds. The API may enforce a limit by the second."""
    ramp_step: PositiveInt | None = None
    """How far a minute's input tokens may exceed those of the minute before."""
    headers: bool = True
    """False is a gateway that drops the `anthropic-ratelimit-*` headers."""


HIGH_LIMITS = RateLimits(requests=1_000_000, input_tokens=2_000_000_000, output_tokens=400_000_000)


@dataclass
class _Bucket:
    per_minute: int = 0
    capacity: float = math.inf
    level: float = math.inf

    def seconds_until(self, level: float) -> float:
        return max(0, (min(level, self.capacity) - self.level) * 60 / self.per_minute)


class RateLimiter:
    """The token buckets of one model, or of models that share their limits."""

    def __init__(self, now: float) -> None:
        self._buckets = {name: _Bucket() for name in ("requests", "input_tokens", "output_tokens")}
        self._refilled = now
        self._recent_input: deque[tuple[float, int]] = deque()

    def admit(self, limits: RateLimits, now: float, input_tokens: int) -> None:
        """Take a request's share, or raise a 429. Output is taken later, and may overdraw."""
        self._refill(limits, now)
        needs = {"requests": 1, "input_tokens": input_tokens, "output_tokens": 1}
        wait, name = max((self._buckets[kind].seconds_until(n), kind) for kind, n in needs.items())
        if wait > 1e-9:
            limit = f"{getattr(limits, name):,} {name.replace('_', ' ')} per minute"
            message = f"This request would exceed your organization's rate limit of {limit}."
            raise ApiError(429, message, retry_after=math.ceil(wait))
        if limits.ramp_step:
            self._check_ramp(limits.ramp_step, now, input_tokens)
        self._buckets["requests"].level -= 1
        self._buckets["input_tokens"].level -= input_tokens

    def take_output(self, limits: RateLimits, now: float, tokens: int) -> None:
        self._refill(limits, now)
        self._buckets["output_tokens"].level -= tokens

    def headers(self, limits: RateLimits, now: float) -> dict[str, str]:
        if not limits.headers:
            return {}
        self._refill(limits, now)
        buckets = self._buckets
        tightest = min(buckets["input_tokens"], buckets["output_tokens"], key=lambda b: b.level)
        headers = {}
        for name, bucket in {**buckets, "tokens": tightest}.items():
            left = max(0, int(bucket.level))
            full = datetime.now(UTC) + timedelta(seconds=math.ceil(bucket.seconds_until(math.inf)))
            stem = f"anthropic-ratelimit-{name.replace('_', '-')}"
            headers[f"{stem}-limit"] = str(bucket.per_minute)
            headers[f"{stem}-remaining"] = str(left if name == "requests" else round(left, -3))
            headers[f"{stem}-reset"] = full.strftime("%Y-%m-%dT%H:%M:%SZ")
        return headers

    def _refill(self, limits: RateLimits, now: float) -> None:
        minutes, self._refilled = (now - self._refilled) / 60, now
        for name, bucket in self._buckets.items():
            refilled = min(bucket.capacity, bucket.level + bucket.per_minute * minutes)
            bucket.per_minute = getattr(limits, name)
            bucket.capacity = max(1, bucket.per_minute * limits.burst_s / 60)
            bucket.level = min(refilled, bucket.capacity)

    def _check_ramp(self, step: int, now: float, input_tokens: int) -> None:
        recent = self._recent_input
        while recent and recent[0][0] <= now - 120:
            recent.popleft()
        rise = sum(tokens if at > now - 60 else -tokens for at, tokens in recent)
        if recent and rise + input_tokens > step:
            message = "Usage is rising faster than this organization's ramp limit allows."
            raise ApiError(429, message, "ramp_limit_exceeded", retry_after=5)
        recent.append((now, input_tokens))
