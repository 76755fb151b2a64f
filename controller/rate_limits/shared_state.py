"""Keeps each group's pace in the store."""

from collections.abc import Iterable

from pydantic import TypeAdapter
from sqlalchemy import select

from controller.config.settings import limit_settings
from controller.rate_limits.limiter import AdaptiveLimiter
from controller.rate_limits.token_bucket import KINDS
from controller.store import schema
from controller.store.transaction import Transaction
from deskfleet.schema.api import RateLimit

_JSON = TypeAdapter(AdaptiveLimiter)
_ALL = select(schema.rate_limiters).order_by(schema.rate_limiters.c.rate_group)


def load_limiters(
    tx: Transaction, wanted: Iterable[str] | None = None
) -> dict[str, AdaptiveLimiter]:
    """The paces as they are now: the `wanted` ones, new if need be, or else all that are known."""
    stored = {row.rate_group: row.pace for row in tx.all(_ALL)}
    limiters = {
        group: _JSON.validate_json(stored[group]) if group in stored else AdaptiveLimiter(tx.now)
        for group in (stored if wanted is None else set(wanted))
    }
    for limiter in limiters.values():
        limiter.advance(tx.now, limit_settings())
    return limiters


def save_limiters(tx: Transaction, limiters: dict[str, AdaptiveLimiter]) -> None:
    rows = [
        {"rate_group": group, "pace": _JSON.dump_json(limiter).decode()}
        for group, limiter in limiters.items()
    ]
    tx.upsert(schema.rate_limiters, rows, replace=("pace",))


def rate_limits(tx: Transaction) -> list[RateLimit]:
    """The fleet's known limits, and how much of each it has lately used."""
    settings = limit_settings()
    return [
        RateLimit(
            group=group,
            kind=kind,
            per_minute=allowance,
            used_share=min(1.0, limiter.used_share(kind, settings)),
        )
        for group, limiter in load_limiters(tx).items()
        for kind in KINDS
        if (allowance := limiter.allowance(kind, settings))
    ]
