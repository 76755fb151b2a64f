"""One round of granting: all of a controller's waiting requests, in one transaction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, bindparam, select, text

from controller.permits.account import load_outage, save_outage
from controller.permits.ledger import write_off
from controller.permits.line import Ask, Grant, Purse, decide
from controller.permits.paces import load_paces, save_paces
from controller.permits.purses import BUDGET_COLUMNS, Purses
from controller.permits.settings import limit_settings
from controller.permits.tables import PermitState, permits
from controller.store.tables import batches, leases, tasks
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
class Round:
    """By attempt. A request with no answer is still waiting."""

    answers: dict[int, PermitAnswer] = field(default_factory=dict)
    lost: set[int] = field(default_factory=set)
    """Attempts that have no lease."""
    next_s: float = math.inf
    message: str = ""
    """Why everyone waits, if the account is the cause."""


def grant_round(
    tx: Transaction, models: Mapping[str, ModelSpec], requests: Mapping[int, PermitRequest]
) -> Round:
    waiting = {row.attempt for row in tx.all(_WAITING, {"since": tx.now - _GONE_AFTER_S})}
    rows = tx.all(_ASKERS, {"attempts": list(waiting | requests.keys())})
    result = Round(lost=requests.keys() - {row.attempt for row in rows})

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

    purses = Purses(tx)
    asks = [_ask_again(row, purses, is_here=row.attempt in requests) for row in in_line]
    new_asks = [
        _ask(row, requests[row.attempt], models[row.model], purses, tx.now) for row in newcomers
    ]
    asks += new_asks
    purses.add_reservations()
    paces = load_paces(tx, (ask.group for ask in asks))
    for row, ask in zip(newcomers, new_asks, strict=True):
        paces[ask.group].note_step(tx.now - (row.granted_at or row.started_at))

    outage = load_outage(tx)
    most = math.inf if outage is None else int(outage.may_probe(tx.now))
    decisions = decide(asks, paces, limit_settings(), most)
    if outage is not None:
        result.message = outage.hold(tx.now).message
        if decisions.grants:
            save_outage(tx, outage.tried(tx.now))

    changed = {row.attempt for row in newcomers} | decisions.grants.keys()
    changed |= {row.attempt for row in in_line if row.seen_at < tx.now - _TOUCH_EVERY_S}
    stored = [
        _permit(ask, requests[ask.attempt].index, decisions.grants.get(ask.attempt), tx.now)
        for ask in asks
        if ask.is_here and ask.attempt in changed
    ]
    tx.upsert(permits, stored, replace=_CHANGING)
    save_paces(tx, paces)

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


def _ask(
    row: Row[Any], request: PermitRequest, model: ModelSpec, purses: Purses, now: float
) -> Ask:
    prompt_usd = model.worst_cost(request.prompt_tokens, 0)
    output_usd = model.worst_cost(request.prompt_tokens, request.max_tokens) - prompt_usd
    return Ask(
        row.attempt,
        model.rate_limit_group,
        row.priority,
        now,
        request.uncached_tokens,
        request.max_tokens,
        prompt_usd,
        output_usd / max(1, request.max_tokens),
        _purses_of(row, purses),
    )


def _ask_again(row: Row[Any], purses: Purses, *, is_here: bool) -> Ask:
    return Ask(
        row.attempt,
        row.rate_group,
        row.priority,
        row.asked_at,
        row.uncached_tokens,
        row.max_tokens,
        row.prompt_usd,
        row.token_usd,
        _purses_of(row, purses),
        is_here,
    )


def _purses_of(row: Row[Any], purses: Purses) -> list[Purse]:
    if row.task_limit_usd is None:
        return purses.of(row)
    return [Purse("task", row.task_limit_usd, row.task_spent_usd), *purses.of(row)]


def _permit(ask: Ask, index: int, grant: Grant | None, now: float) -> dict[str, Any]:
    return {
        "attempt": ask.attempt,
        "number": index,
        "state": (PermitState.OPEN if grant else PermitState.WAITING).value,
        "rate_group": ask.group,
        "asked_at": ask.asked_at,
        "seen_at": now,
        "granted_at": now if grant else None,
        "max_tokens": grant.max_tokens if grant else ask.max_tokens,
        "uncached_tokens": ask.uncached_tokens,
        "prompt_usd": ask.prompt_usd,
        "token_usd": ask.token_usd,
        "input_estimate": grant.load.input_tokens if grant else 0.0,
        "output_estimate": grant.load.output_tokens if grant else 0.0,
    }


def _as_stored(row: Row[Any]) -> dict[str, Any]:
    return {column.name: getattr(row, column.name) for column in permits.c}
