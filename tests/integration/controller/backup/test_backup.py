"""`deskfleet backup` and `restore`, and the hold that follows, on both databases."""

import asyncio
import os
import signal
import sqlite3
import stat
import subprocess
import sys
from base64 import b64encode
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from benchmarks import backup as benchmark
from controller.backup.save import back_up
from controller.scheduling import fair_order
from controller.store import clock, database_copy
from controller.store.file_store import digest_of
from controller.store.queries import batches, fleet_state, webhooks
from controller.webhooks.delivery import WebhookSender
from deskfleet.cli.local.running_fleets import Registration
from tests.support import account_pods, routine_pods, sheet_rows
from tests.support.command import deskfleet
from tests.support.in_process_controller import ok, open_fleet, task
from tests.support.kept_stores import STORED, answers, make_history
from tests.support.services import wait_until

BOTH = pytest.mark.parametrize("kind", ["sqlite", "postgresql"])


class Store:
    def __init__(self, name, url=None):
        self.folder = Path(name).resolve()
        self.url = url or f"sqlite:///{self.folder}/deskfleet.db"
        self.flags = ["--data-dir", name, *(["--database", url] if url else [])]

    @asynccontextmanager
    async def open(self, **settings):
        self.folder.mkdir(exist_ok=True)
        async with open_fleet(self.folder, self.url, lease_s=4, **settings) as fleet:
            yield fleet

    def file(self, content):
        digest = digest_of(content)
        return self.folder / "files" / digest[:2] / digest


@pytest.fixture
def store(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def new(name, kind="sqlite"):
        is_sqlite = kind == "sqlite"
        return Store(
            name, None if is_sqlite else request.getfixturevalue("postgres").new_database()
        )

    return new


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


async def startable(fleet):
    return await fleet.database.read(fair_order.startable, fleet.controller.rules, 9)


async def send_due(fleet):
    sender = WebhookSender(fleet.database)
    await sender.start_due()
    await asyncio.gather(*sender.under_way.values())


@pytest.mark.parametrize(
    ("old_kind", "new_kind"),
    [("sqlite", "postgresql"), ("postgresql", "sqlite"), ("postgresql", "postgresql")],
)
async def test_a_live_store_comes_back_whole_under_a_controller_that_is_up(
    store, old_kind, new_kind
):
    old, new = store("old", old_kind), store("new", new_kind)
    async with old.open() as fleet:
        token, paths = await make_history(fleet)
        ok(
            await fleet.http.post(
                "/v1/batches/b/tasks/cancelled/settle", json={"finding": "set_aside"}
            )
        )
        paths.append("/v1/batches/b/tasks/cut%20short/settlement")
        said = await answers(fleet, paths)
        deskfleet("backup", "saved", *old.flags)
        assert await answers(fleet, paths) == said
    for path in (Path("saved"), *Path("saved").rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path

    async with new.open() as fleet:
        deskfleet("restore", "saved", *new.flags)
        now = await answers(fleet, paths)
        assert now["/v1/batches/b/report"]["batch"].pop("hold")["kind"] == "restored"
        said["/v1/batches/b/report"]["batch"].pop("hold")
        assert len(now["/v1/batches/b/report"]["batch"].pop("holds")) == 1
        said["/v1/batches/b/report"]["batch"].pop("holds")
        assert now == said

        kept = {"keep_tokens": [{"name": "reader"}], "keep_webhooks": [1]}
        ok(await fleet.http.post("/v1/restore/findings", json=kept))
        ok(await fleet.http.post("/v1/restore/release", json={"run": 1}))
        ok(await fleet.client(token).get("/v1/batches/b"))
        ok(await (await fleet.claim()).post("finish"))
        await fleet.submit(task(), name="next")
        assert (
            ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9"}))["id"] > 1
        )

        before = await answers(fleet, paths)
        assert "already batches in" in deskfleet("restore", "saved", *new.flags, expect=2).err
        assert await answers(fleet, paths) == before


@pytest.mark.parametrize("kinds", [("sqlite", "postgresql"), ("postgresql", "sqlite")])
async def test_a_routine_comes_back_with_its_lessons_and_is_on_trial_again(store, kinds):
    old, new = store("old", kinds[0]), store("new", kinds[1])
    async with old.open() as fleet:
        await routine_pods.learn(fleet, routine_pods.rows(range(3, 7)))
        terms = (await routine_pods.replay(fleet)).claim["replay"]
        assert len(await startable(fleet)) == 2
        deskfleet("backup", "saved", *old.flags)
    deskfleet("restore", "saved", *new.flags)
    async with new.open() as fleet:
        ok(await fleet.http.post("/v1/restore/release", json={"run": 3}))
        standing = await routine_pods.now(fleet)
        assert (standing.lessons, standing.active.whole, len(await startable(fleet))) == (3, 1, 1)
        assert (await fleet.claim()).claim["replay"] == terms


@BOTH
async def test_nothing_runs_again_until_the_operator_has_decided(store, kind):
    old, new = store("old", kind), store("new", kind)
    async with old.open() as fleet:
        ids = ["paid", "failed", "acting", "may repeat", "starting", "done", "left"]
        rows = [task(id=name, retries=int(name == "may repeat")) for name in ids]
        await fleet.submit(*rows, task(id="reads", output_schema={"type": "object"}))
        paid = await fleet.claim()
        ok(await paid.post("permit", index=0, prompt_tokens=9, uncached_tokens=9, max_tokens=2000))
        ok(await paid.post("finish", report={"calls": [{"permit": 0, "tokens": {"output": 1000}}]}))
        ok(await (await fleet.claim()).post("finish", reason="setup_failed"))
        for _ in range(2):
            ok(await (await fleet.claim()).post("report", acted=True))
        starting = await fleet.claim()
        deskfleet("backup", "saved", *old.flags)
    deskfleet("restore", "saved", *new.flags)

    async with new.open() as fleet:

        async def listed(query=""):
            found = ok(await fleet.http.get(f"/v1/restore{query}"))["tasks"]
            return {row["id"]: row["reason"] or row["status"] for row in found}

        async def post(route, **body):
            return await fleet.http.post(f"/v1/{route}", json=body)

        for route in ("fleet/resume", "batches/b/resume"):
            assert ok(await post(route))["hold"]["kind"] == "restored"
        await fleet.pass_time(10)
        assert await startable(fleet) == []
        answer = ok(await (await fleet.pod()).post("/pod/claim", json={"task": 7}))
        assert "restored from a backup" in answer["refusal"]
        old_pod = fleet.client(starting.claim["token"])
        assert (await old_pod.post(f"{starting.path}/renew", json={})).status_code == 401
        metrics = (await fleet.http.get("/metrics")).text
        assert 'deskfleet_paused{cause="restored"} 1' in metrics
        assert 'deskfleet_queued_tasks{cause="restored"} 5' in metrics

        queued = dict.fromkeys(["may repeat", "starting", "done", "left", "reads"], "queued")
        assert await listed() == {"acting": "interrupted"} | queued
        assert await listed("?ended=true&limit=1") == {"failed": "setup_failed"}

        await fleet.submit(task(id="lost"), name="later")
        assert "lost" in await listed()
        assert "holds 6, not 5" in (await post("restore/release", run=5)).text

        done = [{"batch": "b", "ids": ["acting", "may repeat", "starting", "done", "reads"]}]
        mistyped = await post("restore/findings", done=[*done, {"batch": "later", "ids": ["lots"]}])
        assert (mistyped.status_code, len(await listed())) == (404, 7)
        for _ in range(2):
            ok(await post("restore/findings", done=[*done, {"batch": "later", "ids": ["lost"]}]))
        assert await listed() == {"left": "queued"}
        result, reads = await fleet.result("done"), await fleet.result("reads")
        assert (result["status"], result["verified"], result["acted"]) == ("succeeded", False, True)
        assert (reads["status"], reads["acted"]) == ("failed", True)
        batch = ok(await fleet.http.get("/v1/batches/b"))
        assert batch["unconfirmed_usd"] == pytest.approx(5 * batch["cost_usd"])
        assert batch["cost_usd"] > 0

        assert ok(await post("restore/release", run=1))["queued"] == 1
        assert ok(await post("batches/b/retry"))["skipped_acted"] == 2
        (row,) = ok(await fleet.http.get("/v1/inbox"))["rows"]
        assert (row["result"]["id"], row["need"]) == ("failed", "in_doubt")
        assert len(await startable(fleet)) == 1
        assert (await fleet.claim()).claim["task"]["id"] == "left"
        assert (await post("restore/findings", done=done)).status_code == 409


async def test_tokens_and_webhooks_work_again_only_if_they_are_kept(store):
    heard = []

    async def receive(request):
        heard.append(request.path)
        return web.Response(status=204)

    old, new = store("old"), store("new")
    async with RawTestServer(receive, host="127.0.0.1") as server:
        async with old.open() as fleet:
            secrets = {}
            for name in ("kept", "revoked"):
                token = {"name": name, "roles": ["admin" if name == "revoked" else "submit"]}
                secrets[name] = ok(await fleet.http.post("/v1/tokens", json=token))["secret"]
                hook = {"url": str(server.make_url(f"/{name}")), "events": ["task.finished"]}
                ok(await fleet.http.post("/v1/webhooks", json=hook))
            await fleet.submit(task(), task())
            ok(await (await fleet.claim()).post("finish"))
            deskfleet("backup", "saved", *old.flags)
        deskfleet("restore", "saved", *new.flags)

        async with new.open() as fleet:
            kept, revoked = map(fleet.client, secrets.values())
            for client in (kept, revoked):
                refused = await client.get("/v1/fleet")
                assert (refused.status_code, "operator keeps it" in refused.text) == (401, True)
            await send_due(fleet)
            assert heard == []

            findings = {"keep_tokens": [{"name": "kept"}], "keep_webhooks": [1]}
            doubts = ok(await fleet.http.post("/v1/restore/findings", json=findings))
            assert [token["name"] for token in doubts["tokens"]] == ["revoked"]
            assert [
                (hook["id"], hook["unsent"], hook["secret"]) for hook in doubts["webhooks"]
            ] == [(2, 1, None)]
            assert (await kept.post("/v1/restore/release", json={"run": 1})).status_code == 403
            refused = await fleet.http.post("/v1/restore/release", json={"run": 0})
            assert "--revoke-rest" in refused.text
            ok(await fleet.http.post("/v1/restore/release", json={"run": 0, "revoke_rest": True}))

            assert (await revoked.get("/v1/fleet")).status_code == 401
            assert ok(await kept.post("/v1/batches/b/retry", json={"ids": ["2"]}))["count"] == 0
            await send_due(fleet)
            assert heard == ["/kept", "/kept"]


async def test_a_backup_holds_every_file_that_it_names_and_changes_nothing(store):
    old, new = store("old"), store("new")
    async with old.open() as fleet:
        await fleet.submit(task(files=[{"path": "a.txt", "text": "attached"}]), task())
        attempt = await fleet.claim()
        for index, screen in enumerate([b"trimmed", b"last"], 1):
            step = {"index": index, "screenshot": await attempt.store(screen), "complete": True}
            ok(await attempt.post("report", steps=[step]))
        ok(await attempt.post("finish"))
        lost = await fleet.claim()
        ok(await lost.post("report", steps=[{"index": 1, "screenshot": digest_of(b"never sent")}]))
        await fleet.pass_time(10)
    # As retention leaves it between its two steps.
    old.file(b"trimmed").unlink()

    before = contents("old")
    assert "store lacks them: 1" in deskfleet("backup", "saved", *old.flags).out
    assert contents("old") == before
    assert sorted(contents("saved/files").values()) == [b"attached", b"last"]
    saved = contents("saved")
    deskfleet("restore", "saved", *new.flags)
    assert contents("saved") == saved
    async with new.open() as fleet:
        (attempt,) = (await fleet.result(part="/record"))["attempts"]
        assert [step["screenshot"] for step in attempt["steps"]] == [None, digest_of(b"last")]

    old.file(b"attached").write_text("rotten")
    assert digest_of(b"attached") in deskfleet("backup", "second", *old.flags, expect=2).err
    assert list(Path().glob("second*")) == []
    deskfleet("backup", "second", "--allow-missing-files", *old.flags)


async def test_a_restored_fleet_knows_its_jobs_and_their_deleted_rows(store):
    job = {"job": "pay", "key": "{n}", "instruction": "Pay {n}.", "allow_hosts": []}
    job["files"] = [{"path": "guide.txt", "base64": b64encode(b"of the job").decode()}]

    async def submit(name, job):
        request = {"name": name, "job": job, "rows": [{"cells": {"n": "7"}}]}
        return ok(await fleet.http.post("/v1/batches", json=request))["comparison"]["counts"]

    old, new = store("old"), store("new", "postgresql")
    async with old.open() as fleet:
        await submit("b", job)
        ok(await (await fleet.claim()).post("finish"))
        ok(await fleet.http.post("/v1/delete", json={"batch": "b", "whole_batch": True}))
    deskfleet("backup", "saved", *old.flags)
    deskfleet("restore", "saved", *new.flags)
    assert new.file(b"of the job").exists()
    async with new.open() as fleet:
        assert await submit("c", "pay") == {"done": 1}
        assert (await fleet.database.read(batches.find, "default", "c")).key == 2


async def test_a_row_that_waited_to_run_again_at_the_backup_is_in_doubt_and_not_rejected(store):
    old, new = store("old"), store("new")
    async with old.open() as fleet:
        await sheet_rows.submit(fleet, "Ann,1")
        await sheet_rows.work(fleet, **sheet_rows.REJECTED)
        await sheet_rows.retry(fleet, include_acted=True)
    deskfleet("backup", "saved", *old.flags)
    deskfleet("restore", "saved", *new.flags)
    async with new.open() as fleet:
        assert ok(await fleet.http.post("/v1/restore/release", json={"run": 0}))["cancelled"] == 1
        (row,) = ok(await fleet.http.get("/v1/inbox"))["rows"]
        assert (row["need"], row["result"]["status"]) == ("in_doubt", "cancelled")


async def test_a_file_that_is_deleted_during_a_backup_does_not_stop_it(store, monkeypatch):
    old, copy = store("old"), database_copy.copy_database

    def copy_and_delete(database, file):
        copy(database, file)
        deleting = fleet.http.post("/v1/delete", json={"batch": "b", "whole_batch": True})
        ok(asyncio.run_coroutine_threadsafe(deleting, loop).result())

    monkeypatch.setattr(database_copy, "copy_database", copy_and_delete)
    async with old.open() as fleet:
        await fleet.submit(task(files=[{"path": "a.txt", "text": "attached"}]))
        loop, where = asyncio.get_running_loop(), (Path("saved"), fleet.settings, fleet.database)
        said = await asyncio.to_thread(back_up, *where, with_files=True, allow_missing=False)
    assert "store lacks them: 1" in said


async def test_a_database_alone_is_restored_only_beside_its_files(store, monkeypatch):
    old, new = store("old"), store("new")
    async with old.open() as fleet:
        await fleet.submit(task(files=[{"path": "a.txt", "text": "attached"}]))
    deskfleet("backup", "saved", "--database-only", *old.flags)
    assert "DESKFLEET_FILES" in deskfleet("restore", "saved", *new.flags, expect=2).err
    monkeypatch.setenv("DESKFLEET_FILES", "old/files")
    deskfleet("restore", "saved", *new.flags)


async def test_what_cannot_be_trusted_is_refused_by_name_and_leaves_nothing(store, monkeypatch):
    old = store("old")
    async with old.open() as fleet:
        await fleet.submit(task(files=[{"path": "a.txt", "text": "attached"}]))
    deskfleet("backup", "saved", *old.flags)
    whole = contents("saved")

    def refusal(*arguments):
        before = sorted(Path().iterdir())
        said = deskfleet(*arguments, expect=2).err
        assert (sorted(Path().iterdir()), said.count("\n")) == (before, 1)
        return said

    assert "saved exists" in refusal("backup", "saved", *old.flags)
    assert "no records in" in refusal("backup", "other")
    assert "is not a backup" in refusal("restore", "other")
    for path, content in whole.items():
        path.write_bytes(content[: len(content) // 2])
        said = refusal("restore", "saved")
        assert "damaged" in said and path.name in said
        path.write_bytes(content)

    Path("saved/backup.json").unlink()
    with closing(sqlite3.connect("saved/deskfleet.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "saved was written by a newer deskfleet (format 9999)" in refusal("restore", "saved")
    os.truncate("saved/deskfleet.db", 20_000)
    assert "damaged" in refusal("restore", "saved")

    # As `serve --database` leaves a folder in which SQLite was once used.
    with Registration(old.folder, batch=None) as serving:
        serving.publish("http://127.0.0.1:9", None)
        assert "keeps its records elsewhere" in refusal("backup", "other", *old.flags)
    monkeypatch.setenv("DESKFLEET_URL", "http://127.0.0.1:9")
    assert "not through DESKFLEET_URL" in refusal("backup", "other")
    monkeypatch.setenv("DESKFLEET_DATABASE", "postgresql://me:hunter2@127.0.0.1:port/fleet")
    said = refusal("backup", "other")
    assert "DESKFLEET_DATABASE" in said and "hunter2" not in said


async def test_a_backup_that_is_stopped_leaves_nothing_and_shows_no_password(store, postgres):
    old = store("old", "postgresql")
    env = os.environ | {"DESKFLEET_DATABASE": old.url.replace("@", ":hunter2@")}
    async with old.open() as fleet:
        with fleet.database.writing() as tx:
            tx.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            tx.connection.exec_driver_sql("LOCK TABLE steps")
            command = [sys.executable, "-m", "deskfleet", "backup", "saved", "--data-dir", "old"]
            process = subprocess.Popen(command, env=env)
            wait_until(lambda: list(Path().glob("saved.partial-*/deskfleet.db")), "the copy", 200)
            (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            assert b"hunter2" not in Path(f"/proc/{child}/cmdline").read_bytes()
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 1
    assert list(Path().glob("saved*")) == []


@BOTH
async def test_a_store_of_the_first_format_is_backed_up_as_it_is_and_restored(store, kind, request):
    old, new = store("old", kind), store("new", kind)
    old.folder.mkdir()
    subprocess.run(["tar", "-xf", STORED / f"1-{kind}.tar.gz", "-C", old.folder], check=True)
    if kind == "postgresql":
        pg_restore = request.getfixturevalue("postgres").bin / "pg_restore"
        subprocess.run([pg_restore, "-d", old.url, old.folder / "dump"], check=True)
    deskfleet("backup", "saved", *old.flags)
    with closing(sqlite3.connect("saved/deskfleet.db")) as database:
        assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0002",)]
    deskfleet("restore", "saved", *new.flags)
    async with new.open() as fleet:
        assert (await fleet.result("done"))["output"] == {"n": 1}
        assert ok(await fleet.http.get("/v1/restore"))["queued"] == 1


@BOTH
def test_a_backup_ends_and_is_one_snapshot_while_pods_write(store, kind, tmp_path):
    urls = [store(name, kind).url if kind == "postgresql" else None for name in ("old", "new")]
    outcome = benchmark.run(tmp_path, megabytes=10, files=20, pods=4, urls=urls)
    assert outcome.backup.steps > 0
    assert outcome.faults == []


@pytest.mark.parametrize("age_s", [86_400, -86_400])
async def test_a_backups_age_counts_against_no_task_and_delays_nothing(store, age_s):
    """It is negative if the old machine's clock was ahead."""
    old, new = store("old"), store("new")
    async with old.open() as fleet:
        fleet.now -= age_s
        with fleet.database.writing() as tx:
            fleet_state.put(tx, clock.STATE_NAME, {"wall": tx.wall})
        ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/"}))
        await fleet.submit(task())
        attempt = await fleet.claim()
        ok(await attempt.post("ask", index=0, kind="approval", text="Pay?"))
        await fleet.pass_time(2)
        deskfleet("backup", "saved", *old.flags)
    deskfleet("restore", "saved", *new.flags)
    async with new.open() as fleet:
        assert (await fleet.result())["duration_s"] == pytest.approx(2)
        assert await fleet.database.read(webhooks.with_due_deliveries) == [1]


async def test_accounts_come_back_and_their_sessions_need_the_key(store, tmp_path):
    old, new = store("old"), store("new", "postgresql")
    async with old.open(secrets_dir=tmp_path) as fleet:
        await account_pods.define(fleet, "ann", "bob")
        await account_pods.submit(fleet, 3)
        await account_pods.lock_out(fleet)
        await (await account_pods.start(fleet)).sign_in("the cookie")
        before = await account_pods.logins(fleet)
        deskfleet("backup", "saved", *old.flags)
    key = (old.folder / "session-key").read_bytes()
    saved = b"".join(contents("saved").values())
    assert not any(each in saved for each in (key, b"the cookie", b"password of"))

    async with new.open(secrets_dir=tmp_path) as fleet:
        deskfleet("restore", "saved", *new.flags)
        ok(await fleet.http.post("/v1/restore/release", json={"run": 3}))
        assert await account_pods.logins(fleet) == [each | {"running": 0} for each in before]
        pod = await account_pods.start(fleet)
        assert (pod.user, pod.cookie, await account_pods.held(fleet)) == ("bob", None, ["erp/ann"])
        await pod.finish()
        (new.folder / "session-key").write_bytes(key)
        fleet.restart()
        assert (await account_pods.start(fleet)).cookie == "the cookie"
