"""What tasks are expected to cost, and whether a budget will see them all to their end.

A batch goes by its own finished tasks. Until it has one, it goes by those of its job. Failing that,
a daily budget goes by those of its host, or else of its project.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from controller.budgets.enforcement import MIN_REPLY_TOKENS, Budget
from controller.config.task_resources import Models
from controller.store import queries, scopes
from controller.store.queries.backlog import QueuedTask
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


class _Alike(NamedTuple):
    """Tasks of one batch and model, by their sums."""

    tasks: int = 1
    own_left_usd: float = math.inf
    """Of their own budgets."""
    spent_usd: float = 0
    sum_of_squares: float = 0


class Forecaster:
    """Reads each history once."""

    def __init__(self, tx: Transaction, models: Models) -> None:
        self._tx = tx
        self._models = models
        self._histories: dict[tuple[Scope, ...], list[HistoryRow]] = {}

    def of_queued(self, budget: Budget | None, lane: Work, task: QueuedTask | TaskRow) -> Forecast:
        """With no budget, as for the batch's own."""
        left_usd = _own_left_usd(task.max_cost_usd, task.cost_usd, task.unconfirmed_usd)
        return self._of(budget, lane, _Alike(own_left_usd=left_usd))

    def of_running(self, budget: Budget, lane: Work) -> Forecast:
        """What the running tasks have yet to spend from one of a lane's shared budgets."""
        within = {
            "batch": scopes.batch(lane.project, lane.batch),
            "project": scopes.project(lane.project),
        }.get(budget.scope, scopes.FLEET)
        total = Forecast()
        for row in queries.counts.costs(self._tx, within):
            left_usd = max(0.0, row.own_left_usd) if row.has_limit else math.inf
            alike = _Alike(row.attempts, left_usd, row.spent_usd, row.sum_of_squares)
            total += self._of(budget, row, alike)
        return total

    def _of(self, budget: Budget | None, work: Work, tasks: _Alike) -> Forecast:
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
        if budget and _forecast(borrowed, model, _Alike()).need_usd > budget.limit_usd:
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


def _forecast(history: HistoryRow, model: ModelSpec | None, tasks: _Alike) -> Forecast:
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
    count, most_usd = tasks.tasks, tasks.own_left_usd
    to_come_usd = min(most_usd, count * _to_come_usd(mean, tasks))
    return Forecast(count, to_come_usd, count * variance, call_usd, most_usd, not history.finished)


def _to_come_usd(usual_usd: float, tasks: _Alike) -> float:
    """For each task, on average: the rest of the usual cost, and at least a share of its whole.

    Sums do not say what each has spent. So this is the most that it can be for their mean and
    variance (Scarf's bound), which is exact if all have spent the same.
    """
    spent = tasks.spent_usd / tasks.tasks
    variance = max(0.0, tasks.sum_of_squares / tasks.tasks - spent**2)

    def above_zero(usd: float) -> float:
        return (usd + math.sqrt(usd**2 + variance)) / 2

    least = _MIN_SHARE_TO_COME * usual_usd
    overrun = _MIN_SHARE_TO_COME * above_zero(spent - usual_usd)
    return least + above_zero(usual_usd - least - spent) + overrun
