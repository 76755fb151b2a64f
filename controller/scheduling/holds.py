"""Why queued tasks will not start: a pause, a restore, an account problem, failures or a budget.

Pauses are stored. A budget's hold is worked out on each reading, so it ends by itself when the
budget is raised or the day turns.
"""

from collections.abc import Sequence

from controller.budgets import forecast
from controller.budgets.enforcement import Budget, SharedBudgets, dollars
from controller.config.settings import limit_settings
from controller.config.task_resources import Models
from controller.permits.account_outage import OUTAGE
from controller.store import queries
from controller.store.queries import backlog
from controller.store.queries.backlog import BatchBacklog
from controller.store.queries.restores import LAST_RESTORE
from controller.store.schema import BatchRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import Hold, HoldKind
from deskfleet.schema.result import Reason

_PAUSED = "paused"
_BY_HAND = "The {} was paused by hand. Resume it to start its queued tasks."
_FAILING = "{} tasks failed in a row, the last as {}. Fix the cause, then resume the batch."
_IN_DOUBT = (
    "The store was restored from a backup, so its tasks may have been done since. None starts "
    "until the operator has decided, on the console's fleet page or with: deskfleet restored list"
)

# These endings cut a task short, so its cost says nothing of what the next will cost.
_NO_GUIDE_TO_COST = {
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


def restore_hold(tx: Transaction) -> Hold | None:
    restore = LAST_RESTORE.get(tx)
    return Hold(kind=HoldKind.RESTORED, message=_IN_DOUBT) if restore and restore.held else None


def pause_fleet(tx: Transaction) -> None:
    queries.fleet_state.put(tx, _PAUSED, True)


def resume_fleet(tx: Transaction, *, keep_pause: bool = False) -> None:
    """Lift a pause and an account problem. If the problem is still there, it soon shows again."""
    if not keep_pause:
        queries.fleet_state.put(tx, _PAUSED, False)
    OUTAGE.put(tx, None)


def pause_batch(tx: Transaction, batch_key: int) -> None:
    message = _BY_HAND.format("batch")
    queries.batches.change_state(tx, batch_key, hold_kind=HoldKind.MANUAL, hold_message=message)


def resume_batch(tx: Transaction, batch_key: int) -> None:
    cleared = {"hold_kind": None, "hold_message": None, "failures_in_a_row": 0}
    queries.batches.change_state(tx, batch_key, **cleared)


def note_result(tx: Transaction, task: TaskRow, reason: Reason | None) -> None:
    """Learn from a task's final result. This is the circuit breaker that holds a failing batch."""
    if reason not in _NO_GUIDE_TO_COST and task.cost_usd:
        queries.batches.add_cost_sample(tx, task.batch, task.cost_usd)
    if reason in _NOT_THE_BATCHS_FAULT:
        return
    before = queries.batches.state(tx, task.batch)
    failures = 0 if reason is None else before.failures_in_a_row + 1
    if failures != before.failures_in_a_row:
        queries.batches.change_state(tx, task.batch, failures_in_a_row=failures)
    if 0 < limit_settings().max_consecutive_failures <= failures and not before.hold_kind:
        said = _FAILING.format(failures, reason)
        queries.batches.change_state(tx, task.batch, hold_kind=HoldKind.FAILURES, hold_message=said)


def fleet_pause(tx: Transaction) -> Hold | None:
    """What stops every project's tasks from starting."""
    if restored := restore_hold(tx):
        return restored
    if outage := OUTAGE.get(tx):
        return outage.hold(tx.now)
    if queries.fleet_state.get(tx, _PAUSED):
        return Hold(kind=HoldKind.MANUAL, message=_BY_HAND.format("fleet"))
    return None


def fleet_hold(tx: Transaction, project: str) -> Hold | None:
    """What stops all of a project's tasks from starting."""
    if pause := fleet_pause(tx):
        return pause
    daily = SharedBudgets(tx).daily(project, queries.access.daily_budget(tx, project))
    if not daily:
        return None
    needs = [
        forecast.of_queued({}, batch, task).need_usd
        for batch in backlog.open_batches(tx)
        if batch.project == project
        for task in backlog.next_tasks(tx, batch, 1)
    ]
    return _budget_hold(daily, min(needs, default=0.0))


def batch_hold(tx: Transaction, models: Models, row: BatchRow) -> Hold | None:
    """The batch's own hold, or else its project's or the fleet's."""
    batch = backlog.of_batch(tx, row.key)
    # Running tasks wait for the account too, which a hold of the batch's own would hide.
    if batch.started and (outage := OUTAGE.get(tx)):
        return outage.hold(tx.now)
    # With nothing left to start, a run of failures holds nothing back.
    if batch.hold_kind and (batch.queued or batch.hold_kind == HoldKind.MANUAL):
        return Hold(kind=batch.hold_kind, message=batch.hold_message or "")
    if not batch.queued and not batch.started:
        return None
    return fleet_pause(tx) or batch_budget_hold(tx, models, batch, SharedBudgets(tx))


def batch_budget_hold(
    tx: Transaction, models: Models, batch: BatchBacklog, shared: SharedBudgets
) -> Hold | None:
    budgets = shared.of(batch)
    for task in backlog.next_tasks(tx, batch, 1) if budgets else ():
        # Judged as if it ran alone: running tasks only delay it.
        return _budget_hold(budgets, forecast.of_queued(models, batch, task).need_usd)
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
