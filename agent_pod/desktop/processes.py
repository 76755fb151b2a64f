"""The desktop's programs: starting them, and what /proc says of which are busy or dead."""

import asyncio
import contextlib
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
