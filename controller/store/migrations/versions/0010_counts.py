"""Counts of running attempts and of pods, and the triggers that keep them.

Each count is a sum over a join, grouped by its table's key. When a row of the join's tables comes,
goes or changes, a trigger adds what the new row gives to the sum and takes away what the old one
gave. So no query can forget a count, and none pays a round trip for it.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


class _Count(NamedTuple):
    """Its expressions name columns as `table.column`."""

    table: str
    keys: dict[str, str]
    sums: dict[str, str]
    """The first counts rows. Its table keeps no row in which that is 0."""
    where: str = "true"
    joined: str = ""
    """The table that is joined to the leases."""
    source: str = "leases"


_JOINS = {"tasks": "tasks.key = leases.task", "permits": "permits.attempt = leases.attempt"}
_COLUMN = re.compile(r"\b(leases|permits|tasks|pods)\.(\w+)")
_TERM = re.compile(_COLUMN.pattern + r"( = '\w+')?")
_INTEGERS = ("job", "replaying", "batch", "second", "attempts", "pods", "lacking_session")
_TYPES: dict[str, Any] = dict.fromkeys(_INTEGERS, sa.BigInteger) | {"has_limit": sa.Boolean}
_LEFT_USD = "tasks.max_cost_usd - tasks.cost_usd - tasks.unconfirmed_usd"
# A budget that is meant as no limit would overflow the sum, or round the others away.
_MOST_USD = 1e6
_STARTED = {"second": "round(leases.started_at)", "model": "leases.model"}
_CALLED = {
    "second": "CASE WHEN permits.state = 'waiting' THEN 1e15"
    " ELSE round(coalesce(permits.granted_at, leases.started_at)) END",
    "model": "leases.model",
}
_COUNTS = (
    _Count(
        "pod_counts", {"pool": "pods.desktop", "state": "pods.state"}, {"pods": "1"}, source="pods"
    ),
    _Count(
        "job_counts",
        {
            "job": "leases.job",
            "replaying": "CASE WHEN leases.branch IS NOT NULL AND leases.hand_over IS NULL"
            " THEN coalesce(leases.routine, 0) ELSE 0 END",
        },
        {"attempts": "1"},
        "leases.job <> 0",
    ),
    _Count(
        "login_counts",
        {"project": "leases.project", "account": "leases.account", "login": "leases.login"},
        {"attempts": "1", "lacking_session": "CAST(leases.lacks_session AS INTEGER)"},
        "leases.login IS NOT NULL",
    ),
    _Count(
        "cost_counts",
        {
            "batch": "leases.batch",
            "model": "leases.model",
            "host": "leases.host",
            "has_limit": "tasks.max_cost_usd IS NOT NULL",
        },
        {
            "attempts": "1",
            "spent_usd": "tasks.cost_usd",
            "sum_of_squares": "tasks.cost_usd * tasks.cost_usd",
            "own_left_usd": f"CASE WHEN {_LEFT_USD} > {_MOST_USD} THEN {_MOST_USD}"
            f" WHEN {_LEFT_USD} > 0 THEN {_LEFT_USD} ELSE 0 END",
        },
        "NOT leases.is_free",
        joined="tasks",
    ),
    _Count(
        "reservations",
        {"batch": "leases.batch", "project": "leases.project"},
        {"attempts": "1", "usd": "permits.prompt_usd + permits.token_usd * permits.max_tokens"},
        "permits.state = 'open'",
        joined="permits",
    ),
    # An attempt counts by its start until it has a permit, and from then on by that.
    _Count("call_counts", _STARTED, {"attempts": "1"}, "NOT leases.is_free"),
    _Count("call_counts", _STARTED, {"attempts": "-1"}, "NOT leases.is_free", joined="permits"),
    _Count("call_counts", _CALLED, {"attempts": "1"}, joined="permits"),
)


def upgrade() -> None:
    for count in {count.table: count for count in _COUNTS}.values():
        _create_table(count)
    for number, count in enumerate(_COUNTS):
        op.execute(_adding(count))
        for table in filter(None, (count.source, count.joined)):
            for event, when, statements in _reactions(count, table):
                name = f"{count.table}_{number}_{event.split()[0].lower()}_{table}"
                _create_trigger(name, event, table, when, statements)

    op.create_index("leases_by_batch", "leases", ["batch", "is_free"])
    for name, table, columns, condition in (
        ("batches_full", "batches", ["key"], "queued > 0 AND max_running <= running + waiting"),
        ("leases_signalled", "leases", ["attempt"], "version > 0"),
        ("leases_signing_in", "leases", ["project", "account"], "signs_in"),
        ("leases_by_machine", "leases", ["machine"], "machine <> ''"),
    ):
        where = sa.text(condition)
        op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)


def _create_table(count: _Count) -> None:
    keys = [(name, _TYPES.get(name, sa.Text)) for name in count.keys]
    op.create_table(
        count.table,
        *(sa.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in keys),
        *(sa.Column(name, _TYPES.get(name, sa.Double), nullable=False) for name in count.sums),
    )
    is_empty = f"NEW.{next(iter(count.sums))} = 0"
    this = " AND ".join(f"{key} = NEW.{key}" for key in count.keys)
    drop = f"DELETE FROM {count.table} WHERE {this}"
    _create_trigger(f"{count.table}_empty", "UPDATE", count.table, is_empty, [drop])


def _reactions(count: _Count, table: str) -> Iterator[tuple[str, str, list[str]]]:
    """The event, the condition and the statements of each trigger on one of the count's tables."""
    add, take = _adding(count, table, "NEW"), _adding(count, table, "OLD")
    # A task is stored before its lease, and is not deleted while it has one.
    if table != "tasks":
        yield "INSERT", "true", [add]
        yield "DELETE", "true", [take]
    expressions = " ".join([*count.keys.values(), *count.sums.values(), count.where])
    if terms := {term[1:] for term in _TERM.findall(expressions) if term[0] == table}:
        differs = "IS NOT" if _is_sqlite() else "IS DISTINCT FROM"
        read = sorted({name for name, _ in terms})
        has_changed = " OR ".join(
            f"(OLD.{name}{test}) {differs} (NEW.{name}{test})" for name, test in sorted(terms)
        )
        yield f"UPDATE OF {', '.join(read)}", has_changed, [add, take]


def _adding(count: _Count, table: str = "", row: str = "") -> str:
    """Adds what the NEW row of a table gives, takes away the OLD one's, or else counts all."""

    def of_row(expression: str) -> str:
        return _COLUMN.sub(lambda it: f"{row}.{it[2]}" if it[1] == table else it[0], expression)

    others = ", ".join(each for each in (count.source, count.joined) if each not in ("", table))
    values = [*count.keys.values()]
    values += [f"-({each})" if row == "OLD" else each for each in count.sums.values()]
    where = " AND ".join(filter(None, [count.where, _JOINS.get(count.joined)]))
    grouping = ""
    if not row:
        values[len(count.keys) :] = [f"sum({each})" for each in count.sums.values()]
        grouping = "GROUP BY " + ", ".join(str(n + 1) for n in range(len(count.keys)))
    sums = ", ".join(f"{name} = {count.table}.{name} + excluded.{name}" for name in count.sums)
    return (
        f"INSERT INTO {count.table} ({', '.join([*count.keys, *count.sums])})"
        f" SELECT {of_row(', '.join(values))} {f'FROM {others}' if others else ''}"
        f" WHERE {of_row(where)} {grouping}"
        f" ON CONFLICT ({', '.join(count.keys)}) DO UPDATE SET {sums}"
    )


def _create_trigger(name: str, event: str, table: str, when: str, statements: list[str]) -> None:
    head = f"CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW WHEN ({when})"
    body = "".join(f"{statement}; " for statement in statements)
    if _is_sqlite():
        op.execute(f"{head} BEGIN {body}END")
        return
    # Plans are kept, and one that was made while a table was small would go on reading all of it.
    op.execute(
        f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql"
        f" SET enable_seqscan = off AS $$ BEGIN {body}RETURN NULL; END $$"
    )
    op.execute(f"{head} EXECUTE FUNCTION {name}()")


def _is_sqlite() -> bool:
    return op.get_context().dialect.name == "sqlite"
