"""Settles permits: the only source of the fleet's token and cost figures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from controller.budgets.enforcement import CallPrice
from controller.config.task_resources import Models
from controller.holds import outages
from controller.permits import cache_misses
from controller.rate_limits.shared_state import load_limiters, save_limiters
from controller.store import queries, scopes
from controller.store.queries.permits import Requester
from controller.store.schema import LeaseRow, PermitRow, PermitState
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Call
from deskfleet.schema.result import TOKEN_KINDS

_FADE = 0.9


def settle_calls(tx: Transaction, models: Models, calls: Sequence[tuple[LeaseRow, Call]]) -> None:
    """Record how calls ended, each with its lease. One without an open permit is a repeat."""
    if not calls:
        return
    rows = queries.permits.of_attempts(tx, [lease.attempt for lease, _ in calls])
    still_open = {(row.attempt, row.index): row for row in rows if row.state == PermitState.OPEN}
    settled = [
        (lease, call, permit)
        for lease, call in calls
        if (permit := still_open.pop((lease.attempt, call.permit), None))
    ]
    if not settled:
        return
    limiters = load_limiters(tx, (permit.rate_group for _, _, permit in settled))
    charges = _Charges(tx)
    for lease, call, permit in settled:
        charges.add_call(lease, call, permit, models)
        granted_at = permit.granted_at or 0
        limiter, sent_at = limiters[permit.rate_group], granted_at + tx.clock.outages_s
        estimate = limiter.counting.load(
            permit.input_estimate, permit.output_estimate, permit.max_tokens
        )
        limiter.settle(call, estimate, permit.uncached_tokens, sent_at)
    charges.store()
    queries.permits.settle(tx, [lease.attempt for lease, _, _ in settled])
    save_limiters(tx, limiters)
    cache_misses.note_calls(tx, [(lease.model, call.cache_missed) for lease, call, _ in settled])
    outages.note_calls(tx, [(lease.model, c, p.granted_at or 0) for lease, c, p in settled])


def abandon_permits(tx: Transaction, lease: LeaseRow) -> None:
    """An attempt has ended. A call that it never reported may have cost all that was reserved."""
    permit = queries.permits.remove(tx, lease.attempt)
    if permit is None:
        return
    if permit.state == PermitState.OPEN:
        write_off(tx, lease, permit)
    if permit.state != PermitState.WAITING and permit.granted_at is not None:
        limiters = load_limiters(tx, [permit.rate_group])
        limiters[permit.rate_group].note_last_step(tx.now - permit.granted_at)
        save_limiters(tx, limiters)
    call_usd = CallPrice(permit.prompt_usd, permit.token_usd, permit.max_tokens).minimum_usd
    own, *wider = queries.histories.of(tx, scopes.owned(lease))
    changed = [replace(own, call_usd=call_usd)] if call_usd > own.call_usd else []
    # A wider scope outlives its jobs, so its figure fades towards those of the latest.
    changed += [replace(each, call_usd=max(call_usd, each.call_usd * _FADE)) for each in wider]
    queries.histories.put(tx, changed)


def write_off(tx: Transaction, whose: LeaseRow | Requester, permit: PermitRow) -> None:
    """Turn an open permit's reservation into unconfirmed spending."""
    add_unconfirmed(tx, whose.project, whose.batch, whose.task, _reserved_usd(permit))


def add_unconfirmed(tx: Transaction, project: str, batch: int, task: int, usd: float) -> None:
    charges = _Charges(tx)
    charges.add(project, batch, task, cost=0, unconfirmed=usd)
    charges.store()


def cost_today(tx: Transaction, project: str) -> float:
    today = queries.permits.spending_today(tx).get(project)
    return today.cost_usd if today else 0.0


def unconfirmed_today(tx: Transaction, project: str) -> float:
    today = queries.permits.spending_today(tx).get(project)
    return today.unconfirmed_usd if today else 0.0


def _reserved_usd(permit: PermitRow) -> float:
    return permit.prompt_usd + permit.token_usd * permit.max_tokens


class _Charges:
    """Gathers many calls' tokens and dollars, to store them with one statement a table."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._tasks: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._batches: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._projects: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add_call(self, lease: LeaseRow, call: Call, permit: PermitRow, models: Models) -> None:
        tx, model = self._tx, models.get(lease.model)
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
        self.add(lease.project, lease.batch, lease.task, cost, max(0.0, unconfirmed))

    def add(self, project: str, batch: int, task: int, cost: float, unconfirmed: float) -> None:
        self._tx.count("unconfirmed_usd", unconfirmed, project=project)
        dollars = {"cost_usd": cost, "unconfirmed_usd": unconfirmed}
        self._tasks[task].update(dollars)
        self._batches[batch].update(dollars)
        self._projects[project].update(dollars)

    def store(self) -> None:
        queries.permits.charge(self._tx, self._tasks, self._batches, self._projects)
