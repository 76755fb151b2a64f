import asyncio
import base64
import hmac
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from structlog.testing import capture_logs

from controller.store import transaction
from controller.webhooks import delivery
from controller.webhooks.delivery import WebhookSender, next_round_size
from tests.support.in_process_controller import ok, task


async def send_due(database):
    sender = WebhookSender(database)
    await sender.start_due()
    await asyncio.gather(*sender.under_way.values())


async def test_events_arrive_signed_and_are_sent_again_until_taken(fleet):
    received, statuses = [], [500]

    async def receive(request):
        received.append((request.headers, await request.read()))
        return web.Response(status=statuses.pop() if statuses else 204)

    async with RawTestServer(receive, host="127.0.0.1") as server:
        hook = ok(await fleet.http.post("/v1/webhooks", json={"url": str(server.make_url("/"))}))
        stranger = await fleet.token("other", "admin")
        ok(await stranger.post("/v1/webhooks", json={"url": str(server.make_url("/other"))}))
        await fleet.submit(task(), task())
        attempt = await fleet.claim()
        held = {"tool": "browser", "name": "left_click", "target": {"label": 'button "Send"'}}
        ok(await attempt.post("ask", index=0, kind="approval", text="Send it?", action=held))
        await send_due(fleet.database)
        await send_due(fleet.database)
        assert len(received) == 1
        fleet.now += 2
        await send_due(fleet.database)
        ok(await attempt.post("finish", answer="Sent."))
        ok(await fleet.http.post("/v1/batches/b/cancel"))
        await send_due(fleet.database)
        fleet.now += 3600
        await send_due(fleet.database)

    assert received[0][0]["webhook-id"] == received[1][0]["webhook-id"]
    events = [json.loads(body) for _, body in received[1:]]
    assert events[0]["data"]["action"]["target"]["label"] == 'button "Send"'
    assert sorted((event["type"], event["data"].get("status", "")) for event in events) == [
        ("approval.waiting", ""),
        ("batch.finished", ""),
        ("task.finished", "cancelled"),
        ("task.finished", "succeeded"),
    ]
    key = base64.b64decode(hook["secret"].removeprefix("whsec_"))
    for headers, body in received:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        expected = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{expected}"
    assert ok(await fleet.http.get("/v1/webhooks"))[0]["secret"] is None


async def test_a_webhook_that_never_answers_delays_no_other(fleet, monkeypatch):
    monkeypatch.setattr(transaction, "_PAGE", 7)
    heard = {"/silent": asyncio.Queue(), "/prompt": asyncio.Queue()}
    over = asyncio.Event()

    async def receive(request):
        heard[request.path].put_nowait((await request.json())["data"]["id"])
        if request.path == "/silent":
            await over.wait()
        return web.Response(status=204)

    sender, stranger = WebhookSender(fleet.database), await fleet.token("other", "admin")
    async with RawTestServer(receive, host="127.0.0.1") as server, asyncio.timeout(60):
        for http, path in ((stranger, "/silent"), (fleet.http, "/prompt")):
            hook = {"url": str(server.make_url(path)), "events": ["task.finished"]}
            ok(await http.post("/v1/webhooks", json=hook))
            ok(await http.post("/v1/batches", json={"name": "b", "tasks": [task()] * 60}))
            ok(await http.post("/v1/batches/b/cancel"))
            await sender.start_due()
        ids = [await heard["/prompt"].get() for _ in range(60)]
        assert heard["/silent"].qsize() < 60
        over.set()
        await sender.close()
    assert sorted(map(int, ids)) == list(range(1, 61))


async def finish_tasks(fleet, server, count):
    hook = {"url": str(server.make_url("/")), "events": ["task.finished"]}
    ok(await fleet.http.post("/v1/webhooks", json=hook))
    await fleet.submit(*[task()] * count)
    ok(await fleet.http.post("/v1/batches/b/cancel"))


async def test_a_receiver_that_takes_messages_in_turn_handles_each_once(fleet, monkeypatch):
    monkeypatch.setattr(delivery, "_TIMEOUT_S", 1.5)
    handled, turn = [], asyncio.Lock()

    async def receive(request):
        handled.append((await request.json())["data"]["id"])
        async with turn:
            await asyncio.sleep(0.05)
        return web.Response(status=204)

    async with RawTestServer(receive, host="127.0.0.1") as server:
        await finish_tasks(fleet, server, 45)
        await send_due(fleet.database)
        fleet.now += 3600
        await send_due(fleet.database)
    assert sorted(map(int, handled)) == list(range(1, 46))


async def test_a_receiver_that_takes_many_at_once_soon_gets_many(fleet):
    under_way, most = set(), []

    async def receive(request):
        under_way.add(request.headers["webhook-id"])
        await asyncio.sleep(0.3)
        most.append(len(under_way))
        under_way.remove(request.headers["webhook-id"])
        return web.Response(status=204)

    async with RawTestServer(receive, host="127.0.0.1") as server:
        await finish_tasks(fleet, server, 1 + 4 + 16 + 50)
        await send_due(fleet.database)
    assert (len(most), max(most)) == (71, 50)


@pytest.mark.parametrize(
    ("statuses", "took_s", "size"),
    [([204] * 50, 25, 15), ([None], 30, 1), ([204] * 9 + [429], 0.1, 5), ([500] * 4, 0, 16)],
)
def test_a_round_shrinks_for_a_receiver_that_is_slow_or_overloaded(statuses, took_s, size):
    assert next_round_size(statuses, took_s) == size


async def test_a_receiver_gets_no_password_of_the_controllers_user(fleet, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password made-up\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    received = []

    async def receive(request):
        received.append((request.host.partition(":")[0], request.headers.get("authorization")))
        return web.Response(status=204)

    async with RawTestServer(receive, host="127.0.0.1") as server:
        # The same server is also the company's proxy, so no name is looked up.
        monkeypatch.setenv("http_proxy", str(server.make_url("/")))
        # Nothing listens at this loopback address, so it would arrive only through the proxy.
        local = (str(server.make_url("/")), f"http://127.0.0.2:{server.port}/")
        for url in (*local, "http://receiver.test/", "http://a:b@own.test/"):
            ok(
                await fleet.http.post(
                    "/v1/webhooks", json={"url": url, "events": ["batch.finished"]}
                )
            )
        await fleet.submit(task())
        ok(await fleet.http.post("/v1/batches/b/cancel"))
        await send_due(fleet.database)
    assert dict(received) == {"127.0.0.1": None, "receiver.test": None, "own.test": "Basic YTpi"}


async def test_a_message_that_is_given_up_is_named_in_the_log(fleet):
    async def refuse(request):
        return web.Response(status=500)

    async with RawTestServer(refuse, host="127.0.0.1") as server:
        hook = {"url": str(server.make_url("/")), "events": ["task.finished"]}
        ok(await fleet.http.post("/v1/webhooks", json=hook))
        await fleet.submit(task(id="row"))
        ok(await fleet.http.post("/v1/batches/b/cancel"))
        with capture_logs() as lines:
            for _ in range(12):
                await send_due(fleet.database)
                fleet.now += 86400
    (dropped,) = [line for line in lines if line["log_level"] == "error"]
    assert (dropped["type"], dropped["batch"], dropped["task"]) == ("task.finished", "b", "row")
