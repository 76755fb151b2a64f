"""The desktop's programs: starting them, and what /proc says of which are busy or dead."""

import asyncio
import contextlib
import itertools
import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from agent_pod.event_loop import awake_time

_IDLE_POLL_S = 0.01
_ORPHAN_AGE_S = 1.0

drawing_sessions: set[int] = set()
"""The sessions of the programs that draw. The model's shell jobs are not among them."""
_last_running: list[str] = []
"""The thread that `is_busy` last found. It is most likely still at work, so it is asked first."""


class _Status(NamedTuple):
    pid: int
    state: bytes
    parent: int


def is_busy() -> bool:
    """Whether a thread that may draw is running, or waiting for a core or the disk."""
    threads = itertools.chain(_last_running, _drawing_threads())
    _last_running[:] = itertools.islice(filter(_runs, threads), 1)
    return bool(_last_running)


def is_running(pid: int) -> bool:
    return any(map(_runs, _numbered(f"/proc/{pid}/task")))


def _drawing_threads() -> Iterator[str]:
    for process in _numbered("/proc"):
        with contextlib.suppress(OSError):
            if os.getsid(int(process.removeprefix("/proc/"))) in drawing_sessions:
                yield from _numbered(f"{process}/task")


def _runs(thread: str) -> bool:
    return (status := _status(thread)) is not None and status.state in b"RD"


def name_of_process(pid: int | None) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
    return ""


async def until_idle(at_most_s: float = 1.0) -> None:
    deadline = awake_time() + at_most_s
    while is_busy() and awake_time() < deadline:
        await asyncio.sleep(_IDLE_POLL_S)


async def reap_orphans() -> None:
    """The server adopts every orphan of its task.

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
    processes = filter(None, map(_status, _numbered("/proc")))
    return {p.pid for p in processes if p.state == b"Z" and p.parent == us}


def _numbered(folder: str) -> list[str]:
    """The folders of processes or threads. No pathlib: this is on the way to every screenshot."""
    with contextlib.suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder) if name.isdigit()]  # noqa: PTH208
    return []


def _status(folder: str) -> _Status | None:
    try:
        handle = os.open(f"{folder}/stat", os.O_RDONLY)
        try:
            line = os.read(handle, 256)
        finally:
            os.close(handle)
    except OSError:
        return None
    fields = line.rpartition(b")")[2].split(maxsplit=2)
    return _Status(int(line.partition(b" ")[0]), fields[0], int(fields[1])) if fields else None


_LAST_OUTPUT_BYTES = 600


class Program:
    def __init__(self, name: str, process: asyncio.subprocess.Process, output: int) -> None:
        self.name = name
        self.process = process
        self._tail = b""
        self._output = output
        os.set_blocking(output, False)
        asyncio.get_running_loop().add_reader(output, self._read_output)

    @classmethod
    async def start(
        cls,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        *,
        stdin: int = asyncio.subprocess.DEVNULL,
        stdout: int | None = None,
    ) -> Self:
        reading, writing = os.pipe()
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                env=env,
                cwd=env["HOME"],
                stdin=stdin,
                stdout=writing if stdout is None else stdout,
                stderr=writing,
                start_new_session=True,
            )
        except BaseException:
            os.close(reading)
            raise
        finally:
            os.close(writing)
        drawing_sessions.add(process.pid)
        return cls(name, process, reading)

    def exit_message(self) -> str:
        status = self.process.returncode or 0
        if status < 0:
            hint = "; it may have run out of memory" if status == -signal.SIGKILL else ""
            ending = f"{self.name} died of signal {-status} ({signal.strsignal(-status)}){hint}."
            if hint:
                return ending
        else:
            ending = f"{self.name} exited with status {status}."
        self._read_output()
        said = " ".join(self._tail.decode(errors="replace").split())
        return f"{ending} Its last output: {said}" if said else ending

    async def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()
        drawing_sessions.discard(self.process.pid)

    def _read_output(self) -> None:
        if self._output < 0:
            return
        with contextlib.suppress(BlockingIOError):
            chunk = os.read(self._output, 65536)
            self._tail = (self._tail + chunk)[-_LAST_OUTPUT_BYTES:]
            if not chunk:
                asyncio.get_running_loop().remove_reader(self._output)
                os.close(self._output)
                self._output = -1


async def until(condition: Callable[[], object]) -> None:
    """For things that send no event. The caller sets the time limit."""
    while not condition():
        await asyncio.sleep(0.02)
