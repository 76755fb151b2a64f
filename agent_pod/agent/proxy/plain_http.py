"""One plain HTTP request and its answer, after which both connections close."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

import h11

from agent_pod.agent.proxy.connection import Http
from agent_pod.concurrency import first_of
from deskfleet.errors import DeskfleetError

Headers = list[tuple[bytes, bytes]]

_FOR_ONE_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"host"}
)
_SWITCHING_PROTOCOLS = 101


class NoAnswerError(DeskfleetError, OSError):
    """The host was not reached, or hung up before it answered."""


async def forward(
    client: Http, server: Http, head: h11.Request, on_status: Callable[[int], None]
) -> bool:
    """True if both sides have switched to another protocol."""
    await server.send(head)
    await first_of(_pass_body(client, server), _pass_answer(server, client, on_status))
    return client.state.our_state is h11.SWITCHED_PROTOCOL


def onward_head(head: h11.Request, target: bytes, host: bytes, extra: Headers) -> h11.Request:
    """`Host` comes from the URL, which is what was judged."""
    given = dict(head.headers)
    upgrading = given.get(b"upgrade", b"").lower() == b"websocket"
    dropped = {b"content-length"} if b"transfer-encoding" in given else set()
    if not upgrading:
        dropped.add(b"upgrade")
    headers = [(b"Host", host), *_without(head.headers.raw_items(), dropped), *extra]
    headers.append((b"Connection", b"Upgrade" if upgrading else b"close"))
    return h11.Request(method=head.method, target=target, headers=headers)


async def _pass_body(client: Http, server: Http) -> None:
    """Ends only when the client hangs up, which gives up the request."""
    while isinstance(event := await client.receive(), h11.Data | h11.EndOfMessage):
        try:
            await server.send(event)
        except OSError:
            # A server may answer, with a 413 say, and stop reading.
            await asyncio.Future()
        if isinstance(event, h11.EndOfMessage):
            break
    while await client.connection.read():
        pass


async def answer_head(server: Http) -> h11.Response | h11.InformationalResponse:
    with suppress(OSError, h11.ProtocolError):
        if isinstance(head := await server.receive(), h11.Response | h11.InformationalResponse):
            return head
    raise NoAnswerError("it ended the connection without an HTTP answer")


async def _pass_answer(server: Http, client: Http, on_status: Callable[[int], None]) -> None:
    while isinstance(head := await answer_head(server), h11.InformationalResponse):
        await client.send(head)
        if head.status_code == _SWITCHING_PROTOCOLS:
            on_status(head.status_code)
            return
    on_status(head.status_code)
    headers = [*_without(head.headers.raw_items()), (b"Connection", b"close")]
    await client.send(
        h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)
    )
    while isinstance(event := await server.receive(), h11.Data):
        await client.send(event)
    await client.send(h11.EndOfMessage())


def _without(headers: Headers, more: Iterable[bytes] = ()) -> Headers:
    dropped = _FOR_ONE_HOP.union(more)
    return [(name, value) for name, value in headers if name.lower() not in dropped]
