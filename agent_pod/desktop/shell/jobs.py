"""A shell and every process that it started, and the means to end those and no others.

A process is known by its id and start time together, and signalled through a pidfd, so an id that
the kernel has since given to a stranger is never hit.
"""

import asyncio
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

_START_SUBREAPER = (
    f"import sys; sys.path.append({str(Path(__file__).parents[3])!r}); "
    "from agent_pod.desktop.shell.subreaper import main; main()"
)
_KILLED = 128 + signal.SIGKILL
_SWEEPS = 200
_RECORD_BYTES = 4 * 1024 * 1024


@dataclass(frozen=True)
class Process:
    pid: int
    started: int
    parent: int = field(compare=False)


def descendants(roots: Iterable[Process], among: Collection[Process]) -> set[Process]:
    children = defaultdict(list)
    for process in among:
        children[process.parent].append(process)
    found: set[Process] = set()
    parents = [root for root in roots if root in among]
    while parents:
        born = children.pop(parents.pop().pid, [])
        found.update(born)
        parents += born
    return found


def oldest_first(processes: Iterable[Process]) -> list[Process]:
    return sorted(processes, key=lambda process: (process.started, process.pid))


def all_processes() -> set[Process]:
    ids = (int(name) for name in os.listdir("/proc") if name.isdigit())  # noqa: PTH208
    return set(filter(None, map(_living, ids)))


class Jobs:
    def __init__(self, subreaper: asyncio.subprocess.Process) -> None:
        assert subreaper.stdin and subreaper.stderr
        self.subreaper = subreaper
        self.stdin = subreaper.stdin
        self._statuses = subreaper.stderr
        self._root = _living(subreaper.pid)

    @classmethod
    async def start(
        cls, program: list[str], home: Path, env: Mapping[str, str], stdout: int
    ) -> Self:
        subreaper = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", "-c", _START_SUBREAPER, *program),
            stdin=asyncio.subprocess.PIPE,
            stdout=stdout,
            stderr=asyncio.subprocess.PIPE,
            cwd=home,
            env=env,
            start_new_session=True,
            limit=_RECORD_BYTES,
        )
        return cls(subreaper)

    async def status(self) -> int:
        """Wait for the shell itself to end. Its jobs may live on."""
        line = (await self._statuses.readline()).strip()
        return int(line) if line.isdigit() else _KILLED

    def processes(self) -> set[Process]:
        if self._root is None or self.subreaper.returncode is not None:
            return set()
        return descendants([self._root], all_processes())

    async def end(
        self, *, but: Collection[Process] = (), nor_under: Collection[Process] = ()
    ) -> None:
        """Kill the processes repeatedly, because one may fork while another is being killed."""
        for _ in range(_SWEEPS):
            running = self.processes()
            doomed = running - {*but, *nor_under} - descendants(nor_under, running)
            if not doomed:
                return
            # Oldest first, or a shell would outlive its command and go on to the next.
            for process in oldest_first(doomed):
                send_signal(process, signal.SIGKILL)
            await asyncio.sleep(0.01)

    async def close(self) -> None:
        """Only the subreaper's exit proves that nothing is left: a sweep can miss a quick fork."""
        self.stdin.close()
        for _ in range(3):
            await self.end()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.subreaper.wait(), 1)
                return


def _living(pid: int) -> Process | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    # A zombie with threads is a process whose first thread alone has ended.
    if not fields or (fields[0] == b"Z" and fields[17] == b"1"):
        return None
    return Process(pid, started=int(fields[19]), parent=int(fields[1]))


def send_signal(process: Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        handle = os.pidfd_open(process.pid)
        try:
            if _living(process.pid) == process:
                signal.pidfd_send_signal(handle, number)
        finally:
            os.close(handle)
