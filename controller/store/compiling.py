"""Turns a statement and its values into what a driver takes, and a driver's rows into values.

SQLAlchemy writes the SQL, once for each shape of statement, and its types convert the values.
"""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Dialect, Executable
from sqlalchemy.sql.compiler import SQLCompiler

Values = Mapping[str, Any]
Row = tuple[Any, ...]
_Convert = Callable[[Any], Any]
_MOST_SHAPES = 2000
_PLACEHOLDER = re.compile(r"%\((\w+)\)s")


class DriverCall(NamedTuple):
    sql: str
    arguments: Sequence[Any]


class StatementShape:
    """What all statements share that differ only in their values."""

    def __init__(self, compiled: SQLCompiler, columns: Sequence[Any]) -> None:
        self._compiled = compiled
        self._dialect = dialect = compiled.dialect
        self._types = [column.type.dialect_impl(dialect) for column in columns]
        self._expands = bool(compiled.post_compile_params or compiled.literal_execute_params)
        self._to_driver = {
            name: convert
            for bind, name in compiled.bind_names.items()
            if (convert := bind.type.dialect_impl(dialect).bind_processor(dialect))
        }
        self._sql, self._order = _by_position(compiled.string, compiled.positiontup)
        self._from_driver: list[tuple[int, _Convert]] | None = None

    def call(self, values: Values, inline: Sequence[Any] | None) -> DriverCall:
        """`inline` are the values that are part of the statement itself."""
        compiled, converters = self._compiled, self._to_driver
        given: Values = compiled.construct_params(values, inline, escape_names=False) or {}
        sql, order = self._sql, self._order
        if self._expands:
            expanded = compiled.construct_expanded_state(given, escape_names=False)
            sql, order = _by_position(expanded.statement, expanded.positiontup)
            given, converters = expanded.parameters, {**converters, **expanded.processors}
        arguments = [converters[n](given[n]) if n in converters else given[n] for n in order]
        return DriverCall(sql, arguments)

    def converted(self, rows: list[Row], type_code: Callable[[int], object]) -> list[Row]:
        """`type_code` gives the driver's code for the type of a column."""
        if self._from_driver is None:
            self._from_driver = [
                (place, convert)
                for place, kind in enumerate(self._types)
                if (convert := kind.result_processor(self._dialect, type_code(place)))
            ]
        if self._from_driver:
            for number, row in enumerate(rows):
                values = [*row]
                for place, convert in self._from_driver:
                    values[place] = convert(values[place])
                rows[number] = tuple(values)
        return rows


_shapes: dict[Hashable, StatementShape] = {}


def calls_for(
    dialect: Dialect, statement: Executable, runs: Sequence[Values]
) -> tuple[StatementShape, list[DriverCall]]:
    """Each run's values must have the same names."""
    element: Any = statement
    # What SQLAlchemy's own cache goes by. It is None for the few statements that it cannot compare.
    structure = element._generate_cache_key()
    key = (dialect.name, structure.key if structure else statement, *runs[0])
    if (shape := _shapes.get(key)) is None:
        if len(_shapes) >= _MOST_SHAPES:
            _shapes.clear()
        compiled = element.compile(dialect=dialect, cache_key=structure, column_keys=[*runs[0]])
        shape = _shapes[key] = StatementShape(compiled, getattr(statement, "exported_columns", ()))
    inline = structure.bindparams if structure else None
    return shape, [shape.call(values, inline) for values in runs]


def _by_position(sql: str, order: Sequence[str] | None) -> tuple[str, Sequence[str]]:
    """The SQL for the driver, and the names of its arguments. SQLite's comes with its order."""
    if order is not None:
        return sql, order
    names = [*dict.fromkeys(_PLACEHOLDER.findall(sql))]
    return sql % {name: f"${number}" for number, name in enumerate(names, 1)}, names
