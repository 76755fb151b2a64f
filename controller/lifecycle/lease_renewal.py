"""Renews leases. The answer gives each pod its directives: what people want of it."""

import base64
from collections.abc import Sequence

from controller.config.task_resources import Rules
from controller.errors import LeaseLostError
from controller.store import queries
from controller.store.schema import LeaseSignals
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Directives, Renewal


def renew(
    tx: Transaction, rules: Rules, renewals: Sequence[tuple[int, Renewal]]
) -> list[Directives | LeaseLostError]:
    """A lease that has run out but was not yet ended is renewed too: its pod only paused."""
    held = queries.leases.renew(tx, [attempt for attempt, _ in renewals], tx.now + rules.lease_s)
    new_keys = {
        attempt: {"input_key": renewal.input_key}
        for attempt, renewal in renewals
        if renewal.input_key and attempt in held and held[attempt].input_key is None
    }
    queries.leases.change(tx, new_keys)
    for attempt, renewal in renewals:
        if renewal.inputs_done:
            queries.leases.delete_inputs_before(tx, attempt, renewal.inputs_done)
    return [
        _directives(tx, held[attempt], renewal) if attempt in held else LeaseLostError()
        for attempt, renewal in renewals
    ]


def current_directives(tx: Transaction, attempt: int, renewal: Renewal) -> Directives:
    return _directives(tx, queries.leases.require(tx, attempt), renewal)


def _directives(tx: Transaction, lease: LeaseSignals, renewal: Renewal) -> Directives:
    directives = Directives(
        version=lease.version,
        stop=lease.stop,
        watched=lease.watched_until is not None,
        taken_over=lease.taken_over_until is not None,
        code=lease.code,
        routine_withdrawn=lease.routine_withdrawn,
    )
    if lease.inputs > renewal.inputs_done:
        waiting = queries.leases.inputs_from(tx, lease.attempt, renewal.inputs_done)
        directives.inputs = [base64.b64encode(sealed).decode() for sealed in waiting]
    if lease.questions:
        directives.decisions = queries.approvals.decisions(tx, lease.attempt)
    return directives
