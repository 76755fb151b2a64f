"""Why queued tasks will not start: a pause, a restore, an account problem, failures or a budget.

Pauses are stored. A budget's hold is worked out on each reading, so it ends by itself when the
budget is raised or the day turns.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, select

from controller.budgets.enforcement import SharedBudgets
from controller.config.settings import limit_settings
from controller.permits.account_outage import load_outage, save_outage
from controller.permits.queueing import Budget, dollars
from controller.store.queries import backlog
from controller.store.schema import histories, projects, tasks
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec
from deskfleet.schema.api import Hold, HoldKind
from deskfleet.schema.result import Reason

_PAUSED = "paused"
_BY_HAND = "The {} was paused by hand. Resume it to start its queued tasks."
_RESTORED = "restored"
_IN_DOUBT = (
    "The store was restored from a backup, so its tasks may have been done since. None starts "
    "until the operator has decided, on the console's fleet page or with: deskfleet restored list"
)

# These endings cut a task short, so its cost says nothing of what the next will cost.
_CUT_SHORT = {
    Reason.BUDGET,
    Reason.CANCELLED,
    Reason.INTERRUPTED,
    Reason.SETUP_FAILED,
    Reason.MODEL_ERROR,
    Reason.DESKTOP_FAILED,
    Reason.POD_FAILED,
}
# These are someone's decision or a lost pod, and say nothing of the application.
_NOT_THE_BATCHS_FAULT = {Reason.CANCELLED, Reason.DENIED, Reason.INTERRUPTED}

_HISTORY = select(histories).where(histories.c.batch == bindparam("batch"))
_COST = select(tasks.c.cost_usd).where(tasks.c.key == bindparam("task"))
_DAILY_BUDGET = select(projects.c.daily_budget_usd).where(projects.c.name == bindparam("project"))


class Restore(NamedTuple):
    at: float
    backup_at: float
    held: bool
    """Only `backup.doubts.release` ends it."""
    webhooks: list[int]
    """Those of the backup that nobody has kept yet."""


def last_restore(tx: Transaction) -> Restore | None:
    fact = tx.fact(_RESTORED)
    return Restore(**fact) if fact else None


def save_restore(tx: Transaction, restore: Restore) -> None:
    tx.set_fact(_RESTORED, restore._asdict())


def restore_hold(tx: Transaction) -> Hold | None:
    restore = last_restore(tx)
    return Hold(kind=HoldKind.RESTORED, message=_IN_DOUBT) if restore and restore.held else None


def pause_fleet(tx: Transaction) -> None:
    tx.set_fact(_PAUSED, True)


def resume_fleet(tx: Transaction, *, keep_pause: bool = False) -> None:
    """Lift a pause and an account problem. If the problem is still there, it soon shows again."""
    if not keep_pause:
        tx.set_fact(_PAUSED, False)
    save_outage(tx, None)


def pause_batch(tx: Transaction, batch_key: int) -> None:
    _set(tx, batch_key, hold_kind=HoldKind.MANUAL.value, hold_message=_BY_HAND.format("batch"))


def resume_batch(tx: Transaction, batch_key: int) -> None:
    _set(tx, batch_key, hold_kind=None, hold_message=None, failures_in_a_row=0)


def note_result(tx: Transaction, task: Row[Any], reason: Reason | None) -> None:
    """Learn from the final result of a task that ran."""
    if reason not in _CUT_SHORT and (cost := tx.run(_COST, {"task": task.key}).scalar_one()):
        sums = {"finished": 1, "sum_usd": cost, "sum_of_squares": cost**2}
        tx.upsert(histories, [{"batch": task.batch} | sums], add=tuple(sums))
    if reason in _NOT_THE_BATCHS_FAULT:
        return
    history = tx.first(_HISTORY, {"batch": task.batch})
    before = history.failures_in_a_row if history else 0
    failures = 0 if reason is None else before + 1
    if failures != before:
        _set(tx, task.batch, failures_in_a_row=failures)
    if 0 < limit_settings().max_consecutive_failures <= failures and not (
        history and history.hold_kind
    ):
        message = (
            f"{failures} tasks failed in a row, the last as {reason}. "
            "Mend the cause, then resume the batch."
        )
        _set(tx, task.batch, hold_kind=HoldKind.FAILURES.value, hold_message=message)


def fleet_pause(tx: Transaction) -> Hold | None:
    """What stops every project's tasks from starting."""
    if restored := restore_hold(tx):
        return restored
    if outage := load_outage(tx):
        return outage.hold(tx.now)
    if tx.fact(_PAUSED):
        return Hold(kind=HoldKind.MANUAL, message=_BY_HAND.format("fleet"))
    return None


def fleet_hold(tx: Transaction, project: str) -> Hold | None:
    """What stops all of a project's tasks from starting."""
    if pause := fleet_pause(tx):
        return pause
    daily = SharedBudgets(tx).daily(project, tx.run(_DAILY_BUDGET, {"project": project}).scalar())
    if not daily:
        return None
    needs = [
        backlog.task_forecast({}, batch, task).need_usd
        for batch in backlog.open_batches(tx)
        if batch.project == project
        for task in backlog.front(tx, batch, 1)
    ]
    return _budget_hold(daily, min(needs, default=0.0))


def batch_hold(tx: Transaction, models: Mapping[str, ModelSpec], batch: Row[Any]) -> Hold | None:
    """The batch's own hold, or else its project's or the fleet's."""
    batch = backlog.one_batch(tx, batch.key)
    # Running tasks wait for the account too, which a hold of the batch's own would hide.
    if batch.started and (outage := load_outage(tx)):
        return outage.hold(tx.now)
    # With nothing left to start, a run of failures holds nothing back.
    if batch.hold_kind and (batch.queued or batch.hold_kind == HoldKind.MANUAL):
        return Hold(kind=batch.hold_kind, message=batch.hold_message)
    if not batch.queued and not batch.started:
        return None
    if pause := fleet_pause(tx):
        return pause
    budgets = SharedBudgets(tx).of(batch)
    for task in backlog.front(tx, batch, 1) if budgets else ():
        # Judged as if it ran alone: running tasks only delay it.
        return _budget_hold(budgets, backlog.task_forecast(models, batch, task).need_usd)
    return None


def _budget_hold(budgets: Sequence[Budget], need_usd: float) -> Hold | None:
    for budget in budgets:
        if budget.covers(need_usd):
            continue
        need = f", and the next task needs about {dollars(need_usd)}" if need_usd else ""
        kept = f"{budget.describe()}{need}. Queued tasks are kept until it is raised"
        if budget.scope == "batch":
            return Hold(kind=HoldKind.BATCH_BUDGET, message=f"{kept}.")
        return Hold(kind=HoldKind.DAILY_BUDGET, message=f"{kept}, or until midnight UTC.")
    return None


def _set(tx: Transaction, batch_key: int, **values: object) -> None:
    tx.upsert(histories, [{"batch": batch_key} | values], replace=tuple(values))
