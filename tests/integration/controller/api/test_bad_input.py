"""Odd input over HTTP is refused with its cause, or taken whole. It never gives a 5xx."""

import base64
import json

from controller.holds import kinds
from controller.store import transaction
from deskfleet.encryption import Key
from deskfleet.schema import api
from deskfleet.schema.sheet_api import SheetRequest
from deskfleet.schema.task import Task
from tests.support.in_process_controller import ok, task

ODD_TEXT = ["", "\0", "\ud800", "\U0001f9fe\u202e", "9" * 5000]
ODD = [*ODD_TEXT, None, -1, 10**30, 1e308, 5e-324, float("nan")]
ODD += [shape for text in ("\0", "\ud800") for shape in ([text], {text: 1}, {"a": text})]
PERMIT = {"index": 0, "prompt_tokens": 1000, "uncached_tokens": 1000, "max_tokens": 2000}


async def send(fleet, method, path, body):
    response = await fleet.http.request(
        method, path, content=json.dumps(body), headers={"content-type": "application/json"}
    )
    assert response.status_code < 500, (path, body)
    assert response.is_success or response.json()["detail"]
    return response


async def test_a_task_with_any_odd_field_is_refused_or_can_be_run_and_read(fleet):
    fields = [{name: value} for name in Task.model_fields for value in ODD]
    fields += [{"approve_when": [text]} for text in ("a{99999999999999999999}", "(" * 5000)]
    schemas = [{"$schema": []}, {"$schema": 5}, {"$schema": "http://["}, {"pattern": "(" * 5000}]
    fields += [{"output_schema": schema} for schema in schemas]
    taken = []
    for number, odd in enumerate(fields):
        request = {"name": "all", "tasks": [task(id=number) | odd]}
        if (await send(fleet, "POST", "/v1/batches", request)).is_success:
            taken.append(odd)
    page = ok(await fleet.http.get("/v1/batches/all/tasks", params={"limit": 1000}))
    assert len(page["results"]) == len(taken) > 0
    ok(await fleet.http.post("/v1/batches/all/cancel"))

    numbers = [odd for odd in taken if isinstance(*odd.values(), int | float)]
    await fleet.submit(*(task(**odd) for odd in numbers), max_cost_usd=1e308)
    ok(await fleet.http.put("/v1/projects/default", json={"daily_budget_usd": 1e308}))
    for _ in numbers:
        attempt = await fleet.claim()
        ok(await attempt.post("permit", **PERMIT))
        ok(await attempt.post("finish"))
        await fleet.result(attempt.claim["task"]["id"], part="/record")


async def test_no_other_body_with_an_odd_field_gives_a_server_error(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    one = "/v1/batches/b/tasks/1"
    ok(await attempt.post("renew", input_key=Key().public))
    ok(await fleet.http.post(f"{one}/takeover"))
    sheet = {"file_name": "a.csv", "base64": base64.b64encode(b"n\n1\n").decode()}
    for method, path, kind, valid in [
        ("POST", "/v1/batches", api.BatchRequest, {"tasks": []}),
        ("POST", "/v1/sheets/preview", SheetRequest, sheet | {"template": "{n}"}),
        ("POST", "/v1/batches/b/retry", api.RetryRequest, {}),
        ("POST", "/v1/batches/b/cancel/preview", api.CancelRequest, {}),
        ("POST", f"{one}/deny", api.Verdict, {"attempt": 1, "index": 0}),
        ("POST", "/v1/tokens", api.TokenRequest, {"name": "t", "roles": ["read"]}),
        ("POST", "/v1/webhooks", api.WebhookRequest, {"url": "http://127.0.0.1:9/"}),
        ("POST", "/v1/pods", api.PodRequest, {}),
        ("PUT", "/v1/projects/p", api.ProjectRequest, {}),
    ]:
        for name in kind.model_fields:
            for value in ODD:
                await send(fleet, method, path, valid | {name: value})
    for text in ODD_TEXT:
        await send(fleet, "POST", f"{one}/input", {"actions": [{"name": "type", "text": text}]})
    for route, kind in (("takeover", api.TakeOver), ("handback", api.HandBack)):
        for name in kind.model_fields:
            for value in ODD:
                await send(fleet, "POST", f"{one}/{route}", {name: value})
    ok(await attempt.post("renew"))
    for path in ("/v1/batches", "/v1/tokens", "/v1/webhooks", "/v1/fleet", "/metrics"):
        assert (await fleet.http.get(path)).status_code == 200


async def test_a_body_is_json_whatever_its_content_type_says(fleet):
    body = json.dumps({"name": "b", "tasks": [task(id=7)]})
    for headers in ({}, {"content-type": "application/x-www-form-urlencoded"}):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            sent = fleet.http.post("/v1/batches", content=body.encode(encoding), headers=headers)
            assert ok(await sent)["total"] == 1


async def test_a_body_that_cannot_be_read_is_refused_with_the_cause(fleet):
    for body, cause in [
        (b'{\n"tasks": [,]}', "line 2"),
        (b'{"name": "Z\xfcrich"}', "UTF-8"),
        (b"[" * 100_000, "nested"),
        (b'{"max_running": ' + b"9" * 5000 + b"}", "number"),
    ]:
        refusal = await fleet.http.post(
            "/v1/batches", content=body, headers={"content-type": "application/json"}
        )
        assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True), cause


async def test_checking_stops_at_the_first_bad_task(fleet):
    refusal = await fleet.http.post("/v1/batches", json={"tasks": [task(max_step=3)] * 1000})
    assert refusal.json()["detail"] == (
        "task 1: unknown field 'max_step'; the nearest known one is 'max_steps'"
    )


async def test_a_refused_batch_leaves_no_file_behind(fleet, tmp_path):
    await fleet.submit(task(id="a"))
    changed = task(id="a", files=[{"path": "f", "text": "hello"}])
    refusal = await fleet.http.post("/v1/batches", json={"name": "b", "tasks": [changed]})
    assert refusal.status_code == 409
    assert not [path for path in (tmp_path / "files").rglob("*") if path.is_file()]


async def test_a_retry_may_name_more_than_one_statement_can_bind(fleet, monkeypatch):
    monkeypatch.setattr(transaction, "_PAGE", 2)
    await fleet.submit(*[task()] * 4)
    ok(await fleet.http.post("/v1/batches/b/cancel"))
    request = {"ids": ["1", "2", "4"] * 24_000, "reasons": ["cancelled"] * 70_000}
    assert ok(await fleet.http.post("/v1/batches/b/retry", json=request))["count"] == 3


async def test_a_secret_that_cannot_be_read_is_named_and_holds_up_no_other_task(fleet, tmp_path):
    (tmp_path / "PASSWORD").write_text("mine")
    await fleet.submit(task(secrets=["PASSWORD"]), task())
    (tmp_path / "PASSWORD").write_bytes(b"hunter\xfc")
    refusal = await fleet.http.post("/v1/batches", json={"tasks": [task(secrets=["PASSWORD"])]})
    assert refusal.status_code == 422 and "'PASSWORD'" in refusal.text
    assert "hunter" not in refusal.text and "0xfc" not in refusal.text
    pod = await fleet.pod()
    assert ok(await pod.post("/pod/claim", json={"task": await fleet.next_task()}))["refusal"]
    fleet.now += kinds.FIRST_PROBE_S
    assert (await fleet.claim()).claim["task"]["id"] == "2"
