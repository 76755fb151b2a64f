"""Holds a batch or a project whose budget cannot pay for its next task, even alone."""

import math
from collections.abc import Sequence

from controller.budgets.enforcement import Budget, SharedBudgets, dollars
from controller.budgets.forecast import Forecaster
from controller.config.settings import limit_settings
from controller.config.task_resources import Models
from controller.holds import table
from controller.routines.lanes import Outlooks
from controller.store import queries, scopes
from controller.store.queries import backlog
from controller.store.queries.backlog import Lane
from controller.store.schema import BatchRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldKind

LANES_TRIED = 10
"""A cheaper task may pass those that a budget cannot pay for, but only this many of them."""


def review(tx: Transaction, models: Models, batch: BatchRow) -> None:
    """Call this when a batch's budget, spending or queue has changed."""
    scope = scopes.batch(batch.project, batch.key)
    message = None
    if batch.max_cost_usd is not None and (lanes := backlog.first_lanes(tx, scope, LANES_TRIED)):
        message = _shortfall(tx, models, SharedBudgets(tx).of(lanes[0])[:1], lanes)
    if message:
        table.place(tx, scope, HoldKind.BATCH_BUDGET, f"{message}.")
    else:
        table.lift_kinds(tx, scope, [HoldKind.BATCH_BUDGET])
    if batch.project in under_a_daily_budget(tx):
        review_daily(tx, models, batch.project)


def under_a_daily_budget(tx: Transaction) -> list[str]:
    """The only projects for which `review_daily` can change anything."""
    if limit_settings().daily_budget_usd is None:
        return queries.holds.projects_with_daily_budget(tx)
    return [counts.project for counts in queries.batches.project_counts(tx)]


def review_daily(tx: Transaction, models: Models, project: str) -> None:
    scope, message = scopes.project(project), None
    if daily := SharedBudgets(tx).daily(project, queries.access.daily_budget(tx, project)):
        lanes = backlog.unheld_lanes(tx, [scope], "", LANES_TRIED)
        message = _shortfall(tx, models, daily, lanes)
    if message:
        message += ", or until midnight UTC."
        table.place(tx, scope, HoldKind.DAILY_BUDGET, message, until=queries.permits.day_end(tx))
    else:
        table.lift_kinds(tx, scope, [HoldKind.DAILY_BUDGET])


def _shortfall(
    tx: Transaction, models: Models, budgets: Sequence[Budget], lanes: Sequence[Lane]
) -> str | None:
    """None if the budgets cover the next task of any lane. Running tasks only delay it."""
    forecaster, outlooks = Forecaster(tx, models), Outlooks(tx)
    short = [] if lanes else [(0.0, budget) for budget in budgets if not budget.covers(0)]
    for lane in lanes:
        if _has_free_row(tx, outlooks, lane) and all(budget.covers(0) for budget in budgets):
            return None
        # Nothing reviews the budget when a task's wait ends, so one that waits counts already.
        for task in backlog.next_tasks(tx, lane, 1) or backlog.next_tasks(tx, lane, 1, by=math.inf):
            needs = [(forecaster.of_queued(each, lane, task).need_usd, each) for each in budgets]
            unmet = [
                (need_usd, budget) for need_usd, budget in needs if not budget.covers(need_usd)
            ]
            if not unmet:
                return None
            short.append(unmet[0])
    if not short:
        return None
    need_usd, budget = min(short, key=lambda pair: pair[0])
    need = f", and the next task needs about {dollars(need_usd)}" if need_usd else ""
    return f"{budget.describe()}{need}. Queued tasks are kept until it is raised"


def _has_free_row(tx: Transaction, outlooks: Outlooks, lane: Lane) -> bool:
    is_free = outlooks.of(lane.job, lane.version).is_free
    return is_free and bool(backlog.next_free(tx, lane, 1, by=math.inf))
