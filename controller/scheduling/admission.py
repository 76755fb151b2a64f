"""May this task start? `Admission.refusal` is the one answer."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from controller.accounts.logins import AccountState
from controller.budgets.enforcement import Budget, SharedBudgets
from controller.budgets.forecast import Forecast, Forecaster
from controller.config.settings import limit_settings
from controller.config.task_resources import Rules
from controller.holds import hours, kinds, machines
from controller.rate_limits.limiter import BLIND_TASKS, LONGEST_STEP_S
from controller.rate_limits.shared_state import load_limiters
from controller.routines import policy
from controller.routines.lanes import Outlook, Outlooks
from controller.store import queries, scopes
from controller.store.queries.backlog import Lane, QueuedTask
from controller.store.schema import DEFAULT_PROJECT, HoldRow, Machine, RoutineRow, TaskRow
from controller.store.scopes import Scope
from controller.store.transaction import Transaction

_Task = QueuedTask | TaskRow


class Refusal(NamedTuple):
    message: str
    scope: Scope | None
    """No other task of this scope may start either. None if a cheaper one might."""
    is_for_calls: bool = False
    """It stops no row that replays."""


def is_served(only_batch: str | None, project: str, name: str | None) -> bool:
    """The controller of `deskfleet run` serves one batch alone."""
    return not only_batch or (project, name) == (DEFAULT_PROJECT, only_batch)


class Admission:
    """Judges tasks one after another, as if each that it was told to `take` had started."""

    def __init__(self, tx: Transaction, rules: Rules) -> None:
        self._tx = tx
        self._rules = rules
        self._budgets = SharedBudgets(tx)
        self._forecaster = Forecaster(tx, rules.models)
        self._holds: dict[tuple[Scope, ...], list[HoldRow]] = {}
        self._probed: list[HoldRow] = []
        self._taken: Counter[Scope] = Counter()
        self.outlooks = Outlooks(tx)
        self._replaying: dict[tuple[int, int], int] = {}
        self._accounts: dict[Scope, AccountState] = {}
        self._running_in_job: dict[int, int] = {}
        self._committed: dict[Budget, Forecast] = {}
        """What the tasks that are running or taken have yet to spend."""

    def refusal(self, lane: Lane, task: _Task, known: Outlook | None = None) -> Refusal | None:
        """A claim has `known` whether the row replays. The scheduler goes by its lane."""
        outlook = known or self.outlook(lane, task)
        batch = scopes.batch(lane.project, lane.batch)
        if not is_served(self._rules.only_batch, lane.project, lane.batch_name):
            return Refusal("The controller runs another batch.", batch)
        if lane.is_changing:
            return Refusal("Many tasks of the batch are being changed.", batch)
        if task.queued_at > self._tx.now:
            return Refusal("The task waits for its last action to show in the application.", None)
        for hold in self.holds_on(lane, is_free=outlook.is_free):
            if hold in self._probed or not kinds.admits_probe(hold, self._tx.now):
                return Refusal(hold.message, scopes.of_row(hold), hold.kind in kinds.STOP_CALLS)
        if (job := self.outlooks.job(lane.job)) and (closed := hours.closure(job, self._tx.wall)):
            return Refusal(closed.message, scopes.job(job.project, job.key))
        for scope, most, started in self._limits(lane):
            if started + self._taken[scope] >= most:
                return Refusal(f"The {scope.scope} allows {most} tasks to run at once.", scope)
        if outlook.routine and not self._has_room_on_trial(outlook.routine):
            message = "The job's routine is on trial, and replays as many rows as it may."
            return Refusal(message, scopes.job(lane.project, lane.job))
        account = scopes.account(lane.project, lane.account)
        if lane.account and not self._has_free_login(account):
            return Refusal(f"The account {lane.account} has no login free.", account)
        if task.is_remote and not self._free_machine(lane, task):
            return Refusal(f"Another task has {lane.host}.", scopes.host(lane.project, lane.host))
        if outlook.is_free:
            spent = next((each for each in self._budgets.of(lane) if not each.covers(0)), None)
            return Refusal(f"{spent.describe()}.", batch) if spent else None
        if self._slots.get(self._group(lane.model), math.inf) < 1:
            message = f"The rate limits of {lane.model} cannot feed another task now."
            return Refusal(message, scopes.model(lane.model), is_for_calls=True)
        for budget, with_task in self._forecasts(lane, task):
            if not budget.covers(with_task.need_usd):
                message = f"{budget.describe()}, too little to finish another task."
                return Refusal(message, batch if budget.scope == "batch" else None, True)
        return None

    def take(self, lane: Lane, task: _Task) -> None:
        self._taken.update(scopes.around(lane))
        if machine := self._free_machine(lane, task):
            self._machines_in_use.append(machine)
        routine, is_free = self.outlook(lane, task)
        self._probed += self.holds_on(lane, is_free=is_free)
        if routine and self._has_room_on_trial(routine):
            self._replaying[routine.job, routine.number] += 1
        if is_free:
            return
        for budget, with_task in self._forecasts(lane, task):
            self._committed[budget] = with_task
        if (group := self._group(lane.model)) in self._slots:
            self._slots[group] -= 1

    def outlook(self, lane: Lane, task: _Task | None = None) -> Outlook:
        found = self.outlooks.of(lane.job, lane.version)
        return found._replace(is_free=False) if task and task.needs_model else found

    def closed_to_all(self) -> set[Scope]:
        """The models, or the fleet, for which `refusal` lets no task start but a probe."""
        held = (hold for hold in self._shared_holds if hold.kind not in kinds.STOP_CALLS)
        return set(map(scopes.of_row, held))

    def closed_to_calls(self) -> set[Scope]:
        """The same, except that rows which replay may start."""
        models = self._rules.models
        spent = {scopes.model(m) for m in models if self._slots.get(self._group(m), math.inf) < 1}
        held = (hold for hold in self._shared_holds if hold.kind in kinds.STOP_CALLS)
        return spent | set(map(scopes.of_row, held))

    def full_trials(self) -> set[Scope]:
        """The jobs whose queued rows wait for a replay to end."""
        return {
            scopes.job(job.project, job.key)
            for job in self.outlooks.jobs_with_routine
            if (routine := self.outlooks.of(job.key, job.version).routine)
            and not self._has_room_on_trial(routine)
        }

    def full(self) -> set[Scope]:
        """The batches, jobs, accounts and machines that have no room for another task."""
        in_use = {*queries.counts.accounts_in_use(self._tx), *machines.held_accounts(self._tx)}
        accounts = (scopes.account(*each) for each in in_use)
        return {
            *queries.counts.at_max_running(self._tx),
            *(account for account in accounts if not self._has_free_login(account)),
            *(scopes.machine(machine.host) for machine in self._machines_in_use),
        }

    def started(self, lane: Lane) -> int:
        return lane.started + self._taken[scopes.batch(lane.project, lane.batch)]

    def holds_on(self, lane: Lane, *, is_free: bool = False) -> list[HoldRow]:
        """A task that is admitted in spite of them is their probe."""
        if (around := tuple(scopes.around(lane))) not in self._holds:
            self._holds[around] = self._here(queries.holds.on(self._tx, around))
        return [h for h in self._holds[around] if not (is_free and h.kind in kinds.STOP_CALLS)]

    def _has_free_login(self, account: Scope) -> bool:
        if (state := self._account(account)).machines:
            return self._first_free(state.free_machines) is not None
        return self._taken[account] < state.room

    def _account(self, account: Scope) -> AccountState:
        if account not in self._accounts:
            self._accounts[account] = AccountState.read(self._tx, account.project, account.name)
        return self._accounts[account]

    def _free_machine(self, lane: Lane, task: _Task) -> Machine | None:
        """The one that the task would get."""
        if task.is_remote:
            return self._first_free([Machine(lane.host, lane.host, is_apart=False)])
        account = lane.account and self._account(scopes.account(lane.project, lane.account))
        return self._first_free(account.free_machines) if account else None

    def _first_free(self, these: list[Machine]) -> Machine | None:
        return next((each for each in these if machines.is_free(each, self._machines_in_use)), None)

    @cached_property
    def _machines_in_use(self) -> list[Machine]:
        return queries.machines.in_use(self._tx)

    def _has_room_on_trial(self, routine: RoutineRow) -> bool:
        if (version := (routine.job, routine.number)) not in self._replaying:
            self._replaying[version] = queries.counts.replaying(self._tx, routine)
        return self._replaying[version] < policy.trial_width(routine.passed)

    def _limits(self, lane: Lane) -> Iterator[tuple[Scope, int, int]]:
        """Each `max_running`, with how many tasks have started under it.

        The wider comes first, since refusing it passes over more tasks.
        """
        if (job := self.outlooks.job(lane.job)) and job.max_running:
            if job.key not in self._running_in_job:
                self._running_in_job[job.key] = queries.counts.of_job(self._tx, job.key)
            yield scopes.job(job.project, job.key), job.max_running, self._running_in_job[job.key]
        if lane.max_running:
            yield scopes.batch(lane.project, lane.batch), lane.max_running, lane.started

    def _here(self, found: list[HoldRow]) -> list[HoldRow]:
        here = (hold for hold in found if hold.controller in ("", self._rules.controller))
        return sorted((h for h in here if h.kind not in kinds.ONLY_EXPLAIN), key=kinds.precedence)

    @cached_property
    def _shared_holds(self) -> list[HoldRow]:
        return self._here(queries.holds.on_fleet_and_models(self._tx))

    def _forecasts(self, lane: Lane, task: _Task) -> Iterator[tuple[Budget, Forecast]]:
        """Each of the task's shared budgets, with what would be spent from it if it started."""
        for budget in self._budgets.of(lane):
            if budget not in self._committed:
                self._committed[budget] = self._forecaster.of_running(budget, lane)
            yield budget, self._committed[budget] + self._forecaster.of_queued(budget, lane, task)

    def _group(self, model: str) -> str:
        models = self._rules.models
        return models[model].rate_limit_group if model in models else model

    @cached_property
    def _slots(self) -> dict[str, float]:
        """How many more tasks each group of models can feed."""
        calling: Counter[str] = Counter()
        since = self._tx.now - LONGEST_STEP_S
        for model, count in queries.counts.calling(self._tx, since).items():
            calling[self._group(model)] += count
        # Before a group's first call only claims are held back, so that pods can start meanwhile.
        slots = {group: 0.0 for group, count in calling.items() if count >= BLIND_TASKS}
        for group, limiter in load_limiters(self._tx).items():
            slots[group] = limiter.tasks_fed(limit_settings()) - calling[group]
        return slots
