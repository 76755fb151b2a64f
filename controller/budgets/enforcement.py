"""Budgets, and whether they allow a call: in full, with a shorter reply, or not at all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from controller.config.settings import limit_settings
from controller.store import queries
from controller.store.queries.backlog import BatchBudgets
from controller.store.transaction import Transaction

MIN_REPLY_TOKENS = 1024
"""A budget may lower a call's `max_tokens` this far. Below that, it refuses the call."""


@dataclass(eq=False)
class Budget:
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
        limit, left = dollars(self.limit_usd), dollars(max(0.0, self.left_usd))
        return f"The {self.scope}'s {name} of {limit} has {left} left"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}".removesuffix("00")


class CallPrice(NamedTuple):
    prompt_usd: float
    token_usd: float
    max_tokens: int

    def worst_usd(self, max_tokens: int) -> float:
        return self.prompt_usd + self.token_usd * max_tokens

    @property
    def minimum_usd(self) -> float:
        """What a budget must have left to allow the call at all."""
        return self.worst_usd(min(self.max_tokens, MIN_REPLY_TOKENS))


def refuse_call(budgets: Sequence[Budget], price: CallPrice) -> str | None:
    """Why the call cannot be afforded, if it cannot."""
    usd = price.minimum_usd
    for budget in budgets:
        if budget.left_usd < usd:
            return f"{budget.describe()}, and the next call could cost {dollars(usd)}."
    return None


def affordable_tokens(budgets: Sequence[Budget], price: CallPrice) -> int:
    """Only spending lowers `max_tokens`. Reservations do not: a reply cut short ends its task."""
    left_usd = min((budget.left_usd for budget in budgets), default=math.inf)
    if left_usd >= price.worst_usd(price.max_tokens):
        return price.max_tokens
    return max(MIN_REPLY_TOKENS, int((left_usd - price.prompt_usd) / price.token_usd))


def reserve(budgets: Sequence[Budget], usd: float) -> None:
    for budget in budgets:
        budget.reserved_usd += usd


class SharedBudgets:
    """One `Budget` for each shared budget. Where none is set, nothing is read."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._known: dict[int | str | None, Budget] = {}
        """By batch key or project name. The fleet's is under None."""

    def of(self, row: BatchBudgets) -> list[Budget]:
        """The budgets of a batch, of its project and of the fleet."""
        daily = self.daily(row.project, row.project_limit_usd)
        if row.batch_limit_usd is None:
            return daily
        if row.batch not in self._known:
            self._known[row.batch] = Budget("batch", row.batch_limit_usd, row.batch_spent_usd)
        return [self._known[row.batch], *daily]

    def daily(self, project: str, limit_usd: float | None) -> list[Budget]:
        known, fleet_limit_usd = self._known, limit_settings().daily_budget_usd
        if limit_usd is not None and project not in known:
            known[project] = Budget("project", limit_usd, self.spent_today.get(project, 0.0))
        if fleet_limit_usd is not None and None not in known:
            known[None] = Budget("fleet", fleet_limit_usd, sum(self.spent_today.values()))
        return [known[owner] for owner in (project, None) if owner in known]

    def add_reservations(self) -> None:
        """Count the open permits into the budgets given out so far."""
        for batch, project, usd in queries.permits.reserved(self._tx) if self._known else ():
            for owner in (batch, project, None):
                if owner in self._known:
                    self._known[owner].reserved_usd += usd

    @cached_property
    def spent_today(self) -> dict[str, float]:
        """By project, unconfirmed spending included."""
        today = queries.permits.spending_today(self._tx)
        return {project: row.cost_usd + row.unconfirmed_usd for project, row in today.items()}
