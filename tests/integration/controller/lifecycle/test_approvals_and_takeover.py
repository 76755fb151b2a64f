"""Approvals, watching and taking over."""

import json
from base64 import b64decode

import pytest

from deskfleet.encryption import Key
from tests.support.in_process_controller import ok, task

TASK = "/v1/batches/b/tasks/1"


@pytest.fixture
async def waiting(fleet):
    await fleet.submit(task(approval_timeout_s=3))
    attempt = await fleet.claim()
    for _ in range(2):
        ok(await attempt.post("ask", index=0, kind="approval", text="Pay 40 dollars?"))
    return attempt


async def test_a_decision_reaches_the_pod_and_is_recorded_with_who_made_it(fleet, waiting):
    assert (await fleet.result())["status"] == "waiting"
    assert [a["text"] for a in ok(await fleet.http.get("/v1/approvals"))] == ["Pay 40 dollars?"]
    approver = await fleet.token("default", "approve")
    ok(await approver.post(f"{TASK}/deny", json={"attempt": 1, "index": 0, "note": "Too much."}))

    decision = ok(await waiting.post("renew"))["decisions"]["0"]
    assert [decision[k] for k in ("verdict", "note", "by")] == ["denied", "Too much.", "approve"]
    record = await fleet.result(part="/record")
    assert record["result"]["status"] == "running"
    assert record["attempts"][0]["approvals"][0]["decision"] == decision


async def test_silence_is_a_denial(fleet, waiting):
    await fleet.pass_time(4, renewing=[waiting])
    assert ok(await waiting.post("renew"))["decisions"]["0"]["verdict"] == "expired"
    assert (await fleet.http.post(f"{TASK}/approve")).status_code == 409


async def test_the_question_of_a_lost_attempt_leaves_the_inbox(fleet, waiting):
    ok(await waiting.pod.post("/pod/exit", json={}))
    assert ok(await fleet.http.get("/v1/approvals")) == []
    assert ok(await fleet.http.get("/v1/batches/b"))["counts"]["waiting"] == 0


async def test_a_takeover_counts_as_acting_and_its_typing_is_not_kept(fleet, waiting):
    code = {"actions": [{"name": "type", "text": "493021"}, {"name": "key", "text": "Return"}]}
    assert (await fleet.http.post(f"{TASK}/input", json=code)).status_code == 409
    key = Key()
    ok(await waiting.post("renew", input_key=key.public))
    assert ok(await fleet.http.post(f"{TASK}/takeover"))["acted"]
    ok(await fleet.http.post(f"{TASK}/input", json=code))
    heard = ok(await waiting.post("renew"))
    typed = [json.loads(key.open(b64decode(sealed)))["text"] for sealed in heard["inputs"]]
    assert heard["taken_over"] and typed == ["493021", "Return"]
    assert len(set(map(len, heard["inputs"]))) == 1
    ok(await waiting.post("renew", inputs_done=2))
    assert ok(await waiting.post("renew"))["inputs"] == []

    await fleet.pass_time(4, renewing=[waiting])
    assert ok(await fleet.http.post(f"{TASK}/handback"))["status"] == "running"
    heard = ok(await waiting.post("renew"))
    assert not heard["taken_over"] and heard["decisions"]["0"]["verdict"] == "handed_back"
    record = await fleet.http.get(f"{TASK}/record")
    assert "493021" not in record.text
    assert [event["text"] for event in record.json()["attempts"][0]["events"]] == [
        "operator took over the mouse and keyboard.",
        "operator handed back.",
    ]


async def test_frames_are_asked_for_only_while_somebody_looks(fleet):
    await fleet.submit(task())
    attempt = await fleet.claim()
    assert not ok(await attempt.post("renew"))["watched"]
    assert (await fleet.http.get(f"{TASK}/frame")).status_code == 204
    assert ok(await attempt.post("renew"))["watched"]
    ok(await attempt.http.put(f"{attempt.path}/frame", content=b"jpeg"))
    assert (await fleet.http.get(f"{TASK}/frame")).content == b"jpeg"
    await fleet.pass_time(6, renewing=[attempt])
    assert not ok(await attempt.post("renew"))["watched"]
    assert (await fleet.http.get(f"{TASK}/frame")).status_code == 204
