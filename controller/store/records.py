"""Typed records, and the tables and selects that are derived from them.

A record is a dataclass whose fields are columns. `table_of` makes a table from one, and
`select_for` a query with the record's columns in order. So a column is written down once, and mypy
checks every use of it on a record. A field's type gives the column's type, `| None` makes it
nullable, and `Annotated[..., Stored(...)]` says the rest.
"""

from dataclasses import dataclass, fields
from enum import StrEnum
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Union, dataclass_transform, get_args, get_origin

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

metadata = sa.MetaData()
_SQL_TYPES = {int: sa.BigInteger, float: sa.Double, bool: sa.Boolean, bytes: sa.LargeBinary}


@dataclass_transform(frozen_default=True)
class Record:
    """Read-only to mypy. It is not frozen at run time, which would slow every read."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(cls)


class Stored:
    """Arguments for the field's `Column`."""

    def __init__(self, **options: Any) -> None:
        self.options = options


class _EnumAsText(sa.TypeDecorator[StrEnum]):
    impl = sa.Text
    cache_ok = True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> StrEnum | None:
        return None if value is None else self.kind(value)


def table_of(record: type[Record], name: str, *indexes: sa.Index) -> sa.Table:
    columns = (_column(field.name, field.type) for field in fields(record))
    return sa.Table(name, metadata, *columns, *indexes)


def select_for(record: type[Record], *tables: sa.FromClause, **computed: Any) -> sa.Select[Any]:
    """Each field comes from `computed`, or else from the first of the tables that has it."""
    found = {column.key: column for table in reversed(tables) for column in table.c}
    found |= {name: value.label(name) for name, value in computed.items()}
    return sa.select(*(found[field.name] for field in fields(record)))


def remembered(query: sa.Select[Any], *counted: sa.Table) -> sa.Select[Any]:
    """A transaction runs it once for the same values, until that transaction writes to its table.

    For what many claims or endings of a group all read. It must have no join and no subquery.
    If triggers keep its table, `counted` are the tables that they are on.
    """
    (table,) = query.get_final_froms()
    return query.execution_options(changed_by=tuple(each.description for each in (table, *counted)))


def among(column: sa.ColumnElement[Any], name: str) -> sa.ColumnElement[bool]:
    """IN a bound list. On PostgreSQL it is an array, so one prepared statement fits any length."""
    in_array = column == sa.any_(sa.bindparam(name, type_=sa.ARRAY(column.type)))
    return _ByDialect(column.in_(sa.bindparam(name, expanding=True)), in_array)


def stored_size(column: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """PostgreSQL knows a text's bytes without reading it. SQLite gives its characters."""
    return _ByDialect(sa.func.length(column), sa.func.octet_length(column))


class _ByDialect(FunctionElement[Any]):
    inherit_cache = True


@compiles(_ByDialect)
def _choose(element: _ByDialect, compiler: SQLCompiler, **options: Any) -> str:
    on_sqlite, on_postgresql = element.clauses
    chosen = on_sqlite if compiler.dialect.name == "sqlite" else on_postgresql
    return compiler.process(chosen, **options)


def partial_index(name: str, *columns: Any, where: sa.TextClause) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=where, postgresql_where=where)


def _column(name: str, kind: Any) -> sa.Column[Any]:
    options: dict[str, Any] = {"name": name, "key": name, "nullable": False}
    while (origin := get_origin(kind)) in (Annotated, Union, UnionType):
        kind, *rest = get_args(kind)
        options["nullable"] |= NoneType in rest
        for stored in rest if origin is Annotated else ():
            options |= stored.options
    is_enum = isinstance(kind, type) and issubclass(kind, StrEnum)
    options.setdefault("type_", _EnumAsText(kind) if is_enum else _SQL_TYPES.get(kind, sa.Text))
    return sa.Column(**options)
