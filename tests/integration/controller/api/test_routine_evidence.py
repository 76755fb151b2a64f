"""A routine's pictures, a job's cost a row, and the new part of a record, on both databases."""

import pytest

from controller.store import queries
from controller.store.file_store import digest_of
from tests.support import routine_pods as pods
from tests.support.in_process_controller import ok

R = "/v1/jobs/pay/routine"
CLICK = {"tool": "computer", "name": "left_click", "state": "done", "output": "Clicked."}


async def steps_of(attempt, *replies, version=None):
    """A reply is its number of actions, and the page that it ends on."""
    return [
        pods.step(index, version if index else None)
        | {"screenshot": await attempt.store(f"{page} {attempt.claim['task']['id']}".encode())}
        | {"actions": [CLICK | {"input": {"coordinate": [index, n]}} for n in range(actions)]}
        for index, (actions, page) in enumerate([(0, "home"), *replies])
    ]


async def teach(fleet, *, in_one_reply=False, button="Save"):
    """The model follows a link, fills the form in, and saves it."""
    attempt = await fleet.claim()
    lesson = pods.lesson_of(attempt.claim["task"]["row"], button)
    home = {"address": f"http://{pods.SITE}/", "target": {"role": "link", "name": "New"}}
    lesson["moves"].insert(0, {"action": "left_click", "view": home})
    for number, move in enumerate(lesson["moves"]):
        move["at"] = (1, number + 1) if in_one_reply or not number else (2, number)
    replies = [(4, "saved")] if in_one_reply else [(1, "form"), (3, "saved")]
    report = {"acted": True, "steps": await steps_of(attempt, *replies, (0, "saved"))}
    ok(await attempt.post("finish", verified=True, lesson=lesson, report=report))
    return attempt.claim["attempt"]


async def replay(fleet):
    attempt = await fleet.claim()
    replies = (1, "form"), (3, "saved"), (0, "saved")
    steps = await steps_of(attempt, *replies, version=attempt.claim["replay"]["version"])
    ok(await attempt.post("finish", verified=True, report={"acted": True, "steps": steps}))


async def pictured(fleet, version=1):
    """By branch and step, as the page and the row's number."""
    names = {
        digest_of(f"{page} INV-100{n}".encode()): f"{page} {n}"
        for page in ("home", "form", "saved")
        for n in range(9)
    }
    branches = ok(await fleet.http.get(f"{R}/{version}"))["pictures"]
    for each in filter(None, (each for branch in branches for each in branch)):
        file = f"/v1/batches/{each['batch']}/tasks/{each['task']}/files/{each['screenshot']}"
        assert (await fleet.http.get(file)).status_code == 200
    return [[each and names[each["screenshot"]] for each in branch] for branch in branches]


async def test_a_step_is_pictured_by_a_row_that_is_still_kept_and_never_by_another_page(fleet):
    await pods.submit(fleet, pods.rows(range(4)), job={"replay": "approve"})
    await teach(fleet, in_one_reply=True)
    second, third = await teach(fleet), await teach(fleet)
    shown = ok(await fleet.http.get(f"{R}/1"))
    assert shown["state"] == "proposed"
    assert shown["branches"][0]["columns"][:2] == [[], ["invoice", "customer"]]
    saving = shown["pictures"][0][1]
    assert (saving["attempt"], saving["step"], saving["action"]) == (1, 2, 3)
    assert [each["input"]["coordinate"] for each in saving["actions"]] == [[2, 0], [2, 1], [2, 2]]
    # The first row filled the form in with no screenshot of it.
    assert await pictured(fleet) == [["home 0", "form 1", "saved 0"]]

    ok(await fleet.http.post("/v1/delete", json={"batch": "b", "ids": ["INV-1000"]}))
    await fleet.database.write(queries.files.forget_screenshots, [second])
    assert await pictured(fleet) == [["home 2", "form 2", "saved 2"]]
    await fleet.database.write(queries.files.forget_screenshots, [third])
    assert await pictured(fleet) == [[None] * 3]
    await pods.approve(fleet, 1)
    await replay(fleet)
    assert await pictured(fleet) == [["home 3", "form 3", "saved 3"]]


async def test_a_replayed_row_pictures_only_the_steps_that_it_kept_a_screenshot_of(fleet):
    await pods.submit(fleet, pods.rows(range(4)))
    await fleet.database.write(
        queries.files.forget_screenshots, [await teach(fleet) for _ in "abc"]
    )
    attempt = await fleet.claim()
    replies = (1, "form"), (3, "saved"), (0, "saved")
    _, link, save, end = await steps_of(attempt, *replies, version=1)
    save["actions"][-1]["target"] = {"screenshot": link.pop("screenshot")}
    del save["screenshot"]
    report = {"acted": True, "steps": [link, save, end]}
    ok(await attempt.post("finish", verified=True, report=report))
    assert await pictured(fleet) == [[None, "form 3", "saved 3"]]


async def test_a_replay_that_is_lost_shows_the_last_form_that_it_saved(fleet):
    await pods.learn(fleet, pods.rows([3]))
    attempt = await fleet.claim()
    forms = [await attempt.store(b"first form"), await attempt.store(b"second form")]
    for index, form in enumerate(forms, 1):
        saving = pods.step(index, 1) | {"actions": [CLICK | {"target": {"screenshot": form}}]}
        ok(await attempt.post("report", acted=True, steps=[saving]))
    record = "/v1/batches/b/tasks/INV-1003/record"
    assert ok(await fleet.http.get(record))["screenshot"] == forms[-1]

    ok(await attempt.pod.post("/pod/exit", json={}))
    (row,) = ok(await fleet.http.get("/v1/inbox"))["rows"]
    assert row["screenshot"] == ok(await fleet.http.get(record))["screenshot"] == forms[-1]


async def test_a_replayed_row_pictures_only_its_own_branch(fleet):
    await pods.submit(fleet, [*pods.rows(range(3)), *pods.rows([3, 4, 5], customer="")])
    buttons = ["Save"] * 3 + ["Save {invoice} as draft"] * 2
    taught = [await teach(fleet, button=each) for each in buttons]
    await fleet.database.write(queries.files.forget_screenshots, taught)
    await replay(fleet)
    usual, draft = ok(await fleet.http.get(f"{R}/2"))["branches"]
    assert "as draft" in draft["steps"][1] and "as draft" not in usual["steps"][1]
    assert await pictured(fleet, 2) == [[None] * 3, ["home 5", "form 5", "saved 5"]]


async def test_the_mean_is_of_rows_that_ran_and_falls_where_a_routine_starts(fleet, monkeypatch):
    monkeypatch.setattr("controller.views.routines._PERIODS", 1)
    await pods.submit(fleet, pods.rows(range(9)))
    assert ok(await fleet.http.get(f"{R}/costs")) == {"periods": [], "finishes": 0}
    await pods.by_model(fleet, verified=False, reason="gave_up", lesson=None)
    ok(await (await fleet.claim()).post("finish", reason="setup_failed"))
    for _ in range(3):
        await pods.by_model(fleet)
    each = (await fleet.result("INV-1000"))["cost_usd"]
    fleet.now += 1
    await pods.replay(fleet)
    await pods.by_model(fleet, await pods.hand_over(await pods.begin(fleet), "dialog"))
    await pods.submit(fleet, pods.rows([2, 5]), name="again")
    await pods.begin(fleet)

    costs = ok(await fleet.http.get("/v1/batches/again/routine/costs"))
    assert [
        [p[n] for n in ("rows", "replayed", "partly", "mean_usd")] for p in costs["periods"]
    ] == [
        [4, 0, 0, pytest.approx(each)],
        [2, 1, 1, pytest.approx(each / 2)],
    ]
    assert each > 0 and costs["finishes"] == ok(await fleet.http.get(R))["finishes"] >= 7
    assert (await (await fleet.token("other", "admin")).get(f"{R}/costs")).status_code == 404


async def test_a_record_leaves_out_the_steps_that_its_reader_has(fleet):
    await pods.submit(fleet, pods.rows([0]))
    lost = await fleet.claim()
    ok(await lost.post("finish", reason="pod_failed", report={"steps": await steps_of(lost)}))
    attempt = await fleet.claim()
    steps = await steps_of(attempt, (1, "form"), (1, "saved"))
    ok(await attempt.post("report", steps=steps))
    for query, kept in {
        "": [1, 3],
        "?attempt=2&step=2": [0, 1],
        "?attempt=2&step=3": [0, 0],
    }.items():
        record = await fleet.result("INV-1000", part=f"/record{query}")
        assert [len(each["steps"]) for each in record["attempts"]] == kept
        assert record["screenshot"] == steps[-1]["screenshot"]
