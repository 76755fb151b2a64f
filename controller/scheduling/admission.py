"""Which queued tasks may start: none that would only wait, or run out of money half-way."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import Row, bindparam, func, or_, select

from controller.access import DEFAULT_PROJECT
from controller.budgets.enforcement import SharedBudgets
from controller.budgets.forecast import Forecast
from controller.config.settings import limit_settings
from controller.permits.queueing import Budget
from controller.rate_limits.limiter import BLIND_TASKS, LONGEST_STEP_S
from controller.rate_limits.shared_state import load_limiters
from controller.scheduling.holds import fleet_pause
from controller.store.queries import backlog
from controller.store.schema import PermitState, leases, permits
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec

_CALLING = (
    select(leases.c.model, func.count().label("tasks"))
    .outerjoin_from(leases, permits, permits.c.attempt == leases.c.attempt)
    .where(
        or_(
            permits.c.state == PermitState.WAITING.value,
            func.coalesce(permits.c.granted_at, leases.c.started_at) > bindparam("since"),
        )
    )
    .group_by(leases.c.model)
)


def startable(
    tx: Transaction, models: Mapping[str, ModelSpec], limit: int, only_batch: str | None
) -> list[int]:
    """Keys of queued tasks that could all start now, best first.

    Priority comes first. Among equals, the batch with the fewest tasks running goes next, so that
    a small batch does not wait for a large one to end.
    """
    batches = backlog.open_batches(tx)
    turns = [
        (-batch.top_priority, batch.started, batch.batch, batch)
        for batch in batches
        if batch.top_priority is not None
        and (only_batch is None or (batch.project, batch.name) == (DEFAULT_PROJECT, only_batch))
    ]
    if not turns or fleet_pause(tx):
        return []
    heapq.heapify(turns)
    room = _Room(tx, models, batches)
    queues: dict[int, list[Row[Any]]] = {}
    chosen: list[int] = []
    while turns and len(chosen) < limit:
        _, started, key, batch = heapq.heappop(turns)
        if key not in queues:
            queues[key] = [*reversed(room.candidates(batch, limit - len(chosen)))]
        queue = queues[key]
        if not queue:
            continue
        task = queue.pop()
        if room.batch_refusal(batch, task):
            continue
        # A task for a model that is at its limit does not hold up those for other models.
        if not room.rate_refusal(task):
            room.take(batch, task)
            chosen.append(task.key)
            started += 1
        if queue:
            heapq.heappush(turns, (-queue[-1].priority, started, key, batch))
    return chosen


def refusal(tx: Transaction, models: Mapping[str, ModelSpec], task: Row[Any]) -> str | None:
    """Why a queued task may not be claimed now."""
    if pause := fleet_pause(tx):
        return pause.message
    room = _Room(tx, models)
    return room.batch_refusal(backlog.one_batch(tx, task.batch), task) or room.rate_refusal(task)


class _Room:
    """What is left for more tasks, as they are chosen one after another."""

    def __init__(
        self,
        tx: Transaction,
        models: Mapping[str, ModelSpec],
        batches: Sequence[Row[Any]] | None = None,
    ) -> None:
        self._tx = tx
        self._models = models
        self._batches = batches
        self._budgets = SharedBudgets(tx)
        self._chosen: Counter[int] = Counter()

    def candidates(self, batch: Row[Any], most: int) -> Sequence[Row[Any]]:
        most = min(most, (batch.max_running or math.inf) - batch.started)
        return backlog.front(self._tx, batch, most) if most > 0 and not batch.hold_kind else ()

    def batch_refusal(self, batch: Row[Any], task: Row[Any]) -> str | None:
        if batch.hold_kind:
            return str(batch.hold_message)
        if batch.started + self._chosen[batch.batch] >= (batch.max_running or math.inf):
            return f"The batch allows {batch.max_running} tasks to run at once."
        for budget, with_task in self._forecasts(batch, task):
            if not budget.covers(with_task.need_usd):
                return f"{budget.describe()}, too little to finish another task."
        return None

    def rate_refusal(self, task: Row[Any]) -> str | None:
        if self._places.get(self._group(task.model), math.inf) < 1:
            return f"The rate limits of {task.model} cannot feed another task now."
        return None

    def take(self, batch: Row[Any], task: Row[Any]) -> None:
        self._chosen[batch.batch] += 1
        for budget, with_task in self._forecasts(batch, task):
            self._committed[budget] = with_task
        if (group := self._group(task.model)) in self._places:
            self._places[group] -= 1

    def _forecasts(self, batch: Row[Any], task: Row[Any]) -> Iterator[tuple[Budget, Forecast]]:
        """Each of the task's shared budgets, with what would be spent from it if it started."""
        if budgets := self._budgets.of(batch):
            more = backlog.task_forecast(self._models, batch, task)
            for budget in budgets:
                yield budget, self._committed[budget] + more

    def _group(self, model: str) -> str:
        return self._models[model].rate_limit_group if model in self._models else model

    @cached_property
    def _committed(self) -> defaultdict[Budget, Forecast]:
        """What the running tasks have yet to spend from each budget."""
        batches = self._batches or backlog.open_batches(self._tx)
        budgeted = [batch for batch in batches if self._budgets.of(batch)]
        committed: defaultdict[Budget, Forecast] = defaultdict(Forecast)
        for batch, to_come in backlog.running_forecasts(self._tx, self._models, budgeted):
            for budget in self._budgets.of(batch):
                committed[budget] += to_come
        return committed

    @cached_property
    def _places(self) -> dict[str, float]:
        """How many more tasks each group of models can feed."""
        calling: Counter[str] = Counter()
        for row in self._tx.all(_CALLING, {"since": self._tx.now - LONGEST_STEP_S}):
            calling[self._group(row.model)] += row.tasks
        # Before a group's first call only claims are held back, so that pods can start meanwhile.
        places = {group: 0.0 for group, count in calling.items() if count >= BLIND_TASKS}
        for group, limiter in load_limiters(self._tx).items():
            places[group] = limiter.tasks_fed(limit_settings()) - calling[group]
        return places
