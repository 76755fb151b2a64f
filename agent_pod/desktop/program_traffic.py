"""Whether a program other than the browser waits for a server, judged by who spoke last."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_REQUEST_BYTES = 64
"""Less is a protocol's own chatter, such as an acknowledgement."""


class ProgramConnection:
    def __init__(self) -> None:
        self.asked: float | None = None
        self._is_browsers: bool | None = None

    def sent(self, data: bytes) -> None:
        if self._is_browsers is None:
            self._is_browsers = b"Chrome/" in data
        if not self._is_browsers and len(data) >= _REQUEST_BYTES:
            self.asked = time.monotonic()

    def received(self, _: bytes) -> None:
        self.asked = None


_open: set[ProgramConnection] = set()


@contextmanager
def watching() -> Iterator[ProgramConnection]:
    _open.add(connection := ProgramConnection())
    try:
        yield connection
    finally:
        _open.remove(connection)


def is_unanswered_since(moment: float) -> bool:
    return any(each.asked is not None and each.asked >= moment for each in _open)
