"""The screenshot of an action's target is kept, served, saved and deleted as a step's is."""

import json
from pathlib import Path

import pytest

from controller.lifecycle.retention import delete_old_screenshots
from controller.store.file_store import digest_of
from tests.support.command import deskfleet
from tests.support.in_process_controller import ok, open_fleet, task

DAY = 86400
TASK = "/v1/batches/b/tasks/1"
SAVE = {"label": 'button "Save"', "box": [1, 2, 30, 40], "points": [[15, 21]]}
UNPLACED = {"label": 'button "Save"', "box": None, "points": [], "screenshot": None}


def click(screen=None, **target):
    given = {"target": {"type": "ref", "ref": "ref_7"}}
    target = SAVE | {"screenshot": screen and digest_of(screen)} | target
    return {"tool": "browser", "name": "left_click", "input": given, "target": target}


async def run_clicking(fleet, *screens, not_stored=()):
    """A step for each screen, which is reported twice, and one step that needed none."""
    attempt = await fleet.claim()
    last = await attempt.store(b"last")
    for index, screen in enumerate([*screens, None], start=1):
        if screen and screen not in not_stored:
            await attempt.store(screen)
        step = {"index": index, "actions": [click(screen)], "screenshot": last}
        ok(await attempt.post("report", steps=[step]))
        ok(await attempt.post("report", steps=[step | {"complete": True}]))
    ok(await attempt.post("finish", report={"not_stored": [*map(digest_of, not_stored)]}))


async def targets(fleet):
    (attempt,) = ok(await fleet.http.get(f"{TASK}/record"))["attempts"]
    return [action["target"] for step in attempt["steps"] for action in step["actions"]]


async def stored_after(fleet, seconds):
    fleet.now += seconds
    await delete_old_screenshots(fleet.database, fleet.controller.files)
    return {file.read_bytes() for file in fleet.files.folder.glob("*/*")}


async def test_it_is_served_to_its_own_task_until_retention_deletes_it(fleet):
    await fleet.submit(task(), task())
    await run_clicking(fleet, b"top", b"foot", b"top")
    await run_clicking(fleet)
    assert await stored_after(fleet, 29 * DAY) == {b"top", b"foot", b"last"}
    assert await targets(fleet) == [click(s)["target"] for s in (b"top", b"foot", b"top", None)]
    file = f"files/{digest_of(b'foot')}"
    assert (await fleet.http.get(f"{TASK}/{file}")).content == b"foot"
    assert (await fleet.http.get(f"/v1/batches/b/tasks/2/{file}")).status_code == 404

    assert await stored_after(fleet, 2 * DAY) == {b"last"}
    assert (await targets(fleet))[:3] == [UNPLACED] * 3


async def test_it_is_deleted_with_the_last_task_that_names_it(fleet):
    await fleet.submit(task(), task())
    await run_clicking(fleet, b"own", b"shared")
    await run_clicking(fleet, b"shared")
    await stored_after(fleet, DAY)
    for name, left in (("1", {b"shared", b"last"}), ("2", set())):
        ok(await fleet.http.post("/v1/delete", json={"batch": "b", "ids": [name]}))
        assert await stored_after(fleet, 0) == left


async def test_a_target_whose_screenshot_was_never_stored_has_no_place(fleet):
    await fleet.submit(task())
    await run_clicking(fleet, b"lost", b"kept", not_stored=[b"lost"])
    assert await targets(fleet) == [UNPLACED, click(b"kept")["target"], click()["target"]]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_held_action_has_a_bounded_target_on_the_approvals_screenshot(fleet):
    await fleet.submit(task())
    held = click(b"another", label="x" * 9000, points=[[n, n] for n in range(99)])
    ok(await (await fleet.claim()).post("ask", index=0, kind="approval", text="?", action=held))
    (approval,) = ok(await fleet.http.get("/v1/approvals"))
    assert approval["action"]["target"] == {
        "label": "x" * 460 + "[... 8,540 more characters]",
        "box": SAVE["box"],
        "points": [[0, 0], [1, 1]],
        "screenshot": None,
    }


async def test_it_comes_through_a_backup_into_a_download(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (old := tmp_path / "old").mkdir()
    async with open_fleet(old, f"sqlite:///{old}/deskfleet.db") as fleet:
        await fleet.submit(task())
        await run_clicking(fleet, b"foot")
    deskfleet("backup", "saved", "--data-dir", "old")
    deskfleet("restore", "saved", "--data-dir", "new")
    deskfleet("download", "b", "--trajectories", "--data-dir", "new")
    record = json.loads(Path("b/trajectories.jsonl").read_text())
    digest = record["attempts"][0]["steps"][0]["actions"][0]["target"]["screenshot"]
    assert Path("b", record["images"][digest]).read_bytes() == b"foot"
