import asyncio
import threading
import time
from contextlib import closing

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from controller.errors import ConflictError, FatalError, NotFoundError, StoreUnavailableError
from controller.lifecycle.retention import delete_old_charts, delete_old_screenshots
from controller.store import commit_queue, queries, schema
from controller.store.database import Database
from controller.store.file_store import FileStore
from controller.store.group_commit import GroupCommit
from controller.store.migrate import migrate
from controller.store.queries import fleet_state
from controller.store.records import metadata
from tests.support.file_store_contract import check_file_store
from tests.support.in_process_controller import ok, open_fleet, task
from tests.support.statements import statements_run


@pytest.mark.filterwarnings("ignore:.*expression-based index")
async def test_the_migrations_make_the_tables_that_the_code_expects(fleet):
    with fleet.database.reading() as tx:
        changes = compare_metadata(MigrationContext.configure(tx.connection), metadata)
    assert changes == []


async def test_a_transaction_reads_a_job_once_until_it_changes_one(fleet):
    with fleet.database.writing() as tx:
        key = queries.jobs.add(tx, "default", version=1, hours=[], column_sets=[]).key
        with statements_run(fleet.database) as statements:
            assert [queries.jobs.get(tx, key).version for _ in range(3)] == [1, 1, 1]
        assert len(statements) == 1
        for version, change in enumerate(
            (
                lambda: queries.jobs.change(tx, key, version=2),
                lambda: tx.update(schema.jobs, [{"key": key, "version": 3}]),
                lambda: tx.run(text("UPDATE jobs SET version = 4")),
            ),
            start=2,
        ):
            change()
            assert queries.jobs.get(tx, key).version == version


async def test_a_database_from_a_newer_release_is_refused(fleet):
    with fleet.database.writing() as tx:
        tx.run(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(FatalError, match="newer"):
        migrate(fleet.database)


async def test_writes_from_several_controllers_share_one_lock(fleet, database_url):
    def add_one(tx):
        fleet_state.put(tx, "count", (fleet_state.get(tx, "count") or 0) + 1)

    second = Database(database_url)
    await asyncio.gather(*(db.write(add_one) for db in [fleet.database, second] * 50))
    assert await second.read(lambda tx: fleet_state.get(tx, "count")) == 100
    second.close()


async def test_one_bad_item_does_not_fail_those_that_share_its_transaction(fleet):
    def invert(tx, numbers):
        fleet_state.put(tx, "count", (fleet_state.get(tx, "count") or 0) + len(numbers))
        return [1 / number for number in numbers]

    together = GroupCommit(fleet.database, invert)
    answers = await asyncio.gather(*map(together, (1, 0, 2)), return_exceptions=True)
    assert answers[::2] == [1, 0.5] and isinstance(answers[1], ZeroDivisionError)
    assert await fleet.database.read(lambda tx: fleet_state.get(tx, "count")) == 2


async def test_a_flood_of_one_kind_of_work_delays_another_by_one_transaction(fleet):
    commits = []

    def note(_, items):
        commits.append(items)
        return items

    flood = GroupCommit(fleet.database, note, at_once=2)
    other = GroupCommit(fleet.database, note)
    await asyncio.gather(*map(flood, range(6)), other("renewal"))
    assert commits == [[0, 1], ["renewal"], [2, 3], [4, 5]]


async def test_light_work_of_all_kinds_that_arrives_during_a_commit_shares_the_next(fleet):
    began, may_end = threading.Event(), threading.Event()

    def slow(tx, items):
        began.set()
        may_end.wait()
        return [tx] * len(items)

    report = GroupCommit(fleet.database, slow)
    renew = GroupCommit(fleet.database, lambda tx, items: [tx] * len(items))
    first = report(1)
    await asyncio.to_thread(began.wait)
    behind = [report(2), renew(3), report(4)]
    may_end.set()
    assert len({await first, *await asyncio.gather(*behind)}) == 2


async def test_background_work_waits_for_more_only_while_steps_are_written(fleet, monkeypatch):
    monkeypatch.setattr(commit_queue, "_GATHER_S", 600)
    step = GroupCommit(fleet.database, lambda _, items: items)
    renew = GroupCommit(fleet.database, lambda _, items: [items] * len(items), in_background=True)
    assert await renew(1) == [1]

    monkeypatch.setattr(commit_queue, "_GATHER_S", 1)
    stepping, first = step(0), renew(2)
    await stepping
    assert await asyncio.gather(first, renew(3)) == [[2, 3], [2, 3]]


async def test_work_that_waited_too_long_is_refused_and_not_done(fleet, monkeypatch):
    monkeypatch.setattr(commit_queue, "_PATIENCE_S", 0.5)
    done = []

    def slowly(_, items):
        done.extend(items)
        time.sleep(0.6)
        return items

    work = GroupCommit(fleet.database, slowly, at_once=1)
    first, second = await asyncio.gather(work(1), work(2), return_exceptions=True)
    assert done == [first] == [1] and isinstance(second, StoreUnavailableError)


async def test_a_folder_stores_files(fleet):
    await check_file_store(fleet.files)


async def test_retention_keeps_the_ledger_the_last_screen_and_what_newer_tasks_show(fleet):
    async def run(*screens):
        attempt = await fleet.claim()
        digests = [await attempt.store(screen) for screen in screens]
        steps = [{"index": n, "screenshot": d, "complete": True} for n, d in enumerate(digests)]
        ok(
            await attempt.post(
                "permit", index=0, prompt_tokens=9, uncached_tokens=9, max_tokens=2000
            )
        )
        calls = [{"permit": 0, "tokens": {"output": 100}}]
        ok(await attempt.post("finish", report={"steps": steps, "calls": calls}))
        return digests

    await fleet.submit(task(), task())
    only_old, shared, last = await run(b"only old", b"shared", b"last")
    before = await fleet.result()
    fleet.now += 20 * 86400
    await run(b"shared", b"newer")
    fleet.now += 20 * 86400
    await delete_old_screenshots(fleet.database, fleet.controller.files)

    with pytest.raises(NotFoundError):
        await fleet.files.get(only_old)
    assert (await fleet.http.get(f"/v1/batches/b/tasks/1/files/{last}")).content == b"last"
    assert (await fleet.http.get(f"/v1/batches/b/tasks/2/files/{shared}")).content == b"shared"
    record = await fleet.result(part="/record")
    assert record["result"] == before and before["cost_usd"] == 0.001
    assert [step["screenshot"] for step in record["attempts"][0]["steps"]] == [None] * 3

    fleet.now += 20 * 86400
    await delete_old_screenshots(fleet.database, fleet.controller.files)
    with pytest.raises(NotFoundError):
        await fleet.files.get(shared)


async def test_chart_points_go_once_no_chart_can_show_them(fleet):
    async def minutes_kept_after(days):
        fleet.now += days * 86400
        await fleet.database.write(delete_old_charts)
        return len(await fleet.database.read(lambda tx: tx.tuples(text("SELECT * FROM minutes"))))

    await fleet.submit(task())
    ok(await (await fleet.claim()).post("finish"))
    assert [await minutes_kept_after(32), await minutes_kept_after(32)] == [1, 0]


async def test_sqlite_finds_old_attempts_and_failures_by_an_index(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        await fleet.submit(task())
        with statements_run(fleet.database) as seen:
            await delete_old_screenshots(fleet.database, fleet.controller.files)
            ok(await fleet.http.get("/v1/batches/b/tasks?reason=timeout"))
        with fleet.database.reading() as tx:
            plans = [
                tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", tuple(values)).all()
                for (sql, values), *_ in seen
                if sql.startswith("SELECT")
            ]
    assert "attempts_untrimmed" in str(plans) and "tasks_by_status" in str(plans)


async def test_postgresql_finds_tasks_in_a_new_batch_without_reading_it_all(tmp_path, postgres):
    read = text(
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'tasks'"
    )
    async with open_fleet(tmp_path, postgres.new_database()) as fleet:
        await fleet.submit(*[task()] * 10_000, name="old")
        with fleet.database.writing() as tx:
            tx.run(text("ALTER TABLE tasks SET (autovacuum_enabled = false)"))
            tx.run(text("ANALYZE tasks"))
        await fleet.submit(*[task()] * 10_000, name="new")
        with fleet.database.reading() as tx:
            batch = queries.batches.find(tx, "default", "new")
            before = tx.run(read).scalar_one()
            found = queries.tasks.with_ids(tx, batch, ["7", "9000", "absent"])
            found = [*found, queries.tasks.find(tx, batch, "9999")]
            assert {row.id for row in found} == {"7", "9000", "9999"}
            assert 3 <= tx.run(read).scalar_one() - before < 20


async def test_a_database_made_under_the_c_locale_stores_any_text(tmp_path, postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("CREATE DATABASE plain ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    async with open_fleet(tmp_path, postgres.url("plain")) as fleet:
        await fleet.submit(task(id="東京"))
        assert (await fleet.result("東京"))["id"] == "東京"


async def test_a_store_that_is_opened_to_look_cannot_be_changed(fleet, database_url):
    await fleet.submit(task())
    with closing(Database(database_url, read_only=True)) as database:
        assert await database.read(lambda tx: fleet_state.get(tx, "identity"))
        with pytest.raises(ConflictError):
            await database.write(lambda tx: None)
        with pytest.raises((StoreUnavailableError, DBAPIError), match=r"read-?only"):
            await database.read(lambda tx: tx.run(text("DELETE FROM tasks")))
    with pytest.raises(ConflictError):
        await FileStore(fleet.files.location, read_only=True).delete("ab")
