"""What /proc says of the desktop's processes: which have work to do, and which are dead."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Iterator
from typing import NamedTuple

_IDLE_POLL_S = 0.01
_ORPHAN_AGE_S = 1.0

drawing_sessions: set[int] = set()
"""The sessions of the programs that draw. The model's shell jobs are not among them."""


class _Status(NamedTuple):
    pid: int
    state: bytes
    parent: int
    session: int


def is_busy() -> bool:
    """Whether a thread that may draw is running, or waiting for a core or the disk."""
    return any(
        is_running(process.pid)
        for process in _statuses("/proc")
        if process.session in drawing_sessions
    )


def is_running(pid: int) -> bool:
    return any(thread.state in b"RD" for thread in _statuses(f"/proc/{pid}/task"))


async def until_idle(at_most_s: float = 1.0) -> None:
    deadline = time.monotonic() + at_most_s
    while is_busy() and time.monotonic() < deadline:
        await asyncio.sleep(_IDLE_POLL_S)


async def reap_orphans() -> None:
    """Process 1 inherits every orphan.

    `waitpid(-1)` would take exit statuses from asyncio, which collects its own children at once.
    So only a child that stays dead for a while is taken for an orphan.
    """
    child_died = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, child_died.set)
    while await child_died.wait():
        child_died.clear()
        dead = _dead_children()
        await asyncio.sleep(_ORPHAN_AGE_S)
        for pid in dead & _dead_children():
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)


def _dead_children() -> set[int]:
    us = os.getpid()
    return {p.pid for p in _statuses("/proc") if p.state == b"Z" and p.parent == us}


def _statuses(folder: str) -> Iterator[_Status]:
    # No pathlib: this reads some hundred files on the way to every screenshot.
    with contextlib.suppress(OSError):
        for name in filter(str.isdigit, os.listdir(folder)):  # noqa: PTH208
            try:
                handle = os.open(f"{folder}/{name}/stat", os.O_RDONLY)
                try:
                    fields = os.read(handle, 256).rpartition(b")")[2].split(maxsplit=4)
                finally:
                    os.close(handle)
            except OSError:
                continue
            if fields:
                yield _Status(int(name), fields[0], int(fields[1]), int(fields[3]))
