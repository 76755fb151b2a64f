"""One answer for all who ask the same, and say that it may be a little old."""

import asyncio

import pytest

from controller.api import auth
from controller.store import queries
from controller.views import batches
from tests.support.in_process_controller import ok, open_fleet, task

OLD = {"deskfleet-max-age-ms": "60000"}


@pytest.fixture
async def fleet(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        yield fleet


async def names(client, headers=None):
    page = ok(await client.get("/v1/batches", headers=headers))
    return [batch["name"] for batch in page["batches"]]


async def submit(fleet, name):
    ok(await fleet.http.post("/v1/batches", json={"name": name, "tasks": [task()]}))


async def test_fifty_at_once_make_one_read(fleet, monkeypatch):
    reads, read = [], batches.list_batches
    monkeypatch.setattr(batches, "list_batches", lambda *given: reads.append(1) or read(*given))
    await submit(fleet, "a")
    assert await asyncio.gather(*(names(fleet.http, OLD) for _ in range(50))) == [["a"]] * 50
    assert len(reads) == 1


async def test_an_answer_is_never_older_than_was_allowed(fleet):
    assert await names(fleet.http, OLD) == []
    await submit(fleet, "a")
    shared = await fleet.http.get("/v1/batches", headers=OLD)
    assert shared.json()["batches"] == []
    assert shared.headers["cache-control"] == "no-store"
    assert await names(fleet.http) == ["a"]
    age_ms = shared.headers["deskfleet-age-ms"]
    assert await names(fleet.http, {"deskfleet-max-age-ms": age_ms}) == ["a"]
    assert await names(fleet.http, OLD) == ["a"]
    refused = await fleet.http.get("/v1/batches", headers={"deskfleet-max-age-ms": "soon"})
    assert refused.status_code == 422


async def test_it_passes_to_no_other_project_role_or_revoked_token(fleet):
    async def client(name, project, role):
        request = {"name": name, "project": project, "roles": [role]}
        return fleet.client(ok(await fleet.http.post("/v1/tokens", json=request))["secret"])

    ok(await fleet.http.put("/v1/projects/other", json={}))
    await submit(fleet, "a")
    reader, stranger = await client("r", "default", "read"), await client("s", "other", "admin")
    assert await names(fleet.http, OLD) == await names(reader, OLD) == ["a"]
    assert await names(stranger, OLD) == []
    ok(await fleet.http.get("/v1/tokens", headers=OLD))
    assert (await reader.get("/v1/tokens", headers=OLD)).status_code == 403
    ok(await fleet.http.delete("/v1/tokens/r"))
    assert (await reader.get("/v1/batches", headers=OLD)).status_code == 401


async def test_a_token_that_another_controller_revoked_changes_nothing_and_soon_reads_nothing(
    fleet, monkeypatch
):
    client = await fleet.token("default", "submit")
    assert await names(client, OLD) == []
    await fleet.database.write(queries.access.revoke_token, "default", "submit")
    assert (await client.post("/v1/batches", json={}, headers=OLD)).status_code == 401
    monkeypatch.setattr(auth, "_TOKEN_KNOWN_S", 0)
    assert (await client.get("/v1/batches", headers=OLD)).status_code == 401


async def test_a_refusal_and_a_streamed_file_are_not_kept(fleet):
    assert (await fleet.http.get("/v1/batches/a", headers=OLD)).status_code == 404
    await submit(fleet, "a")
    ok(await fleet.http.get("/v1/batches/a", headers=OLD))
    first, second = [await fleet.http.get("/v1/batches/a/export", headers=OLD) for _ in range(2)]
    assert "queued" in first.text
    assert second.text == first.text
    assert "deskfleet-age-ms" not in second.headers
