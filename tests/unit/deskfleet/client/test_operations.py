import base64
import hmac
import inspect
import json
import time

import httpx2
import pytest

from deskfleet import AsyncClient, Client, FleetError, limits, verify_webhook
from deskfleet.client import submit
from deskfleet.client.transport import Request, retry_delay
from deskfleet.filenames import file_name
from tests.support.manual import page

BATCH = {"name": "b", "project": "p", "created_at": 0, "total": 0, "counts": {}, "cost_usd": 0}


def requests_of(plan):
    sent = [next(plan)]
    try:
        while True:
            sent.append(plan.send(json.dumps(BATCH | {"added": 1}).encode()))
    except StopIteration:
        return [(request.path, request.arguments()["content"]) for request in sent]


def test_a_large_batch_is_split_under_one_name_with_ids_counted_over_the_whole(monkeypatch):
    monkeypatch.setattr(limits, "TASKS_PER_PART", 2)
    sent = requests_of(submit.submit([{"instruction": "a"}] * 5))
    bodies = [json.loads(body) for _, body in sent]
    assert [[task["id"] for task in body["tasks"]] for body in bodies] == [
        ["1", "2"],
        ["3", "4"],
        ["5"],
    ]
    assert len({body["name"] for body in bodies}) == 1


def test_a_batch_is_split_by_bytes_too(monkeypatch):
    monkeypatch.setattr(submit, "_TASK_BYTES_PER_REQUEST", 1000)
    sent = requests_of(submit.submit([{"instruction": "é" * 200}] * 5, name="b"))
    assert [len(json.loads(body)["tasks"]) for _, body in sent] == [2, 2, 1]


def test_nothing_is_sent_if_the_last_task_is_invalid(monkeypatch):
    monkeypatch.setattr(limits, "TASKS_PER_PART", 1)
    with pytest.raises(ValueError, match="task 3: instruction: is required"):
        next(submit.submit([{"instruction": "a"}, {"instruction": "b"}, {}]))


def test_a_refusal_half_way_says_what_was_added(monkeypatch):
    monkeypatch.setattr(limits, "TASKS_PER_PART", 1)
    plan = submit.submit([{"instruction": "a"}] * 2, name="b")
    next(plan)
    plan.send(json.dumps(BATCH | {"added": 1}).encode())
    with pytest.raises(FleetError, match="1 earlier task was already added to 'b'"):
        plan.throw(FleetError("No.", 409))


def test_each_distinct_file_is_uploaded_once():
    tasks = [
        {"instruction": "a", "files": [{"path": "f", "base64": base64.b64encode(content).decode()}]}
        for content in (b"one", b"two", b"one")
    ]
    *uploads, (_, batch) = requests_of(submit.submit(tasks))
    assert uploads == [("/v1/files", b"one"), ("/v1/files", b"two")]
    digests = [task["files"][0]["digest"] for task in json.loads(batch)["tasks"]]
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize(
    ("idempotent", "reply", "waited_s", "again"),
    [
        (True, httpx2.ReadError(""), 0, True),
        (True, httpx2.Response(503), 59, True),
        (True, httpx2.Response(503), 60, False),
        (True, httpx2.Response(409), 0, False),
        (False, httpx2.ConnectError(""), 0, True),
        (False, httpx2.ReadError(""), 0, False),
        (False, httpx2.Response(504), 0, False),
    ],
)
def test_a_request_is_sent_again_only_if_that_is_harmless(idempotent, reply, waited_s, again):
    request = Request("POST", "/", idempotent=idempotent)
    assert (retry_delay(request, reply, waited_s, 60) is not None) == again


def test_both_clients_have_the_methods_that_the_manual_lists():
    sync, awaited = ({n for n in dir(kind) if n[0] != "_"} for kind in (Client, AsyncClient))
    assert sync == awaited
    assert {name for name in sync if f"`{name}(" not in page("reference/python-client.md")} == {
        "close"
    }


@pytest.mark.parametrize(("url", "token"), [("localhost:8420", "t"), ("http://127.0.0.1:1", None)])
def test_a_client_says_what_it_lacks(url, token):
    with pytest.raises(FleetError, match="not a fleet's URL" if token else "DESKFLEET_TOKEN"):
        Client(url, token)


def signed(body, age_s=0):
    sent_at = str(int(time.time()) - age_s)
    signature = base64.b64encode(hmac.digest(b"key", f"m.{sent_at}.".encode() + body, "sha256"))
    return {
        "Webhook-Id": "m",
        "Webhook-Timestamp": sent_at,
        "Webhook-Signature": f"v1,b2xk v1,{signature.decode()}",
    }


def test_a_webhook_is_accepted_only_if_it_is_signed_and_fresh():
    key = "whsec_" + base64.b64encode(b"key").decode()
    assert verify_webhook(b"[1]", signed(b"[1]"), key) == [1]
    for headers, message in [
        (signed(b"[2]"), "does not match"),
        (signed(b"[1]") | {"Webhook-Id": "other"}, "does not match"),
        (signed(b"[1]") | {"Webhook-Signature": "v1,é"}, "does not match"),
        (signed(b"[1]", age_s=1000), "timestamp"),
        ({}, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            verify_webhook(b"[1]", headers, key)


def test_any_name_becomes_one_distinct_part_of_a_path():
    names = ["a b.txt", "Zoë", "..", "a/b", "a%2Fb", "a\\b", "C:", "nul.txt", "é" * 300, "é" * 301]
    safe = [file_name(name) for name in names]
    assert safe[:8] == ["a b.txt", "Zoë", ".%2E", "a%2Fb", "a%252Fb", "a%5Cb", "C%3A", "%6Eul.txt"]
    assert len(set(safe)) == len(names)
    assert max(len(name.encode()) for name in safe) <= 200


def test_only_the_async_clients_methods_are_coroutines():
    assert inspect.iscoroutinefunction(AsyncClient("http://127.0.0.1:1", "t").submit)
    assert not inspect.iscoroutinefunction(Client("http://127.0.0.1:1", "t").submit)
    assert Client.submit.__doc__ == AsyncClient.submit.__doc__ == submit.submit.__doc__
