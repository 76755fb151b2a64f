"""The register of pods. Claiming and retiring change the same row, so only one of them wins."""

import hashlib
import secrets
from collections.abc import Sequence
from enum import StrEnum

from sqlalchemy import bindparam, func, insert, select, update

from controller.store.schema import pods
from controller.store.transaction import Transaction


class PodState(StrEnum):
    STARTING = "starting"
    IDLE = "idle"
    BUSY = "busy"
    RETIRED = "retired"
    """Told to leave, done with its task, or silent for too long. It can claim nothing."""


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def enrol(
    tx: Transaction, names: Sequence[str], pool: str | None = None, revision: str | None = None
) -> dict[str, str]:
    """Register pods that are about to start, and give each its token."""
    tokens = {name: f"dfp_{secrets.token_urlsafe(32)}" for name in names}
    row = {
        "pool": pool,
        "revision": revision,
        "state": PodState.STARTING.value,
        "created_at": tx.now,
        "seen_at": tx.now,
    }
    tx.run_many(
        insert(pods),
        [row | {"name": name, "token_digest": token_digest(t)} for name, t in tokens.items()],
    )
    return tokens


def retire_unless_busy(tx: Transaction, names: Sequence[str]) -> list[str]:
    """Retire those of the pods that hold no task, and say which they were."""
    retired = tx.all(
        update(pods)
        .where(pods.c.name.in_(bindparam("names", expanding=True)))
        .where(pods.c.state != PodState.BUSY.value)
        .values(state=PodState.RETIRED.value)
        .returning(pods.c.name),
        {"names": list(names)},
    )
    tx.topics.update(("pod", row.name) for row in retired)
    return [row.name for row in retired]


def count_by_state(tx: Transaction) -> dict[str, int]:
    found = {
        row.state: row.pods
        for row in tx.all(select(pods.c.state, func.count().label("pods")).group_by(pods.c.state))
    }
    return {state.value: found.get(state, 0) for state in PodState if state != PodState.RETIRED}
