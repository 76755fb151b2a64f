"""Ends what has run out: leases, approvals, takeovers, and silent pods."""

from sqlalchemy import ColumnElement, case, delete, exists, select, update

from controller.config.rules import Rules
from controller.lifecycle import approvals, endings, live_view, takeover
from controller.store.notifications import DEMAND
from controller.store.queries.pods import PodState
from controller.store.schema import attempts, leases, pods
from controller.store.transaction import Transaction

_PULSE = "pulse"
_RECONNECT_S = 5.0
_NEVER_READY_S = 3600
_KEEP_RETIRED_S = 300
_POD_IS_GONE = ~exists().where(
    attempts.c.key == leases.c.attempt, pods.c.name == attempts.c.pod
).correlate(leases)


def tick_s(lease_s: float) -> float:
    """How often each controller runs `expire`."""
    return min(1.0, lease_s / 8)


def expire(tx: Transaction, rules: Rules) -> None:
    _forgive_outage(tx, rules.lease_s)
    for lease in tx.all(select(leases).where((leases.c.until < tx.now) | _POD_IS_GONE)):
        silent = f"Its pod was not heard from for {rules.lease_s:g} s."
        endings.lose(tx, rules, lease, silent if lease.until < tx.now else "Its pod is gone.")
    takeover.expire(tx)
    live_view.expire(tx)
    approvals.expire(tx)
    _retire_silent_pods(tx, rules.lease_s)


def _forgive_outage(tx: Transaction, lease_s: float) -> None:
    """Time in which no controller could write does not count against a lease."""
    gap = tx.now - (tx.fact(_PULSE) or tx.now)
    tx.set_fact(_PULSE, tx.now)
    if gap <= 2 * tick_s(lease_s):
        return
    # Pods back off while they get no answer, so each gets time to come back as well.
    soonest, moved = tx.now + min(lease_s, _RECONNECT_S), leases.c.until + gap
    # A lease that was renewed or granted since the outage ended has lost nothing to it.
    latest = tx.now + lease_s
    until = case((moved < soonest, soonest), (moved > latest, latest), else_=moved)
    tx.run(update(leases).values(until=until))
    tx.run(update(pods).where(pods.c.state == PodState.IDLE.value).values(seen_at=tx.now))


def _retire_silent_pods(tx: Transaction, lease_s: float) -> None:
    def silent(state: PodState, seconds: float) -> ColumnElement[bool]:
        return (pods.c.state == state.value) & (pods.c.seen_at < tx.now - seconds)

    # A pool times its own pods' start, since only it knows why they are slow.
    by_hand = pods.c.pool.is_(None)
    gone = silent(PodState.IDLE, lease_s) | (by_hand & silent(PodState.STARTING, _NEVER_READY_S))
    if tx.run(update(pods).where(gone).values(state=PodState.RETIRED.value)).rowcount:
        tx.topics.add(DEMAND)
    tx.run(delete(pods).where(by_hand, silent(PodState.RETIRED, _KEEP_RETIRED_S)))
