"""Statements that write many rows of one table.

SQLite runs one for each row, which is cheap. For PostgreSQL each run is a message and a start of
its executor, so many rows go as one JSON value, which a single statement unpacks.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy.dialects import postgresql, sqlite

from controller.store.compiling import Values

Names = tuple[str, ...]
Prepared = tuple[sa.Executable, Sequence[Values]]
"""A statement, and the values for each run of it."""
_LEAST_PACKED = 5
# As a bound value is, each is converted when it is stored: 1.0 to an integer, and text to JSON.
_UNPACKED_AS: dict[type, sa.types.TypeEngine[Any]] = {sa.Integer: sa.Numeric(), sa.JSON: sa.Text()}


def upsert(
    dialect: str, table: sa.Table, rows: Sequence[Values], replace: Names, add: Names
) -> Prepared:
    if _can_pack(dialect, table, rows):
        return _upsert(dialect, table, replace, add, tuple(rows[0])), _packed(table, rows)
    return _upsert(dialect, table, replace, add), rows


def update(dialect: str, table: sa.Table, rows: Sequence[Values], add: bool) -> Prepared:
    if _can_pack(dialect, table, rows):
        return _update(table, tuple(rows[0]), add, is_packed=True), _packed(table, rows)
    # SQLAlchemy keeps a column's own name for the value that it is set to.
    renamed = [{f"new_{name}": value for name, value in row.items()} for row in rows]
    return _update(table, tuple(rows[0]), add, is_packed=False), renamed


def _can_pack(dialect: str, table: sa.Table, rows: Sequence[Values]) -> bool:
    """JSON holds no bytes, and one statement cannot change a row twice."""
    if dialect == "sqlite" or len(rows) < _LEAST_PACKED or _of_type(table, sa.LargeBinary):
        return False
    key = table.primary_key.columns.keys()
    return len({tuple(map(row.get, key)) for row in rows}) == len(rows)


def _packed(table: sa.Table, rows: Sequence[Values]) -> list[Values]:
    for name in _of_type(table, sa.JSON) & rows[0].keys():
        null = None if getattr(table.c[name].type, "none_as_null", False) else "null"
        rows = [{**row, name: null if row[name] is None else json.dumps(row[name])} for row in rows]
    return [{"packed_rows": to_json(rows, inf_nan_mode="strings").decode()}]


def _unpacked(table: sa.Table, names: Names) -> dict[str, sa.ColumnElement[Any]]:
    def type_of(name: str) -> sa.types.TypeEngine[Any]:
        stored = table.c[name].type
        return next((t for kind, t in _UNPACKED_AS.items() if isinstance(stored, kind)), stored)

    packed = sa.cast(sa.bindparam("packed_rows", type_=sa.Text), sa.JSON)
    columns = (sa.column(name, type_of(name)) for name in names)
    rows = sa.func.json_to_recordset(packed).table_valued(*columns).render_derived(with_types=True)
    return {name: sa.cast(rows.c[name], table.c[name].type) for name in names}


@cache
def _of_type(table: sa.Table, kind: type) -> frozenset[str]:
    return frozenset(column.key for column in table.c if isinstance(column.type, kind))


@cache
def _upsert(
    dialect: str, table: sa.Table, replace: Names, add: Names, packed: Names = ()
) -> sa.Executable:
    insert = (postgresql if dialect == "postgresql" else sqlite).insert(table)
    if packed:
        insert = insert.from_select(packed, sa.select(*_unpacked(table, packed).values()))
    changes = {name: insert.excluded[name] for name in replace}
    changes |= {name: table.c[name] + insert.excluded[name] for name in add}
    statement: sa.Executable = (
        insert.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changes)
        if changes
        else insert.on_conflict_do_nothing()
    )
    return statement


@cache
def _update(table: sa.Table, names: Names, add: bool, *, is_packed: bool) -> sa.Executable:
    new: dict[str, sa.ColumnElement[Any]] = (
        _unpacked(table, names)
        if is_packed
        else {name: sa.bindparam(f"new_{name}", type_=table.c[name].type) for name in names}
    )
    is_this = [column == new.pop(column.key) for column in table.primary_key]
    changes = {name: table.c[name] + value if add else value for name, value in new.items()}
    return sa.update(table).where(*is_this).values(changes)
