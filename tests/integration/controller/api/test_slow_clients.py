"""Clients that are slow or stop half-way, against the real server on a real socket."""

import asyncio
import os
import socket
import tempfile
import tracemalloc
from contextlib import ExitStack

import httpx2
import pytest

from controller.api import bodies, connection
from controller.main import _HttpServer
from controller.store.file_store import digest_of
from deskfleet.limits import MIB
from tests.support.in_process_controller import OPERATOR_TOKEN, ok, open_fleet, task

CONTENT = os.urandom(6 * MIB + 1)
FILE = f"/v1/batches/b/tasks/1/files/{digest_of(CONTENT)}"
CLIENTS = 8


class Served:
    def __init__(self, fleet, attempt, server, address, stack):
        self.fleet, self.attempt, self.address, self._stack = fleet, attempt, address, stack
        self.connections = server.server_state.connections

    def head(self, method, path, length=0):
        token = self.attempt.claim["token"] if path.startswith("/pod") else OPERATOR_TOKEN
        lines = f"Host: fleet\r\nContent-Length: {length}\r\nAuthorization: Bearer {token}"
        return f"{method} {path} HTTP/1.1\r\n{lines}\r\nConnection: close\r\n\r\n".encode()

    async def connect(self, *parts):
        client, loop = self._stack.enter_context(socket.socket()), asyncio.get_running_loop()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        client.setblocking(False)
        await loop.sock_connect(client, self.address)
        for part in parts:
            await loop.sock_sendall(client, part)
        return client

    def stalling(self):
        own, most = f"{self.attempt.path}/files/{digest_of(CONTENT)}", memoryview(CONTENT)[:-1]
        return {
            "download": [self.head("GET", FILE)],
            "pod's download": [self.head("GET", own)],
            "large answer": [self.head("GET", "/v1/batches/b/tasks/1/record")],
            "upload": [self.head("POST", "/v1/files", len(CONTENT)), most],
            "pod's upload": [self.head("PUT", own, len(CONTENT)), most],
            "pod's report": [self.head("POST", f"{self.attempt.path}/report", len(CONTENT)), most],
        }


@pytest.fixture
async def served(tmp_path, monkeypatch):
    monkeypatch.setattr(bodies, "_MEMORY_BYTES", 2 * MIB)
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        digest = ok(await fleet.http.post("/v1/files", content=CONTENT))["digest"]
        await fleet.submit(task(files=[{"path": "a", "digest": digest}]))
        attempt = await fleet.claim()
        steps = [{"index": index, "text": "x" * 100_000} for index in range(60)]
        ok(await attempt.post("report", steps=steps))
        with ExitStack() as stack:
            listener, server = socket.create_server(("127.0.0.1", 0)), _HttpServer(fleet.app)
            serving = asyncio.create_task(server.serve([listener]))
            yield Served(fleet, attempt, server, listener.getsockname(), stack)
        server.should_exit = True
        await serving


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.02)


async def read_all(client, pause_s=0):
    loop, parts = asyncio.get_running_loop(), []
    while part := await loop.sock_recv(client, 128 * 1024):
        parts.append(part)
        await asyncio.sleep(pause_s)
    return b"".join(parts)


async def test_stalled_clients_hold_little_memory_on_any_route(served):
    tracemalloc.start()
    try:
        for kind, parts in served.stalling().items():
            before = tracemalloc.get_traced_memory()[0]
            for _ in range(CLIENTS):
                client = await served.connect(*parts)
                if len(parts) == 1:
                    assert b" 200 " in await asyncio.get_running_loop().sock_recv(client, 20)
            most = before + CLIENTS * len(CONTENT) / 3
            await asyncio.sleep(0.2)
            assert tracemalloc.get_traced_memory()[0] < most, kind
    finally:
        tracemalloc.stop()


async def test_stalled_clients_are_disconnected(served, monkeypatch):
    monkeypatch.setattr(connection, "_CHECK_EVERY_S", 0.1)
    silent, half_a_head = [], [b"GET /healthz HTTP/1.1\r\nHo"]
    for parts in (*served.stalling().values(), silent, half_a_head):
        await served.connect(*parts)
    await until(lambda: served.connections)
    await until(lambda: not served.connections)


async def test_a_client_that_trickles_is_disconnected(served, monkeypatch):
    monkeypatch.setattr(connection, "_CHECK_EVERY_S", 0.05)
    client = await served.connect(served.head("POST", "/v1/files", MIB))
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.send(b"x")
            await asyncio.sleep(0.01)


async def test_clients_that_are_slow_or_are_kept_waiting_are_served(served, monkeypatch):
    monkeypatch.setattr(connection, "_CHECK_EVERY_S", 0.1)

    async def upload():
        client = await served.connect(served.head("POST", "/v1/files", len(CONTENT)))
        for start in range(0, len(CONTENT), 128 * 1024):
            await asyncio.get_running_loop().sock_sendall(client, CONTENT[start:][: 128 * 1024])
            await asyncio.sleep(0.03)
        return await read_all(client)

    async def get(path):
        return await read_all(await served.connect(served.head("GET", path)), 0.015)

    record = "/v1/batches/b/tasks/1/record"
    uploaded, file, large, held = await asyncio.gather(
        upload(), get(FILE), get(record), get("/v1/batches/b/results?wait_s=1.5")
    )
    assert digest_of(CONTENT).encode() in uploaded and file.endswith(CONTENT)
    assert large.endswith((await served.fleet.http.get(record)).content)
    assert held.startswith(b"HTTP/1.1 200")


async def test_headers_without_end_are_refused(served):
    client = await served.connect(b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 129 * 1024)
    assert b"The headers may hold 128 KiB" in await read_all(client)


async def test_without_a_temporary_folder_only_what_does_not_fit_in_memory_waits(
    served, monkeypatch, tmp_path
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    refused = await served.fleet.http.post("/v1/files", content=CONTENT)
    assert refused.status_code == 503 and "TMPDIR" in refused.text
    ok(await served.fleet.http.post("/v1/files", content=CONTENT[:MIB]))
    assert len((await served.fleet.result(part="/record"))["attempts"][0]["steps"]) == 60


async def test_a_download_that_the_store_cuts_short_is_not_taken_for_whole(served, tmp_path):
    url = "http://{}:{}".format(*served.address) + FILE
    async with (
        httpx2.AsyncClient(headers=served.fleet.http.headers, trust_env=False) as http,
        http.stream("GET", url) as response,
    ):
        next(tmp_path.glob(f"files/*/{digest_of(CONTENT)}")).unlink()
        with pytest.raises(httpx2.RemoteProtocolError):
            await response.aread()
