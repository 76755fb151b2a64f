"""Programs know TCP proxies, and the agent's is a unix socket. This joins the two."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from pathlib import Path

from agent_pod.desktop import program_traffic
from agent_pod.desktop.isolation.loopback_sockets import HIGHEST_TTL

PROXY_PORT = 19283
"""Landlock leaves this port open on every host, so it must not be one that company proxies use."""
PROXY_ADDRESS = ("127.0.0.1", PROXY_PORT)
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"


async def forward(proxy: Path, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        # A program that is cut off may go on sending. One of `loopback_sockets` would drop the
        # reset with which the kernel answers that, and wait, so the connection sends its own.
        program = writer.get_extra_info("socket")
        if program.getsockopt(socket.IPPROTO_IP, socket.IP_TTL) == HIGHEST_TTL:
            _reset_on_close(program, True)
        proxy_reader, proxy_writer = await asyncio.open_unix_connection(proxy)
        with contextlib.closing(proxy_writer), program_traffic.watching() as watch:
            ended = await asyncio.gather(
                _copy(reader, proxy_writer, watch.sent), _copy(proxy_reader, writer, watch.received)
            )
        if all(ended):
            _reset_on_close(program, False)


def _reset_on_close(connection: socket.socket, wanted: bool) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", wanted, 0))


async def _copy(
    source: asyncio.StreamReader, sink: asyncio.StreamWriter, note: Callable[[bytes], None]
) -> bool:
    """Whether it came to the end."""
    try:
        while chunk := await source.read(256 * 1024):
            note(chunk)
            sink.write(chunk)
            await sink.drain()
        sink.write_eof()
    except OSError:
        sink.transport.abort()
        return False
    return True
