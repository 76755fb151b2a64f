"""Every route, against no token, the wrong role, another project and another attempt's token."""

import pytest

from controller.api.bodies import Bodies
from controller.api.routes.pods import PodRoutes
from tests.support.in_process_controller import ok, open_fleet, task

A = "/v1/accounts/{name}"
B = "/v1/batches/{name}"
T = B + "/tasks/{id}"
ROUTINES = ("/v1/jobs/{name}/routine", B + "/routine")
NEEDS = {
    "read": [
        *(f"GET {B}{part}" for part in ("", "/tasks", "/counts", "/results", "/report", "/export")),
        *(f"GET {T}{part}" for part in ("", "/record", "/files/{digest}", "/frame", "/settlement")),
        *(f"GET /v1/{p}" for p in ("batches", "running", "approvals", "fleet", "fleet/history")),
        *(f"GET /v1/jobs{part}" for part in ("", "/{name}")),
        *(f"GET /v1/jobs/{{name}}/{part}" for part in ("keys", "form", "rows")),
        "GET /v1/inbox",
        *(f"GET /v1/accounts{part}" for part in ("", "/{name}")),
        "GET /v1/routines",
        *(f"GET {R}/costs" for R in ROUTINES),
        *(f"GET {R}{part}" for R in ROUTINES for part in ("", "/{version}", "/{version}/rows")),
    ],
    "submit": [
        "POST /v1/batches",
        "POST /v1/batches/preview",
        "POST /v1/files",
        *(f"POST /v1/sheets{part}" for part in ("", "/columns", "/sample", "/preview")),
        "PUT /v1/jobs/{name}",
        f"PATCH {B}",
        *(f"POST {B}/{verb}" for verb in ("cancel", "interrupt", "retry", "pause", "resume")),
        *(f"POST {B}/{verb}/preview" for verb in ("cancel", "retry")),
        f"POST {B}/set-aside",
        *(f"POST {T}/{verb}" for verb in ("cancel", "settle")),
        *(f"POST {A}/{verb}" for verb in ("forget", "resume")),
    ],
    "approve": [
        *(f"POST {T}/{verb}" for verb in ("approve", "deny", "takeover", "input", "handback")),
        *(f"POST {A}/{verb}" for verb in ("sign-in", "code")),
        *(f"POST {R}/{{version}}/approve" for R in ROUTINES),
    ],
    "approve or submit": [f"POST {R}/{{version}}/withdraw" for R in ROUTINES],
    "admin": [
        *(f"{method} /v1/{p}" for method in ("GET", "POST") for p in ("tokens", "webhooks")),
        *(f"POST /v1/delete{part}" for part in ("", "/preview")),
        *(f"{method} {A}" for method in ("DELETE", "PUT")),
        "DELETE /v1/tokens/{name}",
        "DELETE /v1/webhooks/{id}",
    ],
    "operator": [
        *(f"POST /v1/fleet/{verb}" for verb in ("pause", "resume", "drain")),
        "GET /v1/restore",
        *(f"POST /v1/restore/{part}" for part in ("findings", "release")),
        "GET /v1/projects",
        "PUT /v1/projects/{name}",
        "POST /v1/pods",
    ],
}
ROUTES = {route: need for need, routes in NEEDS.items() for route in routes}
OPEN = {"GET /healthz", "GET /readyz", "GET /metrics"}


@pytest.fixture
async def fleet(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        await fleet.submit(task(instruction="Confidential.", labels={"a": "Confidential"}), task())
        fleet.attempt = await fleet.claim()
        fleet.digest = await fleet.attempt.store(b"screen")
        ok(await fleet.attempt.post("report", steps=[{"index": 0, "screenshot": fleet.digest}]))
        ok(await fleet.attempt.post("ask", index=0, kind="approval", text="Confidential?"))
        yield fleet


async def send(fleet, client, route):
    method, path = route.replace("/keys", "/keys?key=1").split()
    body = {
        "input": {"actions": [{"name": "left_click"}]},
        "code": {"code": "123456"},
        "settle": {"finding": "done"},
        "set-aside": {"need": "rejected", "counted": {"count": 0, "cursor": 0}},
    }.get(path.rpartition("/")[2], {})
    path = path.format(name="b", id=1, version=1, digest=fleet.digest)
    return await client.request(method, path, json=body)


async def test_the_table_above_holds_every_route(fleet):
    described = ok(await fleet.client(None).get("/openapi.json"))["paths"]
    routes = {f"{method.upper()} {path}" for path in described for method in described[path]}
    assert routes == set(ROUTES) | OPEN


async def test_only_a_users_token_opens_a_public_route(fleet):
    revoked = await fleet.token("default", "admin")
    ok(await fleet.http.delete("/v1/tokens/admin"))
    strangers = [fleet.client(None), fleet.client("wrong"), revoked]
    for client in (*strangers, fleet.attempt.http, fleet.attempt.pod):
        for route in ROUTES:
            assert (await send(fleet, client, route)).status_code == 401, route


async def test_no_answer_to_a_token_may_be_cached(fleet):
    for route in (*ROUTES, "GET /metrics"):
        answer = await send(fleet, fleet.http, route)
        assert answer.headers.get("cache-control") == "no-store", route


async def test_each_role_opens_its_own_routes_and_no_others(fleet):
    for role in ("read", "approve", "submit"):
        client = await fleet.token("default", role)
        for route, need in ROUTES.items():
            status = (await send(fleet, client, route)).status_code
            may = need == "read" or role in need.split(" or ")
            assert (status == 403) != may, (role, route, status)
            assert status < 500


async def test_another_projects_admin_sees_and_changes_nothing(fleet):
    ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:1/Confidential"}))
    ok(await fleet.http.post("/v1/tokens", json={"name": "b", "roles": ["read"]}))
    ok(await fleet.http.put("/v1/accounts/b", json={"logins": [{"name": "Confidential"}]}))
    stranger = await fleet.token("other", "admin")
    for route, need in ROUTES.items():
        answer = await send(fleet, stranger, route)
        if need == "operator":
            assert answer.status_code == 403, route
        elif route == f"POST {A}/sign-in":
            assert "not known where" in answer.text
        elif "{" in route and route not in ("PUT /v1/jobs/{name}", f"PUT {A}"):
            assert answer.status_code == 404, route
        assert "Confidential" not in answer.text, route
        assert route == f"PUT {A}" or '"name":"b"' not in answer.text, route
    request = {"name": "x", "roles": ["admin"], "project": "default"}
    assert (await stranger.post("/v1/tokens", json=request)).status_code == 403
    assert (await stranger.delete("/v1/tokens/b?project=default")).status_code == 403
    assert not any(ok(await stranger.get("/v1/fleet"))["tasks"].values())

    # The same names in its own project lead to its own tasks, and not to the other's files.
    ok(await stranger.post("/v1/batches", json={"name": "b", "tasks": [task()]}))
    assert (await send(fleet, stranger, f"GET {T}/files/{{digest}}")).status_code == 404
    assert (await fleet.result())["status"] == "waiting"


async def test_a_pods_routes_open_to_its_own_token_alone(fleet):
    mine, other = fleet.attempt, await fleet.claim()
    routes = PodRoutes(fleet.controller, Bodies())
    files = [(method, f"files/{fleet.digest}") for method in ("GET", "PUT")]
    for method, name in [*routes.of_attempt, *files]:
        for client in (fleet.client(None), fleet.http, other.http, mine.pod):
            answer = await client.request(method, f"{mine.path}/{name}", json={})
            assert answer.status_code == 401, name
    for method, path in routes.of_pod:
        for client in (fleet.client(None), fleet.http, mine.http):
            assert (await client.request(method, path, json={})).status_code == 401, path


async def test_the_open_routes_reveal_no_task(fleet):
    for route in (*OPEN, "GET /openapi.json"):
        answer = await send(fleet, fleet.client(None), route)
        assert answer.status_code == 200 and "Confidential" not in answer.text


async def test_a_collected_page_is_served_as_an_inert_download(fleet):
    digest = await fleet.attempt.store(b"<script>alert(1)</script>")
    ok(await fleet.attempt.post("finish", files=[{"path": "a.html", "digest": digest, "size": 25}]))
    headers = (await fleet.http.get(f"/v1/batches/b/tasks/1/files/{digest}")).headers
    assert headers["content-type"] == "application/octet-stream"
    assert "sandbox" in headers["content-security-policy"]
