"""Reads the fleet's present state. Nothing here reads a step, or counts the rows of tasks."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, func, select, text

from controller.budgets.enforcement import SharedBudgets, day_of
from controller.config.rules import Rules
from controller.config.settings import limit_settings
from controller.metrics import catalogue
from controller.metrics.catalogue import Metric, Series
from controller.rate_limits.shared_state import rate_limits
from controller.rate_limits.token_bucket import KINDS
from controller.scheduling import admission, holds
from controller.store.queries import backlog, pods
from controller.store.schema import approvals, batches, permits, spending, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.api import Hold, HoldKind
from deskfleet.schema.result import Status

_OPEN = [status for status in Status if not status.is_final]
# The conditions are spelled out, not bound, so that the partial indexes apply.
_OPEN_TASKS = select(*(func.coalesce(func.sum(batches.c[status]), 0) for status in _OPEN)).where(
    text("queued + running + waiting > 0")
)
_FIRST_QUEUED = select(func.min(tasks.c.queued_at)).where(text("status = 'queued'"))
_APPROVALS = select(
    func.count().label("waiting"), func.min(approvals.c.asked_at).label("first_at")
).where(text("decision IS NULL"))
_PERMITS_WAITING = select(func.count()).select_from(permits).where(text("state = 'waiting'"))
_SPENT = select(spending).where(spending.c.day == bindparam("day"))


def read_gauges(
    tx: Transaction, rules: Rules, projects: Sequence[Row[Any]], queue_problem: str | None
) -> dict[Metric, Series]:
    pause, pool = holds.fleet_pause(tx), tx.fact("pool") or {}
    open_tasks = zip(_OPEN, tx.run(_OPEN_TASKS).one(), strict=True)
    asked = tx.run(_APPROVALS).one()
    return {
        catalogue.OPEN_TASKS: {(status,): count for status, count in open_tasks},
        catalogue.QUEUED_TASKS: _queued_by_cause(tx, rules, pause),
        catalogue.QUEUE_AGE: {(): _age(tx, tx.run(_FIRST_QUEUED).scalar())},
        catalogue.PAUSED: {
            (cause,): pause is not None and pause.kind == cause for cause in catalogue.PAUSE_CAUSES
        },
        catalogue.APPROVALS: {(): asked.waiting},
        catalogue.APPROVAL_AGE: {(): _age(tx, asked.first_at)},
        catalogue.PODS: {(state,): count for state, count in pods.count_by_state(tx).items()},
        catalogue.PODS_WANTED: {(): pool.get("wanted", 0)},
        catalogue.POOL_PROBLEM: {(): bool(pool.get("problem"))},
        catalogue.BROKER_PROBLEM: {(): bool(queue_problem)},
        catalogue.PERMITS_WAITING: {(): tx.run(_PERMITS_WAITING).scalar_one()},
        **_rate_limits(tx, rules),
        **_budgets(tx, projects),
    }


def _age(tx: Transaction, since: float | None) -> float:
    return 0 if since is None else max(0, tx.now - since)


def _queued_by_cause(tx: Transaction, rules: Rules, pause: Hold | None) -> Series:
    # If any task could start now, a pod is all that it lacks.
    otherwise = "pods" if admission.startable(tx, rules.models, 1, rules.only_batch) else "limits"
    budgets = SharedBudgets(tx)
    queued: Series = {(cause,): 0 for cause in catalogue.WAIT_CAUSES}
    for batch in backlog.open_batches(tx):
        if batch.queued:
            cause = pause.kind if pause else _own_cause(tx, rules, budgets, batch) or otherwise
            queued[cause,] += batch.queued
    return queued


def _own_cause(
    tx: Transaction, rules: Rules, budgets: SharedBudgets, batch: Row[Any]
) -> str | None:
    if batch.hold_kind:
        return str(batch.hold_kind)
    own = budgets.of(batch)
    for task in backlog.front(tx, batch, 1) if own else ():
        need_usd = backlog.task_forecast(rules.models, batch, task).need_usd
        for budget in own:
            if not budget.covers(need_usd):
                return HoldKind.BATCH_BUDGET if budget.scope == "batch" else HoldKind.DAILY_BUDGET
    return "max_running" if batch.max_running and batch.started >= batch.max_running else None


def _rate_limits(tx: Transaction, rules: Rules) -> Mapping[Metric, Series]:
    groups = (model.rate_limit_group for model in rules.models.values())
    allowed: Series = {(group, kind): 0 for group in groups for kind in KINDS}
    used = dict(allowed)
    for limit in rate_limits(tx):
        allowed[limit.group, limit.kind] = limit.per_minute
        used[limit.group, limit.kind] = limit.used_share
    return {catalogue.RATE_LIMIT: allowed, catalogue.RATE_LIMIT_USED: used}


def _budgets(tx: Transaction, projects: Sequence[Row[Any]]) -> Mapping[Metric, Series]:
    spent = {project.name: 0.0 for project in projects}
    for row in tx.all(_SPENT, {"day": day_of(tx.now)}):
        spent[row.project] = row.cost_usd + row.unconfirmed_usd
    budgets = [("project", each.name, each.daily_budget_usd, spent[each.name]) for each in projects]
    budgets.append(("fleet", "", limit_settings().daily_budget_usd, sum(spent.values())))
    whole: Series = {}
    left: Series = {}
    for scope, project, limit_usd, spent_usd in budgets:
        if limit_usd is not None:
            whole[scope, project] = limit_usd
            left[scope, project] = max(0.0, limit_usd - spent_usd)
    return {
        catalogue.SPENT_TODAY: {(project,): usd for project, usd in spent.items()},
        catalogue.BUDGET: whole,
        catalogue.BUDGET_LEFT: left,
    }
