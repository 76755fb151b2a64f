"""`deskfleet delete`, on a fleet that is not running."""

import asyncio
import io
from pathlib import Path

import pytest

from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, open_fleet
from tests.support.services import wait_until
from tests.support.stopped_fleet import leave_old_work

DATA = Path(".deskfleet")


def contents():
    return {path: path.read_bytes() for path in DATA.rglob("*") if path.is_file()}


def stored(folder=DATA / "files"):
    return {file.read_bytes() for file in folder.glob("*/*")}


@pytest.fixture(autouse=True)
def _old_work():
    """Task 1 is done, 2 is running and 3 is queued."""
    leave_old_work(DATA.resolve())
    (DATA / "screens/b").mkdir(parents=True)
    for task in "13":
        (DATA / f"screens/b/{task}.png").write_bytes(b"last")


def test_a_dry_run_and_a_script_without_yes_change_nothing(monkeypatch):
    monkeypatch.setenv("DESKFLEET_DELETE_AFTER_DAYS", "1")
    before = contents()
    said = deskfleet("delete", "b", "1", "3", "--dry-run").out
    assert said.startswith("Would delete 2 tasks (1 queued).\n  b/1\n  b/3\n1 task ran without")
    refused = deskfleet("delete", "b", "--label", "team=ap", expect=2).err
    assert "This deletes 1 task." in refused and "Add --yes" in refused
    for unclear in ([], ["--job", "j"], ["b", "--job", "j", "--key", "1"]):
        assert "Name a batch" in deskfleet("delete", *unclear, "--yes", expect=2).err
    assert contents() == before


def test_at_a_terminal_it_asks_and_then_leaves_no_file(monkeypatch):
    monkeypatch.setattr("deskfleet.cli.batch.approval_prompt.has_terminal", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    assert "Nothing was deleted" in deskfleet("delete", "b", "1", expect=2).err
    assert len(stored()) == 3
    assert "Deleted 1 task." in deskfleet("delete", "b", "1").out
    assert stored() == set()
    assert [file.name for file in (DATA / "screens/b").iterdir()] == ["3.png"]
    assert not any(b"receipt.pdf" in content for content in contents().values())


def test_files_in_a_store_that_the_command_was_not_given_are_not_forgotten():
    (DATA / "files").rename("elsewhere")
    assert "3 files could not be deleted yet" in deskfleet("delete", "b", "1", "--yes").err
    assert len(stored(Path("elsewhere"))) == 3


def test_a_fleet_that_is_started_with_an_expiry_deletes_what_is_older():
    async def end_the_rest():
        async with open_fleet(DATA.resolve(), f"sqlite:///{DATA}/deskfleet.db") as fleet:
            ok(await fleet.http.post("/v1/batches/b/cancel"))
            await fleet.pass_time(30)

    asyncio.run(end_the_rest())
    with Controller(DATA, delete_after_days=99) as fleet:
        wait_until(lambda: not stored(), "the expiry")
        assert ok(fleet.http.get("/v1/batches/b"))["total"] == 2
    assert [file.name for file in (DATA / "screens/b").iterdir()] == ["3.png"]
