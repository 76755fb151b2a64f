import base64
import json

import pytest

from deskfleet import FleetError, limits
from deskfleet.client import submit

BATCH = {"name": "b", "project": "p", "created_at": 0, "total": 0, "counts": {}, "cost_usd": 0}


def requests_of(plan):
    sent = [next(plan)]
    try:
        while True:
            sent.append(
                plan.send(json.dumps(BATCH | {"added": 1, "comparison": {"batch": "b"}}).encode())
            )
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
    monkeypatch.setattr(submit, "_BYTES_PER_REQUEST", 1000)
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
    plan.send(json.dumps(BATCH | {"added": 1, "comparison": {"batch": "b"}}).encode())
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
