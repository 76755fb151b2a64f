"""One round of granting: all of a controller's waiting requests, in one transaction."""

import math
from dataclasses import dataclass, field, replace

from controller.budgets.enforcement import Budget, CallPrice, SharedBudgets, refuse_call
from controller.config.settings import limit_settings
from controller.config.task_resources import Models
from controller.holds import kinds
from controller.permits import held_calls, ledger
from controller.permits.queueing import Grant, Waiter, decide
from controller.rate_limits.limiter import Counting
from controller.rate_limits.shared_state import load_limiters, save_limiters
from controller.store import queries
from controller.store.queries.permits import Requester
from controller.store.schema import HoldRow, PermitRow, PermitState
from controller.store.transaction import Transaction
from deskfleet.schema.models import ModelSpec
from deskfleet.schema.pod_protocol import PermitAnswer, PermitRequest

# A waiting pod's row is touched this often. If that stops, others no longer leave room for it.
_TOUCH_EVERY_S = 2.0
_GONE_AFTER_S = 5.0
# Another controller may have it, or this one after a restart.
_UNKNOWN_MODEL = "The model {} is not in this controller's table of models, so it has no price."


@dataclass
class RoundResult:
    """By attempt. A request with no answer is still waiting."""

    answers: dict[int, PermitAnswer] = field(default_factory=dict)
    lost: set[int] = field(default_factory=set)
    """Attempts that have no lease."""
    next_s: float = math.inf
    messages: dict[int, str] = field(default_factory=dict)
    """Why each waits, if a hold is the cause."""


def grant_round(tx: Transaction, models: Models, requests: dict[int, PermitRequest]) -> RoundResult:
    found = queries.permits.requesters(tx, requests, waiting_since=tx.now - _GONE_AFTER_S)
    result = RoundResult(lost=requests.keys() - {who.attempt for who, _ in found})

    queued, newcomers = [], []
    for who, last in found:
        request = requests.get(who.attempt)
        is_waiting = last is not None and last.state == PermitState.WAITING
        if last and (request is None or (request.index == last.index and is_waiting)):
            queued.append((who, last))
        elif answer := _answer_at_once(who, last, requests[who.attempt], models):
            result.answers[who.attempt] = answer
        elif who.model not in models:
            result.messages[who.attempt] = _UNKNOWN_MODEL.format(who.model)
        else:
            newcomers.append((who, last))

    # The pod has moved on without saying how its last call ended.
    if unreported := [(who, p) for who, p in newcomers if p and p.state == PermitState.OPEN]:
        for who, permit in unreported:
            ledger.write_off(tx, who, permit)
        queries.permits.settle(tx, [who.attempt for who, _ in unreported])
        return grant_round(tx, models, requests)

    new = [
        (who, _waiting(who, last, requests[who.attempt], models[who.model], tx.now))
        for who, last in newcomers
    ]
    everyone = queued + new
    held = held_calls.sort_out(everyone, queries.holds.on_fleet_and_models(tx), tx.now)
    budgets = SharedBudgets(tx)
    waiters = [
        _waiter(who, permit, budgets, who.attempt in requests)
        for who, permit in everyone
        if who.attempt not in held.given_back and who.attempt not in held.waiting
    ]
    budgets.add_reservations()
    limiters = load_limiters(tx, (permit.rate_group for _, permit in everyone))
    for who, last in newcomers:
        began_at = (last.granted_at if last else None) or who.started_at
        model = models[who.model]
        limiter = limiters[model.rate_limit_group]
        limiter.counting = Counting(model.output_weight, model.reserves_max_tokens)
        limiter.note_step(tx.now - began_at)
    decisions = decide(waiters, limiters, limit_settings())

    changed = {who.attempt: permit for who, permit in new}
    for who, permit in everyone:
        if (request := requests.get(who.attempt)) is None:
            continue
        if grant := decisions.grants.get(who.attempt):
            changed[who.attempt] = _opened(tx, permit, grant)
            _note_probe(tx, held.probes.get(who.attempt, []))
            result.answers[who.attempt] = PermitAnswer(
                verdict="granted",
                max_tokens=grant.max_tokens,
                others_succeeded=request.after_failure and _others_succeeded(tx, who, permit),
            )
        elif message := held.given_back.get(who.attempt):
            result.answers[who.attempt] = PermitAnswer(verdict="give_back", message=message)
        elif message := decisions.refusals.get(who.attempt):
            result.answers[who.attempt] = _over_budget(who, permit, message)
        elif permit.seen_at < tx.now - _TOUCH_EVERY_S:
            changed[who.attempt] = replace(permit, seen_at=tx.now)
    queries.permits.put(tx, list(changed.values()))
    save_limiters(tx, limiters)
    result.messages |= held.waiting
    result.next_s = decisions.next_s
    return result


def _note_probe(tx: Transaction, probed: list[HoldRow]) -> None:
    for hold in probed:
        at = tx.now + kinds.call_backoff_s(tx.now - hold.since)
        queries.holds.put(tx, [replace(hold, call_probe_at=at)])


def _others_succeeded(tx: Transaction, who: Requester, permit: PermitRow) -> bool:
    history = queries.histories.of_model(tx, who.model)
    return (history.worked_at or 0) > (permit.granted_at or math.inf)


def _over_budget(who: Requester, permit: PermitRow, message: str) -> PermitAnswer:
    """A budget that others have spent does not use up a task that can still be queued again."""
    price = CallPrice(permit.prompt_usd, permit.token_usd, permit.max_tokens)
    if held_calls.can_give_back(who) and not refuse_call(_own_budget(who), price):
        return PermitAnswer(verdict="give_back", message=message)
    return PermitAnswer(verdict="over_budget", message=message)


def _answer_at_once(
    who: Requester, last: PermitRow | None, request: PermitRequest, models: Models
) -> PermitAnswer | None:
    if last and request.index == last.index:
        return PermitAnswer(verdict="granted", max_tokens=last.max_tokens)
    if last and request.index < last.index:
        # A late copy of an old request, which nobody is listening to.
        return PermitAnswer(verdict="wait")
    if who.model not in models and held_calls.can_give_back(who):
        return PermitAnswer(verdict="give_back", message=_UNKNOWN_MODEL.format(who.model))
    return None


def _waiting(
    who: Requester, last: PermitRow | None, request: PermitRequest, model: ModelSpec, now: float
) -> PermitRow:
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
        granted_at=last.granted_at if last else None,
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


def _own_budget(who: Requester) -> list[Budget]:
    limit_usd = who.task_limit_usd
    return [] if limit_usd is None else [Budget("task", limit_usd, who.task_spent_usd)]


def _waiter(who: Requester, permit: PermitRow, shared: SharedBudgets, is_here: bool) -> Waiter:
    budgets = _own_budget(who) + shared.of(who)
    group, asked_at = permit.rate_group, permit.asked_at
    size = (permit.uncached_tokens, permit.max_tokens, permit.prompt_usd, permit.token_usd)
    return Waiter(who.attempt, group, who.priority, asked_at, *size, budgets, is_here, who.project)
