"""Ends leases that have run out, and sweeps up whatever else has a deadline."""

from controller.config.task_resources import Rules
from controller.lifecycle import approvals, endings, pod_heartbeats, takeover
from controller.store import queries
from controller.store.queries.fleet_state import PULSE
from controller.store.transaction import Transaction

_RECONNECT_S = 5.0


def tick_s(lease_s: float) -> float:
    """How often each controller runs `expire`."""
    return min(1.0, lease_s / 8)


def expire(tx: Transaction, rules: Rules) -> None:
    _forgive_outage(tx, rules.lease_s)
    for lease in queries.leases.overdue_or_without_pod(tx):
        silent = f"Its pod was not heard from for {rules.lease_s:g} s."
        endings.lose(tx, rules, lease, silent if lease.until < tx.now else "Its pod is gone.")
    takeover.expire(tx)
    queries.leases.end_lapsed_watching(tx)
    approvals.expire(tx)
    pod_heartbeats.retire_silent_pods(tx, rules.lease_s)


def _forgive_outage(tx: Transaction, lease_s: float) -> None:
    """Time in which no controller could write does not count against a lease."""
    gap = tx.now - (queries.fleet_state.get(tx, PULSE) or tx.now)
    queries.fleet_state.put(tx, PULSE, tx.now)
    if gap <= 2 * tick_s(lease_s):
        return
    # Pods back off while they get no answer, so each gets time to come back as well.
    soonest = tx.now + min(lease_s, _RECONNECT_S)
    # A lease that was renewed or granted since the outage ended has lost nothing to it.
    queries.leases.extend_all(tx, gap, soonest, latest=tx.now + lease_s)
    queries.pods.touch_idle(tx)
