"""The circuit breaker: holds a scope whose tasks keep failing, before it uses them all up.

Failures are counted for the batch, the job, the host and the project, so that a service which sends
one task a batch, or a job that gets a small file each day, is protected too.
"""

from collections.abc import Sequence
from dataclasses import replace

from controller.budgets import forecast
from controller.config.settings import limit_settings
from controller.holds import table
from controller.store import queries, scopes
from controller.store.schema import HistoryRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldKind, HoldScope
from deskfleet.schema.result import Reason

# These are someone's decision, a lost pod or a row that never ran. The application is not at fault.
_NOT_COUNTED = {Reason.CANCELLED, Reason.DENIED, Reason.INTERRUPTED, Reason.CONFLICT}
_WHICH = {
    HoldScope.BATCH: "tasks",
    HoldScope.JOB: "of the job's tasks",
    HoldScope.HOST: "tasks on {}",
    HoldScope.PROJECT: "of the project's tasks",
}


def note_result(
    tx: Transaction, task: TaskRow, reason: Reason | None, *, in_outage: bool = False
) -> None:
    """Add a task's final result to the histories of its scopes."""
    if task.duplicate_of:
        # Its result is a copy of one that has been counted.
        return
    before = queries.histories.of(tx, scopes.owned(queries.backlog.lane_of(tx, task)))
    after = [forecast.with_sample(history, task.cost_usd, reason) for history in before]
    if reason not in _NOT_COUNTED and not (in_outage or task.outcome):
        limit = limit_settings().max_consecutive_failures
        after, tripped = count_result(after, limit, failed=reason is not None)
        if tripped and not table.find(tx, scopes.of_row(tripped), HoldKind.FAILURES):
            which = _WHICH[tripped.scope].format(tripped.name)
            batch = "the batch" if tripped.batch else "any batch that is held"
            message = (
                f"{tripped.failures_in_a_row} {which} failed in a row, the last as {reason}."
                f" Fix the cause, then resume {batch}."
            )
            table.place(tx, scopes.of_row(tripped), HoldKind.FAILURES, message)
    queries.histories.put(tx, [new for new, old in zip(after, before, strict=True) if new != old])


def count_result(
    histories: Sequence[HistoryRow], limit: int, *, failed: bool
) -> tuple[list[HistoryRow], HistoryRow | None]:
    """Takes the narrowest first. The first to reach the limit is held, and clears the wider."""
    counted, tripped = [], None
    for history in histories:
        failures = history.failures_in_a_row + 1 if failed and not tripped else 0
        counted.append(replace(history, failures_in_a_row=failures))
        if 0 < limit <= failures:
            tripped = counted[-1]
    return counted, tripped
