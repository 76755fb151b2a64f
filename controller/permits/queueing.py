"""Who, of those waiting for a permit, gets one now."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from controller.config.settings import LimitSettings
from controller.rate_limits.limiter import AdaptiveLimiter, Load

LEAST_MAX_TOKENS = 1024
HEAD_START_S = 60.0
"""Of the highest priority in line over the lowest. Being bounded, it starves nobody."""
_NOTHING = Load(0, 0, 0)


@dataclass(eq=False)
class Budget:
    """One budget."""

    scope: Literal["task", "batch", "project", "fleet"]
    limit_usd: float
    spent_usd: float
    """Unconfirmed spending included."""
    reserved_usd: float = 0

    @property
    def left_usd(self) -> float:
        return self.limit_usd - self.spent_usd

    def covers(self, usd: float) -> bool:
        return self.left_usd > 0 and self.left_usd >= usd

    def is_tied_up(self, usd: float) -> bool:
        return self.reserved_usd > 0 and self.left_usd - self.reserved_usd < usd

    def describe(self) -> str:
        name = "daily budget" if self.scope in ("project", "fleet") else "budget"
        return (
            f"The {self.scope}'s {name} of {dollars(self.limit_usd)} "
            f"has {dollars(max(0.0, self.left_usd))} left"
        )


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}".removesuffix("00")


@dataclass
class Waiter:
    attempt: int
    group: str
    priority: int
    asked_at: float
    uncached_tokens: int
    max_tokens: int
    prompt_usd: float
    token_usd: float
    budgets: Sequence[Budget] = ()
    is_here: bool = True
    """False if it waits at another controller, or is about to ask again. It keeps its place."""

    def worst_usd(self, max_tokens: int) -> float:
        return self.prompt_usd + self.token_usd * max_tokens

    @property
    def least_usd(self) -> float:
        return self.worst_usd(min(self.max_tokens, LEAST_MAX_TOKENS))


class Grant(NamedTuple):
    max_tokens: int
    load: Load


@dataclass
class Decisions:
    """By attempt. Whoever is in neither mapping waits."""

    grants: dict[int, Grant] = field(default_factory=dict)
    refusals: dict[int, str] = field(default_factory=dict)
    next_s: float = math.inf
    """When the rate limits next let someone through."""


def in_order(waiters: Sequence[Waiter]) -> list[Waiter]:
    """First come, first served, with a head start for each higher priority."""
    priorities = sorted({waiter.priority for waiter in waiters})
    step_s = HEAD_START_S / max(1, len(priorities) - 1)
    head_start = {priority: rank * step_s for rank, priority in enumerate(priorities)}
    return sorted(
        waiters, key=lambda waiter: (waiter.asked_at - head_start[waiter.priority], waiter.attempt)
    )


def decide(
    waiters: Sequence[Waiter],
    limiters: Mapping[str, AdaptiveLimiter],
    settings: LimitSettings,
    most: float = math.inf,
) -> Decisions:
    """Grant up to `most` permits, and take them from the paces and the purses."""
    decisions = Decisions()
    set_aside: dict[str, Load] = {}
    shut: set[str] = set()
    for waiter in in_order(waiters):
        if short := [budget for budget in waiter.budgets if budget.left_usd < waiter.least_usd]:
            if waiter.is_here:
                decisions.refusals[waiter.attempt] = (
                    f"{short[0].describe()}, "
                    f"and the next call could cost {dollars(waiter.least_usd)}."
                )
            continue
        max_tokens = _affordable_tokens(waiter)
        worst_usd = waiter.worst_usd(max_tokens)
        if any(budget.is_tied_up(worst_usd) for budget in waiter.budgets):
            # Others' reservations will settle. Until then, smaller calls must not slip past it.
            _reserve(waiter, worst_usd)
            continue
        if waiter.group in shut or len(decisions.grants) >= most:
            continue
        limiter, ahead = limiters[waiter.group], set_aside.get(waiter.group, _NOTHING)
        if wait_s := limiter.wait_s(ahead, settings):
            limiter.note_demand()
            shut.add(waiter.group)
            decisions.next_s = min(decisions.next_s, wait_s)
            continue
        load = limiter.estimate(waiter.uncached_tokens, max_tokens)
        _reserve(waiter, worst_usd)
        if waiter.is_here:
            limiter.take(load)
            decisions.grants[waiter.attempt] = Grant(max_tokens, load)
        else:
            set_aside[waiter.group] = Load(*map(operator.add, ahead, load))
    return decisions


def _affordable_tokens(waiter: Waiter) -> int:
    """Only spending lowers `max_tokens`. Reservations do not: a reply cut short ends its task."""
    left_usd = min((budget.left_usd for budget in waiter.budgets), default=math.inf)
    if left_usd >= waiter.worst_usd(waiter.max_tokens):
        return waiter.max_tokens
    return max(LEAST_MAX_TOKENS, int((left_usd - waiter.prompt_usd) / waiter.token_usd))


def _reserve(waiter: Waiter, usd: float) -> None:
    for budget in waiter.budgets:
        budget.reserved_usd += usd
