"""Saving and reading jobs, and looking their keys up, over HTTP."""

import base64

import pytest

from tests.support.in_process_controller import ok

JOB = {
    "job": "bills",
    "key": "{n}",
    "instruction": "Enter {n} for {sum}.",
    "allow_hosts": ["public"],
}
only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def save(fleet, name="bills", **fields):
    definition = JOB | {"job": name} | fields
    return await fleet.http.put(f"/v1/jobs/{name}", json={"definition": definition})


async def submit(fleet, name, job="bills", **sums):
    rows = [{"cells": {"n": key, "sum": str(value)}} for key, value in sums.items()]
    return await fleet.submit(name=name, job=job, rows=rows)


async def look_up(fleet, key):
    return ok(await fleet.http.get("/v1/jobs/bills/keys", params={"key": key}))


async def test_named_jobs_are_listed_by_name_a_page_at_a_time(fleet):
    for name in "cab":
        ok(await save(fleet, name))
    await submit(fleet, "unnamed", {"instruction": "Enter {n}.", "allow_hosts": []}, A=1)
    first = ok(await fleet.http.get("/v1/jobs?limit=2"))
    rest = ok(await fleet.http.get(f"/v1/jobs?limit=2&after={first['next']}"))
    assert [job["name"] for job in first["jobs"] + rest["jobs"]] == ["a", "b", "c"]
    assert rest["next"] is None


async def test_a_saved_edit_reaches_queued_rows_and_the_old_version_stays(fleet):
    assert ok(await save(fleet))["is_new_version"]
    assert not ok(await save(fleet))["is_new_version"]
    await submit(fleet, "b", A=1)
    file = {"path": "rules.txt", "base64": base64.b64encode(b"Be careful.").decode()}
    saved = ok(await save(fleet, instruction="Post {n} for {sum}.", files=[file], max_running=2))
    assert (saved["version"], saved["max_running"]) == (2, 2)
    task = (await fleet.claim()).claim["task"]
    assert task["instruction"] == "Post A for 1."
    digest = task["files"][0]["digest"]
    assert (await fleet.http.get(f"/v1/batches/b/tasks/A/files/{digest}")).content == b"Be careful."
    old = ok(await fleet.http.get("/v1/jobs/bills?version=1"))
    assert (old["definition"]["instruction"], old["max_running"]) == (JOB["instruction"], None)
    assert [version["number"] for version in old["versions"]] == [2, 1]
    assert [batch["name"] for batch in old["batches"]] == ["b"]


@only_sqlite
@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"job": "other"}, "'other'"),
        ({"instructon": "x"}, "'instruction'"),
        ({"max_steps": -1}, "max_steps"),
        ({"model": "no-such-model"}, "no-such-model"),
        ({"key": "{sum}"}, "key"),
        ({"instruction": "Enter {n} on {day}."}, "day"),
        ({"files": [{"from": "rules.txt"}]}, "rules.txt"),
        ({"files": [{"path": "a", "digest": "0" * 64}]}, "0000"),
    ],
)
async def test_a_job_that_its_rows_could_not_run_is_not_saved(fleet, fields, said):
    await submit(fleet, "b", JOB, A=1)
    refused = await save(fleet, **fields)
    assert refused.status_code in (409, 422)
    assert said in refused.json()["detail"]
    assert ok(await fleet.http.get("/v1/jobs/bills"))["version"] == 1


@only_sqlite
async def test_a_job_is_its_projects_own_and_a_reader_cannot_save_one(fleet):
    ok(await save(fleet))
    other = await fleet.token("other", "read")
    assert ok(await other.get("/v1/jobs"))["jobs"] == []
    for path in ("/v1/jobs/bills", "/v1/jobs/bills/keys?key=A"):
        assert (await other.get(path)).status_code == 404
    assert (await other.put("/v1/jobs/bills", json={"definition": JOB})).status_code == 403


async def test_a_key_has_an_owner_on_each_host_and_tasks_in_every_batch(fleet):
    await submit(fleet, "trial", JOB | {"start_url": "http://test.invalid/"}, A=1)
    ok(await (await fleet.claim()).post("finish"))
    await submit(fleet, "real", JOB | {"start_url": "http://real.invalid/"}, A=1, B=2)
    ok(await (await fleet.claim()).post("finish"))
    await submit(fleet, "again", A=1)
    found = await look_up(fleet, " a ")
    assert {(each["host"], each["batch"], each["status"]) for each in found["owners"]} == {
        ("test.invalid", "trial", "succeeded"),
        ("real.invalid", "real", "succeeded"),
    }
    assert [(each["batch"], each["duplicate_of"]) for each in found["tasks"]] == [
        ("again", "real/A"),
        ("real", None),
        ("trial", None),
    ]
    assert await look_up(fleet, "C") == {"job": "bills", "key": "C", "owners": [], "tasks": []}

    ok(await fleet.http.post("/v1/delete", json={"job": "bills", "keys": ["A"]}))
    found = await look_up(fleet, "A")
    assert [(each["status"], each["deleted"], each["id"]) for each in found["owners"]] == [
        ("succeeded", True, None)
    ] * 2
    assert found["tasks"] == []
