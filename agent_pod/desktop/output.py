"""One command's output, read from a pipe of its own and bounded as it arrives."""

import asyncio
import fcntl
import os

HEAD_BYTES = 8_000
TAIL_BYTES = 8_000
_CHUNK_BYTES = 1024 * 1024


class Output:
    """Owns the reading end of a pipe until the last writer has closed it.

    After `finish` it goes on reading, and keeps nothing. So a background job neither blocks nor
    dies of a broken pipe, and what it prints never turns up under a later command.
    """

    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self._pipe = pipe
        self._head = self._tail = b""
        self._size = 0
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(pipe, self._keep)

    def finish(self) -> str:
        """Call once the command has ended: all that it wrote is then in the pipe."""
        self._keep(fcntl.fcntl(self._pipe, fcntl.F_GETPIPE_SZ))
        self._loop.add_reader(self._pipe, self._discard)
        cut = self._size - len(self._head) - len(self._tail)
        gap = f"\n[... {cut:,} bytes of output left out ...]\n".encode() if cut else b""
        return (self._head + gap + self._tail).decode(errors="replace").replace("\0", "\ufffd")

    def _keep(self, most: int = _CHUNK_BYTES) -> None:
        chunk = self._read(most)
        if chunk == b"":
            self._loop.remove_reader(self._pipe)
        elif chunk:
            room = HEAD_BYTES - len(self._head)
            self._size += len(chunk)
            self._head += chunk[:room]
            self._tail = (self._tail + chunk[room:])[-TAIL_BYTES:]

    def _discard(self) -> None:
        self._loop.remove_reader(self._pipe)
        if self._read(_CHUNK_BYTES) == b"":
            os.close(self._pipe)
        else:
            # Unhurried, or a job such as `yes &` would take the desktop's whole CPU.
            self._loop.call_later(0.02, self._loop.add_reader, self._pipe, self._discard)

    def _read(self, most: int) -> bytes | None:
        try:
            return os.read(self._pipe, most)
        except BlockingIOError:
            return None
