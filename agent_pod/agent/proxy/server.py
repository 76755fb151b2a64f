"""An HTTP and CONNECT proxy on a unix socket. Its client is untrusted."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import h11

from agent_pod.agent.proxy.connection import Http, ProxyConnection, splice
from agent_pod.agent.proxy.dialling import HostRefusedError, Resolver, dial, find_route, look_up
from agent_pod.agent.proxy.host_policy import HostPolicy, Target
from agent_pod.agent.proxy.pending_requests import PendingRequest, PendingRequests
from agent_pod.agent.proxy.plain_http import forward, onward_head
from agent_pod.agent.proxy.tls_tunnel import TunnelWatch
from agent_pod.agent.proxy.upstream_proxy import Upstream, UpstreamSettings
from deskfleet.schema.hosts import normal_host

MAX_REFUSALS = 100
_MAX_CONNECTIONS = 256
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")


class Proxy:
    def __init__(self, resolve: Resolver = look_up) -> None:
        self.traffic = PendingRequests()
        self._resolve = resolve
        self._upstream = Upstream.from_settings(UpstreamSettings())
        self._policy: HostPolicy | None = None
        self._on_refused: Callable[[str], None] = lambda _: None
        self.refused: list[Target] = []
        self._narrower: Callable[[Target], bool] | None = None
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
        self._policy, self._on_refused = HostPolicy(allow_hosts), on_refused

    @contextmanager
    def narrowed(self, may_reach: Callable[[Target], bool]) -> Iterator[None]:
        """Meanwhile, an allowed host also needs this function's permission."""
        self._narrower = may_reach
        try:
            yield
        finally:
            self._narrower = None

    def pause(self) -> None:
        """Hold every byte and every new connection until `resume`."""
        self._flowing.clear()

    def resume(self) -> None:
        self._flowing.set()

    async def close(self) -> None:
        self._policy = None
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
        try:
            head = await client.receive()
            if not isinstance(head, h11.Request):
                return
            target = target_of(head)
        except (OSError, ValueError, h11.ProtocolError):
            await _send_error(client, 400, "Invalid", "This is not a request for a proxy.")
            return
        request = self.traffic.begin()
        try:
            await self._relay(client, head, target, request)
        except HostRefusedError:
            request.forget()
            self._report(target)
            await _send_error(client, 403, "Refused", f"This task may not reach {target}.")
        except (OSError, h11.ProtocolError) as error:
            cause = str(error) or "it did not answer in time"
            await _send_error(client, 502, "Unreachable", f"{target} cannot be reached: {cause}.")
        finally:
            request.end()

    async def _relay(
        self, client: Http, head: h11.Request, target: Target, request: PendingRequest
    ) -> None:
        if self._policy is None:
            raise HostRefusedError
        policy, narrower = self._policy, self._narrower
        await client.connection.until_flowing()
        route = await find_route(target, policy, self._upstream, self._resolve)
        if narrower and not narrower(target):
            request.forget()
            await _send_error(
                client, 403, "Refused", f"This command's secret may not go to {target}."
            )
            return
        await client.connection.until_flowing()
        reader, writer = await dial(route)
        with closing(writer):
            server = Http(ProxyConnection(reader, writer, self._flowing), h11.CLIENT)
            if head.method == b"CONNECT":
                if route.upstream:
                    await _ask_for_tunnel(server, target, route.upstream)
                await client.send(h11.Response(status_code=200, reason=b"OK", headers=[]))
            elif not await forward(client, server, _onward(head, target, route.upstream), request):
                return
            request.end()
            await splice(client, server, TunnelWatch(self.traffic))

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


def _onward(head: h11.Request, target: Target, upstream: Upstream | None) -> h11.Request:
    """The host is written afresh, so that the next parser cannot read another out of the URL."""
    host = str(target).removesuffix(":80").encode()
    path = b"/" + re.sub(rb"^[^/]*//[^/?#]*/?", b"", head.target)
    if upstream:
        return onward_head(head, b"http://" + host + path, host, upstream.headers)
    return onward_head(head, path, host, [])


async def _ask_for_tunnel(server: Http, target: Target, upstream: Upstream) -> None:
    host = str(target).encode()
    headers = [(b"Host", host), *upstream.headers]
    await server.send(h11.Request(method=b"CONNECT", target=host, headers=headers))
    await server.send(h11.EndOfMessage())
    answer = await server.receive()
    if server.state.their_state is not h11.SWITCHED_PROTOCOL:
        status = answer.status_code if isinstance(answer, h11.Response) else "nothing"
        raise OSError(f"the company proxy answered {status}")


async def _send_error(client: Http, status: int, kind: str, sentence: str) -> None:
    """Does nothing once an answer has begun: the client then sees it cut short."""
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
