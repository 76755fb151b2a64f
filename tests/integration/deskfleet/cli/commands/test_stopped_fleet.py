"""Commands on a fleet that is not running do what they were asked, and run no background job."""

import select
import socket
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import create_engine, text

from deskfleet.default_folder import default_data_dir
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.kept_stores import STORED
from tests.support.services import wait_until
from tests.support.stopped_fleet import leave_old_work, modes, open_to_others

DATA = Path(".deskfleet")


def contents(folder):
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return files, modes(folder)


def sql(url, statement):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with closing(engine.connect()) as connection:
        value = connection.execute(text(statement))
        value = value.scalar() if value.returns_rows else connection.commit()
    engine.dispose()
    return value


def start_and_let_retention_run(folder, **settings):
    """Old chart points go in the same round, after the screenshots."""
    url = f"sqlite:///{folder}/deskfleet.db"
    sql(url, "INSERT INTO minutes (project, minute) VALUES ('default', 1)")
    with Controller(folder, **settings) as controller:
        wait_until(lambda: not sql(url, "SELECT 1 FROM minutes WHERE minute = 1"), "retention")
    return controller.log.read_text()


@pytest.fixture
def receiver():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def screenshot(receiver):
    webhook = f"http://127.0.0.1:{receiver.getsockname()[1]}/"
    return leave_old_work(DATA.resolve(), webhook=webhook, retention_days=365)


def test_commands_that_look_leave_every_byte_as_it_was(screenshot, receiver, monkeypatch):
    monkeypatch.setenv("DESKFLEET_RETENTION_DAYS", "1")
    before = contents(DATA)
    assert len(deskfleet("list", "b", "--json").objects) == 3
    assert screenshot.exists()
    for command in ("show b 1", "report b", "status", "export b", "download b --trajectories"):
        deskfleet(*command.split())
    assert contents(DATA) == before
    assert not select.select([receiver], [], [], 0)[0]
    assert len(list(Path("b/images").iterdir())) == 2


def test_a_command_that_steers_does_only_that(screenshot, receiver, monkeypatch):
    monkeypatch.setenv("DESKFLEET_RETENTION_DAYS", "1")
    assert "Cancelled 1 task" in deskfleet("cancel", "b", "3").out
    assert screenshot.exists()
    assert not select.select([receiver], [], [], 0)[0]
    assert sql(f"sqlite:///{DATA}/deskfleet.db", "SELECT count(*) FROM leases") == 1


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_an_earlier_format_is_read_and_not_migrated(store, request):
    DATA.mkdir()
    subprocess.run(["tar", "-xf", STORED / f"1-{store}.tar.gz", "-C", DATA], check=True)
    url = f"sqlite:///{DATA}/deskfleet.db"
    if store == "postgresql":
        server = request.getfixturevalue("postgres")
        url = server.new_database()
        subprocess.run([server.bin / "pg_restore", "-d", url, DATA / "dump"], check=True)
    before = contents(DATA)
    (record,) = deskfleet("show", "b", "done", "--json", "--database", url).objects
    assert record["result"]["row"] == {"zip": "00501"} and record["result"]["verified"]
    assert record["attempts"][0]["approvals"][0]["decision"]["note"] == "Yes."
    if store == "sqlite":
        for command in ("approvals", "retry b --dry-run"):
            deskfleet(*command.split())
    assert contents(DATA) == before
    assert sql(url, "SELECT version_num FROM alembic_version") == "0002"


def test_looking_at_an_empty_database_makes_no_table_and_no_folder(postgres):
    url = postgres.new_database()
    assert "no batches" in deskfleet("list", "--database", url).err
    assert sql(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == 0
    assert not default_data_dir().exists()


def test_a_start_without_the_setting_keeps_to_the_retention_that_was_given(screenshot):
    start_and_let_retention_run(DATA)
    assert screenshot.exists()
    start_and_let_retention_run(DATA, retention_days=99)
    assert not screenshot.exists()


@pytest.mark.parametrize("remembers", [True, False])
def test_the_default_of_30_days_spares_what_a_release_that_stored_none_has_left(remembers):
    screenshot = leave_old_work(DATA.resolve())
    if not remembers:
        sql(f"sqlite:///{DATA}/deskfleet.db", "DELETE FROM facts WHERE name = 'retention'")
    log = start_and_let_retention_run(DATA)
    assert screenshot.exists() == ("DESKFLEET_RETENTION_DAYS" in log) == (not remembers)


def test_what_is_brought_out_is_private_and_replaces_nothing_unasked(screenshot):
    deskfleet("export", "b", "-o", "rows.csv")
    assert Path("rows.csv").stat().st_mode & 0o777 == 0o600
    deskfleet("download", "b", "--trajectories")
    assert open_to_others(Path("b")) == {}

    Path("b/trajectories.jsonl").write_text("mine")
    assert "--force" in deskfleet("download", "b", "1", "--trajectories", expect=2).err
    assert Path("b/trajectories.jsonl").read_text() == "mine"
    screenshot.unlink()
    assert "lacks 1 screenshot" in deskfleet("download", "b", "--trajectories", "--force").err
    assert len(Path("b/trajectories.jsonl").read_text().splitlines()) == 2


def test_a_download_keeps_a_file_that_has_other_content_unless_forced(screenshot):
    receipt = Path("b/1/receipt.pdf")
    receipt.parent.mkdir(parents=True)
    receipt.write_text("mine")
    assert "--force" in deskfleet("download", "b", expect=2).err
    assert receipt.read_text() == "mine"
    deskfleet("download", "b", "--force")
    assert receipt.read_text() == "receipt"
    assert "Saved 1 file" in deskfleet("download", "b").err
