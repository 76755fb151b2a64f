"""Programs know TCP proxies, and the agent's is a unix socket. This joins the two."""

import asyncio
import contextlib
from pathlib import Path

PROXY_PORT = 19283
"""Landlock leaves this port open on every host, so it must not be one that company proxies use."""
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"


async def forward(proxy: Path, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        proxy_reader, proxy_writer = await asyncio.open_unix_connection(proxy)
        with contextlib.closing(proxy_writer):
            await asyncio.gather(_copy(reader, proxy_writer), _copy(proxy_reader, writer))


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while chunk := await source.read(256 * 1024):
            sink.write(chunk)
            await sink.drain()
        sink.write_eof()
    except OSError:
        sink.transport.abort()
