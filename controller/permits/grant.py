"""One round of granting: all of a controller's waiting requests, in one transaction."""

import math
from dataclasses import dataclass, field, replace

from controller.budgets.enforcement import Budget, SharedBudgets
from controller.config.settings import limit_settings
from controller.config.task_resources import Models
from controller.permits import ledger
from controller.permits.account_outage import OUTAGE
from controller.permits.queueing import Grant, Waiter, decide
from controller.rate_limits.shared_state import load_limiters, save_limiters
from controller.store import queries
from controller.store.queries.permits import Requester
from controller.store.schema import PermitRow, PermitState
from controller.store.transaction import Transaction
from deskfleet.schema.models import ModelSpec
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


def grant_round(tx: Transaction, models: Models, requests: dict[int, PermitRequest]) -> RoundResult:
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
    if unreported := [(who, p) for who, p in newcomers if p and p.state == PermitState.OPEN]:
        for who, permit in unreported:
            ledger.write_off(tx, who, permit)
        queries.permits.settle(tx, [who.attempt for who, _ in unreported])
        return grant_round(tx, models, requests)

    new = [(w, _waiting(w, requests[w.attempt], models[w.model], tx.now)) for w, _ in newcomers]
    budgets = SharedBudgets(tx)
    waiters = [_waiter(who, last, budgets, who.attempt in requests) for who, last in queued + new]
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

    changed = {who.attempt: permit for who, permit in new}
    for who, permit in queued + new:
        if grant := decisions.grants.get(who.attempt):
            changed[who.attempt] = _opened(tx, permit, grant)
        elif who.attempt in requests and permit.seen_at < tx.now - _TOUCH_EVERY_S:
            changed[who.attempt] = replace(permit, seen_at=tx.now)
    queries.permits.put(tx, list(changed.values()))
    save_limiters(tx, limiters)

    for attempt, grant in decisions.grants.items():
        result.answers[attempt] = PermitAnswer(verdict="granted", max_tokens=grant.max_tokens)
    for attempt, message in decisions.refusals.items():
        result.answers[attempt] = PermitAnswer(verdict="over_budget", message=message)
    result.next_s = decisions.next_s
    return result


def _answer_at_once(
    who: Requester, last: PermitRow | None, request: PermitRequest, models: Models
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


def _waiting(who: Requester, request: PermitRequest, model: ModelSpec, now: float) -> PermitRow:
    prompt_usd = model.worst_cost(request.prompt_tokens, 0)
    output_usd = model.worst_cost(request.prompt_tokens, request.max_tokens) - prompt_usd
    return PermitRow(
        who.attempt,
        request.index,
        PermitState.WAITING,
        model.rate_limit_group,
        asked_at=now,
        seen_at=now,
        max_tokens=request.max_tokens,
        uncached_tokens=request.uncached_tokens,
        prompt_usd=prompt_usd,
        token_usd=output_usd / max(1, request.max_tokens),
    )


def _opened(tx: Transaction, permit: PermitRow, grant: Grant) -> PermitRow:
    return replace(
        permit,
        state=PermitState.OPEN,
        seen_at=tx.now,
        granted_at=tx.now,
        max_tokens=grant.max_tokens,
        input_estimate=grant.load.input_tokens,
        output_estimate=grant.load.output_tokens,
    )


def _waiter(who: Requester, permit: PermitRow, shared: SharedBudgets, is_here: bool) -> Waiter:
    budgets = shared.of(who)
    if who.task_limit_usd is not None:
        budgets = [Budget("task", who.task_limit_usd, who.task_spent_usd), *budgets]
    group, asked_at = permit.rate_group, permit.asked_at
    size = (permit.uncached_tokens, permit.max_tokens, permit.prompt_usd, permit.token_usd)
    return Waiter(who.attempt, group, who.priority, asked_at, *size, budgets, is_here)
