"""Plain HTTP. Requests are parsed and written afresh, so that none can hide in another.

Answers are passed on as bytes, since browsers read much that no parser accepts. Only the status is
read. Where an answer ends is the client's business: it then hangs up, or sends its next request.
"""

import asyncio
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum, auto
from http import HTTPStatus

import h11

from agent_pod.agent.proxy.connection import HEAD_BYTES, Http, ProxyConnection
from agent_pod.concurrency import first_of
from deskfleet.errors import DeskfleetError

Headers = list[tuple[bytes, bytes]]

_FOR_ONE_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"host"}
)
# As Chromium reads it: after up to four stray bytes, and with no number for a 200.
_STATUS_LINE = re.compile(rb".{0,4}?HTTP[^ \n]* *(\d{3})?[^\n]*(\n)?", re.IGNORECASE | re.DOTALL)
_LONGEST_START = len("....HTTP")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_CLOSE = b"Connection: close\r\n"
_SESSION_SIGN_IN = b"Proxy-Support: Session-Based-Authentication\r\n"


class NoAnswerError(DeskfleetError, OSError):
    """The host was not reached, or hung up before it answered."""

    def __init__(self) -> None:
        super().__init__("it ended the connection without an HTTP answer")


class Next(Enum):
    """What follows an answer on its connection."""

    CLOSE = auto()
    REQUEST = auto()
    OTHER_PROTOCOL = auto()


def signs_connection_in(head: h11.Request) -> bool:
    """NTLM takes two requests on one connection, and then holds for that connection.

    No other is kept, because a browser repeats a request, even a POST, that a kept connection
    leaves unanswered.
    """
    scheme = dict(head.headers).get(b"authorization", b"").partition(b" ")[0]
    return scheme.lower() in (b"ntlm", b"negotiate")


def onward_head(
    head: h11.Request, target: bytes, host: bytes, extra: Headers, *, keep: bool
) -> h11.Request:
    """`Host` comes from the URL, which is what was judged."""
    given = dict(head.headers)
    upgrading = given.get(b"upgrade", b"").lower() == b"websocket"
    dropped = {b"content-length"} if b"transfer-encoding" in given else set()
    if not upgrading:
        dropped.add(b"upgrade")
    # A server that expects no body with this method would take it for the next request.
    has_body = b"transfer-encoding" in given or int(given.get(b"content-length", 0))
    keep &= not has_body or head.method not in (b"GET", b"HEAD", b"OPTIONS", b"TRACE")
    headers = [(b"Host", host), *_without(head.headers.raw_items(), dropped), *extra]
    headers.append(
        (b"Connection", b"Upgrade" if upgrading else b"keep-alive" if keep else b"close")
    )
    return h11.Request(method=head.method, target=target, headers=headers)


async def forward(
    client: Http, server: Http, head: h11.Request, on_status: Callable[[int], None]
) -> Next:
    server.start_afresh()
    await server.send(head)
    wish = dict(head.headers)[b"connection"]
    answered = asyncio.Event()

    async def pass_request() -> Next:
        """A client that hangs up gives up the request."""
        await _pass_body(client, server)
        if wish != b"keep-alive":
            while await client.connection.read():
                pass
        elif more := client.state.trailing_data[0] or await client.connection.read():
            await answered.wait()
            client.start_afresh(more)
            return Next.REQUEST
        return Next.CLOSE

    async def pass_answer() -> Next:
        status, data = await _pass_interim_answers(server.connection, client.connection)
        on_status(status)
        answered.set()
        if status == HTTPStatus.SWITCHING_PROTOCOLS and wish == b"Upgrade":
            await client.connection.write(data)
            return Next.OTHER_PROTOCOL
        added = _SESSION_SIGN_IN if status == HTTPStatus.UNAUTHORIZED else b""
        data = _with_headers(data, added if wish == b"keep-alive" else added + _CLOSE)
        while data:
            await client.connection.write(data)
            data = await server.connection.read()
        return Next.CLOSE

    return await first_of(pass_request(), pass_answer())


def _with_headers(answer: bytes, lines: bytes) -> bytes:
    """They come first, and so count for more than the server's own."""
    found = _STATUS_LINE.match(answer)
    return answer[: found.end()] + lines + answer[found.end() :] if found and found[2] else answer


async def read_status(server: ProxyConnection, data: bytes = b"") -> tuple[int, bytes]:
    """And all that has been read. An answer with no status line is a page, as in HTTP/0.9."""
    while True:
        line = _STATUS_LINE.match(data)
        is_whole = bool(line[2]) if line else len(data) >= _LONGEST_START
        if is_whole or not (more := await _more(server, data)):
            break
        data += more
    if not data:
        raise NoAnswerError
    return int(line[1]) if line and line[1] else HTTPStatus.OK.value, data


async def _pass_interim_answers(
    server: ProxyConnection, client: ProxyConnection
) -> tuple[int, bytes]:
    status, data = await read_status(server)
    while status < HTTPStatus.OK and status != HTTPStatus.SWITCHING_PROTOCOLS:
        while not (end := _END_OF_HEAD.search(data)):
            if not (more := await _more(server, data)):
                return status, data
            data += more
        await client.write(data[: end.end()])
        status, data = await read_status(server, data[end.end() :])
    return status, data


async def _more(server: ProxyConnection, so_far: bytes) -> bytes:
    with suppress(OSError):
        if len(so_far) < HEAD_BYTES:
            return await server.read()
    return b""


async def _pass_body(client: Http, server: Http) -> None:
    while isinstance(event := await client.receive(), h11.Data | h11.EndOfMessage):
        try:
            await server.send(event)
        except OSError:
            # A server may answer, with a 413 say, and stop reading.
            await asyncio.Future()
        if isinstance(event, h11.EndOfMessage):
            break


def _without(headers: Headers, more: Iterable[bytes]) -> Headers:
    dropped = _FOR_ONE_HOP.union(more)
    return [(name, value) for name, value in headers if name.lower() not in dropped]
