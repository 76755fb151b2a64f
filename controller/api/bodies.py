"""Holds the bodies of requests and responses while they cross the network, at the client's pace.

All of them share one allowance of memory, and what does not fit goes to temporary files. A route
runs only once its request is whole, and has returned before its response is sent.
"""

import asyncio
import io
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import IO

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from controller.api.asgi import limit_size
from controller.errors import RequestError, StoreUnavailableError
from deskfleet import limits

# Any one request fits, so a controller that has no temporary folder still serves.
_MEMORY_BYTES = limits.REQUEST_BYTES
_PART_BYTES = 128 * 1024
_LARGE_BYTES = 4 * limits.MIB
_LARGE_AT_ONCE = 4


class Bodies:
    def __init__(self) -> None:
        self.in_memory = 0
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)

    @asynccontextmanager
    async def received(
        self, receive: Receive, limit: int = limits.REQUEST_BYTES
    ) -> AsyncIterator[bytes]:
        """The whole body. Large ones take turns, since many uploads can end at one moment."""
        part, more = await _next_part(receive, 0, limit)
        if not more and len(part) <= _PART_BYTES:
            yield part
            return
        async with AsyncExitStack() as turn:
            with self._spool() as spool:
                await spool.write(part)
                while more:
                    part, more = await _next_part(receive, spool.size, limit)
                    await spool.write(part)
                if spool.size > _LARGE_BYTES:
                    await turn.enter_async_context(self._large)
                body = await spool.read(0, spool.size)
            yield body

    def sending(self, app: ASGIApp) -> ASGIApp:
        """`app`, with each large response sent in parts. One that it streams passes as it is."""

        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            with ExitStack() as stack:
                spool: _Spool | None = None

                async def keep_or_send(message: Message) -> None:
                    nonlocal spool
                    if len(message.get("body", b"")) > _PART_BYTES and not message.get("more_body"):
                        # With the disk full too, the connection's time limit is what is left.
                        with suppress(StoreUnavailableError):
                            kept = stack.enter_context(self._spool())
                            await kept.write(message["body"])
                            spool = kept
                            return
                    await send(message)

                await app(scope, receive, keep_or_send)
                if spool:
                    await _send_in_parts(spool, send)

        return serve

    @contextmanager
    def _spool(self) -> Iterator["_Spool"]:
        spool = _Spool(self)
        try:
            yield spool
        finally:
            spool.close()


class _Spool:
    """One body: in memory while the allowance lasts, and then in a file that has no name."""

    def __init__(self, bodies: Bodies) -> None:
        self._bodies = bodies
        self._memory = io.BytesIO()
        self._charged = 0
        self._file: IO[bytes] | None = None
        self.size = 0

    async def write(self, part: bytes) -> None:
        self.size += len(part)
        # A small request, such as a renewal, must never depend on the disk.
        fits = self.size <= _PART_BYTES or self._bodies.in_memory + len(part) <= _MEMORY_BYTES
        if fits and self._file is None:
            self._memory.write(part)
            self._charged += len(part)
            self._bodies.in_memory += len(part)
            return
        try:
            await asyncio.to_thread(self._write_to_file, part)
        except OSError as error:
            raise StoreUnavailableError(
                f"The controller has no room for this request now: {error}. Send it again. "
                "TMPDIR chooses where it keeps large requests."
            ) from None
        self._free_memory()

    async def read(self, start: int, size: int) -> bytes:
        if self._file is None:
            self._memory.seek(start)
            return self._memory.read(size)
        self._file.seek(start)
        return await asyncio.to_thread(self._file.read, size)

    def close(self) -> None:
        self._free_memory()
        if self._file:
            with suppress(OSError):
                self._file.close()

    def _write_to_file(self, part: bytes) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._memory.getvalue())
        self._file.write(part)
        self._file.flush()

    def _free_memory(self) -> None:
        self._memory.close()
        self._bodies.in_memory -= self._charged
        self._charged = 0


async def _next_part(receive: Receive, so_far: int, limit: int) -> tuple[bytes, bool]:
    """With whether more is to come."""
    message = await receive()
    if message["type"] == "http.disconnect":
        raise RequestError("The request was cut short.")
    part = message.get("body", b"")
    limit_size(so_far + len(part), limit)
    return part, message.get("more_body", False)


async def _send_in_parts(spool: _Spool, send: Send) -> None:
    for start in range(0, spool.size, _PART_BYTES):
        part, more = await spool.read(start, _PART_BYTES), start + _PART_BYTES < spool.size
        await send({"type": "http.response.body", "body": part, "more_body": more})
