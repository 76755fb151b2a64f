"""What tasks are expected to cost, and whether a budget will see them all to their end."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from controller.budgets.enforcement import MIN_REPLY_TOKENS
from controller.config.task_resources import Models
from controller.store import queries
from controller.store.queries.backlog import BatchBacklog, QueuedTask
from controller.store.schema import TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.result import Tokens

# Until a task of the batch has finished: thirty steps with a screenshot each, and the first call.
_ASSUMED_TASK = Tokens(cache_write=55_000, cache_read=900_000, output=7_500)
_ASSUMED_PROMPT = 7_000
_DEVIATIONS = 2
# A running task that has outlasted the usual cost still has some way to go.
_MIN_SHARE_TO_COME = 0.25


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


def of_queued(models: Models, batch: BatchBacklog, task: QueuedTask | TaskRow) -> Forecast:
    left_usd = _own_left_usd(task.max_cost_usd, task.cost_usd, task.unconfirmed_usd)
    return _forecast(batch, models.get(task.model), [(left_usd, 0.0)])


def of_running(
    tx: Transaction, models: Models, batches: Sequence[BatchBacklog]
) -> Iterator[tuple[BatchBacklog, Forecast]]:
    """What these batches' running tasks have yet to spend, for each batch and model."""
    by_key = {batch.batch: batch for batch in batches if batch.started}
    running = defaultdict(list)
    for key, model, limit, cost, unconfirmed in queries.backlog.running_costs(tx, list(by_key)):
        running[key, model].append((_own_left_usd(limit, cost, unconfirmed), cost))
    for (key, model), alike in running.items():
        yield by_key[key], _forecast(by_key[key], models.get(model), alike)


def _own_left_usd(limit_usd: float | None, cost_usd: float, unconfirmed_usd: float) -> float:
    return math.inf if limit_usd is None else max(0.0, limit_usd - cost_usd - unconfirmed_usd)


def _forecast(
    batch: BatchBacklog, model: ModelSpec | None, tasks: Sequence[tuple[float, float]]
) -> Forecast:
    """For tasks of one batch and model: each one's own budget left, and what its run has spent."""
    call_usd = batch.call_usd
    if batch.finished:
        mean = batch.sum_usd / batch.finished
        spread = max(0.0, batch.sum_of_squares / batch.finished - mean**2)
        # A few samples understate the spread.
        variance = spread + (mean / 4) ** 2 / batch.finished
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
    return Forecast(count, to_come_usd, count * variance, call_usd, most_usd, not batch.finished)
