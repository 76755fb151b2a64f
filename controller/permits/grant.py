"""One round of granting: all of a controller's waiting requests, in one transaction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from controller.budgets.enforcement import Budget, SharedBudgets
from controller.config.settings import limit_settings
from controller.permits import ledger
from controller.permits.account_outage import OUTAGE
from controller.permits.queueing import Grant, Waiter, decide
from controller.rate_limits.shared_state import load_limiters, save_limiters
from controller.store import queries
from controller.store.queries.permits import Requester
from controller.store.schema import PermitRow, PermitState
from controller.store.transaction import Transaction
from deskfleet.models import ModelSpec
from deskfleet.schema.pod_protocol import PermitAnswer, PermitRequest

# A waiting pod's row is touched this often. If that stops, others no longer leave room for it.
_TOUCH_EVERY_S = 2.0
_GONE_AFTER_S = 5.0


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
    waiting = queries.permits.waiting_attempts(tx, seen_since=tx.now - _GONE_AFTER_S)
    found = queries.permits.requesters(tx, waiting | requests.keys())
    result = RoundResult(lost=requests.keys() - {who.attempt for who, _ in found})

    queued, newcomers = [], []
    for who, last in found:
        request = requests.get(who.attempt)
        is_waiting = last is not None and last.state == PermitState.WAITING
        if last and (request is None or (request.index == last.index and is_waiting)):
            queued.append((who, last))
        elif answer := _answer_at_once(who, last, requests[who.attempt], models):
            result.answers[who.attempt] = answer
        else:
            newcomers.append((who, last))

    # The pod has moved on without saying how its last call ended.
    if unreported := [
        (w, last) for w, last in newcomers if last and last.state == PermitState.OPEN
    ]:
        for who, permit in unreported:
            ledger.write_off(tx, who, permit)
        queries.permits.settle(tx, [who.attempt for who, _ in unreported])
        return grant_round(tx, models, requests)

    budgets = SharedBudgets(tx)
    waiters = [_known_waiter(who, last, budgets, who.attempt in requests) for who, last in queued]
    waiters += [
        _new_waiter(who, requests[who.attempt], models[who.model], budgets, tx.now)
        for who, _ in newcomers
    ]
    budgets.add_reservations()
    limiters = load_limiters(tx, (waiter.group for waiter in waiters))
    for who, last in newcomers:
        began_at = (last.granted_at if last else None) or who.started_at
        limiters[models[who.model].rate_limit_group].note_step(tx.now - began_at)

    outage = OUTAGE.get(tx)
    most = math.inf if outage is None else int(outage.may_probe(tx.now))
    decisions = decide(waiters, limiters, limit_settings(), most)
    if outage is not None:
        result.message = outage.hold(tx.now).message
        if decisions.grants:
            OUTAGE.put(tx, replace(outage, tried_at=tx.now))

    changed = {who.attempt for who, _ in newcomers} | decisions.grants.keys()
    changed |= {who.attempt for who, last in queued if last.seen_at < tx.now - _TOUCH_EVERY_S}
    stored = [
        _permit(each, requests[each.attempt].index, decisions.grants.get(each.attempt), tx.now)
        for each in waiters
        if each.is_here and each.attempt in changed
    ]
    queries.permits.put(tx, stored)
    save_limiters(tx, limiters)

    for attempt, grant in decisions.grants.items():
        result.answers[attempt] = PermitAnswer(verdict="granted", max_tokens=grant.max_tokens)
    for attempt, message in decisions.refusals.items():
        result.answers[attempt] = PermitAnswer(verdict="over_budget", message=message)
    result.next_s = decisions.next_s
    return result


def _answer_at_once(
    who: Requester, last: PermitRow | None, request: PermitRequest, models: Mapping[str, ModelSpec]
) -> PermitAnswer | None:
    if last and request.index == last.index:
        return PermitAnswer(verdict="granted", max_tokens=last.max_tokens)
    if last and request.index < last.index:
        # A late copy of an old request, which nobody is listening to.
        return PermitAnswer(verdict="wait")
    if who.model not in models:
        message = f"The model {who.model} is no longer in the table of models, so it has no price."
        return PermitAnswer(verdict="over_budget", message=message)
    return None


def _new_waiter(
    who: Requester, request: PermitRequest, model: ModelSpec, budgets: SharedBudgets, now: float
) -> Waiter:
    prompt_usd = model.worst_cost(request.prompt_tokens, 0)
    output_usd = model.worst_cost(request.prompt_tokens, request.max_tokens) - prompt_usd
    return Waiter(
        who.attempt,
        model.rate_limit_group,
        who.priority,
        now,
        request.uncached_tokens,
        request.max_tokens,
        prompt_usd,
        output_usd / max(1, request.max_tokens),
        _budgets_of(who, budgets),
    )


def _known_waiter(who: Requester, last: PermitRow, budgets: SharedBudgets, is_here: bool) -> Waiter:
    return Waiter(
        who.attempt,
        last.rate_group,
        who.priority,
        last.asked_at,
        last.uncached_tokens,
        last.max_tokens,
        last.prompt_usd,
        last.token_usd,
        _budgets_of(who, budgets),
        is_here,
    )


def _budgets_of(who: Requester, budgets: SharedBudgets) -> list[Budget]:
    if who.task_limit_usd is None:
        return budgets.of(who)
    return [Budget("task", who.task_limit_usd, who.task_spent_usd), *budgets.of(who)]


def _permit(waiter: Waiter, index: int, grant: Grant | None, now: float) -> PermitRow:
    return PermitRow(
        attempt=waiter.attempt,
        index=index,
        state=PermitState.OPEN if grant else PermitState.WAITING,
        rate_group=waiter.group,
        asked_at=waiter.asked_at,
        seen_at=now,
        granted_at=now if grant else None,
        max_tokens=grant.max_tokens if grant else waiter.max_tokens,
        uncached_tokens=waiter.uncached_tokens,
        prompt_usd=waiter.prompt_usd,
        token_usd=waiter.token_usd,
        input_estimate=grant.load.input_tokens if grant else 0.0,
        output_estimate=grant.load.output_tokens if grant else 0.0,
    )
