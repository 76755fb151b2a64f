"""An HTTP and CONNECT proxy on a unix socket. Its client is untrusted."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from functools import partial
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import h11

from agent_pod.agent.outages import Outage
from agent_pod.agent.proxy.connection import Http, ProxyConnection, splice
from agent_pod.agent.proxy.dialling import (
    HostRefusedError,
    Resolver,
    Route,
    dial,
    find_route,
    look_up,
)
from agent_pod.agent.proxy.exchanges import Exchange
from agent_pod.agent.proxy.host_health import HostHealth
from agent_pod.agent.proxy.host_policy import HostPolicy, Target, address_class
from agent_pod.agent.proxy.identity_endpoints import identity_endpoints
from agent_pod.agent.proxy.own_networks import own_networks
from agent_pod.agent.proxy.plain_http import (
    Next,
    NoAnswerError,
    forward,
    onward_head,
    read_status,
    signs_connection_in,
)
from agent_pod.agent.proxy.upstream_proxy import Upstream, UpstreamSettings
from agent_pod.agent.settings import tls_context
from deskfleet.schema.hosts import normal_host

MAX_REFUSALS = 100
_MAX_CONNECTIONS = 256
_MAX_EXCHANGES = 10_000
_PROBE_S = 10
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_Asked = tuple[h11.Request, Exchange]


class Proxy:
    def __init__(self, resolve: Resolver = look_up) -> None:
        self.health = HostHealth()
        self._resolve = resolve
        self._upstream = Upstream.from_settings(UpstreamSettings())
        self._own_networks = own_networks()
        self._policy: HostPolicy | None = None
        self._on_refused: Callable[[str], None] = lambda _: None
        self.refused: list[Target] = []
        self._narrower: Callable[[Target], bool] | None = None
        self._exchanges: list[Exchange] | None = None
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._listening = ExitStack()
        self._connections: set[asyncio.Task[None]] = set()

    async def serve(self, socket_path: Path) -> None:
        """Start listening. Everything is refused until `open`."""
        # A socket's address holds 107 bytes, and the path of a user's TMPDIR can be longer.
        folder = os.open(socket_path.parent, os.O_PATH)
        self._listening.callback(os.close, folder)
        address = f"/proc/self/fd/{folder}/{socket_path.name}"
        self._listening.callback((await asyncio.start_unix_server(self._accept, address)).close)

    def open(self, allow_hosts: Sequence[str], on_refused: Callable[[str], None]) -> None:
        """`on_refused` hears of each `host:port` once, and of `MAX_REFUSALS` at most."""
        self._policy = HostPolicy(allow_hosts, self._own_networks, identity_endpoints(os.environ))
        self._on_refused = on_refused

    @contextmanager
    def narrowed(self, may_reach: Callable[[Target], bool]) -> Iterator[None]:
        """Meanwhile, an allowed host also needs this function's permission."""
        self._narrower = may_reach
        try:
            yield
        finally:
            self._narrower = None

    @contextmanager
    def exchanges(self) -> Iterator[list[Exchange]]:
        """Those that begin meanwhile, without the browser's: its page may fail as it likes."""
        self._exchanges = []
        try:
            yield self._exchanges
        finally:
            self._exchanges = None

    async def probe(self, target: Target, scheme: str | None, path: str = "/") -> Outage | None:
        """Ask an allowed host how it is, with a HEAD request or, given no scheme, by connecting."""
        await self._flowing.wait()
        self.health.asked(target, plain_http=scheme == "http")
        try:
            async with asyncio.timeout(_PROBE_S):
                await self._ask_head(target, scheme, path)
        except (TimeoutError, ConnectionError) as error:
            return Outage.of_error(str(target), error)
        except (HostRefusedError, OSError, h11.ProtocolError):
            pass  # An outage has been noted. A bad certificate, say, is none.
        last = self.health.last_of(target)
        return last.outage if last else None

    async def tunnel(
        self, target: Target, allow_hosts: Sequence[str]
    ) -> tuple[socket.socket, bool]:
        """For the agent's own use, and paused like the rest. Also says if the host is public.

        Raises HostRefusedError or OSError.
        """
        policy = HostPolicy(allow_hosts, self._own_networks, identity_endpoints(os.environ))
        try:
            route = await find_route(target, policy, self._upstream, self._resolve)
        except HostRefusedError:
            self._report(target)
            raise
        async with AsyncExitStack() as opened:
            server = await opened.enter_async_context(self._connect(target, route, tunnel=True))
            near_end, far_end = socket.socketpair()
            reader, writer = await asyncio.open_connection(sock=far_end)
            opened.callback(writer.close)
            kept = opened.pop_all()

        async def carry() -> None:
            async with kept:
                client = Http(ProxyConnection(reader, writer, self._flowing), h11.SERVER)
                await splice(client, server, lambda *_: None)

        self._connections.add(carrying := asyncio.create_task(carry()))
        carrying.add_done_callback(self._connections.discard)
        classes = {address_class(each, self._own_networks) for each in route.addresses}
        return near_end, "public" in classes and not route.upstream

    def pause(self) -> None:
        """Hold every byte and every new connection until `resume`."""
        self._flowing.clear()

    def resume(self) -> None:
        self._flowing.set()

    async def close(self) -> None:
        self._policy = None
        # A pod's first proxy is frozen with the imports, and would keep its attempt in memory.
        self._on_refused = lambda _: None
        self._listening.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The desktop must not be able to use up the agent's file descriptors.
        if len(self._connections) >= _MAX_CONNECTIONS:
            writer.close()
            return
        connection = asyncio.create_task(
            self._serve_client(ProxyConnection(reader, writer, self._flowing))
        )
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve_client(self, connection: ProxyConnection) -> None:
        client = Http(connection, h11.SERVER)
        asked = await self._next_request(client)
        while asked:
            head, exchange = asked
            target = exchange.target
            try:
                asked = await self._relay(client, head, exchange)
                continue
            except HostRefusedError:
                exchange.is_refused = True
                self._report(target)
                await _send_error(client, 403, "Refused", f"This task may not reach {target}.")
            except (OSError, h11.ProtocolError) as error:
                cause = exchange.cause = str(error) or "it did not answer in time"
                if exchange.status is None:
                    sentence = f"{target} cannot be reached: {cause}."
                    await _send_error(client, 502, "Unreachable", sentence)
            return

    async def _next_request(self, client: Http) -> _Asked | None:
        try:
            head = await client.receive_request()
            if not isinstance(head, h11.Request):
                return None
            exchange = Exchange(target_of(head))
        except (OSError, ValueError, h11.ProtocolError):
            await _send_error(client, 400, "Invalid", "This is not a request for a proxy.")
            return None
        by_browser = b"Chrome/" in dict(head.headers).get(b"user-agent", b"")
        if self._exchanges is not None and len(self._exchanges) < _MAX_EXCHANGES and not by_browser:
            self._exchanges.append(exchange)
        return head, exchange

    async def _relay(self, client: Http, head: h11.Request, exchange: Exchange) -> _Asked | None:
        """Serves all that one connection to the host can. Gives a request that needs another."""
        if self._policy is None:
            raise HostRefusedError
        policy, narrower, target = self._policy, self._narrower, exchange.target
        await client.connection.until_flowing()
        route = await find_route(target, policy, self._upstream, self._resolve)
        if narrower and not narrower(target):
            await _send_error(
                client, 403, "Refused", f"This command's secret may not go to {target}."
            )
            return None
        await client.connection.until_flowing()
        tunnel = head.method == b"CONNECT"
        self.health.asked(target, plain_http=not tunnel)
        async with self._connect(target, route, tunnel=tunnel) as server:
            if tunnel:
                exchange.is_tunnel = True
                await client.send(h11.Response(status_code=200, reason=b"OK", headers=[]))
                then = Next.OTHER_PROTOCOL
            else:
                keep = signs_connection_in(head)
                then = await self._forward(client, server, route, (head, exchange), keep=keep)
            while then is Next.REQUEST:
                asked = await self._next_request(client)
                if not asked or not self._may_follow(asked, target):
                    return asked
                try:
                    self.health.asked(target, plain_http=True)
                    then = await self._forward(client, server, route, asked, keep=True)
                except (OSError, h11.ProtocolError):
                    return None  # A host may close an idle connection. The client opens another.
            if then is Next.OTHER_PROTOCOL:
                await splice(client, server, partial(self.health.tunnel_opening, target))
        return None

    def _may_follow(self, asked: _Asked, target: Target) -> bool:
        """Whether it may go on the connection that has been judged, and opened, for `target`."""
        head, exchange = asked
        # The rest of an earlier answer could pass for a 101, and bare the company proxy.
        leaves_http = head.method == b"CONNECT" or b"upgrade" in dict(head.headers)
        is_same = exchange.target == target and not leaves_http
        return is_same and (self._narrower is None or self._narrower(target))

    async def _forward(
        self, client: Http, server: Http, route: Route, asked: _Asked, *, keep: bool
    ) -> Next:
        head, exchange = asked

        def on_status(status: int) -> None:
            exchange.status = status
            self._note_status(exchange.target, route, status)

        onward = _onward(head, exchange.target, route.upstream, keep=keep)
        return await forward(client, server, onward, on_status)

    @asynccontextmanager
    async def _connect(self, target: Target, route: Route, *, tunnel: bool) -> AsyncIterator[Http]:
        """Notes the host's failures, and not the client's."""
        try:
            reader, writer = await dial(route)
        except OSError as error:
            self.health.ended(target, Outage.of_error(str(target), error))
            raise
        with closing(writer):
            server = Http(ProxyConnection(reader, writer, self._flowing), h11.CLIENT)
            try:
                if tunnel and route.upstream:
                    status = await _ask_for_tunnel(server, target, route.upstream)
                    if server.state.their_state is not h11.SWITCHED_PROTOCOL:
                        self._note_status(target, route, status)
                        raise OSError(f"the company proxy answered {status}")
                yield server
            except NoAnswerError as error:
                self.health.ended(target, Outage.of_error(str(target), error))
                raise

    def _note_status(self, target: Target, route: Route, status: int) -> None:
        # A 401 is how a host asks the page for credentials, so it is no sign of a fault.
        by_proxy = status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED
        ours = by_proxy and bool(route.upstream and route.upstream.headers)
        self.health.ended(target, Outage.of_status(str(target), status, had_credentials=ours))

    async def _ask_head(self, target: Target, scheme: str | None, path: str) -> None:
        if self._policy is None:
            raise HostRefusedError
        route = await find_route(target, self._policy, self._upstream, self._resolve)
        async with self._connect(target, route, tunnel=scheme != "http") as server:
            if scheme is None:
                self.health.ended(target, None)
                return
            host = str(target).removesuffix(":443" if scheme == "https" else ":80")
            headers = [("Host", host), ("User-Agent", "deskfleet"), ("Connection", "close")]
            if scheme == "https":
                trust = tls_context(os.environ.get("DESKFLEET_CA_BUNDLE"))
                await server.connection.writer.start_tls(trust, server_hostname=target.host)
                server = Http(server.connection, h11.CLIENT)
                head = h11.Request(method="HEAD", target=path, headers=headers)
            else:
                asked = h11.Request(method="HEAD", target=f"http://{host}{path}", headers=headers)
                head = _onward(asked, target, route.upstream, keep=False)
            await server.send(head)
            await server.send(h11.EndOfMessage())
            self._note_status(target, route, (await read_status(server.connection))[0])

    def _report(self, target: Target) -> None:
        if self._policy and target not in self.refused and len(self.refused) < MAX_REFUSALS:
            self.refused.append(target)
            self._on_refused(str(target))


def target_of(head: h11.Request) -> Target:
    """Raises ValueError unless the request names a host."""
    tunnel = head.method == b"CONNECT"
    url = urlsplit(("http://" if tunnel else "") + head.target.decode("ascii"))
    host = normal_host(url.hostname or "")
    port = 80 if url.port is None and not tunnel else url.port
    if url.scheme != "http" or not port or not _HOST.fullmatch(host):
        raise ValueError("no host")
    return Target(host, port)


def _onward(
    head: h11.Request, target: Target, upstream: Upstream | None, *, keep: bool
) -> h11.Request:
    """The host is written afresh, so that the next parser cannot read another out of the URL."""
    host = str(target).removesuffix(":80").encode()
    path = b"/" + re.sub(rb"^[^/]*//[^/?#]*/?", b"", head.target)
    if upstream:
        return onward_head(head, b"http://" + host + path, host, upstream.headers, keep=keep)
    return onward_head(head, path, host, [], keep=keep)


async def _ask_for_tunnel(server: Http, target: Target, upstream: Upstream) -> int:
    host = str(target).encode()
    headers = [(b"Host", host), *upstream.headers]
    await server.send(h11.Request(method=b"CONNECT", target=host, headers=headers))
    await server.send(h11.EndOfMessage())
    with suppress(OSError, h11.ProtocolError):
        if isinstance(answer := await server.receive(), h11.Response | h11.InformationalResponse):
            return answer.status_code
    raise NoAnswerError


async def _send_error(client: Http, status: int, kind: str, sentence: str) -> None:
    body = f"deskfleet: {sentence}\n".encode()
    headers = [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("Content-Length", str(len(body))),
        ("Connection", "close"),
        (f"X-Deskfleet-{kind}", "1"),
    ]
    with suppress(OSError, h11.ProtocolError):
        await client.send(h11.Response(status_code=status, reason=kind, headers=headers))
        await client.send(h11.Data(data=body))
