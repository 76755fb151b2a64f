import math
from contextlib import closing

import pytest
import sqlalchemy as sa

from controller.store.database import Database
from tests.support.statements import statements_run

THINGS = sa.Table(
    "things",
    sa.MetaData(),
    sa.Column("ordinal", sa.BigInteger, key="index", primary_key=True, autoincrement=False),
    sa.Column("count", sa.Integer),
    sa.Column("usd", sa.Double),
    sa.Column("text", sa.Text),
    sa.Column("flag", sa.Boolean),
    sa.Column("nested", sa.JSON),
    sa.Column("optional", sa.JSON(none_as_null=True)),
    sa.Column("left_out", sa.Text, server_default="kept"),
)
NAMES = ("count", "usd", "text", "flag", "nested", "optional")
VALUES = [
    (0, 0.1 + 0.2, '東京 "\\u0000" \\ \n\x1f', True, {"a": ["\0", 1]}, {}),
    (2.0, math.inf, "", False, None, None),
    (None, 1e-300, None, None, "text", [1]),
    (-(2**31), 3, "null", True, [], "null"),
] * 2


@pytest.fixture
def tx(database_url):
    with closing(Database(database_url)) as database, database.writing() as tx:
        THINGS.create(tx.connection)
        yield tx


def rows_from(first):
    return [
        {"index": 2**40 + first + n} | dict(zip(NAMES, values, strict=True))
        for n, values in enumerate(VALUES)
    ]


def stored(tx):
    is_null = THINGS.c.nested.is_(None), THINGS.c.optional.is_(None)
    return [row[1:] for row in tx.tuples(sa.select(THINGS, *is_null).order_by(THINGS.c.index))]


def test_rows_that_are_written_together_are_stored_as_they_are_one_by_one(tx):
    def check():
        found = stored(tx)
        assert found[: len(VALUES)] == found[len(VALUES) :]
        return [row[: len(NAMES)] for row in found[: len(VALUES)]]

    alone, together = rows_from(0), rows_from(100)
    for row in alone:
        tx.upsert(THINGS, [row])
    tx.upsert(THINGS, together)
    assert check() == VALUES

    for rows in (*([row] for row in alone), together):
        tx.update(THINGS, [{"index": row["index"], "count": 5} for row in rows], add=True)
    assert [row[0] for row in check()] == [5, 7, None, 5 - 2**31] * 2

    tx.run(sa.update(THINGS).values(dict.fromkeys(NAMES[:4]) | {"nested": 1, "optional": 1}))
    for rows in (*([row] for row in alone), together):
        tx.update(THINGS, rows)
    assert check() == VALUES


def test_a_row_that_is_named_many_times_gets_every_change(tx):
    tx.upsert(THINGS, [{"index": 1, "count": 1}] * 10, add=("count",))
    tx.update(THINGS, [{"index": 1, "count": 2}] * 10, add=True)
    assert tx.column(sa.select(THINGS.c.count)) == [30]


def test_postgresql_runs_one_statement_for_many_rows(postgres):
    with closing(Database(postgres.new_database())) as database, database.writing() as tx:
        THINGS.create(tx.connection)
        with statements_run(database) as seen:
            tx.upsert(THINGS, rows_from(0), replace=NAMES)
            tx.update(THINGS, rows_from(0))
    assert [len(calls) for calls in seen] == [1, 1]
