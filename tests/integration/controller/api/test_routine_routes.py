"""What the API says of routines, on both databases."""

import json

from sqlalchemy import text

from tests.support import routine_pods as pods
from tests.support.in_process_controller import ok

R = "/v1/jobs/pay/routine"


async def test_a_report_counts_its_own_batch_and_a_version_counts_them_all(fleet):
    await pods.learn(fleet, pods.rows([3]))
    ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:1/"}))
    await pods.replay(fleet)
    with fleet.database.reading() as tx:
        sent = [json.loads(body) for body in tx.column(text("SELECT body FROM deliveries"))]
    assert [m["data"]["replayed_steps"] for m in sent if m["type"] == "task.finished"] == [2]

    await pods.submit(fleet, [*pods.rows([4, 5]), *pods.rows([6], customer="")], name="c")
    await pods.by_model(fleet, await pods.hand_over(await pods.begin(fleet), "dialog"))
    ok(await (await pods.begin(fleet)).post("finish", reason="timeout"))
    await pods.by_model(fleet)

    def counts(totals):
        return [totals[name] for name in ("whole", "part", "verified", "hand_overs")]

    first, second = [ok(await fleet.http.get(f"/v1/batches/{name}/report")) for name in "bc"]
    causes = {"dialog": 1, "unlike": 1}
    assert counts(first["replayed"]) == [1, 0, 1, {}]
    assert counts(second["replayed"]) == [0, 2, 1, causes]
    assert counts(ok(await fleet.http.get(f"{R}/1"))["rows"]) == [1, 2, 2, causes]
    rows = ok(await fleet.http.get(f"{R}/1/rows"))["rows"]
    assert [row["result"]["batch"] for row in rows] == ["b", "c", "c"]


async def test_only_its_own_project_reaches_a_routine_and_an_edit_retires_it(fleet):
    await pods.learn(fleet)
    stranger, submitter = (
        await fleet.token("other", "admin"),
        await fleet.token("default", "submit"),
    )
    assert ok(await stranger.get("/v1/routines"))["routines"] == []
    for start in (R, "/v1/batches/b/routine"):
        assert (await stranger.get(f"{start}/1")).status_code == 404
        assert (await stranger.post(f"{start}/1/withdraw")).status_code == 404
    assert ok(await submitter.post(f"{R}/1/withdraw"))["newest"]["changed_by"] == "submit"
    assert ok(await fleet.http.post(f"{R}/1/approve"))["active"]["at_once"] == 1

    await pods.edit(fleet, instruction="Post {invoice} for {customer}.")
    (listed,) = ok(await fleet.http.get("/v1/routines"))["routines"]
    assert (listed["active"], listed["newest"]["state"]) == (None, "retired")
    assert (await fleet.http.post(f"{R}/1/approve")).status_code == 409
