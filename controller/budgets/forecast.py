"""What tasks are expected to cost, and whether a budget will see them all to their end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from controller.permits.queueing import LEAST_MAX_TOKENS
from deskfleet.models import ModelSpec
from deskfleet.schema.result import Tokens

# Until a task of the batch has finished: thirty steps with a screenshot each, and the first call.
_ASSUMED_TASK = Tokens(cache_write=55_000, cache_read=900_000, output=7_500)
_ASSUMED_PROMPT = 7_000
_DEVIATIONS = 2
# A running task that has outlasted the usual cost still has some way to go.
_LEAST_SHARE_TO_COME = 0.25


class CostHistory(NamedTuple):
    """Of a batch's tasks that ran their course."""

    finished: int = 0
    sum_usd: float = 0
    sum_of_squares: float = 0
    call_usd: float = 0


@dataclass(frozen=True)
class Forecast:
    """What some tasks have yet to spend."""

    tasks: int = 0
    mean_usd: float = 0
    variance: float = 0
    call_usd: float = 0
    """A last call needs room for its worst case. Pods take turns, so room for one is enough."""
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


def forecast(
    history: CostHistory, model: ModelSpec | None, tasks: Sequence[tuple[float, float]]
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
        call_usd = call_usd or model.worst_cost(_ASSUMED_PROMPT, LEAST_MAX_TOKENS)
    else:
        mean = variance = 0.0
    to_come_usd = most_usd = 0.0
    for own_left_usd, spent_usd in tasks:
        least = _LEAST_SHARE_TO_COME * max(mean, spent_usd)
        to_come_usd += min(own_left_usd, max(mean - spent_usd, least))
        most_usd += own_left_usd
    count = len(tasks)
    return Forecast(count, to_come_usd, count * variance, call_usd, most_usd, not history.finished)
