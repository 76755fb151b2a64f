"""Deleting batches and tasks: what goes, what stays, and what is refused."""

import asyncio
import json
import random
import re
import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest
from sqlalchemy import func, select

from controller.holds import table
from controller.lifecycle import bulk_changes, expiry, plans
from controller.lifecycle.retention import delete_old_screenshots
from controller.permits import ledger
from controller.store import queries, schema, scopes
from controller.store.file_store import FileStore
from controller.store.records import metadata
from deskfleet.schema.api import HoldKind
from tests.support.bucket import LOCATION, Bucket
from tests.support.in_process_controller import ok, open_fleet, task

DAY = 86400
# They hold nothing of any one task or batch.
OF_THE_FLEET = {"facts", "projects", "project_counts", "totals", "minutes", "used_keys", "pods"}
OF_THE_FLEET |= {"webhooks", "spending", "paces", "scope_histories", "pod_counts"}


async def delete(fleet, route="", **request):
    return await fleet.http.post(f"/v1/delete{route}", json=request)


async def delete_batch(fleet, name="b"):
    return ok(await delete(fleet, batch=name, whole_batch=True))


def stored(fleet):
    return {file.read_bytes() for file in fleet.files.folder.glob("*/*") if file.is_file()}


def rows(fleet):
    with fleet.database.reading() as tx:
        found = {name: tx.named_rows(select(each)).all() for name, each in metadata.tables.items()}
    return {name: each for name, each in found.items() if each}


def on_disk(fleet):
    return b"".join(part.read_bytes() for part in fleet.database.file.parent.glob("store.db*"))


async def run_next(fleet, *screens, collected=None, **ending):
    attempt = await fleet.claim()
    steps = [{"index": n, "screenshot": await attempt.store(s)} for n, s in enumerate(screens)]
    if collected:
        ending["files"] = [{"path": "a", "digest": await attempt.store(collected), "size": 1}]
    ok(await attempt.post("finish", report={"steps": steps}, **ending))
    return attempt


async def ids(fleet, batch="b"):
    return [
        each["id"] for each in ok(await fleet.http.get(f"/v1/batches/{batch}/tasks"))["results"]
    ]


async def deleted_total(fleet, cause):
    metrics = (await fleet.http.get("/metrics")).text
    return float(metrics.split(f'deskfleet_deleted_tasks_total{{cause="{cause}"}} ')[1].split()[0])


def check_counts(fleet):
    with fleet.database.reading() as tx:
        by_status = select(schema.tasks.c.status, func.count()).group_by(schema.tasks.c.status)
        counted = {s: n for s, n in queries.statistics.task_counts(tx).items() if n}
        assert counted == tx.mapping(by_status)
        for batch in queries.batches.newest(tx, "default", 0, 100):
            own = tx.mapping(by_status.where(schema.tasks.c.batch == batch.key))
            assert {status: n for status, n in batch.counts.items() if n} == own
        in_lanes = tx.number(
            select(func.count()).where(schema.TASK_IS_IN_A_LANE).select_from(schema.tasks)
        )
        assert tx.number(select(func.sum(schema.lanes.c.queued))) == in_lanes


@pytest.fixture
async def local(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        yield fleet


async def test_a_batch_goes_with_all_that_belongs_to_it(fleet, tmp_path):
    ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/"}))
    attached = [{"path": "passport", "text": "attached"}]
    await fleet.submit(task(id="Ingeborg", labels={"who": "Ingeborg"}, files=attached), task())
    attempt = await fleet.claim()
    await attempt.store(b"never reported")
    asked = {"index": 0, "kind": "question", "text": "Ingeborg?"}
    ok(await attempt.post("ask", **asked, screenshot=await attempt.store(b"asked")))
    steps = [{"index": n, "screenshot": await attempt.store(b"%d" % n)} for n in range(2)]
    files = [{"path": "a", "digest": await attempt.store(b"collected"), "size": 9}]
    ending = {"files": files, "reason": "check_failed", "message": "Ingeborg", "answer": "Ingeborg"}
    ok(await attempt.post("finish", report={"steps": steps, "acted": True}, **ending))
    ok(await fleet.http.post("/v1/batches/b/pause"))
    (tmp_path / "screens/b").mkdir(parents=True)
    (tmp_path / "screens/b/Ingeborg.png").write_bytes(b"1")
    before = rows(fleet)
    assert len(stored(fleet)) == 6 and {"approvals", "deliveries", "holds"} <= set(before)

    preview = ok(await delete(fleet, "/preview", batch="b", whole_batch=True))
    assert preview == {"count": 2, "queued": 1, "keyless": 1, "ids": {}}
    assert rows(fleet) == before
    assert await delete_batch(fleet) == preview | {"files_left": 0}

    after = rows(fleet)
    assert set(after) <= OF_THE_FLEET and "Ingeborg" not in str(after)
    assert not any(history.batch for history in after["scope_histories"])
    assert stored(fleet) == set() and not (tmp_path / "screens/b").exists()
    assert not fleet.database.is_sqlite or b"Ingeborg" not in on_disk(fleet)
    assert (await fleet.http.get("/v1/batches/b")).status_code == 404
    assert await deleted_total(fleet, "request") == 2
    check_counts(fleet)


async def test_chosen_tasks_go_and_the_batch_carries_on(fleet):
    ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/"}))
    await fleet.submit(*(task(labels={"who": who}) for who in "ababa"))
    for screen in (b"1", b"2", b"3"):
        await run_next(fleet, screen)
    cursor = ok(await fleet.http.get("/v1/batches/b/results"))["cursor"]

    deleted = ok(await delete(fleet, batch="b", labels={"who": "a"}))
    assert (deleted["ids"], deleted["queued"]) == ({"b": ["1", "3", "5"]}, 1)
    assert await ids(fleet) == ["2", "4"] and stored(fleet) == {b"2"}
    assert [message.task for message in rows(fleet)["deliveries"]] == ["2"]
    assert len(rows(fleet)["task_labels"]) == 2
    check_counts(fleet)

    await run_next(fleet)
    later = ok(await fleet.http.get("/v1/batches/b/results", params={"after": cursor}))
    assert [result["id"] for result in later["results"]] == ["4"]


async def test_deleting_the_last_queued_task_finishes_the_batch(local):
    hook = {"url": "http://127.0.0.1:9/", "events": ["batch.finished"]}
    ok(await local.http.post("/v1/webhooks", json=hook))
    await local.submit(task(), task())
    await run_next(local)
    for task_id in "21":
        ok(await delete(local, batch="b", ids=[task_id]))
        (message,) = rows(local)["deliveries"]
        assert json.loads(message.body)["data"]["total"] == 1


async def test_money_stays_spent(local):
    await local.submit(task(), task(), max_cost_usd=5)
    attempt = await local.claim()
    ok(await attempt.post("finish"))
    with local.database.writing() as tx:
        ledger.add_unconfirmed(tx, "default", 1, 1, 5.0)
    spent = rows(local)["spending"]
    ok(await delete(local, batch="b", ids=["1"]))
    batch = ok(await local.http.get("/v1/batches/b"))
    assert (batch["unconfirmed_usd"], batch["hold"]["kind"]) == (5, "batch_budget")
    await delete_batch(local)
    assert rows(local)["spending"] == spent and "holds" not in rows(local)


async def test_a_running_task_is_refused_by_name(local):
    await local.submit(task(id="busy"), task(id="idle"))
    await local.claim()
    for route in ("", "/preview"):
        refused = await delete(local, route, batch="b", whole_batch=True)
        assert refused.status_code == 409 and "'busy'" in refused.json()["detail"]
    assert await ids(local) == ["busy", "idle"]
    assert ok(await delete(local, batch="b", ids=["idle"]))["count"] == 1


async def test_a_request_that_is_unclear_or_mistaken_deletes_nothing(local):
    await local.submit(task(), task())
    for status, request in (
        (422, {}),
        (422, {"batch": "b"}),
        (422, {"batch": "b", "labels": {}}),
        (422, {"batch": "b", "whole_batch": True, "ids": ["1"]}),
        (422, {"job": "j", "whole_batch": True}),
        (422, {"job": "j", "batch": "b", "keys": ["1"]}),
        (404, {"batch": "c", "whole_batch": True}),
        (404, {"batch": "b", "ids": ["1", "3"]}),
        (404, {"batch": "b", "keys": ["1"]}),
        (404, {"job": "j", "keys": ["1"]}),
        (409, {"batch": "b", "whole_batch": True, "at_most": 1}),
        (200, {"batch": "b", "ids": []}),
        (200, {"batch": "b", "labels": {"who": "nobody"}}),
    ):
        assert (await delete(local, **request)).status_code == status, request
        assert await ids(local) == ["1", "2"]


async def test_only_an_admin_of_its_project_deletes_a_batch(local):
    await local.submit(task())
    request = {"batch": "b", "whole_batch": True}
    for project, roles, status in (
        ("default", ["submit", "approve"], 403),
        ("other", ["admin"], 404),
        ("default", ["admin"], 200),
    ):
        caller = await local.token(project, *roles)
        assert (await caller.post("/v1/delete", json=request)).status_code == status


async def test_a_file_stays_until_the_last_that_names_it_is_deleted(fleet):
    def attaching(*texts, **fields):
        return task(files=[{"path": text, "text": text} for text in texts], **fields)

    await fleet.submit(attaching("own", "sibling", "project", "uploaded"), name="b")
    await run_next(fleet, b"shown", b"last", collected=b"receipt")
    await fleet.submit(attaching("sibling"), name="c")
    await run_next(fleet, b"shown", b"last", collected=b"receipt")
    other = await fleet.token("other", "admin")
    ok(await other.post("/v1/batches", json={"name": "b", "tasks": [attaching("project")]}))
    ok(await other.post("/v1/files", content=b"uploaded"))
    everything = stored(fleet)

    await delete_batch(fleet)
    assert everything - stored(fleet) == {b"own"}
    await delete_batch(fleet, "c")
    assert stored(fleet) == {b"project", b"uploaded"}
    assert {kept.project for kept in rows(fleet)["kept_files"]} == {"other"}
    ok(await other.post("/v1/delete", json={"batch": "b", "whole_batch": True}))
    assert stored(fleet) == {b"uploaded"}


async def test_files_that_a_task_named_before_a_retry_go_with_it(local):
    await local.submit(task())
    await run_next(local, b"first try", collected=b"draft", reason="check_failed")
    ok(await local.http.post("/v1/batches/b/retry"))
    await run_next(local, b"second try")
    local.now += 40 * DAY
    await delete_old_screenshots(local.database, local.controller.files)
    assert len(stored(local)) == 3
    await delete_batch(local)
    assert stored(local) == set()


async def test_a_file_that_a_running_task_has_just_sent_stays(local):
    await local.submit(task(), task())
    await run_next(local, b"same")
    attempt = await local.claim()
    digest = await attempt.store(b"same")
    assert ok(await delete(local, batch="b", ids=["1"]))["files_left"] == 1
    ok(await attempt.post("finish", screenshot=digest))
    local.now += 200
    await local.controller.erase_deleted()
    assert stored(local) == {b"same"} and "loose_files" not in rows(local)


async def test_a_file_stays_for_a_large_submission_that_is_under_way(local, monkeypatch):
    digest = ok(await local.http.post("/v1/files", content=b"price list"))["digest"]
    naming = task(files=[{"path": "prices", "digest": digest}])
    await local.submit(naming)
    write_each = local.database.write_each

    async def delete_after_the_plan(*arguments):
        await delete_batch(local)
        await write_each(*arguments)

    monkeypatch.setattr(local.database, "write_each", delete_after_the_plan)
    await local.submit(*[naming] * 300, name="large")
    await local.controller.erase_deleted()
    assert stored(local) == {b"price list"}
    assert [kept.digest for kept in rows(local)["kept_files"]] == [digest]


async def test_no_key_of_a_deleted_batch_task_or_attempt_is_used_again(fleet):
    await fleet.submit(task(), task())
    old, offered = await run_next(fleet), await fleet.next_task()
    (batch,) = rows(fleet)["batches"]
    await delete_batch(fleet)

    await fleet.submit(task(), task())
    assert rows(fleet)["batches"][0].key > batch.key
    pod = await fleet.pod()
    assert ok(await pod.post("/pod/claim", json={"task": offered}))["claim"] is None
    assert (await fleet.claim()).claim["attempt"] > old.claim["attempt"]
    assert (await old.post("renew")).status_code == 410


async def test_a_large_deletion_is_finished_by_another_controller(fleet, monkeypatch):
    await fleet.submit(*(task(labels={"n": str(n)}) for n in range(5 * plans.ROWS_PER_PART)))
    await run_next(fleet, b"screen")

    async def die(*_):
        raise asyncio.CancelledError

    with monkeypatch.context() as patched, pytest.raises(asyncio.CancelledError):
        patched.setattr(bulk_changes.BulkChanges, "_finish", die)
        await delete_batch(fleet)
    assert 0 < len(rows(fleet)["tasks"]) < 5 * plans.ROWS_PER_PART
    check_counts(fleet)

    fleet.restart()
    await fleet.pass_time(bulk_changes.TERM_S + 2)
    await fleet.controller.bulk_changes.take_over()
    await fleet.controller.erase_deleted()
    assert set(rows(fleet)) <= OF_THE_FLEET and stored(fleet) == set()


async def test_sqlite_keeps_no_copy_of_a_row_that_it_had_moved_between_pages(local):
    chance = random.Random(1)
    names = [f"Zq{chance.getrandbits(32):08x}" for _ in range(2000)]
    padded = (task(id=name, instruction=name + "." * chance.randrange(400)) for name in names)
    await local.submit(*padded)
    ok(await local.http.post("/v1/batches/b/cancel", json={"ids": chance.sample(names, 1000)}))
    ok(await delete(local, batch="b", ids=names[::2]))
    assert set(re.findall("Zq[0-9a-f]{8}", on_disk(local).decode("latin-1"))) == set(names[1::2])


async def test_a_long_read_only_puts_off_the_erasing_of_sqlites_log(local):
    await local.submit(task(instruction="Pay Ingeborg."))
    with closing(sqlite3.connect(local.database.file)) as backup:
        backup.execute("BEGIN").execute("SELECT * FROM tasks").fetchall()
        await delete_batch(local)
        assert local.database.file.with_name("store.db-wal").stat().st_size
    await local.controller.erase_deleted()
    assert b"Ingeborg" not in on_disk(local)


async def test_files_in_a_bucket_go_once_it_lets_them(local, monkeypatch):
    with Bucket() as bucket:
        for name, value in bucket.env.items():
            monkeypatch.setenv(name, value)
        local.files = FileStore(LOCATION)
        local.restart()
        await local.submit(task(), task())
        for screen in (b"1", b"2"):
            await run_next(local, screen)
        assert ok(await delete(local, batch="b", ids=["1"]))["files_left"] == 0
        assert list(bucket.objects.values()) == [b"2"]

        bucket.failing["DeleteObject"] = "AccessDenied"
        assert (await delete_batch(local))["files_left"] == 1
        bucket.failing.clear()
        local.now += 200
        for _ in range(2):
            local.now += 3
            await local.controller.files.watch.keep()
        await local.controller.erase_deleted()
        assert bucket.objects == {}


JOB = {
    "job": "pay",
    "key": "{invoice}",
    "instruction": "Pay {amount} for {invoice}.",
    "allow_hosts": [],
    "labels": {"invoice": "{invoice}"},
    "files": [{"path": "guide.txt", "base64": b64encode(b"of the job").decode()}],
}


async def submit_rows(fleet, name, *invoices, amount="10"):
    sheet = [{"cells": {"invoice": invoice, "amount": amount}} for invoice in invoices]
    request = {"name": name, "job": JOB, "rows": sheet}
    return ok(await fleet.http.post("/v1/batches", json=request))["comparison"]["counts"]


@pytest.mark.parametrize("by", ["request", "expiry"])
async def test_a_deleted_row_that_was_done_is_not_entered_again(fleet, by):
    await submit_rows(fleet, "b", "Ingeborg-1", "Ingeborg-2", "Ingeborg-3", "Ingeborg-4")
    await run_next(fleet, b"paid", answer="Paid Ingeborg-1.")
    clicked = await fleet.claim()
    ok(await clicked.post("finish", report={"acted": True}, reason="timeout"))
    await run_next(fleet, reason="setup_failed")
    if by == "request":
        await delete_batch(fleet)
    else:
        await expire_after(fleet, 2, delete_after_days=1)
        ok(await delete(fleet, batch="b", keys=["Ingeborg-4"]))
    assert "ingeborg" not in str(rows(fleet)).lower()
    assert not fleet.database.is_sqlite or b"ingeborg" not in on_disk(fleet).lower()
    assert stored(fleet) == {b"of the job"}

    again = await submit_rows(fleet, "c", "Ingeborg-1", "Ingeborg-2", "Ingeborg-3", "Ingeborg-4")
    assert again == {"done": 1, "failed": 1, "new": 2}
    assert await submit_rows(fleet, "d", "Ingeborg-1", amount="99") == {"conflict": 1}
    assert [(await fleet.claim()).claim["task"]["id"] for _ in "34"] == ["Ingeborg-3", "Ingeborg-4"]
    assert "lanes" not in rows(fleet)
    check_counts(fleet)


async def test_a_key_is_deleted_from_every_batch_of_its_job(fleet):
    await submit_rows(fleet, "b", "Ingeborg", "Waiting", "Other")
    await run_next(fleet, b"paid", collected=b"receipt")
    await submit_rows(fleet, "c", "Ingeborg", "Waiting")
    await submit_rows(fleet, "d", "Ingeborg", amount="99")

    ok(await delete(fleet, batch="b", keys=["Ingeborg"]))
    assert stored(fleet) == {b"of the job", b"paid", b"receipt"}
    deleted = ok(await delete(fleet, job="pay", keys=["ingeborg", "Waiting"]))
    assert deleted["ids"] == {"b": ["Waiting"], "c": ["Ingeborg", "Waiting"], "d": ["Ingeborg"]}
    assert "Ingeborg" not in str(rows(fleet)) and stored(fleet) == {b"of the job"}
    assert [each.id for each in rows(fleet)["tasks"]] == ["Other"]
    check_counts(fleet)


async def test_a_key_that_runs_in_one_batch_is_deleted_from_none(local):
    await submit_rows(local, "b", "A")
    await local.claim()
    await submit_rows(local, "c", "A")
    assert (await delete(local, job="pay", keys=["A"])).status_code == 409
    assert await ids(local, "c") == ["A"]


async def test_a_task_that_waited_for_a_deleted_one_runs_only_if_it_is_submitted_again(local):
    await submit_rows(local, "b", "A")
    await submit_rows(local, "c", "A")
    await delete_batch(local, "c")
    assert (await local.result("A"))["status"] == "cancelled"
    await submit_rows(local, "b", "A")
    assert (await local.claim()).claim["batch"] == "b"
    check_counts(local)


async def test_a_deleted_row_with_no_key_is_known_by_its_cells(local):
    job = {name: value for name, value in JOB.items() if name != "key"}
    request = {"name": "b", "job": job, "rows": [{"cells": {"invoice": "A", "amount": "1"}}]}
    ok(await local.http.post("/v1/batches", json=request))
    await run_next(local)
    assert (await delete_batch(local))["keyless"] == 0
    refused = await local.http.post("/v1/batches", json=request)
    assert refused.status_code == 409 and "--done-before" in refused.json()["detail"]


async def test_a_new_copy_of_an_old_result_does_not_expire_with_it(local):
    await submit_rows(local, "b", "A")
    await run_next(local, b"paid")
    await submit_rows(local, "c", "B")
    local.now += 10 * DAY
    await submit_rows(local, "c", "A", "B")
    await expire_after(local, 1, delete_after_days=5)
    assert [batch.name for batch in rows(local)["batches"]] == ["c"]
    assert await ids(local, "c") == ["B", "A"] and b"paid" in stored(local)


async def expire_after(fleet, days, **settings):
    """A start with these settings, and the hourly pass."""
    fleet.now += days * DAY
    fleet.settings = fleet.settings.model_copy(update={"delete_after_days": None} | settings)
    fleet.restart()
    await expiry.delete_old_records(fleet.controller.bulk_changes)
    await fleet.controller.erase_deleted()


async def test_records_expire_by_the_last_setting_that_a_fleet_was_started_with(fleet):
    await fleet.submit(task())
    await run_next(fleet, b"old")
    await expire_after(fleet, 1000)
    await expire_after(fleet, 0, delete_after_days=1010)
    await expire_after(fleet, 20, delete_after_days="never")
    await expire_after(fleet, 0)
    assert await ids(fleet) == ["1"]

    await fleet.submit(task(id="2"))
    await run_next(fleet, b"new")
    await expire_after(fleet, 89, delete_after_days=90)
    assert await ids(fleet) == ["2"] and stored(fleet) == {b"new"}
    await expire_after(fleet, 2)
    assert set(rows(fleet)) <= OF_THE_FLEET and stored(fleet) == set()
    assert await deleted_total(fleet, "expiry") == 2


async def test_an_unfinished_batch_keeps_the_tasks_that_would_otherwise_run_again(local):
    await local.submit(task(), task())
    await run_next(local)
    await expire_after(local, 100, delete_after_days=1)
    assert (await local.submit(task(), task()))["added"] == 0


async def test_nothing_is_deleted_before_a_restore_is_reviewed(local):
    await local.submit(task())
    await run_next(local)
    await local.database.write(table.place, scopes.FLEET, HoldKind.RESTORED, "Restored.")
    assert (await delete(local, batch="b", ids=["1"])).status_code == 409
    await expire_after(local, 100, delete_after_days=1)
    assert await ids(local) == ["1"]
