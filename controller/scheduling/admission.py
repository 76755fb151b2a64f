"""Which queued tasks may start: none that would only wait, or run out of money half-way."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from controller.budgets import forecast
from controller.budgets.enforcement import Budget, SharedBudgets
from controller.budgets.forecast import Forecast
from controller.config.settings import limit_settings
from controller.config.task_resources import Models, Rules
from controller.rate_limits.limiter import BLIND_TASKS, LONGEST_STEP_S
from controller.rate_limits.shared_state import load_limiters
from controller.scheduling.holds import fleet_pause
from controller.store import queries
from controller.store.queries import backlog
from controller.store.queries.backlog import BatchBacklog, QueuedTask
from controller.store.schema import DEFAULT_PROJECT, BatchRow, TaskRow
from controller.store.transaction import Transaction

_Task = QueuedTask | TaskRow


def is_served(only_batch: str | None, project: str, name: str | None) -> bool:
    """The controller of `deskfleet run` serves one batch alone."""
    return not only_batch or (project, name) == (DEFAULT_PROJECT, only_batch)


def startable(tx: Transaction, models: Models, limit: int, only_batch: str | None) -> list[int]:
    """Keys of queued tasks that could all start now, best first.

    Priority comes first. Among equals, the batch with the fewest tasks running goes next, so that
    a small batch does not wait for a large one to end.
    """
    batches = backlog.open_batches(tx)
    heap = [
        (-batch.top_priority, batch.started, batch.batch, batch)
        for batch in batches
        if batch.top_priority is not None and is_served(only_batch, batch.project, batch.name)
    ]
    if not heap or fleet_pause(tx):
        return []
    heapq.heapify(heap)
    capacity = _Capacity(tx, models, batches)
    queues: dict[int, list[QueuedTask]] = {}
    chosen: list[int] = []
    while heap and len(chosen) < limit:
        _, started, key, batch = heapq.heappop(heap)
        if key not in queues:
            queues[key] = [*reversed(capacity.candidates(batch, limit - len(chosen)))]
        queue = queues[key]
        if not queue:
            continue
        task = queue.pop()
        if capacity.batch_refusal(batch, task):
            continue
        # A task for a model that is at its limit does not hold up those for other models.
        if not capacity.rate_refusal(task):
            capacity.take(batch, task)
            chosen.append(task.key)
            started += 1
        if queue:
            heapq.heappush(heap, (-queue[-1].priority, started, key, batch))
    return chosen


def controller_refusal(rules: Rules, batch: BatchRow, draining: bool) -> str | None:
    """Why this controller starts no task of the batch, though another might."""
    if draining:
        return "The controller is starting nothing new."
    if not is_served(rules.only_batch, batch.project, batch.name):
        return "The controller runs another batch."
    return None


def refusal(tx: Transaction, models: Models, task: TaskRow) -> str | None:
    """Why a queued task may not be claimed now."""
    if pause := fleet_pause(tx):
        return pause.message
    capacity, batch = _Capacity(tx, models), backlog.of_batch(tx, task.batch)
    return capacity.batch_refusal(batch, task) or capacity.rate_refusal(task)


class _Capacity:
    """What is left for more tasks, as they are chosen one after another."""

    def __init__(self, tx: Transaction, models: Models, known: Sequence[BatchBacklog] = ()) -> None:
        self._tx = tx
        self._models = models
        self._batches = known
        self._budgets = SharedBudgets(tx)
        self._chosen: Counter[int] = Counter()

    def candidates(self, batch: BatchBacklog, most: int) -> list[QueuedTask]:
        if batch.max_running:
            most = min(most, batch.max_running - batch.started)
        return backlog.next_tasks(self._tx, batch, most) if most > 0 and not batch.hold_kind else []

    def batch_refusal(self, batch: BatchBacklog, task: _Task) -> str | None:
        if batch.hold_kind:
            return batch.hold_message
        if batch.started + self._chosen[batch.batch] >= (batch.max_running or math.inf):
            return f"The batch allows {batch.max_running} tasks to run at once."
        for budget, with_task in self._forecasts(batch, task):
            if not budget.covers(with_task.need_usd):
                return f"{budget.describe()}, too little to finish another task."
        return None

    def rate_refusal(self, task: _Task) -> str | None:
        if self._slots.get(self._group(task.model), math.inf) < 1:
            return f"The rate limits of {task.model} cannot feed another task now."
        return None

    def take(self, batch: BatchBacklog, task: _Task) -> None:
        self._chosen[batch.batch] += 1
        for budget, with_task in self._forecasts(batch, task):
            self._committed[budget] = with_task
        if (group := self._group(task.model)) in self._slots:
            self._slots[group] -= 1

    def _forecasts(self, batch: BatchBacklog, task: _Task) -> Iterator[tuple[Budget, Forecast]]:
        """Each of the task's shared budgets, with what would be spent from it if it started."""
        if budgets := self._budgets.of(batch):
            more = forecast.of_queued(self._models, batch, task)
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
        for batch, to_come in forecast.of_running(self._tx, self._models, budgeted):
            for budget in self._budgets.of(batch):
                committed[budget] += to_come
        return committed

    @cached_property
    def _slots(self) -> dict[str, float]:
        """How many more tasks each group of models can feed."""
        calling: Counter[str] = Counter()
        since = self._tx.now - LONGEST_STEP_S
        for model, count in queries.permits.count_calling(self._tx, since).items():
            calling[self._group(model)] += count
        # Before a group's first call only claims are held back, so that pods can start meanwhile.
        slots = {group: 0.0 for group, count in calling.items() if count >= BLIND_TASKS}
        for group, limiter in load_limiters(self._tx).items():
            slots[group] = limiter.tasks_fed(limit_settings()) - calling[group]
        return slots
