"""Ends leases that have run out, and sweeps up whatever else has a deadline."""

from controller.config.task_resources import Rules
from controller.lifecycle import approvals, endings, pod_heartbeats, takeover
from controller.store import queries
from controller.store.transaction import Transaction

_RECONNECT_S = 5.0


def tick_s(lease_s: float) -> float:
    """How often each controller moves the fleet's clock on, and runs `expire`."""
    return min(1.0, lease_s / 8)


def longest_gap_s(lease_s: float) -> float:
    """With no write for longer than this, no controller can be working."""
    return 2 * tick_s(lease_s)


def expire(tx: Transaction, rules: Rules) -> None:
    grace_s = _grace_s(tx, rules.lease_s)
    for lease in queries.leases.overdue_or_without_pod(tx, at=tx.now - grace_s):
        silent = f"Its pod was not heard from for {rules.lease_s:g} s."
        endings.lose(tx, rules, lease, silent if lease.until < tx.now else "Its pod is gone.")
    takeover.expire(tx)
    queries.leases.end_lapsed_watching(tx)
    approvals.expire(tx)
    pod_heartbeats.retire_silent_pods(tx, rules.lease_s + grace_s)


def _grace_s(tx: Transaction, lease_s: float) -> float:
    """Pods back off while they get no answer, so after an outage they get time to come back.

    It moves no deadline, so a run of outages cannot add up to more.
    """
    reconnect_s = min(lease_s, _RECONNECT_S)
    return reconnect_s if tx.now < tx.clock.resumed_at + reconnect_s else 0
