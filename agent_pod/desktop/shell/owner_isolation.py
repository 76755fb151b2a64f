"""Keeps the model from the owner's scripts, and out of the way of the owner's commands.

Once the model has the desktop, a withheld file is only in this process's memory. It is put back
for each of the owner's commands, while everything that the model started is stopped.
"""

import asyncio
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from agent_pod.desktop import home_files
from agent_pod.desktop.shell.jobs import (
    Process,
    all_processes,
    descendants,
    oldest_first,
    send_signal,
)
from agent_pod.desktop_protocol.interface import ActionError

_SWEEPS = 200
# The usual programs of a check obey these, so one that the model wrote could forge its answer.
_START_UP_FILES = (".curlrc", ".config/curlrc", ".wgetrc", ".psqlrc", ".sqliterc", ".jq")


class OwnerIsolation:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._withheld: dict[str, bytes] = {}
        self._start_up: dict[str, bytes | None] = {}
        self._before: set[Process] | None = None
        self._starters: tuple[int, ...] = ()

    def hand_over(self, withheld: list[str], window_manager: int) -> None:
        for path in withheld:
            # `setup` may have moved or changed it, and what it left is what counts.
            if os.path.lexists(self._home / path):
                self._withheld[path] = home_files.read_file(self._home, path)
                home_files.remove_file(self._home, path)
        self._start_up = {
            path: home_files.read_file(self._home, path) if (self._home / path).is_file() else None
            for path in _START_UP_FILES
        }
        self._before = all_processes()
        # These start the model's shell and terminal, and this one inherits what they abandon.
        self._starters = (os.getpid(), window_manager)

    def mentions(self, command: str, word: str) -> bool:
        """Whether the command has the word, or a withheld script that it names has."""
        scripts = (text for path, text in self._withheld.items() if Path(path).stem in command)
        return word in command or any(word.encode() in text for text in scripts)

    @asynccontextmanager
    async def running_command(self) -> AsyncIterator[None]:
        stopped: set[Process] = set()
        try:
            await self._stop_model_processes(stopped)
            for path, as_set_up in self._start_up.items():
                if not (self._home / path).is_dir():
                    home_files.remove_file(self._home, path)
                if as_set_up is not None:
                    home_files.write_file(self._home, path, as_set_up)
            for path, content in self._withheld.items():
                home_files.remove_file(self._home, path)
                home_files.write_file(self._home, path, content, executable=True)
            yield
        finally:
            for path in self._withheld:
                with suppress(ActionError):
                    home_files.remove_file(self._home, path)
            for process in stopped:
                send_signal(process, signal.SIGCONT)

    async def _stop_model_processes(self, stopped: set[Process]) -> None:
        """Again and again, because one may fork while another is being stopped."""
        for _ in range(_SWEEPS):
            if not (running := self._model_processes() - stopped):
                return
            # Oldest first, or a terminal's shell would see its job stop and put it aside.
            for process in oldest_first(running):
                send_signal(process, signal.SIGSTOP)
                stopped.add(process)
            await asyncio.sleep(0.01)
        raise ActionError("The model's programs could not be stopped.")

    def _model_processes(self) -> set[Process]:
        if self._before is None:
            return set()
        now = all_processes()
        ours = descendants([each for each in now if each.pid == os.getpid()], now)
        owners = [each for each in self._before & ours if each.pid not in self._starters]
        return ours - self._before - descendants(owners, now)
