"""The metrics show every project, so they are not for everyone who can reach the controller."""

import socket

import httpx2
import pytest

from tests.support.controller_process import Controller
from tests.support.in_process_controller import open_fleet
from tests.support.services import free_port

SCRAPER = "made-up-metrics-token"


def office_with(folder, **settings):
    """It opens no socket, whatever its `host`."""
    return open_fleet(folder, f"sqlite:///{folder}/store.db", **settings)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "fleet.example.com"])
async def test_off_loopback_only_the_operator_may(tmp_path, host):
    async with office_with(tmp_path, host=host) as fleet:
        for path in ("/metrics", "/metrics%0A"):
            refused = await fleet.client(None).get(path)
            assert refused.status_code == 401
        assert "DESKFLEET_METRICS_TOKEN" in refused.text
        assert "DESKFLEET_METRICS_PORT" in refused.text
        for project, role in (("finance", "admin"), ("default", "read")):
            assert (await (await fleet.token(project, role)).get("/metrics")).status_code == 403
        assert 'project="finance"' in (await fleet.http.get("/metrics")).text


async def test_on_loopback_a_sign_of_a_proxy_or_another_name_needs_a_token(tmp_path):
    async with office_with(tmp_path) as fleet:
        anyone = fleet.client(None)
        for host in ("127.0.0.1:8420", "LocalHost", "[::1]:8420"):
            assert (await anyone.get("/metrics", headers={"Host": host})).status_code == 200
        for sign in (
            {"Host": "fleet.example.com"},
            {"Host": "127.0.0.1.example.com:8420"},
            {"Host": ""},
            {"X-Forwarded-For": "192.0.2.7"},
            {"Forwarded": "for=192.0.2.7"},
            {"X-Real-IP": "192.0.2.7"},
            {"Via": "1.1 edge"},
        ):
            assert (await anyone.get("/metrics", headers=sign)).status_code == 401, sign


async def test_the_metrics_token_opens_nothing_else_and_is_needed_locally_too(tmp_path):
    async with office_with(tmp_path, metrics_token=f"{SCRAPER}\n") as fleet:
        assert (await fleet.client(SCRAPER).get("/metrics")).status_code == 200
        assert (await fleet.client(SCRAPER).get("/v1/batches")).status_code == 401
        for token in (None, "wrong"):
            assert (await fleet.client(token).get("/metrics")).status_code == 401


def test_their_own_port_serves_them_alone_with_no_token(tmp_path):
    port = free_port()
    with (
        Controller(tmp_path, metrics_port=port) as controller,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as own,
    ):
        assert "deskfleet_pods" in own.get("/metrics", headers={"Host": "fleet.example.com"}).text
        for path in ("/", "/v1/fleet", "/pod/claim", "/openapi.json", "/docs"):
            assert own.get(path, headers=controller.http.headers).status_code == 404

        with socket.create_connection(("127.0.0.1", controller.settings["port"])) as as_nginx:
            as_nginx.sendall(b"GET /metrics HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
            assert as_nginx.recv(1024).split()[1] == b"401"
