"""The rows that need a person, and what settles them, with the test as the pod."""

import asyncio

import pytest

from controller.lifecycle import plans, settling
from tests.support import routine_pods
from tests.support.in_process_controller import ok, task
from tests.support.sheet_rows import (
    KEYED,
    LOOKS_UP,
    PAY,
    REJECTED,
    counts,
    end,
    refusal,
    retry,
    submit,
    work,
)

CUT_SHORT = {"reason": "timeout"}
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def inbox(fleet, **params):
    return ok(await fleet.http.get("/v1/inbox", params=params))


async def listed(fleet):
    """Also holds the counters to the list."""
    found = await inbox(fleet)
    rows = {"{batch}/{id}".format(**row["result"]): row["need"] for row in found["rows"]}
    assert ok(await fleet.http.get("/v1/fleet"))["inbox"] == found["counts"]
    for need in ("in_doubt", "rejected"):
        in_groups = sum(group["count"] for group in found["groups"] if group["need"] == need)
        assert found["counts"][need] == in_groups == [*rows.values()].count(need)
    return rows


async def settle(fleet, name, finding, http=None, **more):
    path = "/v1/batches/{}/tasks/{}/settle".format(*name.split("/"))
    return await (http or fleet.http).post(path, json={"finding": finding} | more)


async def correct(fleet, name, /, **cells):
    return ok(await settle(fleet, name, "not_done", cells=cells))


def refused(response, status=409):
    assert response.status_code == status, response.text
    return response.json()["detail"]


async def test_each_row_that_needs_a_person_is_listed_once_until_something_takes_its_place(fleet):
    await submit(fleet, "Ann,1 Bob,2 Cy,3 Di,4 Ed,5 Flo,6")
    untouched, rehearsed = CUT_SHORT | {"acted": False}, REJECTED | {"rehearsal": True}
    for ending in (CUT_SHORT, REJECTED, untouched, rehearsed, {}, REJECTED | {"acted": False}):
        await work(fleet, 1, **ending)
    first = {"a/Ann": "in_doubt", "a/Bob": "rejected", "a/Flo": "rejected"}
    assert await listed(fleet) == first
    page = await inbox(fleet, need="rejected", batch="a", limit=1)
    last = await inbox(fleet, need="rejected", after=page["next"])
    assert [row["result"]["id"] for row in page["rows"] + last["rows"]] == ["Bob", "Flo"]
    assert (last["next"], page["rows"][0]["fixed"], page["rows"][0]["job"]) == (
        None,
        ["name"],
        "pay",
    )
    other = await fleet.token("other", "read")
    assert not any(ok(await other.get("/v1/inbox"))["counts"].values())
    assert ok(await other.get("/v1/inbox"))["rows"] == []

    await submit(fleet, "Ann,1 Bob,2", file="copies")
    assert await listed(fleet) == first
    assert "a/Ann" in refused(await settle(fleet, "copies/Ann", "done"))
    assert await counts(fleet, "Bob,9 Flo,9", file="b") == {"unconfirmed": 1, "changed": 1}
    assert await listed(fleet) == {"a/Ann": "in_doubt", "b/Bob": "rejected"}
    await retry(fleet, "copies", ids=["Ann"], include_acted=True)
    assert await listed(fleet) == {"b/Bob": "rejected"}
    ok(await fleet.http.post("/v1/delete", json={"batch": "b", "whole_batch": True}))
    assert await listed(fleet) == {}


async def test_a_row_that_is_found_done_owns_its_key_and_a_second_person_is_told_who_said_so(fleet):
    await submit(fleet, "Ann,1")
    await work(fleet, answer="I could not tell.", **CUT_SHORT)
    cursor = (await inbox(fleet))["rows"][0]["cursor"]
    clerk, approver = (
        await fleet.token("default", "submit"),
        await fleet.token("default", "approve"),
    )
    refused(await settle(fleet, "a/Ann", "done", approver), 403)
    answers = await asyncio.gather(
        *(settle(fleet, "a/Ann", "done", clerk, cursor=cursor) for _ in range(2))
    )
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    said = refused(await settle(fleet, "a/Ann", "not_done", cursor=cursor))
    assert "submit found that it was done" in said

    result = (await fleet.result("Ann", "a", "/record"))["result"]
    assert (result["status"], result["verified"], result["answer"]) == ("succeeded", False, None)
    assert [(each["finding"], each["by"]) for each in result["settlements"]] == [("done", "submit")]
    assert (await listed(fleet), await counts(fleet, "Ann,1", file="b")) == ({}, {"done": 1})
    assert len(ok(await fleet.http.get("/v1/batches/a/results?after=1"))["results"]) == 1


@on_sqlite
async def test_a_settlement_acts_only_on_what_was_read(fleet):
    async def cursor():
        return (await fleet.result("Ann", "a", "/settlement"))["cursor"]

    await submit(fleet, "Ann,1")
    assert "queued" in refused(await settle(fleet, "a/Ann", "done"))
    await work(fleet, **CUT_SHORT)
    read = await cursor()
    await submit(fleet, "Ann,2")
    assert "changed" in refused(await settle(fleet, "a/Ann", "not_done", cursor=read))
    (row,) = (await inbox(fleet))["rows"]
    assert (row["result"]["row"]["amount"], row["cells"]["amount"]) == ("1", "2")
    ok(await settle(fleet, "a/Ann", "not_done", cursor=row["cursor"]))
    assert await work(fleet, **CUT_SHORT) == ["Pay Ann 2."]
    said = refused(await settle(fleet, "a/Ann", "done", cursor=row["cursor"]))
    assert "operator found that it was not done" in said

    read = await cursor()
    assert ok(await settle(fleet, "a/Ann", "set_aside"))["status"] == "failed"
    for more in ({}, {"cursor": read}):
        assert "operator set it aside" in refused(await settle(fleet, "a/Ann", "done", **more))
    await submit(fleet, "Ann,2")
    assert await listed(fleet) == {}
    await submit(fleet, "Ann,3")
    assert await listed(fleet) == {"a/Ann": "in_doubt"}
    ok(await settle(fleet, "a/Ann", "set_aside"))
    ok(await settle(fleet, "a/Ann", "done", cursor=await cursor()))


async def test_a_correction_outlasts_every_file_that_still_has_the_old_cells(fleet):
    await submit(fleet, "Ann,1")
    await work(fleet, **REJECTED)
    await submit(fleet, "Ann,1", file="early")
    queued = await correct(fleet, "a/Ann", name="Ann", amount="2")
    assert [queued["settlements"][0][part] for part in ("was", "cells")] == [
        {"amount": "1"},
        {"amount": "2"},
    ]
    assert await counts(fleet, "Ann,1") == {"queued": 1}
    assert await counts(fleet, "Ann,1,x", file="b", columns="name,amount,note") == {"queued": 1}
    assert await work(fleet, **REJECTED) == ["Pay Ann 2."]
    assert await counts(fleet, "Ann,1") == {"failed": 1}
    await correct(fleet, "b/Ann", amount="3")
    running = await fleet.claim()
    assert await counts(fleet, "Ann,1", file="c") == {"running": 1}
    assert await end(running) == "Pay Ann 3."

    await retry(fleet, "early", include_acted=True)
    for amount, file in zip("1231", "aabd", strict=True):
        assert await counts(fleet, f"Ann,{amount}", file=file) == {"done": 1}
    assert "still has the old" in (await submit(fleet, "Ann,1"))["rows"][0]["message"]
    assert await counts(fleet, "Ann,4", file="e") == {"conflict": 1}
    for batch in ("early", *"abcd"):
        result = await fleet.result("Ann", batch)
        assert (result["status"], result["row"]["amount"]) == ("succeeded", "3")
    assert (await fleet.result("Ann", "a", "/record"))["attempts"][0]["row"]["amount"] == "1"
    exported = await fleet.http.get("/v1/batches/a/export", params={"format": "csv"})
    assert '"Ann","3",' in exported.text
    ok(await fleet.http.post("/v1/delete", json={"batch": "b", "whole_batch": True}))
    assert await counts(fleet, "Ann,1", file="f") == {"done": 1}
    assert await work(fleet) == []


@on_sqlite
async def test_an_edit_of_the_job_reaches_a_corrected_row_with_its_corrected_cells(fleet):
    job = KEYED | LOOKS_UP | {"files": [{"path": "row.txt", "text": "{amount}"}]}
    await submit(fleet, "Ann,1", job)
    await work(fleet, **REJECTED | {"acted": False})
    job |= {"instruction": "Send {name} {amount}."}
    await submit(fleet, "", job, file="other")
    await correct(fleet, "a/Ann", amount="2")
    attempt = await fleet.claim()
    (file,) = attempt.claim["task"]["files"]
    assert (await attempt.http.get(f"{attempt.path}/files/{file['digest']}")).text == "2"
    assert await end(attempt, **REJECTED | {"acted": False}) == "Send Ann 2."
    job |= {"instruction": "Wire {name} {amount}."}
    assert await counts(fleet, "Ann,1", job) == {"changed": 1}
    assert await work(fleet) == ["Wire Ann 2."]


@on_sqlite
async def test_a_correction_overrules_only_the_values_that_it_replaced(fleet):
    job, columns = KEYED | {"instruction": "Pay {name} {amount} {unit}."}, "name,amount,unit"
    await submit(fleet, "Ann,1,XXX", columns=columns)
    await work(fleet, **REJECTED)
    ok(await fleet.http.put("/v1/jobs/pay", json={"definition": job}))
    await correct(fleet, "a/Ann", unit="EUR")
    assert await work(fleet) == ["Pay Ann 1 EUR."]
    assert await counts(fleet, "Ann,1,XXX", job, columns=columns) == {"done": 1}
    assert await counts(fleet, "Ann,1,USD", job, columns=columns) == {"conflict": 1}


@on_sqlite
@pytest.mark.parametrize("job", [PAY, PAY | {"id_column": "name"}], ids=["no id", "id"])
@pytest.mark.parametrize("acted", [True, False])
async def test_a_corrected_row_with_no_key_is_known_by_its_old_cells_and_its_new(fleet, job, acted):
    first = (await submit(fleet, "Ann,1 Bob,5", job))["ids"][0]
    await work(fleet, 1, **REJECTED | {"acted": acted})
    await correct(fleet, f"a/{first}", amount="2")
    assert await counts(fleet, "Bob,5 Ann,1", job) == {"queued": 2}
    assert await work(fleet) == ["Pay Ann 2.", "Pay Bob 5."]
    for amount in "12":
        assert await counts(fleet, f"Bob,5 Ann,{amount}", job) == {"done": 2}
        assert "same cells" in await refusal(fleet, f"Ann,{amount}", job, f"b{amount}")
        again = await counts(fleet, f"Ann,{amount}", job, f"b{amount}", done_before="skip")
        assert again == {"done": 1}
    assert await work(fleet) == []
    assert await counts(fleet, "Ann,2", job, "next-month", done_before="run") == {"new": 1}
    assert await counts(fleet, "Bob,5 Ann,1", job) == {"done": 2}
    assert await work(fleet) == ["Pay Ann 2."]


@on_sqlite
@pytest.mark.parametrize(
    ("first", "later", "file", "done_before", "runs"),
    [
        ("Ann,1 Ann,2", "Ann,2 Ann,1", "a", None, []),
        ("Ann,1 Ann,1", "Bob,5 Ann,1 Ann,2", "a", None, ["Pay Bob 5."]),
        ("Ann,1", "Ann,1 Ann,2", "a", None, ["Pay Ann 2."]),
        ("Ann,1", "Ann,2 Ann,1", "b", "skip", ["Pay Ann 2."]),
        ("Ann,1", "Ann,1 Ann,2", "b", "run", ["Pay Ann 1.", "Pay Ann 2."]),
    ],
)
async def test_a_corrected_row_with_no_key_stands_for_only_one_row_of_a_file(
    fleet, first, later, file, done_before, runs
):
    await submit(fleet, first, PAY)
    await work(fleet, 1, **REJECTED)
    await correct(fleet, "a/1", amount="2")
    await work(fleet)
    for expected in (runs, []):
        found = await counts(fleet, later, PAY, file, done_before=done_before)
        assert (await work(fleet), found.keys() - {"new", "done"}) == (expected, set())


@on_sqlite
async def test_a_row_is_not_known_by_the_corrected_cells_of_one_that_is_forgotten(fleet):
    await submit(fleet, "Ann,1", PAY)
    await work(fleet, **REJECTED | {"acted": False})
    await correct(fleet, "a/1", amount="2")
    await work(fleet, **REJECTED | {"acted": False})
    ok(await fleet.http.post("/v1/delete", json={"batch": "a", "whole_batch": True}))
    await submit(fleet, "Ann,1", PAY, "b")
    await submit(fleet, "Ann,2", PAY, "c", done_before="skip")
    assert sorted(await work(fleet)) == ["Pay Ann 1.", "Pay Ann 2."]


@on_sqlite
async def test_a_row_is_found_done_with_the_values_that_it_ran_with(fleet):
    await submit(fleet, "Ann,1")
    await work(fleet, **CUT_SHORT)
    for amount in "23":
        assert await counts(fleet, f"Ann,{amount}", file=f"b{amount}") == {"unconfirmed": 1}
    later = ok(await settle(fleet, "b3/Ann", "done"))
    assert (later["status"], later["reason"]) == ("failed", "conflict")
    assert "was done" in later["message"] and "a/Ann, with other values" in later["message"]
    ran = await fleet.result("Ann", "a")
    assert (ran["status"], ran["settlements"][0]["finding"]) == ("succeeded", "done")
    assert (await counts(fleet, "Ann,1", file="c"), await listed(fleet)) == ({"done": 1}, {})


@on_sqlite
async def test_a_correction_that_cannot_be_made_is_refused_by_name_and_changes_nothing(fleet):
    await submit(fleet, "Ann,1", KEYED | {"start_url": "http://127.0.0.1:1/{amount}"})
    await fleet.submit(task(row={"amount": "1"}))
    await work(fleet, **REJECTED)
    for name, finding, cells, cause in (
        ("a/Ann", "not_done", {"amuont": "2"}, "no column 'amuont'"),
        ("a/Ann", "not_done", {"name": "Anne"}, "'name' says which row"),
        ("a/Ann", "not_done", {"amount": ""}, "with this 'amount'"),
        ("a/Ann", "not_done", {"amount": "\0"}, "amount"),
        ("a/Ann", "done", {"amount": "2"}, "only a row that is not done"),
        ("b/1", "not_done", {"amount": "2"}, "not a row of a sheet"),
    ):
        assert cause in refused(await settle(fleet, name, finding, cells=cells), 422)
    assert await listed(fleet) == {"a/Ann": "rejected", "b/1": "rejected"}
    assert (await fleet.result("Ann", "a"))["settlements"] == []


async def test_many_rows_are_set_aside_as_they_were_counted(fleet, monkeypatch):
    async def set_aside(group):
        counted = {name: group[name] for name in ("count", "cursor")}
        body = {"need": group["need"], "counted": counted}
        return await fleet.http.post("/v1/batches/a/set-aside", json=body)

    for module in (plans, settling):
        monkeypatch.setattr(module, "ROWS_PER_PART", 1)
    await submit(fleet, "Ann,1 Bob,2 Cy,3 Di,4 Ed,5")
    await work(fleet, 1, **CUT_SHORT)
    await work(fleet, 3, **REJECTED)
    (outdated,) = (await inbox(fleet, need="rejected"))["groups"]
    ok(await settle(fleet, "a/Bob", "done"))
    assert "no longer the 3 rows" in refused(await set_aside(outdated))
    (shown,) = (await inbox(fleet, need="rejected"))["groups"]
    await work(fleet, **REJECTED)
    assert ok(await set_aside(shown))["count"] == 2
    assert await listed(fleet) == {"a/Ann": "in_doubt", "a/Ed": "rejected"}
    result = await fleet.result("Di", "a")
    assert (result["status"], result["settlements"][0]["by"]) == ("failed", "operator")


async def test_a_retry_that_is_cancelled_while_queued_leaves_the_earlier_result(fleet):
    await submit(fleet, "Ann,1")
    attempt = await fleet.claim()
    files = [{"path": "error.pdf", "digest": await attempt.store(b"No."), "size": 3}]
    await end(attempt, message="No such customer.", answer="No.", files=files, **REJECTED)
    before = await fleet.result("Ann", "a")
    fleet.now += 1
    await retry(fleet, include_acted=True)
    await submit(fleet, "Ann,1")
    ok(await fleet.http.post("/v1/batches/a/cancel"))
    assert await fleet.result("Ann", "a") == before
    assert (await listed(fleet), before["files"]) == ({"a/Ann": "rejected"}, ["error.pdf"])

    await correct(fleet, "a/Ann", amount="2")
    ok(await fleet.http.post("/v1/batches/a/cancel"))
    assert "has not run with them" in (await fleet.result("Ann", "a"))["message"]

    # Once it has acted again, the earlier result no longer says where the row stands.
    await submit(fleet, "Ann,2", KEYED | LOOKS_UP)
    fleet.now += 3
    await work(fleet, 1, reason="interrupted")
    ok(await fleet.http.post("/v1/batches/a/cancel"))
    assert (await fleet.result("Ann", "a"))["status"] == "cancelled"
    assert await listed(fleet) == {"a/Ann": "in_doubt"}


async def test_questions_routines_and_holds_are_listed_while_they_wait_for_a_person(fleet):
    async def waiting():
        found = await inbox(fleet)
        kinds = ("questions", "routines", "holds")
        assert [len(found[kind]) for kind in kinds] == [found["counts"][kind] for kind in kinds]
        scraped = (await fleet.http.get("/metrics")).text
        for kind, count in found["counts"].items():
            assert f'deskfleet_needs_a_person{{kind="{kind}"}} {count}' in scraped
        return [found["counts"][kind] for kind in kinds]

    await routine_pods.learn(fleet, [], job={"job": "enter", "replay": "approve"})
    assert await waiting() == [0, 1, 0]
    ok(await fleet.http.post("/v1/jobs/enter/routine/1/approve"))
    await submit(fleet, "Ann,1 Bob,2 Cy,3")
    await work(fleet, 1, **REJECTED)
    asking, failing = await fleet.claim(), await fleet.claim()
    ok(await asking.post("ask", index=0, kind="approval", text="Pay?"))
    fault = {"source": "host", "host": "127.0.0.1:1"}
    await end(failing, acted=False, reason="setup_failed", fault=fault)
    assert ok(await fleet.http.get("/v1/fleet"))["holds"][0]["kind"] == "host_down"
    assert await waiting() == [1, 0, 0]
    ok(await fleet.http.post("/v1/batches/a/pause"))
    await end(asking)
    assert await waiting() == [0, 0, 1]
