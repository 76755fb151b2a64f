"""One round of granting: all of a controller's waiting requests, in one transaction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, bindparam, select, text

from controller.budgets.enforcement import BUDGET_COLUMNS, SharedBudgets
from controller.config.settings import limit_settings
from controller.permits.account_outage import load_outage, save_outage
from controller.permits.ledger import write_off
from controller.permits.queueing import Budget, Grant, Waiter, decide
from controller.rate_limits.shared_state import load_limiters, save_limiters
from controller.store.schema import PermitState, batches, leases, permits, tasks
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec
from deskfleet.schema.pod_protocol import PermitAnswer, PermitRequest

# A waiting pod's row is touched this often. If that stops, others no longer leave room for it.
_TOUCH_EVERY_S = 2.0
_GONE_AFTER_S = 5.0

_CHANGING = tuple(column.name for column in permits.c if not column.primary_key)
_WAITING = select(permits.c.attempt).where(
    text("state = 'waiting'"), permits.c.seen_at > bindparam("since")
)
_ASKERS = (
    select(
        leases.c.attempt,
        leases.c.task,
        leases.c.model,
        leases.c.priority,
        leases.c.started_at,
        tasks.c.max_cost_usd.label("task_limit_usd"),
        (tasks.c.cost_usd + tasks.c.unconfirmed_usd).label("task_spent_usd"),
        *BUDGET_COLUMNS,
        *(permits.c[name] for name in _CHANGING),
    )
    .join_from(leases, tasks, tasks.c.key == leases.c.task)
    .join(batches, batches.c.key == leases.c.batch)
    .outerjoin(permits, permits.c.attempt == leases.c.attempt)
    .where(leases.c.attempt.in_(bindparam("attempts", expanding=True)))
)


@dataclass
class RoundResult:
    """By attempt. A request with no answer is still waiting."""

    answers: dict[int, PermitAnswer] = field(default_factory=dict)
    lost: set[int] = field(default_factory=set)
    """Attempts that have no lease."""
    next_s: float = math.inf
    message: str = ""
    """Why everyone waits, if the account is the cause."""


def grant_round(
    tx: Transaction, models: Mapping[str, ModelSpec], requests: Mapping[int, PermitRequest]
) -> RoundResult:
    waiting = {row.attempt for row in tx.all(_WAITING, {"since": tx.now - _GONE_AFTER_S})}
    rows = tx.all(_ASKERS, {"attempts": list(waiting | requests.keys())})
    result = RoundResult(lost=requests.keys() - {row.attempt for row in rows})

    in_line, newcomers = [], []
    for row in rows:
        request = requests.get(row.attempt)
        if request is None or (request.index == row.number and row.state == PermitState.WAITING):
            in_line.append(row)
        elif answer := _answer_at_once(row, request, models):
            result.answers[row.attempt] = answer
        else:
            newcomers.append(row)

    # The pod has moved on without saying how its last call ended.
    unreported = [row for row in newcomers if row.state == PermitState.OPEN]
    if unreported:
        for row in unreported:
            write_off(tx, row, row)
        settled = [_as_stored(row) | {"state": PermitState.SETTLED.value} for row in unreported]
        tx.upsert(permits, settled, replace=("state",))
        return grant_round(tx, models, requests)

    budgets = SharedBudgets(tx)
    waiters = [_known_waiter(row, budgets, is_here=row.attempt in requests) for row in in_line]
    new_waiters = [
        _new_waiter(row, requests[row.attempt], models[row.model], budgets, tx.now)
        for row in newcomers
    ]
    waiters += new_waiters
    budgets.add_reservations()
    limiters = load_limiters(tx, (waiter.group for waiter in waiters))
    for row, waiter in zip(newcomers, new_waiters, strict=True):
        limiters[waiter.group].note_step(tx.now - (row.granted_at or row.started_at))

    outage = load_outage(tx)
    most = math.inf if outage is None else int(outage.may_probe(tx.now))
    decisions = decide(waiters, limiters, limit_settings(), most)
    if outage is not None:
        result.message = outage.hold(tx.now).message
        if decisions.grants:
            save_outage(tx, outage.tried(tx.now))

    changed = {row.attempt for row in newcomers} | decisions.grants.keys()
    changed |= {row.attempt for row in in_line if row.seen_at < tx.now - _TOUCH_EVERY_S}
    stored = [
        _permit(
            waiter, requests[waiter.attempt].index, decisions.grants.get(waiter.attempt), tx.now
        )
        for waiter in waiters
        if waiter.is_here and waiter.attempt in changed
    ]
    tx.upsert(permits, stored, replace=_CHANGING)
    save_limiters(tx, limiters)

    for attempt, grant in decisions.grants.items():
        result.answers[attempt] = PermitAnswer(verdict="granted", max_tokens=grant.max_tokens)
    for attempt, message in decisions.refusals.items():
        result.answers[attempt] = PermitAnswer(verdict="over_budget", message=message)
    result.next_s = decisions.next_s
    return result


def _answer_at_once(
    row: Row[Any], request: PermitRequest, models: Mapping[str, ModelSpec]
) -> PermitAnswer | None:
    if request.index == row.number:
        return PermitAnswer(verdict="granted", max_tokens=row.max_tokens)
    if row.number is not None and request.index < row.number:
        # A late copy of an old request, which nobody is listening to.
        return PermitAnswer(verdict="wait")
    if row.model not in models:
        message = f"The model {row.model} is no longer in the table of models, so it has no price."
        return PermitAnswer(verdict="over_budget", message=message)
    return None


def _new_waiter(
    row: Row[Any], request: PermitRequest, model: ModelSpec, budgets: SharedBudgets, now: float
) -> Waiter:
    prompt_usd = model.worst_cost(request.prompt_tokens, 0)
    output_usd = model.worst_cost(request.prompt_tokens, request.max_tokens) - prompt_usd
    return Waiter(
        row.attempt,
        model.rate_limit_group,
        row.priority,
        now,
        request.uncached_tokens,
        request.max_tokens,
        prompt_usd,
        output_usd / max(1, request.max_tokens),
        _budgets_of(row, budgets),
    )


def _known_waiter(row: Row[Any], budgets: SharedBudgets, *, is_here: bool) -> Waiter:
    return Waiter(
        row.attempt,
        row.rate_group,
        row.priority,
        row.asked_at,
        row.uncached_tokens,
        row.max_tokens,
        row.prompt_usd,
        row.token_usd,
        _budgets_of(row, budgets),
        is_here,
    )


def _budgets_of(row: Row[Any], budgets: SharedBudgets) -> list[Budget]:
    if row.task_limit_usd is None:
        return budgets.of(row)
    return [Budget("task", row.task_limit_usd, row.task_spent_usd), *budgets.of(row)]


def _permit(waiter: Waiter, index: int, grant: Grant | None, now: float) -> dict[str, Any]:
    return {
        "attempt": waiter.attempt,
        "number": index,
        "state": (PermitState.OPEN if grant else PermitState.WAITING).value,
        "rate_group": waiter.group,
        "asked_at": waiter.asked_at,
        "seen_at": now,
        "granted_at": now if grant else None,
        "max_tokens": grant.max_tokens if grant else waiter.max_tokens,
        "uncached_tokens": waiter.uncached_tokens,
        "prompt_usd": waiter.prompt_usd,
        "token_usd": waiter.token_usd,
        "input_estimate": grant.load.input_tokens if grant else 0.0,
        "output_estimate": grant.load.output_tokens if grant else 0.0,
    }


def _as_stored(row: Row[Any]) -> dict[str, Any]:
    return {column.name: getattr(row, column.name) for column in permits.c}
