"""The reference for the HTTP API, against a real controller."""

import re

import pytest

from tests.support.controller_process import Controller
from tests.support.manual import page
from tests.support.public_surface import body_types, query_parameters, routes

ROW = r"^\| `([A-Z]+) ([^`?]+)\??([^`]*)` \| (.*?) \| (.*?) \| (.*?) \|"


def documented():
    for method, path, query, role, *bodies in re.findall(ROW, page("reference/http-api.md"), re.M):
        taken, returned = (set(re.findall(r"`([A-Z]\w+)`", cell)) for cell in bodies)
        for routine in ("/v1/jobs/{name}/routine", "B/routine") if path[0] == "R" else ("",):
            whole = re.sub("^T", "B/tasks/{id}", re.sub("^R", routine, path))
            whole = re.sub("^B", "/v1/batches/{name}", whole)
            yield f"{method} {whole}", role, (set(query.split("&")) - {""}, taken, returned)


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet")) as running:
        yield running


def test_it_has_every_route_with_its_query_and_types_and_no_other(controller):
    actual = {
        route: ({each["name"] for each in query_parameters(operation)}, *body_types(operation))
        for route, operation in routes(controller.http.get("/openapi.json").json())
        if " /v1/" in route
    }
    assert {route: described for route, _, described in documented()} == actual


@pytest.mark.parametrize("role", ["read", "submit", "approve", "admin"])
def test_each_route_needs_the_role_that_it_states(controller, role):
    controller.http.put("/v1/projects/other", json={}).raise_for_status()
    wanted = {"name": role, "roles": [role], "project": "other"}
    token = controller.http.post("/v1/tokens", json=wanted).json()["secret"]
    with controller.client(token) as http:
        for route, needed, _ in documented():
            method, path = re.sub(r"{\w+}", "1", route).split()
            allowed = needed == "read" or role in needed.split(" or ")
            allowed |= role == "admin" and needed != "operator"
            assert (http.request(method, path, json={}).status_code != 403) == allowed, route
