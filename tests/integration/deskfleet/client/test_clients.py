import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from deskfleet import AsyncClient, FleetError, Status, limits
from deskfleet.client import batch_operations
from tests.support.manual import EXAMPLES, blocks
from tests.support.services import wait_until

TASK = {"instruction": "Pay.", "allow_hosts": []}


def test_a_split_batch_comes_back_whole_and_in_order_across_pages(client, monkeypatch):
    monkeypatch.setattr(limits, "TASKS_PER_PART", 3)
    monkeypatch.setattr(batch_operations, "_PAGE", 2)
    name, ids = "a/b ?#%2F é", [str(number) for number in range(1, 8)]
    assert client.submit([TASK] * 7, name=name).added == 7
    assert client.submit([TASK] * 7, name=name).added == 0
    assert [result.id for result in client.tasks(name)] == ids
    assert client.cancel(name).count == 7
    assert sorted(result.id for result in client.results(name)) == ids


async def test_an_iterator_asks_for_each_page_as_it_gets_there(client, monkeypatch):
    monkeypatch.setattr(batch_operations, "_PAGE", 2)
    client.submit([TASK] * 5, name="paged")
    results = client.iter_tasks("paged")
    assert next(results).status == Status.QUEUED
    client.cancel("paged")
    assert [result.status for result in results] == [Status.QUEUED, *[Status.CANCELLED] * 3]
    async with AsyncClient() as fleet:
        assert [result.id async for result in fleet.iter_tasks("paged", limit=3)] == ["1", "2", "3"]
        assert [batch.name async for batch in fleet.iter_batches(limit=1)] == ["paged"]


def test_a_refusal_carries_its_status_and_sentence(client):
    client.submit([TASK | {"id": "x/y"}], name="known")
    with pytest.raises(FleetError, match="x/y") as refusal:
        client.submit([TASK | {"id": "x/y", "max_steps": 2}], name="known")
    assert refusal.value.status == 409


def test_a_wait_and_a_submission_outlast_a_restart(client, controller):
    client.submit([TASK], name="restart")
    with ThreadPoolExecutor() as threads:
        results = threads.submit(list, client.results("restart"))
        controller.kill()
        second = threads.submit(client.submit, [TASK, TASK], name="restart")
        controller.start()
        assert second.result().added == 1
        client.cancel("restart")
        assert [result.status for result in results.result()] == [Status.CANCELLED] * 2


async def test_the_async_client_approves_and_downloads(client, pods):
    task = TASK | {"approval": "always", "collect": "out/*"}
    async with AsyncClient() as fleet:
        await fleet.submit([task], name="async")
        (approval,) = wait_until(client.approvals, "an approval")
        await fleet.approve(approval)
        assert [result.status async for result in fleet.results("async")] == [Status.SUCCEEDED]
        assert await fleet.download("async", "1", "got") == [Path("got/out/a%3Ab.txt")]
    assert Path("got/out/a%3Ab.txt").read_bytes() == b"x"
    assert Path("got").stat().st_mode & 0o077 == 0
    assert Path("got/out/a%3Ab.txt").stat().st_mode & 0o077 == 0


def test_the_manuals_and_the_folders_examples_run(client, pods, capsys):
    for code in blocks("how-to/use-the-python-client.md", "python")[:3]:
        exec(code, {})
    runpy.run_path(EXAMPLES / "submit.py")
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Nairobi succeeded", "Done", "2028 succeeded"))
    assert "Peru succeeded None monday/Peru" in printed
    assert Path("zones/Lisbon/zone.txt").read_text() == "UTC"
    assert Path("mondays/2027/mondays.txt").read_text() == "4"


def test_the_manuals_receiver_accepts_what_the_controller_signs(client):
    exec(blocks("how-to/use-the-python-client.md", "python")[3], example := {})
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            received.append((body, dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        webhook = client.add_webhook(f"http://127.0.0.1:{server.server_port}/", ["batch.finished"])
        client.cancel(client.submit([TASK]).name)
        wait_until(lambda: received, "the webhook")
    client.remove_webhook(webhook.id)
    assert example["receive"](*received[0], webhook.secret) == "batch.finished"
