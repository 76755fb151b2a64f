from contextlib import closing

import psycopg
import pytest
from sqlalchemy import insert, select, text
from sqlalchemy.exc import IntegrityError

from controller.errors import StoreUnavailableError
from controller.store import postgres_runner, queries
from controller.store.database import Database
from controller.store.schema import PermitRow, PermitState, fleet_state, leases

ADD = insert(fleet_state)


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        yield database


@pytest.fixture
def on_postgresql(postgres, postgresql_template):
    with closing(Database(postgres.new_database(copy_of=postgresql_template))) as database:
        yield database


def add(database, *names):
    with database.writing() as tx:
        for name in names:
            tx.run(ADD, {"name": f"test {name}", "value": [name]})


def stored(database):
    own = select(fleet_state.c.value).where(fleet_state.c.name.like("test %"))
    with database.reading() as tx:
        return sorted(name for (name,) in tx.column(own))


def test_a_write_that_fails_undoes_its_whole_transaction_and_harms_no_later_one(database):
    # The statement comes to be prepared after the failure, where the server skips that.
    with pytest.raises(IntegrityError):
        add(database, 0, 0, *range(1, 100))
    assert stored(database) == []
    add(database, *range(10))
    assert stored(database) == [*range(10)]


def test_statements_of_one_shape_keep_their_own_values(database):
    add(database, 1, 2, 3)
    with database.reading() as tx:
        for names in ([1], [2, 3], [], [3]) * 3:
            these = fleet_state.c.name.in_([f"test {name}" for name in names])
            query = select(fleet_state.c.value).where(these).order_by(fleet_state.c.name)
            assert tx.column(query) == [[name] for name in names]


def test_sqlalchemys_connection_sees_the_writes_so_far(database):
    with database.writing() as tx:
        tx.run(ADD, {"name": "test", "value": 1})
        assert ("test", 1) in tx.connection.execute(select(fleet_state)).all()


def test_writes_travel_with_the_commit(on_postgresql, monkeypatch):
    trips, results = [], postgres_runner._results
    monkeypatch.setattr(
        postgres_runner, "_results", lambda s, syncs: trips.append(1) or results(s, syncs)
    )
    monkeypatch.setattr(postgres_runner, "_LONGEST_HELD_S", 600)
    add(on_postgresql, *range(20))
    assert len(trips) == 2, "one for the lock, and one for the rest"
    assert len(stored(on_postgresql)) == 20


def test_more_than_the_sockets_hold_can_go_both_ways_at_once(on_postgresql, monkeypatch):
    monkeypatch.setattr(postgres_runner, "_LONGEST_HELD_S", 600)
    texts = [letter * 4_000_000 for letter in "abcde"]
    with on_postgresql.reading() as tx:
        replies = [tx.run(text("SELECT CAST(:it AS TEXT)"), {"it": each}) for each in texts]
        assert [reply.scalar() for reply in replies] == texts


def test_a_connection_lost_before_the_commit_is_an_outage_and_is_replaced(on_postgresql):
    url = on_postgresql.url.render_as_string()
    with pytest.raises(StoreUnavailableError), on_postgresql.writing() as tx:
        session = tx.number(text("SELECT pg_backend_pid()"))
        tx.run(ADD, {"name": "test 1", "value": [1]})
        with psycopg.connect(url) as other:
            other.execute("SELECT pg_terminate_backend(%s, 10000)", [session])
    add(on_postgresql, 2)
    assert stored(on_postgresql) == [2]


@pytest.mark.parametrize("code", ["disk_full", "io_error", "internal_error"])
def test_a_server_that_cannot_write_its_files_is_an_outage(on_postgresql, code):
    with pytest.raises(StoreUnavailableError, match=code), on_postgresql.writing() as tx:
        tx.run(text(f"DO $$ BEGIN RAISE {code}; END $$"))


def test_a_connection_that_has_become_read_only_is_an_outage_and_is_replaced(on_postgresql):
    with on_postgresql.writing() as tx:
        tx.run(text("SET default_transaction_read_only = on"))
    with pytest.raises(StoreUnavailableError, match="read-only"):
        add(on_postgresql, 1)
    add(on_postgresql, 2)
    assert stored(on_postgresql) == [2]


def test_what_was_read_ahead_is_read_again_after_a_write_that_changes_it(database):
    lease = {"task": 1, "batch": 7, "project": "p", "model": "m", "priority": 0, "labels": {}}
    permit = PermitRow(1, 0, PermitState.OPEN, "g", 0, 0, 10, 0, prompt_usd=2, token_usd=0)
    with database.writing() as tx:
        tx.run(insert(leases), lease | {"attempt": 1, "started_at": 0, "until": 0})
        queries.permits.read_ahead_to_settle(tx, [1])
        assert queries.permits.reserved(tx) == []
        queries.permits.put(tx, [permit])
        assert queries.permits.of_attempts(tx, [1]) == [permit]
        # A trigger has written these.
        assert queries.permits.reserved(tx) == [(7, "p", 2)]
        queries.leases.remove(tx, 1)
        assert queries.permits.reserved(tx) == []


async def test_light_work_is_not_planned_anew_for_each_list_of_keys(on_postgresql):
    def look_up(tx, attempts):
        for _ in range(20):
            queries.leases.by_attempt(tx, attempts)
        return [tx.tuples(text("SELECT sum(custom_plans), count(*) FROM pg_prepared_statements"))]

    assert await on_postgresql.step_writes.add(look_up, 1) == [(0, 1)]
    show = text("SHOW plan_cache_mode")
    assert await on_postgresql.write(lambda tx: tx.column(show)) == ["auto"]
