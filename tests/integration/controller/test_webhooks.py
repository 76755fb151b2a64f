import base64
import hmac
import json

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from controller.webhooks.sending import send_due
from tests.support.office import ok, task


async def test_events_arrive_signed_and_are_sent_again_until_taken(office):
    received, statuses = [], [500]

    async def receive(request):
        received.append((request.headers, await request.read()))
        return web.Response(status=statuses.pop() if statuses else 204)

    async with RawTestServer(receive, host="127.0.0.1") as server:
        hook = ok(await office.http.post("/v1/webhooks", json={"url": str(server.make_url("/"))}))
        stranger = await office.token("other", "admin")
        ok(await stranger.post("/v1/webhooks", json={"url": str(server.make_url("/other"))}))
        await office.submit(task(), task())
        attempt = await office.claim()
        ok(await attempt.post("ask", index=0, kind="approval", text="Send it?"))
        await send_due(office.database)
        await send_due(office.database)
        assert len(received) == 1
        office.now += 2
        await send_due(office.database)
        ok(await attempt.post("finish", answer="Sent."))
        ok(await office.http.post("/v1/batches/b/cancel"))
        await send_due(office.database)
        office.now += 3600
        await send_due(office.database)

    assert received[0][0]["webhook-id"] == received[1][0]["webhook-id"]
    events = [json.loads(body) for _, body in received[1:]]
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
    assert ok(await office.http.get("/v1/webhooks"))[0]["secret"] is None
