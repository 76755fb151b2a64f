"""Keeps each group's pace in the store."""

from collections.abc import Iterable

from pydantic import TypeAdapter
from sqlalchemy import select

from controller.permits import tables
from controller.permits.pace import Pace
from controller.permits.settings import limit_settings
from controller.store.transaction import Transaction

_JSON = TypeAdapter(Pace)
_ALL = select(tables.paces).order_by(tables.paces.c.rate_group)


def load_paces(tx: Transaction, wanted: Iterable[str] | None = None) -> dict[str, Pace]:
    """The paces as they are now: the `wanted` ones, new if need be, or else all that are known."""
    stored = {row.rate_group: row.pace for row in tx.all(_ALL)}
    paces = {
        group: _JSON.validate_json(stored[group]) if group in stored else Pace(tx.now)
        for group in (stored if wanted is None else set(wanted))
    }
    for pace in paces.values():
        pace.advance(tx.now, limit_settings())
    return paces


def save_paces(tx: Transaction, paces: dict[str, Pace]) -> None:
    rows = [
        {"rate_group": group, "pace": _JSON.dump_json(pace).decode()}
        for group, pace in paces.items()
    ]
    tx.upsert(tables.paces, rows, replace=("pace",))
