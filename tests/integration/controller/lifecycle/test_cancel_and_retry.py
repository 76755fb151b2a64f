"""A retry or a cancel keeps to its filter, and to what was counted."""

import pytest

from controller.store import transaction
from tests.support.in_process_controller import ok, task

B = "/v1/batches/b"
NORTH = {"region": "north"}


@pytest.fixture(autouse=True)
async def batch(fleet):
    labels = [NORTH | {"team": "a"}, NORTH, {"region": "south", "team": "a"}, {}, NORTH, NORTH]
    await fleet.submit(*(task(labels=each) for each in labels))


async def fail(fleet, count=1, acted=False):
    for _ in range(count):
        ok(await (await fleet.claim()).post("finish", reason="timeout", report={"acted": acted}))


async def having(fleet, status):
    page = ok(await fleet.http.get(f"{B}/tasks", params={"status": status}))
    return "".join(result["id"] for result in page["results"])


async def test_a_retry_takes_only_tasks_with_all_its_labels(fleet):
    await fail(fleet, 6)
    ok(await fleet.http.post(f"{B}/retry", json={"labels": NORTH | {"team": "a"}}))
    assert await having(fleet, "queued") == "1"
    ok(await fleet.http.post(f"{B}/retry", json={"labels": NORTH, "ids": ["2", "3"]}))
    ok(await fleet.http.post(f"{B}/retry", json={"labels": NORTH, "reasons": ["stuck"]}))
    ok(await fleet.http.post(f"{B}/retry", json={"labels": {"region": ""}}))
    assert await having(fleet, "queued") == "12"


async def test_a_counted_retry_leaves_what_failed_since_and_refuses_another_set(fleet):
    async def retry(preview):
        counted = {"count": preview["count"], "cursor": preview["cursor"]}
        return await fleet.http.post(f"{B}/retry", json={"labels": NORTH, "counted": counted})

    await fail(fleet)
    await fail(fleet, 3, acted=True)
    preview = ok(await fleet.http.post(f"{B}/retry/preview", json={"labels": NORTH}))
    assert (preview["count"], preview["skipped_acted"]) == (1, 1)
    await fail(fleet)
    assert ok(await retry(preview)) == {"count": 1, "skipped_acted": 1}
    assert await having(fleet, "failed") == "2345"

    # It has failed again, so the count is the same, but this failure was never looked at.
    await fail(fleet)
    assert (await retry(preview)).status_code == 409
    assert await having(fleet, "failed") == "12345"


async def test_a_cancel_keeps_to_its_filter_and_its_count(fleet):
    running = [await fleet.claim() for _ in range(3)]
    assert ok(await fleet.http.post(f"{B}/cancel/preview", json={"labels": NORTH}))["count"] == 4
    refused = await fleet.http.post(f"{B}/cancel", json={"labels": NORTH, "at_most": 3})
    assert (refused.status_code, await having(fleet, "cancelled")) == (409, "")

    ok(await fleet.http.post(f"{B}/cancel", json={"labels": NORTH, "status": "queued"}))
    assert await having(fleet, "cancelled") == "56"
    ok(await fleet.http.post(f"{B}/cancel", json={"labels": NORTH | {"team": "a"}, "at_most": 1}))
    assert [ok(await each.post("renew"))["stop"] for each in running] == ["cancel", None, None]


async def test_tasks_cancelled_by_id_each_get_their_place_among_the_results(fleet, monkeypatch):
    monkeypatch.setattr(transaction, "_PAGE", 2)
    assert (await fleet.http.post(f"{B}/cancel", json={"ids": ["1", "7"]})).status_code == 404
    ok(await fleet.http.post(f"{B}/cancel", json={"ids": ["2", "3", "5"]}))
    page = ok(await fleet.http.get(f"{B}/results"))
    assert ([result["id"] for result in page["results"]], page["cursor"]) == (["2", "3", "5"], 3)
