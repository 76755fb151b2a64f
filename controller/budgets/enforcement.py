"""Reads the budgets that tasks spend from."""

from functools import cached_property
from typing import Any

from sqlalchemy import Row, bindparam, func, select

from controller.config.settings import limit_settings
from controller.permits.queueing import Budget
from controller.store.schema import PermitState, batches, leases, permits, projects, spending
from controller.store.transaction import Transaction

BUDGET_COLUMNS = (
    batches.c.key.label("batch"),
    batches.c.project,
    batches.c.max_cost_usd.label("batch_limit_usd"),
    (batches.c.cost_usd + batches.c.unconfirmed_usd).label("batch_spent_usd"),
    select(projects.c.daily_budget_usd)
    .where(projects.c.name == batches.c.project)
    .scalar_subquery()
    .label("project_limit_usd"),
)
"""What `SharedBudgets.of` needs in a row."""

_SPENT = select(spending).where(spending.c.day == bindparam("day"))
_RESERVED = (
    select(
        leases.c.batch,
        leases.c.project,
        func.sum(permits.c.prompt_usd + permits.c.token_usd * permits.c.max_tokens).label("usd"),
    )
    .join_from(permits, leases, leases.c.attempt == permits.c.attempt)
    .where(permits.c.state == PermitState.OPEN.value)
    .group_by(leases.c.batch, leases.c.project)
)


def day_of(now: float) -> int:
    return int(now // 86_400)


class SharedBudgets:
    """One `Budget` for each shared budget. Where none is set, nothing is read."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._known: dict[int | str | None, Budget] = {}
        """By batch key or project name. The fleet's is under None."""

    def of(self, row: Row[Any]) -> list[Budget]:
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
            known[project] = Budget("project", limit_usd, self._spent_today.get(project, 0.0))
        if fleet_limit_usd is not None and None not in known:
            known[None] = Budget("fleet", fleet_limit_usd, sum(self._spent_today.values()))
        return [known[owner] for owner in (project, None) if owner in known]

    def add_reservations(self) -> None:
        """Count the open permits into the purses given out so far."""
        for row in self._tx.all(_RESERVED) if self._known else ():
            for owner in (row.batch, row.project, None):
                if owner in self._known:
                    self._known[owner].reserved_usd += row.usd

    @cached_property
    def _spent_today(self) -> dict[str, float]:
        rows = self._tx.all(_SPENT, {"day": day_of(self._tx.now)})
        return {row.project: row.cost_usd + row.unconfirmed_usd for row in rows}
