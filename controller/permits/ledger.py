"""Settles permits: the only source of the fleet's token and cost figures."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, Table, Update, bindparam, delete, select, update

from controller.budgets.enforcement import day_of
from controller.permits.account_outage import AccountOutage, load_outage, save_outage
from controller.permits.queueing import LEAST_MAX_TOKENS
from controller.rate_limits.limiter import Load
from controller.rate_limits.shared_state import load_limiters, save_limiters
from controller.store.schema import PermitState, batches, histories, permits, spending, tasks
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec
from deskfleet.schema.pod_protocol import Call
from deskfleet.schema.result import TOKEN_KINDS

_DOLLARS = ("cost_usd", "unconfirmed_usd")
_TASK_SUMS = (*_DOLLARS, *(f"{kind}_tokens" for kind in TOKEN_KINDS))
_DETAIL_CHARS = 300


def _adding(table: Table, columns: Sequence[str]) -> Update:
    sums = {name: table.c[name] + bindparam(f"more_{name}") for name in columns}
    return update(table).where(table.c.key == bindparam("row")).values(sums)


_ADD_TO_TASK = _adding(tasks, _TASK_SUMS)
_ADD_TO_BATCH = _adding(batches, _DOLLARS)
_THESE = permits.c.attempt.in_(bindparam("attempts", expanding=True))
_PERMITS = select(permits).where(_THESE)
_SETTLE = update(permits).where(_THESE).values(state=PermitState.SETTLED.value)
_REMOVE = delete(permits).where(permits.c.attempt == bindparam("ended")).returning(permits)
_CALL_USD = select(histories.c.call_usd).where(histories.c.batch == bindparam("batch"))
_COST = select(spending.c.cost_usd).where(
    spending.c.day == bindparam("day"), spending.c.project == bindparam("project")
)


def settle_calls(
    tx: Transaction, models: Mapping[str, ModelSpec], calls: Sequence[tuple[Row[Any], Call]]
) -> None:
    """Record how calls ended, each with its lease. One without an open permit is a repeat."""
    if not calls:
        return
    rows = tx.all(_PERMITS, {"attempts": [lease.attempt for lease, _ in calls]})
    still_open = {(row.attempt, row.number): row for row in rows if row.state == PermitState.OPEN}
    settled = [
        (lease, call, permit)
        for lease, call in calls
        if (permit := still_open.pop((lease.attempt, call.permit), None))
    ]
    if not settled:
        return
    limiters = load_limiters(tx, (permit.rate_group for _, _, permit in settled))
    outage = known_outage = load_outage(tx)
    charges = _Charges(tx)
    for lease, call, permit in settled:
        charges.add_call(lease, call, permit, models.get(lease.model))
        estimate = Load(1, permit.input_estimate, permit.output_estimate)
        limiters[permit.rate_group].settle(
            call, estimate, permit.uncached_tokens, permit.granted_at
        )
        if call.account_problem is not None:
            detail = call.message[:_DETAIL_CHARS]
            outage = AccountOutage(
                call.account_problem.value, detail, since=tx.now, tried_at=tx.now
            )
        elif outage and call.error is None and call.confirmed and permit.granted_at > outage.since:
            outage = None
    charges.store()
    tx.run(_SETTLE, {"attempts": [lease.attempt for lease, _, _ in settled]})
    save_limiters(tx, limiters)
    if outage != known_outage:
        save_outage(tx, outage)


def abandon_permits(tx: Transaction, lease: Row[Any]) -> None:
    """An attempt has ended. A call that it never reported may have cost all that was reserved."""
    permit = tx.first(_REMOVE, {"ended": lease.attempt})
    if permit is None:
        return
    if permit.state == PermitState.OPEN:
        write_off(tx, lease, permit)
    if permit.granted_at is not None:
        limiters = load_limiters(tx, [permit.rate_group])
        limiters[permit.rate_group].note_last_step(tx.now - permit.granted_at)
        save_limiters(tx, limiters)
    call_usd = permit.prompt_usd + permit.token_usd * min(permit.max_tokens, LEAST_MAX_TOKENS)
    if call_usd > (tx.run(_CALL_USD, {"batch": lease.batch}).scalar() or 0):
        tx.upsert(histories, [{"batch": lease.batch, "call_usd": call_usd}], replace=("call_usd",))


def write_off(tx: Transaction, lease: Row[Any], permit: Row[Any]) -> None:
    """Turn an open permit's reservation into unconfirmed spending."""
    charges = _Charges(tx)
    charges.add(lease, unconfirmed_usd=_reserved_usd(permit))
    charges.store()


def add_unconfirmed(tx: Transaction, project: str, task: Row[Any], usd: float) -> None:
    """For spending that no permit tells of."""
    charges = _Charges(tx)
    charges.add_to(project, task.batch, task.key, unconfirmed_usd=usd)
    charges.store()


def cost_today(tx: Transaction, project: str) -> float:
    return tx.run(_COST, {"day": day_of(tx.now), "project": project}).scalar() or 0.0


def _reserved_usd(permit: Row[Any]) -> float:
    return float(permit.prompt_usd + permit.token_usd * permit.max_tokens)


class _Charges:
    """Gathers many calls' tokens and dollars, to store them with one statement a table."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._tasks: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._batches: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._projects: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add_call(
        self, lease: Row[Any], call: Call, permit: Row[Any], model: ModelSpec | None
    ) -> None:
        tx = self._tx
        tx.count("model_requests", model=lease.model)
        if call.error is not None:
            source, _, kind = call.error.partition(".")
            tx.count("errors", source=source, kind=kind)
        for kind in TOKEN_KINDS:
            count = getattr(call.tokens, kind)
            tx.count("tokens", count, model=lease.model, kind=kind)
            self._tasks[lease.task][f"{kind}_tokens"] += count

        cost = 0.0 if model is None else model.cost(call.tokens)
        labels = {f"label_{name}": value for name, value in lease.labels.items()}
        tx.count("cost_usd", cost, model=lease.model, project=lease.project, **labels)
        tx.chart(lease.project, cost_usd=cost)
        if model is None or not (call.confirmed or call.tokens.prompt):
            unconfirmed = _reserved_usd(permit) - cost
        elif not call.confirmed:
            # The stream said what the prompt cost before it was cut. Only the output is unknown.
            unconfirmed = permit.token_usd * (permit.max_tokens - call.tokens.output)
        else:
            unconfirmed = 0.0
        self.add(lease, cost_usd=cost, unconfirmed_usd=max(0.0, unconfirmed))

    def add(self, lease: Row[Any], **dollars: float) -> None:
        self.add_to(lease.project, lease.batch, lease.task, **dollars)

    def add_to(self, project: str, batch: int, task: int, **dollars: float) -> None:
        self._tx.count("unconfirmed_usd", dollars["unconfirmed_usd"], project=project)
        self._tasks[task].update(dollars)
        self._batches[batch].update(dollars)
        self._projects[project].update(dollars)

    def store(self) -> None:
        for statement, sums_by_key, names in (
            (_ADD_TO_TASK, self._tasks, _TASK_SUMS),
            (_ADD_TO_BATCH, self._batches, _DOLLARS),
        ):
            rows = [
                {"row": key} | {f"more_{name}": sums[name] for name in names}
                for key, sums in sums_by_key.items()
            ]
            self._tx.run_many(statement, rows)
        days = [
            {"day": day_of(self._tx.now), "project": project} | {n: sums[n] for n in _DOLLARS}
            for project, sums in self._projects.items()
        ]
        self._tx.upsert(spending, days, add=_DOLLARS)
