"""One transaction, with its clock and the sums that it adds to."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import starmap
from typing import Any, TypeVar

from sqlalchemy import Connection, CursorResult, Executable, Select, Table, UpdateBase, text

from controller.store import row_sets, schema
from controller.store.clock import Reading
from controller.store.compiling import Values as Values
from controller.store.row_sets import Names
from controller.store.runners import StatementReply, StatementRunner

T = TypeVar("T")
Bound = Values | None
Maker = Callable[..., T]
_Rows = Callable[[], Sequence[Any]]
_PAGE = 2000
_MINUTE_SUMS = ("succeeded", "failed", "turned_down", "steps", "cost_usd", "step_seconds")
# Sums start at 0, so that a truth value added to one is stored as a number.
_NO_SUMS = dict.fromkeys(_MINUTE_SUMS, 0)


class Transaction:
    """Only the store runs statements on it. Other layers pass it on to `queries`."""

    def __init__(
        self, runner: StatementRunner, wall: float, read_clock: Callable[[], Reading]
    ) -> None:
        self.runner = runner
        self.dialect = runner.dialect.name
        self.wall = wall
        """The date and time, for what people read. It can step, so time nothing with it."""
        self._read_clock = read_clock
        self.on_commit: list[Callable[[], object]] = []
        """Called on the event loop after the commit."""
        self.topics: set[Hashable] = set()
        """What listeners on this controller are notified of, after the commit."""
        self.erases = False
        """It deletes what must not stay readable. See `Database.erase_deleted_text`."""
        self._remembered: defaultdict[Names, dict[Hashable, _Rows]] = defaultdict(dict)
        """The rows of `records.remembered` queries, by the tables whose writes change them."""
        self._totals: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._minutes: defaultdict[str, Counter[str]] = defaultdict(lambda: Counter(_NO_SUMS))

    @property
    def connection(self) -> Connection:
        """For what needs SQLAlchemy itself, such as a migration."""
        return self.runner.connection()

    @cached_property
    def clock(self) -> Reading:
        """Read at its first use, since a migration has no table to read it from."""
        return self._read_clock()

    @property
    def now(self) -> float:
        """The fleet's clock, for deadlines and intervals. It is not a date: see `to_wall`."""
        return self.clock.now

    def to_wall(self, deadline: float) -> float:
        """When the fleet's clock will read `deadline`, if no outage comes first."""
        return deadline + self.clock.behind_s

    def allow_pauses(self) -> None:
        """For work between two statements that can outlast the limit on an idle transaction."""
        if self.dialect != "sqlite":
            self.connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '10min'"))

    def run(self, statement: Executable, values: Bound = None) -> StatementReply:
        self._forget_changed_by(statement)
        return self.runner.run(statement, [values or {}])

    def named_rows(self, query: Select[Any]) -> CursorResult[Any]:
        """They are made one at a time, so it suits a long result too."""
        return self.connection.execute(query)

    def run_many(self, statement: Executable, rows: Sequence[Values]) -> None:
        if rows:
            self._forget_changed_by(statement)
            self.runner.run(statement, rows)

    def _forget_changed_by(self, statement: Executable) -> None:
        if isinstance(statement, UpdateBase):
            for tables, known in self._remembered.items():
                if statement.table.description in tables:
                    known.clear()
        elif not statement.is_select:
            self._remembered.clear()

    def all(self, record: Maker[T], statement: Executable, values: Bound = None) -> list[T]:
        """The statement's columns must be the record's fields, in their order."""
        return [*starmap(record, self.tuples(statement, values))]

    def first(self, record: Maker[T], statement: Executable, values: Bound = None) -> T | None:
        rows = self.tuples(statement, values)
        return record(*rows[0]) if rows else None

    def one(self, record: Maker[T], statement: Executable, values: Bound = None) -> T:
        (row,) = self.tuples(statement, values)
        return record(*row)

    def number(self, statement: Executable, values: Bound = None) -> int:
        """NULL, as the maximum of no rows is, counts as 0."""
        return int(self.run(statement, values).scalar() or 0)

    def tuples(self, statement: Executable, values: Bound = None) -> Sequence[Any]:
        if "changed_by" in statement.get_execution_options():
            return self.read_ahead(statement, values)()
        return self.run(statement, values).all()

    def read_ahead(self, query: Executable, values: Bound = None) -> _Rows:
        """Sends a `remembered` query with the next read, so that they share one round trip."""
        known = self._remembered[query.get_execution_options()["changed_by"]]
        key = (query, *(values or {}).items())
        if key not in known:
            known[key] = cache(self.run(query, values).all)
        return known[key]

    def column(self, statement: Executable, values: Bound = None) -> list[Any]:
        return [value for (value,) in self.tuples(statement, values)]

    def mapping(self, statement: Executable, values: Bound = None) -> dict[Any, Any]:
        """From the first of two columns to the second."""
        return dict(self.tuples(statement, values))

    def upsert(
        self, table: Table, rows: Sequence[Values], *, replace: Names = (), add: Names = ()
    ) -> None:
        """Insert rows. Where the key exists, replace or add to the named columns, or do nothing."""
        if rows:
            self.run_many(*row_sets.upsert(self.dialect, table, rows, replace, add))

    def update(self, table: Table, rows: Sequence[Values], *, add: bool = False) -> None:
        """Each row has a key and the same other columns, which are set, or else added to."""
        if rows:
            self.run_many(*row_sets.update(self.dialect, table, rows, add))

    def count(self, name: str, amount: float = 1, /, **labels: str) -> None:
        """Add to a total behind the metrics."""
        if amount:
            self._totals[name, _label_key(tuple(labels.items()))] += amount

    def chart(self, project: str, **amounts: float) -> None:
        """Add to this minute's sums for the console's charts."""
        self._minutes[project].update(amounts)

    def flush_sums(self) -> None:
        totals = [vars(schema.TotalRow(*key, value)) for key, value in self._totals.items()]
        self.upsert(schema.totals, totals, add=("value",))
        minutes = [
            {"project": project, "minute": int(self.wall // 60)}
            | {name: sums[name] for name in _MINUTE_SUMS}
            for project, sums in self._minutes.items()
        ]
        self.upsert(schema.minutes, minutes, add=_MINUTE_SUMS)


def pages(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Parts small enough to bind in one statement, and to hold in memory as rows."""
    return (items[start : start + _PAGE] for start in range(0, len(items), _PAGE))


@lru_cache(maxsize=4096)
def _label_key(labels: tuple[tuple[str, str], ...]) -> str:
    return json.dumps(dict(labels), sort_keys=True)
