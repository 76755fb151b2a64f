"""The rules of docs/reference/jobs.md, with the test as the pod."""

import base64
import json

import pytest

from controller.backup import restore
from deskfleet import AsyncClient, FleetError, limits
from deskfleet.schema.job import Source
from tests.support.in_process_controller import ok, task
from tests.support.sheet_rows import (
    KEYED,
    LOOKS_UP,
    PAY,
    REJECTED,
    counts,
    end,
    refusal,
    request,
    retry,
    rows,
    startable,
    submit,
    work,
)


async def test_a_done_row_gives_its_result_and_its_date_to_a_later_file_at_no_cost(fleet):
    await submit(fleet, "Ann,1 Bob,2")
    await work(fleet, answer="Paid.", verified=True)
    first = await fleet.result("Ann", "a")
    fleet.now += 7 * 86400

    later = await submit(fleet, "Cy,3 Ann,1 Bob,9", file="b")
    assert later["counts"] == {"new": 1, "done": 1, "conflict": 1}
    assert later["last_done_at"] == first["finished_at"]
    assert "Row 4 (Bob) was done on" in later["rows"][1]["message"]
    assert await work(fleet) == ["Pay Cy 3."]
    copy, conflict = await fleet.result("Ann", "b"), await fleet.result("Bob", "b")
    assert (copy["status"], copy["answer"], copy["verified"]) == ("succeeded", "Paid.", True)
    assert (copy["key"], copy["duplicate_of"], copy["attempts"]) == ("Ann", "a/Ann", 0)
    assert copy["finished_at"] == first["finished_at"]
    assert (conflict["status"], conflict["reason"]) == ("failed", "conflict")
    await retry(fleet, "b", include_acted=True)
    assert await work(fleet) == []

    assert await counts(fleet, "Ann,1 Bob,9") == {"done": 1, "conflict": 1}
    assert (await fleet.result("Bob", "a"))["row"]["amount"] == "2"
    assert await counts(fleet, "Cy,3 Ann,1 Bob,2", file="b") == {"done": 3}
    assert (await fleet.result("Bob", "b"))["status"] == "succeeded"


async def test_queued_rows_move_with_their_newest_values_and_running_ones_are_waited_for(fleet):
    await submit(fleet, "Ann,1 Bob,2 Cy,3")
    running = await fleet.claim()
    assert await counts(fleet, "Ann,1 Bob,2 Cy,4", file="b") == {"running": 1, "queued": 2}
    assert await work(fleet) == ["Pay Bob 2.", "Pay Cy 4."]
    waiting = await fleet.result("Ann", "b")
    assert (waiting["status"], waiting["duplicate_of"]) == ("queued", "a/Ann")
    await end(running, answer="Paid.")

    assert (await fleet.result("Ann", "b"))["answer"] == "Paid."
    assert (await fleet.result("Bob", "a"))["duplicate_of"] == "b/Bob"
    assert (await fleet.result("Cy", "a"))["status"] == "cancelled"
    for batch in "ab":
        finished = ok(await fleet.http.get(f"/v1/batches/{batch}/results"))
        assert len(finished["results"]) == 3 and not finished["batch"]["counts"]["queued"]


@pytest.mark.parametrize("file", ["a", "b"])
async def test_a_failed_row_runs_again_only_once_something_has_changed(fleet, file):
    await submit(fleet, "Ann,1 Bob,2 Cy,3 Di,4")
    await work(fleet, 2, reason="gave_up", acted=False)
    await work(fleet, 1, reason="denied", acted=False)
    ok(await fleet.http.post("/v1/batches/a/cancel"))

    assert await counts(fleet, "Ann,1 Bob,5 Cy,5 Di,5", file=file) == {"failed": 3, "changed": 1}
    assert await work(fleet) == ["Pay Bob 5."]
    reworded = KEYED | {"instruction": "Do pay {name} {amount}."}
    await submit(fleet, "Ann,1 Bob,5 Cy,5 Di,5", reworded, file=file)
    assert await work(fleet) == ["Do pay Ann 1."]
    await retry(fleet, file, ids=["Cy", "Di"])
    assert await work(fleet) == ["Do pay Cy 5.", "Do pay Di 5."]


@pytest.mark.parametrize("job", [KEYED, PAY, PAY | {"id_column": "name"}])
async def test_a_corrected_row_that_had_acted_runs_after_one_confirmation(fleet, job):
    await submit(fleet, "Ann,1 Bob,x", job)
    await work(fleet, 1)
    await work(fleet, **REJECTED)
    listed = ok(await fleet.http.get("/v1/batches/a/tasks?outcome=no_such_customer"))["results"]
    assert [result["row"]["name"] for result in listed] == ["Bob"]

    again = await submit(fleet, "Ann,1 Bob,2", job)
    assert again["counts"] == {"done": 1, "unconfirmed": 1} and await work(fleet) == []
    assert (await fleet.result(again["ids"][1], "a"))["row"]["amount"] == "x"
    assert await retry(fleet) == {"count": 0, "skipped_acted": 1}
    await retry(fleet, outcomes=["no_such_customer"], include_acted=True)
    assert await work(fleet) == ["Pay Bob 2."]
    record = await fleet.result(again["ids"][1], "a", "/record")
    assert [each["row"] for each in record["attempts"]] == [{"name": "Bob", "amount": "x"}, None]
    assert record["result"]["outcome"] is None
    assert await counts(fleet, "Ann,1 Bob,2", job) == {"done": 2}


async def test_with_already_done_a_corrected_row_runs_by_itself_after_the_wait(fleet):
    job = KEYED | LOOKS_UP
    await submit(fleet, "Ann,1 Bob,x", job)
    await work(fleet, 1, lookup="yes")
    await work(fleet, **REJECTED)
    assert await counts(fleet, "Ann,1 Bob,2", job, file="b") == {"done": 1, "changed": 1}
    assert not await startable(fleet)
    fleet.now += 2
    claim = (await fleet.claim()).claim
    assert (claim["task"]["instruction"], claim["trust_no"]) == ("Pay Bob 2.", True)
    assert claim["prove_for_s"] is None


@pytest.mark.parametrize(("lookup", "then"), [("yes", "queued"), ("missed", "failed")])
async def test_a_no_after_acting_counts_only_from_a_command_that_has_said_yes(fleet, lookup, then):
    await submit(fleet, "Ann,1 Bob,2", KEYED | LOOKS_UP)
    lost, other = await fleet.claim(), await fleet.claim()
    assert (lost.claim["trust_no"], lost.claim["prove_for_s"]) == (True, 2)
    ok(await lost.post("report", acted=True))
    await fleet.pass_time(5, renewing=[other])
    assert (await fleet.result("Ann", "a"))["status"] == "queued" and not await startable(fleet)

    async def asked_again():
        await fleet.pass_time(2, renewing=[other] if other else [])
        return await fleet.claim()

    untrusted = {"acted": False, "reason": "interrupted", "lookup": "untrusted_no"}
    second = await asked_again()
    assert not second.claim["trust_no"]
    await end(second, **untrusted)
    third = await asked_again()
    other = await end(other, lookup=lookup) and None
    await end(third, **untrusted)
    assert (await fleet.result("Ann", "a"))["status"] == then
    if then == "queued":
        assert (await asked_again()).claim["trust_no"]


async def test_another_command_has_to_say_yes_for_itself(fleet):
    await submit(fleet, "Ann,1 Bob,x", KEYED | LOOKS_UP)
    await work(fleet, 1, lookup="yes")
    await work(fleet, **REJECTED)
    fleet.now += 2
    await submit(fleet, "Bob,2", KEYED | LOOKS_UP | {"already_done": "echo no"})
    attempt = await fleet.claim()
    assert not attempt.claim["trust_no"]
    await end(attempt, acted=False, reason="interrupted", lookup="untrusted_no")
    await retry(fleet, include_acted=True)
    fleet.now += 2
    assert (await fleet.claim()).claim["trust_no"]


async def test_an_edit_reaches_other_batches_rows_that_have_not_started_on_the_same_host(fleet):
    await submit(fleet, "Ann,1 Bob,2")
    await work(fleet, 1)
    edited = KEYED | {"instruction": "Do pay {name} {amount}.", "labels": {"who": "{name}"}}
    assert (await submit(fleet, "Cy,3", edited, file="b"))["version"] == 2
    assert sorted(await work(fleet)) == ["Do pay Bob 2.", "Do pay Cy 3."]
    assert [(await fleet.result(name, "a"))["version"] for name in ("Ann", "Bob")] == [1, 2]
    assert len(ok(await fleet.http.get("/v1/batches/a/tasks?label=who=Bob"))["results"]) == 1

    await submit(fleet, "Di,4", "pay", file="c")
    elsewhere = await submit(fleet, "Ann,1", KEYED | {"start_url": "http://127.0.0.1:2/"})
    assert (elsewhere["batch"], elsewhere["counts"]) == ("a-2", {"new": 1})
    assert "does not count as done here" in elsewhere["notes"][0]
    assert sorted(await work(fleet)) == ["Do pay Di 4.", "Pay Ann 1."]


async def test_a_row_that_an_edit_does_not_fit_fails_untouched_and_runs_from_its_new_file(fleet):
    await submit(fleet, "Ann,1")
    edited, columns = KEYED | {"instruction": "Pay {name} {amount} {unit}."}, "name,amount,unit"
    await submit(fleet, "Bob,2,EUR", edited, "b", columns)
    answer = ok(await (await fleet.pod()).post("/pod/claim", json={"task": 1}))
    assert "there is no column 'unit'" in answer["refusal"]
    assert await counts(fleet, "Ann,1,EUR", edited, "a", columns) == {"changed": 1}


@pytest.mark.parametrize("job", [KEYED, PAY])
async def test_an_edit_that_uses_another_column_leaves_done_rows_done(fleet, job):
    text, columns = "Ann,1,EUR Bob,2,EUR", "name,amount,unit"
    await submit(fleet, text, job, "a", columns)
    await work(fleet, 1)
    edited = job | {"instruction": "Pay {name} {amount} {unit}."}
    assert await counts(fleet, text, edited, "a", columns) == {"done": 1, "queued": 1}
    assert await work(fleet) == ["Pay Bob 2 EUR."]
    turned = "EUR,2,Bob EUR,1,Ann", edited, "b", "Unit,Amount,Name"
    assert await counts(fleet, *turned, done_before="skip") == {"done": 2}


async def test_keys_that_could_enter_a_row_twice_are_refused_by_name(fleet):
    assert "row 3: 'name' is part of the key, and is empty" in await refusal(fleet, "Ann,1 ,2")
    assert "duplicate key 'Zoë'" in await refusal(fleet, "Zoë,1 \u200eZoe\u0308,2")
    assert "only in case" in await refusal(fleet, "007,1 7,2")
    assert "needs a job with a name" in await refusal(fleet, "Ann,1", PAY | {"key": "{name}"})
    assert ok(await fleet.http.get("/v1/batches"))["batches"] == []
    await submit(fleet, "Ann,1")
    assert "from 'Ann', which is queued as a/Ann" in await refusal(fleet, "ANN,1", file="b")
    for key in ("{amount}", None):
        assert "have the key '{name}'" in await refusal(fleet, "Bob,2", KEYED | {"key": key})
    assert await counts(fleet, "Ann,1", KEYED | {"key": "{ Name }"}) == {"queued": 1}


async def test_a_key_is_a_tuple_of_its_parts(fleet):
    job = KEYED | {"key": "{name}-{amount}"}
    assert (await submit(fleet, "a-b,c a,b-c", job))["ids"] == ["a-b-c", "a-b-c-2"]
    assert len(await work(fleet)) == 2
    assert (await submit(fleet, "a,b-c a-b,c", job))["ids"] == ["a-b-c-2", "a-b-c"]


async def test_rows_that_left_the_file_are_named_and_run_only_if_they_come_back(fleet):
    await submit(fleet, "Ann,1 Bob,2 Cy,3 Di,4", PAY)
    await work(fleet, 1)
    again = await submit(fleet, "Zed,1 Di,4 Ann,1 Cy,3", PAY, left="cancel")
    assert again["counts"] == {"new": 1, "queued": 2, "done": 1, "left": 1}
    assert "(Bob, 2) is no longer in the file" in again["rows"][-1]["message"]
    assert (await retry(fleet, reasons=["cancelled"]))["count"] == 0
    assert await work(fleet) == ["Pay Cy 3.", "Pay Di 4.", "Pay Zed 1."]
    await submit(fleet, "Bob,2", PAY)
    assert await work(fleet) == ["Pay Bob 2."]


async def test_a_submit_only_reports_keyed_rows_that_left(fleet):
    await submit(fleet, "Ann,1")
    assert await counts(fleet, "Bob,2", left="report") == {"new": 1, "left": 1}
    assert len(await work(fleet)) == 2


async def test_with_no_key_a_changed_cell_of_a_done_row_is_not_new_work(fleet):
    await submit(fleet, "Ann,1 Bob,2", PAY)
    await work(fleet)
    assert await counts(fleet, "Ann,5 Cy,2", PAY) == {"conflict": 1, "new": 1}
    assert await work(fleet) == ["Pay Cy 2."]


@pytest.mark.parametrize(("meant", "paid"), [("skip", 1), ("run", 3)])
async def test_with_no_key_a_match_with_another_file_is_asked_about(fleet, meant, paid):
    await submit(fleet, "Ann,1 Ann,1", PAY, "nov/rent")
    assert len(await work(fleet)) == 2
    december = "Ann,1 Ann,1 Ann,1", PAY, "dec/rent"
    said = await refusal(fleet, *december)
    assert "as rent/1" in said and "--done-before skip" in said and await work(fleet) == []
    preview = ok(await fleet.http.post("/v1/batches/preview", json=request(*december)))
    assert (preview["counts"], preview["refusal"]) == ({"ambiguous": 2, "new": 1}, said)

    for expected in (paid, 0):
        assert (await submit(fleet, *december, done_before=meant))["batch"] == "rent-2"
        assert len(await work(fleet)) == expected
    assert await counts(fleet, *december) == {"done": 3}
    assert await counts(fleet, "Ann,1 Ann,1", PAY, "nov/rent") == {"done": 2}
    assert await counts(fleet, "Ann,1", PAY | {"instruction": "Call {name}."}, "c") == {"new": 1}


@pytest.mark.parametrize("change", [{"id_column": "ref"}, {"job": "pay", "key": "{ref}"}])
async def test_a_trial_stays_done_when_the_job_gets_an_id_or_a_key(fleet, change):
    text, columns = "3,Ann,1 1,Bob,2 2,Cy,3", "ref,name,amount"
    await submit(fleet, "3,Ann,1 1,Bob,2", PAY, "a", columns)
    await work(fleet)
    for state in ("new", "done"):
        found = await counts(fleet, text, PAY | change, "a", columns, left="cancel")
        assert found == ({"done": 2, "new": 1} if state == "new" else {"done": 3})
        assert await work(fleet) == ["Pay Cy 3."] * (state == "new")
    assert await counts(fleet, text, PAY | change, "b", columns, done_before="skip") == {"done": 3}


@pytest.mark.parametrize(("meant", "paid"), [("skip", 0), ("run", 1)])
async def test_a_job_that_gets_a_key_asks_once_about_what_other_files_did(fleet, meant, paid):
    await submit(fleet, "Ann,1", PAY | {"job": "pay"})
    await work(fleet)
    assert "--done-before" in await refusal(fleet, "Ann,1", file="b")
    await submit(fleet, "Ann,1", file="b", done_before=meant)
    assert len(await work(fleet)) == paid
    assert await counts(fleet, "Ann,1", file="c") == {"done": 1}
    assert await counts(fleet, "Ann,2", file="d") == {"conflict": 1}


@pytest.mark.parametrize("job", [KEYED, PAY])
async def test_a_rehearsal_marks_nothing(fleet, job):
    for file in "aab":
        assert await counts(fleet, "Ann,1", job, file) == {"new": 1}
        assert await work(fleet, acted=False, rehearsal=True) == ["Pay Ann 1."]
    assert await counts(fleet, "Ann,1", KEYED | {"key": "{name}/{amount}"}) == {"new": 1}


async def test_tasks_may_have_keys_too_and_an_edit_of_their_defaults_is_no_conflict(fleet):
    job = {"job": "pay", "key": "{id}", "max_steps": 5}
    await fleet.submit(task(id="x", max_steps=5), task(id="y", max_steps=5), job=job)
    await work(fleet)
    later = task(id="x", max_steps=9), task(id="y", max_steps=9, instruction="Other.")
    answer = await fleet.submit(*later, name="c", job=job | {"max_steps": 9})
    assert answer["comparison"]["counts"] == {"done": 1, "conflict": 1}


async def test_a_jobs_files_and_a_rows_own_are_stored_with_it(fleet):
    def encoded(text):
        return {"base64": base64.b64encode(text.encode()).decode()}

    files = [{"path": "terms.txt", **encoded("Terms")}, "scans/{name}.txt"]
    sent = request("Ann,1", KEYED | {"files": files})
    assert "is a local path" in (await fleet.http.post("/v1/batches", json=sent)).text
    sent["rows"][0]["files"] = {"scans/Ann.txt": encoded("Scan")}
    ok(await fleet.http.post("/v1/batches", json=sent))
    edited = KEYED | {"files": files, "instruction": "Read {name}'s scan."}
    ok(await fleet.http.post("/v1/batches", json={"job": edited, "rows": []}))

    attempt = await fleet.claim()
    assert attempt.claim["task"]["instruction"] == "Read Ann's scan."
    got = {
        file["path"]: (await attempt.http.get(f"{attempt.path}/files/{file['digest']}")).text
        for file in attempt.claim["task"]["files"]
    }
    assert got == {"terms.txt": "Terms", "Ann.txt": "Scan"}


async def test_task_files_of_one_name_share_a_batch_only_if_they_share_work(fleet):
    async def batch_of(folder, *instructions):
        tasks = [task(instruction=each) for each in instructions]
        source = {"name": "tasks", "file": f"{folder}/tasks.yaml"}
        return (await fleet.submit(*tasks, name=None, source=source))["name"]

    assert await batch_of("a", "Pay.") == await batch_of("moved", "Pay.", "Call.") == "tasks"
    assert await batch_of("b", "Read.") == await batch_of("c", "Read.") == "tasks-2"
    assert sorted(await work(fleet)) == ["Call.", "Pay.", "Read."]


async def test_a_file_that_is_sent_in_parts_is_compared_and_refused_as_a_whole(fleet, monkeypatch):
    monkeypatch.setattr(limits, "ROWS_PER_PART", 2)

    async def send(text, file):
        cells = [row["cells"] for row in rows(text)]
        source = Source(name=file, file=file)
        return (await client.submit(rows=cells, job=PAY, source=source, left="cancel")).comparison

    client = AsyncClient("http://127.0.0.1", "token")
    await client.close()
    monkeypatch.setattr(client, "_http", fleet.http)
    await send("Ann,1 Bob,2 Cy,3 Ann,1 Di,4", "a")
    again = await send("Di,4 Ann,1 Ed,5 Cy,3 Ann,1", "a")
    assert again.counts == {"queued": 4, "new": 1, "left": 1} and len(set(again.ids)) == 5
    with pytest.raises(FleetError, match="Row 3 has the same cells"):
        await send("Flo,6 Gus,7 Cy,3", "b")
    paid = sorted(each.split()[1] for each in await work(fleet))
    assert paid == ["Ann", "Ann", "Cy", "Di", "Ed"]


@pytest.mark.parametrize("named", [KEYED, PAY | {"job": "pay"}])
@pytest.mark.parametrize("turned", [False, True])
async def test_a_job_that_gets_or_loses_its_name_in_another_file_is_asked_about(
    fleet, named, turned
):
    first, then = (PAY | {"job": "pay"}, PAY) if turned else (PAY, named)
    await submit(fleet, "Ann,1 Bob,2 Cy,3 Di,4", first)
    await work(fleet, 1)
    await work(fleet, 1, **REJECTED)
    running = await fleet.claim()
    later = "Ann,1 Bob,2 Cy,3 Di,4", then, "b"
    assert "as a/1" in await refusal(fleet, *later)
    found = await counts(fleet, *later, done_before="skip")
    assert found == {"done": 1, "failed": 1, "running": 1, "queued": 1}
    await end(running)
    assert await work(fleet) == ["Pay Di 4."]
    for batch in "ab":
        await retry(fleet, batch, include_acted=True)
    assert await work(fleet) == ["Pay Bob 2."]
    assert await counts(fleet, *later) == {"done": 4}
    assert await counts(fleet, *later[:2], "c", done_before="skip") == {"done": 4}
    await submit(fleet, "Ann,1 Bob,2 Cy,3 Di,4", first)
    assert await work(fleet) == []


@pytest.mark.parametrize("acted", [False, True])
async def test_a_retry_of_the_old_batch_does_not_undo_a_correction(fleet, acted):
    await submit(fleet, "Bob,1000")
    await work(fleet, reason="gave_up", acted=acted)
    for _ in range(2):
        assert "done" not in await counts(fleet, "Bob,10", file="b")
    await retry(fleet, include_acted=True)
    assert (await fleet.result("Bob", "a"))["reason"] == "conflict"
    await retry(fleet, "b", include_acted=True)
    assert await work(fleet) == ["Pay Bob 10."]


@pytest.mark.parametrize("reason", ["gave_up", "cancelled"])
async def test_with_no_key_a_row_that_acted_is_known_when_it_is_corrected_and_moved(fleet, reason):
    await submit(fleet, "Bob,x", PAY)
    await work(fleet, reason=reason)
    await submit(fleet, "Ann,1 Bob,2", PAY)
    assert await work(fleet) == ["Pay Ann 1."]


async def test_rows_that_are_added_one_request_at_a_time_are_not_taken_for_corrections(fleet):
    await submit(fleet, "Ann,1", PAY, left=None)
    await work(fleet, **REJECTED)
    assert await counts(fleet, "Bob,1", PAY, left=None) == {"new": 1}


async def test_ids_that_only_number_the_rows_do_not_make_a_done_row_new(fleet):
    await submit(fleet, "1,Ann,1 2,Bob,2", PAY, "a", "id,name,amount")
    await work(fleet)
    assert "as a/2" in await refusal(fleet, "1,Zed,9 2,Ann,1 3,Bob,2", PAY, "a", "id,name,amount")
    assert await counts(fleet, "1,Ann,1 2,Bob,2 3,Bob,2", PAY, "a", "id,name,amount") == {
        "done": 2,
        "new": 1,
    }


async def test_a_row_that_is_corrected_within_a_limit_takes_the_place_of_the_queued_one(fleet):
    for text in ("Ann,1 Bob,200", "Ann,1 Bob,2"):
        await submit(fleet, text, PAY, left="keep")
    assert await work(fleet) == ["Pay Ann 1.", "Pay Bob 2."]


@pytest.mark.parametrize("job", [KEYED, PAY])
async def test_a_renamed_column_changes_no_row(fleet, job):
    await submit(fleet, "Ann,1", job)
    await work(fleet)
    renamed = job | {"instruction": "Pay {name} {total}."}
    assert await counts(fleet, "Zed,2 Ann,1", renamed, "a", "name,total") == {"new": 1, "done": 1}


async def test_a_batch_does_not_pass_other_work_off_as_done(fleet):
    await submit(fleet, "Ann,1 Bob,2", PAY, source=None, name="rent")
    await work(fleet)
    other = PAY | {"instruction": "Delete the account of {name}."}
    said = await refusal(fleet, "Ann,1 Bob,2", other, source=None, name="rent")
    assert "quite another instruction" in said
    december = {"source": None, "name": "rent"}
    assert "had other rows too" in await refusal(fleet, "Ann,1 Cy,3", PAY, **december)
    assert await counts(fleet, "Ann,1", PAY, **december, done_before="skip") == {"done": 1}


async def test_a_task_that_waits_for_another_ends_when_that_one_is_corrected(fleet):
    job = PAY | {"id_column": "name"}
    await submit(fleet, "Ann,1", job)
    await submit(fleet, "Ann,1", job, "b", done_before="skip")
    await submit(fleet, "Ann,2", job, "b")
    assert await work(fleet) == ["Pay Ann 2."]
    assert (await fleet.result("Ann", "a"))["reason"] == "conflict"
    await submit(fleet, "Ann,1", job)
    assert await work(fleet) == []


async def test_a_job_that_cannot_be_stored_and_a_key_that_comes_twice_are_refused(fleet):
    deep = []
    for _ in range(100):
        deep = [deep]
    bodies = [
        {"job": KEYED | {"system": "\ud800"}, "rows": []},
        {"job": KEYED | {"labels": deep}, "tasks": [task()]},
        {"job": KEYED | {"max_steps": "many"}, "rows": []},
        {"job": {"job": "pay", "key": "{id}"}, "tasks": [task(id="x")] * 2},
        {"job": KEYED, "rows": rows("Ann,1") * 2},
    ]
    for body in bodies:
        headers = {"content-type": "application/json"}
        answer = await fleet.http.post("/v1/batches", content=json.dumps(body), headers=headers)
        assert answer.status_code == 422, body
    assert ok(await fleet.http.get("/v1/jobs"))["jobs"] == []


async def test_a_rehearsed_task_may_be_reworded(fleet):
    await fleet.submit(task(instruction="Try."))
    await work(fleet, acted=False, rehearsal=True)
    await fleet.submit(task(instruction="Do."))
    assert await work(fleet) == ["Do."]


async def test_a_task_stored_when_only_its_job_had_a_time_zone_is_the_same_task(fleet):
    job = {"job": "pay", "timezone": "Europe/Berlin"}
    await fleet.submit(task(), job=job)
    for zone, status in (("Europe/Berlin", 200), ("Asia/Tokyo", 409)):
        body = {"name": "b", "job": job, "tasks": [task(timezone=zone)]}
        assert (await fleet.http.post("/v1/batches", json=body)).status_code == status


async def test_a_duplicate_that_is_found_done_after_a_restore_settles_its_owner(fleet):
    await submit(fleet, "Ann,1")
    await fleet.database.write(restore._hold, fleet.controller.rules, fleet.now, 0)
    await submit(fleet, "Ann,1", file="b")
    findings = {"done": [{"project": "default", "batch": "a", "ids": ["Ann"]}]}
    ok(await fleet.http.post("/v1/restore/findings", json=findings))
    assert (await fleet.result("Ann", "b"))["status"] == "succeeded"
