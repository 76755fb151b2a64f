"""Renews leases, and tells each pod what people want of it."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, delete, select, update

from controller.errors import ConflictError, LeaseLostError
from controller.store.queries import tasks as rows
from controller.store.schema import approvals, inputs, leases
from controller.store.transaction import Transaction
from deskfleet.schema.pod_protocol import Directives, Renewal
from deskfleet.schema.record import Decision

_NEWS = ("attempt", "version", "stop", "watched_until", "taken_over_until", "questions", "inputs")
_RENEW = (
    update(leases)
    .where(leases.c.attempt.in_(bindparam("attempts", expanding=True)))
    .returning(*(leases.c[name] for name in _NEWS), leases.c.input_key)
)
_CHANGE = update(leases).where(leases.c.attempt == bindparam("this"))
_SIGNALLED = select(leases.c.attempt, leases.c.version).where(leases.c.version > 0)


def renew(
    tx: Transaction, lease_s: float, renewals: Sequence[tuple[int, Renewal]]
) -> list[Directives | LeaseLostError]:
    """A lease that has run out but was not yet ended is renewed too: its pod only paused."""
    values = {"attempts": [attempt for attempt, _ in renewals], "until": tx.now + lease_s}
    held = {lease.attempt: lease for lease in tx.all(_RENEW, values)}
    new_keys = [
        {"this": attempt, "input_key": renewal.input_key}
        for attempt, renewal in renewals
        if renewal.input_key and attempt in held and held[attempt].input_key is None
    ]
    tx.run_many(_CHANGE, new_keys)
    for attempt, renewal in renewals:
        if renewal.inputs_done:
            done = inputs.c.ordinal < renewal.inputs_done
            tx.run(delete(inputs).where(inputs.c.attempt == attempt, done))
    return [
        _directives(tx, held[attempt], renewal) if attempt in held else LeaseLostError()
        for attempt, renewal in renewals
    ]


def current_directives(tx: Transaction, attempt: int, renewal: Renewal) -> Directives:
    return _directives(tx, require_lease(tx, attempt), renewal)


def require_lease(tx: Transaction, attempt: int) -> Row[Any]:
    lease = rows.leases_by_attempt(tx, [attempt]).get(attempt)
    if lease is None:
        raise LeaseLostError
    return lease


def require_running(tx: Transaction, task: Row[Any]) -> Row[Any]:
    """The task's lease, for a person who wants its desktop."""
    lease = rows.lease_of(tx, task)
    if lease is None:
        raise ConflictError(f"Task {task.id!r} is not running.")
    return lease


def signal(tx: Transaction, which: ColumnElement[bool], **columns: Any) -> int:
    """Change leases in a way that their pods must hear of. Says how many."""
    changed = tx.all(
        update(leases)
        .where(which)
        .values(version=leases.c.version + 1, **columns)
        .returning(leases.c.attempt)
    )
    tx.topics.update(("attempt", lease.attempt) for lease in changed)
    return len(changed)


def versions(tx: Transaction) -> dict[int, int]:
    """Of the leases that were ever signalled."""
    return {lease.attempt: lease.version for lease in tx.all(_SIGNALLED)}


def _directives(tx: Transaction, lease: Row[Any], renewal: Renewal) -> Directives:
    directives = Directives(
        version=lease.version,
        stop=lease.stop,
        watched=lease.watched_until is not None,
        taken_over=lease.taken_over_until is not None,
    )
    if lease.inputs > renewal.inputs_done:
        waiting = (
            select(inputs.c.sealed)
            .where(inputs.c.attempt == lease.attempt, inputs.c.ordinal >= renewal.inputs_done)
            .order_by(inputs.c.ordinal)
        )
        directives.inputs = [b64encode(row.sealed).decode() for row in tx.all(waiting)]
    if lease.questions:
        decided = select(approvals.c.ordinal, approvals.c.decision).where(
            approvals.c.attempt == lease.attempt, approvals.c.decision.is_not(None)
        )
        directives.decisions = {
            row.ordinal: Decision.model_validate_json(row.decision) for row in tx.all(decided)
        }
    return directives
