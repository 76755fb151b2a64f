"""The highest key that a table has ever had, so that no new row takes that of a deleted one.

Cursors, messages in the queue and attempts' tokens all hold keys, and outlive their rows.
"""

from functools import cache

from sqlalchemy import Executable, Table, func, select, union_all

from controller.store.schema import UsedKeyRow, used_keys
from controller.store.transaction import Transaction


def highest(tx: Transaction, table: Table) -> int:
    return tx.number(_highest(table))


def remember(tx: Transaction, *tables: Table) -> None:
    """Call this before deleting from them."""
    rows = [vars(UsedKeyRow(table.name, highest(tx, table))) for table in tables]
    tx.upsert(used_keys, rows, replace=("highest",))


@cache
def _highest(table: Table) -> Executable:
    remembered = select(used_keys.c.highest).where(used_keys.c.name == table.name)
    both = union_all(remembered, select(func.max(table.c.key))).subquery()
    return select(func.max(both.c.highest))
