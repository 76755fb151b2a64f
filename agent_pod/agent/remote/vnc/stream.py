"""The bytes to and from a VNC server, before and after TLS starts."""

import asyncio
import ssl
import struct
from typing import Any

from agent_pod.agent.remote.certificates import shown_chain
from agent_pod.agent.remote.link import LinkError

_CHUNK = 1 << 16
_MOST_UNSENT = 1 << 24


class RfbError(LinkError):
    def __init__(self, what: str) -> None:
        super().__init__(f"the machine does not keep to the VNC protocol: it sent {what}")


class RfbStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.heard = 0
        """How many bytes have come."""
        self._reader, self._writer = reader, writer
        self._unread = bytearray()

    async def read(self, length: int) -> bytes:
        """The caller bounds `length`."""
        while len(self._unread) < length:
            if not (chunk := await self._reader.read(_CHUNK)):
                raise ConnectionResetError("the machine closed the connection")
            self.heard += len(chunk)
            self._unread += chunk
        data = bytes(self._unread[:length])
        del self._unread[:length]
        return data

    async def skip(self, length: int) -> None:
        for done in range(0, length, _CHUNK):
            await self.read(min(_CHUNK, length - done))

    async def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("!" + layout, await self.read(struct.calcsize("!" + layout)))

    async def number(self, length: int) -> int:
        return int.from_bytes(await self.read(length))

    def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            return
        self._writer.write(data)
        if self._writer.transport.get_write_buffer_size() > _MOST_UNSENT:
            self.close("the machine has stopped reading")

    async def drain(self) -> None:
        await self._writer.drain()

    async def start_tls(self, context: ssl.SSLContext, host: str) -> list[bytes]:
        """Gives the server's certificates, unchecked."""
        if self._unread:
            raise RfbError("data ahead of TLS")
        # The caller times silence, and knows when that is its own doing.
        await self._writer.start_tls(context, server_hostname=host, ssl_handshake_timeout=3600)
        return shown_chain(self._writer)

    def close(self, why: str) -> None:
        self._reader.set_exception(ConnectionAbortedError(why))
        self._writer.transport.abort()
