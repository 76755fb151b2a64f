"""Permits, the state of the rate limiters, and the dollars that are reserved and spent."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields

from sqlalchemy import bindparam, delete, select, update

from controller.store import schema
from controller.store.queries import histories, holds
from controller.store.queries.backlog import BUDGET_COLUMNS, BatchBudgets
from controller.store.records import among, remembered, select_for
from controller.store.schema import PermitRow, PermitState, batches, leases, permits, tasks
from controller.store.transaction import Transaction
from deskfleet.schema.result import TOKEN_KINDS

Sums = Mapping[str, float]
"""What to add to each column."""


class Requester(BatchBudgets):
    """A running attempt, with every budget that it spends from."""

    attempt: int
    task: int
    model: str
    priority: int
    started_at: float
    acted: bool
    questions: int
    task_limit_usd: float | None
    task_spent_usd: float


_DOLLARS = ("cost_usd", "unconfirmed_usd")
_TASK_SUMS = (*_DOLLARS, *(f"{kind}_tokens" for kind in TOKEN_KINDS))
_CHANGING = tuple(column.key for column in permits.c if not column.primary_key)
_THESE = among(permits.c.attempt, "attempts")
_OF_ATTEMPTS = remembered(select(permits).where(_THESE))
_SETTLE = update(permits).where(_THESE).values(state=PermitState.SETTLED)
_REMOVE = delete(permits).where(permits.c.attempt == bindparam("this")).returning(permits)
_WAITING = remembered(
    select(permits.c.attempt).where(
        schema.PERMIT_IS_WAITING, permits.c.seen_at > bindparam("since")
    )
)
_REQUESTERS = (
    select_for(
        Requester,
        leases,
        task_limit_usd=tasks.c.max_cost_usd,
        task_spent_usd=tasks.c.cost_usd + tasks.c.unconfirmed_usd,
        **BUDGET_COLUMNS,
    )
    .add_columns(permits)
    .join_from(leases, tasks, tasks.c.key == leases.c.task)
    .join(batches, batches.c.key == leases.c.batch)
    .outerjoin(permits, permits.c.attempt == leases.c.attempt)
    .where(among(leases.c.attempt, "attempts"))
)
_RESERVED = remembered(select(*schema.reservations.c["batch", "project", "usd"]), leases, permits)
_SPENDING = remembered(select(schema.spending).where(schema.spending.c.day == bindparam("day")))
_LIMITERS = remembered(select(schema.rate_limiters).order_by(schema.rate_limiters.c.rate_group))


def read_ahead_to_settle(tx: Transaction, attempts: Collection[int]) -> None:
    tx.read_ahead(_OF_ATTEMPTS, {"attempts": tuple(attempts)})
    tx.read_ahead(_LIMITERS)
    holds.read_ahead_on_fleet_and_models(tx)
    histories.read_ahead_of_models(tx)


def of_attempts(tx: Transaction, attempts: Collection[int]) -> list[PermitRow]:
    return tx.all(PermitRow, _OF_ATTEMPTS, {"attempts": tuple(attempts)})


def requesters(
    tx: Transaction, keys: Collection[int], waiting_since: float
) -> list[tuple[Requester, PermitRow | None]]:
    """Those of the attempts that have a lease, and all that wait, each with its latest permit."""
    # All else that a round reads, in the same round trip.
    waiting = tx.read_ahead(_WAITING, {"since": waiting_since})
    tx.read_ahead(_LIMITERS)
    tx.read_ahead(_RESERVED)
    holds.read_ahead_on_fleet_and_models(tx)
    rows = [*tx.tuples(_REQUESTERS, {"attempts": list(keys)})]
    if others := [attempt for (attempt,) in waiting() if attempt not in keys]:
        rows += tx.tuples(_REQUESTERS, {"attempts": others})
    split = len(fields(Requester))
    found = [
        (Requester(*row[:split]), None if row[split] is None else PermitRow(*row[split:]))
        for row in rows
    ]
    return sorted(found, key=lambda pair: pair[0].attempt)


def put(tx: Transaction, changed: Sequence[PermitRow]) -> None:
    tx.upsert(permits, [*map(vars, changed)], replace=_CHANGING)


def settle(tx: Transaction, attempts: list[int]) -> None:
    tx.run(_SETTLE, {"attempts": attempts})


def remove(tx: Transaction, attempt: int) -> PermitRow | None:
    return tx.first(PermitRow, _REMOVE, {"this": attempt})


def limiter_states(tx: Transaction) -> dict[str, str]:
    """As JSON, by group of models."""
    return tx.mapping(_LIMITERS)


def put_limiter_states(tx: Transaction, states: Mapping[str, str]) -> None:
    rows = [{"rate_group": group, "state": state} for group, state in states.items()]
    tx.upsert(schema.rate_limiters, rows, replace=("state",))


def reserved(tx: Transaction) -> Sequence[tuple[int, str, float]]:
    """Each batch that has open permits, its project, and the most that they can cost."""
    return tx.tuples(_RESERVED)


def spending_today(tx: Transaction) -> dict[str, schema.SpendingRow]:
    """By project."""
    return {row.project: row for row in tx.all(schema.SpendingRow, _SPENDING, {"day": _today(tx)})}


def charge(
    tx: Transaction,
    by_task: Mapping[int, Sums],
    by_batch: Mapping[int, Sums],
    by_project: Mapping[str, Sums],
) -> None:
    """Adds tokens and dollars, with one statement a table."""
    tx.update(tasks, _additions(by_task, _TASK_SUMS), add=True)
    tx.update(batches, _additions(by_batch, _DOLLARS), add=True)
    days = [
        {"day": _today(tx), "project": project} | {name: sums.get(name, 0) for name in _DOLLARS}
        for project, sums in by_project.items()
    ]
    tx.upsert(schema.spending, days, add=_DOLLARS)


def _additions(by_key: Mapping[int, Sums], names: Sequence[str]) -> list[Sums]:
    return [{"key": key} | {name: by_key[key].get(name, 0) for name in names} for key in by_key]


def day_end(tx: Transaction) -> float:
    """On the fleet's clock."""
    return (_today(tx) + 1) * 86_400 - tx.clock.behind_s


def _today(tx: Transaction) -> int:
    return int(tx.wall // 86_400)
