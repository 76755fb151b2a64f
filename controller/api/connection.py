"""Closes the connections of clients that stall, which uvicorn would keep for ever.

It also sends a short response as one packet, where uvicorn would wake the client twice.
"""

import asyncio
import socket
from contextlib import suppress
from typing import cast

import structlog
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = structlog.get_logger()

# Time is counted in checks, so that a controller that was frozen blames no client for it.
_CHECK_EVERY_S = 10.0
_STALLED_CHECKS = 6
_PROGRESS_BYTES = 64 * 1024
_HEAD_BYTES = 128 * 1024


class _JoiningTransport:
    """For one response. Its head waits for its body, until the event loop's next round at most."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._head: bytes | None = None
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
            self._loop.call_soon(self._send_head)
        else:
            head, self._head = self._head, b""
            self._transport.write(head + data)

    def close(self) -> None:
        self._send_head()
        self._transport.close()

    def _send_head(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")


class Connection(HttpToolsProtocol):
    """While the controller waits for it, a client must send or take 64 KiB a minute."""

    _expects_request = True
    _head_bytes = 0
    _moved_bytes = 0
    _unsent_bytes = 0
    _checks = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # The kernel would take megabytes for each client, and hide a slow reader's progress.
        with suppress(OSError):
            own = transport.get_extra_info("socket")
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _PROGRESS_BYTES)
        self._timer = self.loop.call_later(_CHECK_EVERY_S, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._moved_bytes += len(data)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers may hold {_HEAD_BYTES // 1024} KiB at most.")

    def on_message_begin(self) -> None:
        self._expects_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self.cycle.transport = cast(asyncio.Transport, _JoiningTransport(self.transport, self.loop))

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._expects_request, self._head_bytes = False, 0
        self._note_progress()
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._note_progress()
        super().resume_writing()

    def _note_progress(self) -> None:
        self._checks = self._moved_bytes = 0

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        self._moved_bytes += max(0, self._unsent_bytes - unsent)
        self._unsent_bytes = unsent
        waits_for_client = unsent or (self._expects_request and not self.flow.read_paused)
        if not waits_for_client or self._moved_bytes >= _PROGRESS_BYTES:
            self._note_progress()
        else:
            self._checks += 1
        if self._checks < _STALLED_CHECKS:
            self._timer = self.loop.call_later(_CHECK_EVERY_S, self._check)
            return
        if self.cycle:
            log.warning("a client stalled, and was disconnected", path=self.cycle.scope["path"])
        # `close` would wait for what is unsent.
        self.transport.abort()
