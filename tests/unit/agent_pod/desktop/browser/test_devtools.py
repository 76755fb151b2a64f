"""Whatever a page makes the browser say, the pipe goes on working."""

import asyncio
import json
import socket

import pytest

from agent_pod.desktop.browser.devtools import DevTools, DevToolsError

LIMIT = 1000


@pytest.fixture
async def pipe():
    ours, theirs = socket.socketpair()
    devtools = DevTools(*await asyncio.open_unix_connection(sock=ours, limit=LIMIT))

    def say(*messages):
        for message in messages:
            theirs.sendall(json.dumps(message, separators=(",", ":")).encode() + b"\0")

    with theirs:
        yield devtools, say
        devtools.close()


@pytest.mark.parametrize("size", [LIMIT, 5 * LIMIT, 50 * LIMIT])
async def test_an_oversized_message_fails_only_its_own_call(pipe, size):
    devtools, say = pipe
    large, small = (asyncio.create_task(devtools.call(name)) for name in ("large", "small"))
    await asyncio.sleep(0)
    say(
        {"method": "Network.requestWillBeSent", "params": {"url": "x" * size}},
        {"id": 1, "result": {"text": "x" * size}},
        {"id": 2, "result": {"text": "x"}},
    )
    assert await small == {"text": "x"}
    with pytest.raises(DevToolsError, match="too large"):
        await large


async def test_a_listener_that_fails_stops_no_other(pipe, capsys):
    devtools, say = pipe
    heard = []
    devtools.listeners += [lambda _, params, __: params["missing"], lambda *got: heard.append(got)]
    call = asyncio.create_task(devtools.call("any"))
    await asyncio.sleep(0)
    say({"method": "Page.odd", "sessionId": "s"}, {"id": 1, "result": {}})
    assert (await call, heard) == ({}, [("Page.odd", {}, "s")])
    assert "KeyError" in capsys.readouterr().err
