"""What each scope's past says: its costs, its failures in a row, and when it last worked."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Executable, Table, and_, bindparam, or_, select, update

from controller.store import scopes
from controller.store.records import remembered
from controller.store.schema import HistoryRow, histories
from controller.store.scopes import Scope
from controller.store.transaction import Transaction
from deskfleet.schema.api import HoldScope

_OF_MODELS = remembered(select(histories).where(histories.c.scope == HoldScope.MODEL))


def is_any_of(table: Table, count: int) -> ColumnElement[bool]:
    """Takes the values of `bound`. SQLite would use no index for a list of tuples."""
    return or_(
        *(and_(*(table.c[f] == bindparam(f"{f}_{n}") for f in Scope._fields)) for n in range(count))
    )


def bound(these: Sequence[Scope]) -> dict[str, Any]:
    return {f"{f}_{n}": v for n, each in enumerate(these) for f, v in each._asdict().items()}


@cache
def _of(count: int) -> Executable:
    return select(histories).where(is_any_of(histories, count))


def of(tx: Transaction, these: Sequence[Scope]) -> list[HistoryRow]:
    """One for each scope, in their order."""
    found = {scopes.of_row(row): row for row in tx.all(HistoryRow, _of(len(these)), bound(these))}
    return [found.get(each) or HistoryRow(*each) for each in these]


def read_ahead_of_models(tx: Transaction) -> None:
    tx.read_ahead(_OF_MODELS)


def of_model(tx: Transaction, model: str) -> HistoryRow:
    found = (row for row in tx.all(HistoryRow, _OF_MODELS) if row.name == model)
    return next(found, None) or HistoryRow(*scopes.model(model))


def change(tx: Transaction, these: Iterable[Scope], **columns: object) -> None:
    tx.upsert(histories, [each._asdict() | columns for each in these], replace=tuple(columns))


def put(tx: Transaction, changed: Sequence[HistoryRow]) -> None:
    columns = tuple(column.key for column in histories.c if not column.primary_key)
    tx.upsert(histories, [*map(vars, changed)], replace=columns)


def forget_failures(tx: Transaction, these: Sequence[Scope]) -> None:
    statement = update(histories).where(is_any_of(histories, 1)).values(failures_in_a_row=0)
    tx.run_many(statement, [bound([each]) for each in these])
