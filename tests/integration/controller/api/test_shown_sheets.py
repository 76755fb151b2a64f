"""A sheet is started as its preview showed it, or not at all."""

import base64

from tests.support.in_process_controller import ok


async def test_a_sheet_starts_only_with_the_version_and_rows_that_it_names(fleet):
    rows = 3
    form = {"job": "j", "key": "{id}", "instruction": "Add {id}.", "other": "allow_hosts: []"}
    sheet = "id\n" + "".join(f"n{number}\n" for number in range(rows))
    file = {"file_name": "j.csv", "base64": base64.b64encode(sheet.encode()).decode()}
    for version, text in enumerate(["Add {id}.", "Enter {id}."]):
        edit = {"form": form | {"instruction": text}, "if_version": version}
        ok(await fleet.http.put("/v1/jobs/j", json=edit))
    # As after an answer that was lost.
    assert not ok(await fleet.http.put("/v1/jobs/j", json=edit))["is_new_version"]
    for stale, cause in [
        ({"job": "j", "if_version": 1}, "from version 1 to 2 meanwhile, which changes instruction"),
        ({"form": form, "if_version": 1}, "from version 1 to 2"),
        ({"form": form, "if_version": 0}, "already a job 'j'"),
        ({"job": "j", "at_most": 1}, f"from 1 to {rows:,}"),
    ]:
        answer = await fleet.http.post("/v1/sheets", json=file | stale)
        assert answer.status_code == 409 and cause in answer.json()["detail"], answer.text
    job = ok(await fleet.http.get("/v1/jobs/j"))
    assert (job["version"], job["batches"]) == (2, [])
    shown = file | {"job": "j", "if_version": 2, "at_most": rows}
    assert ok(await fleet.http.post("/v1/sheets", json=shown))["added"] == rows

    # The rows move to another batch, and are still counted once.
    ok(await fleet.http.post("/v1/sheets", json=shown | {"name": "again"}))
    counted = ok(await fleet.http.get("/v1/jobs/j/rows"))
    assert (counted["counts"]["queued"], counted["totals"]["counts"]["queued"]) == (rows, 2 * rows)
