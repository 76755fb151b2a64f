"""What was stored comes back whole: from every earlier version, and through an upgrade."""

import json
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import text

from controller.store.database import Database
from deskfleet.standin import Script, StandIn, bash
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, open_fleet
from tests.support.kept_stores import STORED, answers


def assert_holds(now, before, place="answers"):
    """A later version may add fields, and change none."""
    if isinstance(before, dict):
        for name, value in before.items():
            assert_holds(now[name], value, f"{place}.{name}")
    elif isinstance(before, list):
        for position, pair in enumerate(zip(now, before, strict=True)):
            assert_holds(*pair, f"{place}[{position}]")
    else:
        assert now == before, place


async def assert_whole(folder, database_url, said):
    async with open_fleet(folder, database_url) as fleet:
        fleet.now = said["now"]
        assert_holds(await answers(fleet, said["answers"]), said["answers"])
        ok(await fleet.client(said["token"]).get("/v1/batches/b"))

        attempt = await fleet.claim()
        (attached,) = attempt.claim["task"]["files"]
        assert (
            await attempt.http.get(f"{attempt.path}/files/{attached['digest']}")
        ).text == "Zürich"
        ok(await attempt.post("finish"))
        assert (await fleet.result("queued"))["status"] == "succeeded"


def unpack(name, tmp_path, request):
    subprocess.run(["tar", "-xf", STORED / f"{name}.tar.gz", "-C", tmp_path], check=True)
    url = f"sqlite:///{tmp_path}/deskfleet.db"
    if name.endswith("postgresql"):
        server = request.getfixturevalue("postgres")
        url = server.new_database()
        subprocess.run([server.bin / "pg_restore", "-d", url, tmp_path / "dump"], check=True)
    return url


@pytest.mark.parametrize(
    "name",
    [
        "1-sqlite",
        "1-postgresql",
        "2-sqlite",
        "2-postgresql",
        "3-sqlite",
        "3-postgresql",
        "4-sqlite",
        "4-postgresql",
        "5-sqlite",
        "5-postgresql",
        "6-sqlite",
        "6-postgresql",
        "7-sqlite",
        "7-postgresql",
        "8-sqlite",
        "8-postgresql",
        "9-sqlite",
        "9-postgresql",
    ],
)
async def test_what_an_earlier_version_stored_opens_whole(name, tmp_path, request):
    url = unpack(name, tmp_path, request)
    await assert_whole(tmp_path, url, json.loads((tmp_path / "said.json").read_text()))


@pytest.mark.parametrize("name", ["1-sqlite", "3-postgresql"])
async def test_what_an_earlier_version_stored_is_deleted_with_its_files(name, tmp_path, request):
    async def delete(**which):
        ok(await fleet.http.post("/v1/delete", json={"batch": "b"} | which))
        return {file.read_bytes() for file in tmp_path.glob("files/*/*")}

    async with open_fleet(tmp_path, unpack(name, tmp_path, request)) as fleet:
        results = ok(await fleet.http.get("/v1/batches/b/tasks"))["results"]
        others = [result["id"] for result in results if result["id"] != "queued"]
        assert await delete(ids=others) == {"Zürich".encode()}
        assert await delete(whole_batch=True) == set()
        with fleet.database.reading() as tx:
            assert tx.column(text("SELECT body FROM deliveries")) == []


@pytest.mark.parametrize("name", ["1-sqlite", "1-postgresql"])
async def test_pauses_and_hosts_survive_the_move_to_one_table_of_holds(name, tmp_path, request):
    url = unpack(name, tmp_path, request)
    spec = json.dumps({"instruction": "Pay.", "start_url": "https://ERP.example/", "id": "queued"})
    with closing(Database(url)) as old, old.writing() as tx:
        tx.run(text("DELETE FROM facts WHERE name = 'paused'"))
        tx.run(text("INSERT INTO facts VALUES ('paused', 'true')"))
        tx.run(text("UPDATE histories SET hold_kind = 'failures', hold_message = 'Ten failed.'"))
        tx.run(text("UPDATE tasks SET spec = :spec WHERE id = 'queued'"), {"spec": spec})
    async with open_fleet(tmp_path, url) as fleet:
        holds = ok(await fleet.http.get("/v1/batches/b"))["holds"]
        assert [(hold["kind"], hold["scope"]) for hold in holds] == [
            ("failures", "batch"),
            ("manual", "fleet"),
        ]
        assert holds[0]["message"] == "Ten failed."
        ok(await fleet.http.post("/v1/fleet/resume"))
        ok(await fleet.http.post("/v1/batches/b/resume"))
        fault = {"source": "host", "host": "erp.example:443"}
        ok(await (await fleet.claim()).post("finish", reason="setup_failed", fault=fault))
        assert ok(await fleet.http.get("/v1/batches/b"))["hold"]["name"] == "erp.example:443"


@pytest.mark.parametrize("name", ["1-sqlite", "1-postgresql"])
async def test_an_attempt_that_an_upgrade_cuts_short_keeps_its_screenshots(name, tmp_path, request):
    url = unpack(name, tmp_path, request)
    lease = (
        "INSERT INTO leases (attempt, task, batch, project, model, priority, labels, started_at,"
        " until) SELECT key, task, batch, 'default', 'm', 0, '{}', 0, 0 FROM attempts"
        " WHERE task = 2"
    )
    with closing(Database(url)) as old, old.writing() as tx:
        tx.run(text(lease))
        tx.run(text("UPDATE tasks SET status = 'running' WHERE key = 2"))
    async with open_fleet(tmp_path, url) as fleet:
        await fleet.pass_time(fleet.settings.lease_s)
        assert (await fleet.result("cut short"))["status"] != "running"
        (attempt,) = (await fleet.result("cut short", part="/record"))["attempts"]
        assert [bool(step["screenshot"]) for step in attempt["steps"]] == [True]


@pytest.mark.parametrize("name", ["6-sqlite", "6-postgresql"])
async def test_rows_that_needed_a_person_before_the_inbox_are_in_it(name, tmp_path, request):
    url = unpack(name, tmp_path, request)
    ended = "UPDATE tasks SET status = 'failed', reason = 'gave_up', outcome_code = 'closed' WHERE "
    with closing(Database(url)) as old, old.writing() as tx:
        # In the older batch, A1 is now a copy of that result and A2 has been superseded.
        tx.run(text(ended + "id IN ('A1', 'A2')"))
        tx.run(text("UPDATE tasks SET duplicate_of = NULL WHERE id = 'A2'"))
    async with open_fleet(tmp_path, url) as fleet:
        inbox = ok(await fleet.http.get("/v1/inbox"))
        assert [(row["result"]["batch"], row["need"]) for row in inbox["rows"]] == [
            ("b", "in_doubt"),
            ("tuesday", "rejected"),
            ("tuesday", "rejected"),
        ]
        assert [group["count"] for group in inbox["groups"]] == [1, 2]
        ok(await fleet.http.post("/v1/batches/b/tasks/cut short/settle", json={"finding": "done"}))
        counts = ok(await fleet.http.get("/v1/fleet"))["inbox"]
        assert (counts["in_doubt"], counts["rejected"]) == (0, 2)


@pytest.fixture
def stopped_run(tmp_path, monkeypatch):
    """A folder in which release 0.1.0 ran `jobs.json`, until Ctrl-C during the first of three rows.

    `said.json` holds what that release's commands then printed, with --json.
    """
    subprocess.run(["tar", "-xf", STORED / "1-run.tar.gz", "-C", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("forked_in_this_test")
@pytest.mark.timeout(900)
def test_a_run_that_an_earlier_version_left_unfinished_carries_on(stopped_run, monkeypatch):
    said = json.loads(Path("said.json").read_text())
    assert_holds({line: deskfleet(*line.split(), "--json").objects for line in said}, said)

    with StandIn(Script([bash("tr a-z A-Z < in.txt > out.txt"), "Entered."])) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        results = deskfleet("run", "jobs.json", "--concurrency", 2, "--json").objects
    assert [(result["verified"], result["attempts"]) for result in results] == [(True, 1)] * 3
    assert_holds(deskfleet("show", "jobs", "row-1", "--json").objects, said["show jobs row-1"])
    deskfleet("download", "jobs")
    for row in (1, 2, 3):
        assert Path(f"jobs/row-{row}/out.txt").read_text() == f"ZüRICH {row}"


@pytest.mark.usefixtures("forked_in_this_test")
@pytest.mark.parametrize("keyed", ["", 'job: rent\nkey: "{name}"\n'], ids=["no key", "key"])
def test_a_sheet_that_an_earlier_version_left_unfinished_carries_on(tmp_path, monkeypatch, keyed):
    """Release 0.1.0 paid Ann, of Ann, Bob, Cy and Di, and named the tasks by position."""
    subprocess.run(["tar", "-xf", STORED / "1-sheet.tar.gz", "-C", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    for name in ("rent.csv", "copy.csv"):
        Path(name).write_text("name,amount,note\nDi,400,d\nAnn,100,a\n")
    Path("job.yaml").write_text(keyed + Path("job.yaml").read_text().replace("Pay", "Do pay"))
    paid = []
    with StandIn(lambda conversation: paid.append(conversation.task) or "Paid.") as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        ran = deskfleet("run", "rent.csv", "--defaults", "job.yaml", "--json")
    assert len(paid) == 1 and "Do pay Di 400." in paid[0]
    assert {result["id"]: result["row"]["name"] for result in ran.objects} == {
        "1": "Ann",
        "4": "Di",
    }
    assert "Bob" in ran.err and "Cy" in ran.err
    copy = "run", "copy.csv", "--defaults", "job.yaml", "--dry-run", "--done-before", "skip"
    assert "2 done before" in deskfleet(*copy).err


def dump(file):
    with closing(sqlite3.connect(file)) as database:
        return sorted(database.iterdump())


def test_an_upgrade_first_copies_sqlite_once_and_the_copy_restores(stopped_run):
    data = Path(".deskfleet").resolve()
    before = dump(data / "deskfleet.db")
    for folder in (data, data, "new", "new"):
        with Controller(folder):
            pass
    (copy,) = Path().glob("*/before-upgrade*/deskfleet.db")
    assert dump(copy) == before != dump(data / "deskfleet.db")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (copy.parent, copy)] == [0o700, 0o600]
    assert str(copy.parent.resolve()) in "".join(log.read_text() for log in data.glob("*.log"))

    (data / "deskfleet.db").unlink()
    deskfleet("restore", copy.parent)
    assert deskfleet("restored", "list", "--json").objects[0]["queued"] == 2
