"""What tasks are expected to cost, and whether a budget will see them all to their end.

A batch goes by its own finished tasks. Until it has one, it goes by those of its job. Failing that,
a daily budget goes by those of its host, or else of its project.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from controller.budgets.enforcement import MIN_REPLY_TOKENS, Budget, SharedBudgets
from controller.config.task_resources import Models
from controller.store import queries, scopes
from controller.store.queries.backlog import QueuedTask, RunningCosts
from controller.store.schema import HistoryRow, TaskRow
from controller.store.scopes import Scope, Work
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldScope
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.result import Reason, Tokens

# With no finished task to go by: thirty steps with a screenshot each, and the first call.
_ASSUMED_TASK = Tokens(cache_write=55_000, cache_read=900_000, output=7_500)
_ASSUMED_PROMPT = 7_000
_DEVIATIONS = 2
# A running task that has outlasted the usual cost still has some way to go.
_MIN_SHARE_TO_COME = 0.25
_SAMPLES = 200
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


@dataclass(frozen=True)
class Forecast:
    """What some tasks have yet to spend."""

    tasks: int = 0
    mean_usd: float = 0
    variance: float = 0
    call_usd: float = 0
    """A last call needs room for its worst case. Pods can wait, so room for one is enough."""
    most_usd: float = 0
    """By the tasks' own budgets."""
    is_guess: bool = False

    def __add__(self, other: Self) -> "Forecast":
        return Forecast(
            self.tasks + other.tasks,
            self.mean_usd + other.mean_usd,
            self.variance + other.variance,
            max(self.call_usd, other.call_usd),
            self.most_usd + other.most_usd,
            self.is_guess or other.is_guess,
        )

    @property
    def need_usd(self) -> float:
        if self.tasks == 1 and self.is_guess:
            # A guess must not stop a batch for good: one task, alone, finds out.
            return min(self.call_usd, self.most_usd)
        likely = self.mean_usd + _DEVIATIONS * math.sqrt(self.variance) + self.call_usd
        return min(likely, self.most_usd)


class Forecaster:
    """Reads each history once."""

    def __init__(self, tx: Transaction, models: Models) -> None:
        self._tx = tx
        self._models = models
        self._histories: dict[tuple[Scope, ...], list[HistoryRow]] = {}

    def of_queued(self, budget: Budget | None, lane: Work, task: QueuedTask | TaskRow) -> Forecast:
        """With no budget, as for the batch's own."""
        left_usd = _own_left_usd(task.max_cost_usd, task.cost_usd, task.unconfirmed_usd)
        return self._of(budget, lane, [(left_usd, 0.0)])

    def of_running(self, shared: SharedBudgets) -> Iterator[tuple[Budget, Forecast]]:
        """What the running tasks have yet to spend from each budget, in parts."""
        alike: defaultdict[tuple[int, str, str], list[RunningCosts]] = defaultdict(list)
        for row in queries.backlog.running_costs(self._tx):
            alike[row.batch, row.model, row.host].append(row)
        for rows in alike.values():
            tasks = [
                (_own_left_usd(row.max_cost_usd, row.cost_usd, row.unconfirmed_usd), row.cost_usd)
                for row in rows
            ]
            for budget in shared.of(rows[0]):
                yield budget, self._of(budget, rows[0], tasks)

    def _of(
        self, budget: Budget | None, work: Work, tasks: Sequence[tuple[float, float]]
    ) -> Forecast:
        if (owned := tuple(scopes.owned(work))) not in self._histories:
            self._histories[owned] = queries.histories.of(self._tx, owned)
        own, *wider = self._histories[owned]
        model = self._models.get(work.model)
        if budget is None or budget.scope == "batch":
            # A batch's own budget was chosen for its tasks, which other jobs' may not resemble.
            wider = [history for history in wider if history.scope == HoldScope.JOB]
        borrowed = next((history for history in wider if history.finished), None)
        if own.finished or borrowed is None:
            return _forecast(own, model, tasks)
        borrowed = replace(borrowed, call_usd=max(own.call_usd, borrowed.call_usd))
        if budget and _forecast(borrowed, model, [(math.inf, 0.0)]).need_usd > budget.limit_usd:
            # The whole budget would never let it start, so one task finds out.
            return replace(_forecast(borrowed, model, tasks), is_guess=True, call_usd=own.call_usd)
        return _forecast(borrowed, model, tasks)


def with_sample(history: HistoryRow, usd: float, reason: Reason | None) -> HistoryRow:
    """The history after a task that cost this much. Old samples fade."""
    if not usd or reason in _NO_GUIDE_TO_COST:
        return history
    kept = min(history.finished, _SAMPLES - 1)
    share = kept / max(1, history.finished)
    return replace(
        history,
        finished=kept + 1,
        sum_usd=history.sum_usd * share + usd,
        sum_of_squares=history.sum_of_squares * share + usd**2,
    )


def _own_left_usd(limit_usd: float | None, cost_usd: float, unconfirmed_usd: float) -> float:
    return math.inf if limit_usd is None else max(0.0, limit_usd - cost_usd - unconfirmed_usd)


def _forecast(
    history: HistoryRow, model: ModelSpec | None, tasks: Sequence[tuple[float, float]]
) -> Forecast:
    """For tasks of one batch and model: each one's own budget left, and what its run has spent."""
    call_usd = history.call_usd
    if history.finished:
        mean = history.sum_usd / history.finished
        spread = max(0.0, history.sum_of_squares / history.finished - mean**2)
        # A few samples understate the spread.
        variance = spread + (mean / 4) ** 2 / history.finished
    elif model is not None:
        mean = model.cost(_ASSUMED_TASK)
        variance = (mean / 2) ** 2
        call_usd = call_usd or model.worst_cost(_ASSUMED_PROMPT, MIN_REPLY_TOKENS)
    else:
        mean = variance = 0.0
    to_come_usd = most_usd = 0.0
    for own_left_usd, spent_usd in tasks:
        least = _MIN_SHARE_TO_COME * max(mean, spent_usd)
        to_come_usd += min(own_left_usd, max(mean - spent_usd, least))
        most_usd += own_left_usd
    count = len(tasks)
    return Forecast(count, to_come_usd, count * variance, call_usd, most_usd, not history.finished)
