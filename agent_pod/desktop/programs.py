"""The long-lived programs of a desktop. Each has a name that a person would know it by."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from agent_pod.desktop.processes import drawing_sessions

_LAST_WORDS_BYTES = 600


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

    def obituary(self) -> str:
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
            self._tail = (self._tail + chunk)[-_LAST_WORDS_BYTES:]
            if not chunk:
                asyncio.get_running_loop().remove_reader(self._output)
                os.close(self._output)
                self._output = -1


async def until(condition: Callable[[], object]) -> None:
    """For things that send no event. The caller sets the time limit."""
    while not condition():
        await asyncio.sleep(0.02)
