"""The model's lasting shell, and fresh shells for the task owner's commands.

A command reaches bash as one quoted word for `eval`, so nothing that it leaves open can swallow
what follows. It reads /dev/null and writes to a pipe of its own, which leaves bash's standard input
and output to this module. After each command bash reports the status, its folder and its exported
variables. When bash dies, by `exit` or the time limit, the next one starts from that report.
"""

import asyncio
import fcntl
import os
import secrets
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agent_pod.desktop.shell.jobs import Jobs, Process, oldest_first
from agent_pod.desktop.shell.strict_mode import (
    high_statuses,
    noting_statuses,
    strict_script,
    with_failure,
)
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_BASH = ["/bin/bash", "--noprofile", "--norc"]
# The owner's command comes on standard input: any process may read a command line.
_READ_AND_RUN = 'IFS= read -rd "" _command; exec </dev/null; eval "$_command"'
_REPLACED = "[The shell ended. The next one keeps the folder and exported variables from before.]"


class Shell:
    def __init__(self, home: Path, env: Mapping[str, str]) -> None:
        self._home = home
        self._env = {"LANG": "C.UTF-8", **env, "HOME": str(home), "PATH": PATH, "TERM": "dumb"}
        self._input_lock = asyncio.Lock()
        self._lasting: _LastingShell | None = None
        self._state = b""
        self._models_jobs: list[Jobs] = []
        self._owners_jobs: list[Jobs] = []
        """Kept, or asyncio would kill them as it collects the garbage."""

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """For every shell that starts from now on."""
        self._env |= variables

    async def bash(self, command: str, timeout_s: float) -> CommandOutput:
        script = _encoded(command)
        async with self._input_lock:
            with _refusing_os_errors(), _named_pipe() as (pipe_path, pipe):
                output = Output(pipe)
                try:
                    shell = await self._lasting_shell()
                    report = await shell.run(script, pipe_path, self._state, timeout_s)
                finally:
                    text = output.finish()
            if report is None:
                return CommandOutput(text=text, status=None)
            if report.state is None:
                return CommandOutput(text=f"{text}\n{_REPLACED}".lstrip("\n"), status=report.status)
            self._state = report.state
            return CommandOutput(text=text, status=report.status)

    async def restart(self) -> None:
        """End the model's shell and all that it ever started. The owner's jobs live on."""
        async with self._input_lock:
            self._lasting, self._state = None, b""
            await asyncio.gather(*(jobs.close() for jobs in self._models_jobs))
            self._models_jobs.clear()

    async def run(
        self, command: str, env: Mapping[str, str], timeout_s: float, *, strict: bool = False
    ) -> CommandOutput:
        if not strict:
            return await self._run(_encoded(command), env, timeout_s)
        return await self._run_strictly(b"", command, env, timeout_s)

    async def query(self, command: str, env: Mapping[str, str], timeout_s: float) -> CommandOutput:
        """A strict `run` that also gives standard error apart, and the failures that it handled."""
        with (
            _refusing_os_errors(),
            _named_pipe() as (pipe_path, pipe),
            tempfile.NamedTemporaryFile(prefix=".statuses-") as statuses,
        ):
            errors = Output(pipe)
            opening = b"exec 2>%b; " % _quoted(bytes(pipe_path)) + noting_statuses(statuses.name)
            try:
                output = await self._run_strictly(opening, command, env, timeout_s)
            finally:
                text = errors.finish()
            noted = high_statuses(statuses.read(_CHUNK_BYTES))
        return output.model_copy(update={"errors": text, "high_statuses": noted})

    async def _run_strictly(
        self, opening: bytes, command: str, env: Mapping[str, str], timeout_s: float
    ) -> CommandOutput:
        with _refusing_os_errors(), tempfile.NamedTemporaryFile(prefix=".failures-") as failures:
            script = await asyncio.to_thread(strict_script, _encoded(command), failures.name)
            output = await self._run(opening + script, env, timeout_s)
            return with_failure(output, failures.read(100))

    async def _run(self, script: bytes, env: Mapping[str, str], timeout_s: float) -> CommandOutput:
        # Python would run a usercustomize.py that the model had left in the home folder.
        variables = {**self._env, "PYTHONNOUSERSITE": "1", **env}
        reading, writing = os.pipe()
        output = Output(reading)
        status = None
        try:
            with _refusing_os_errors():
                program = [*_BASH, "-c", _READ_AND_RUN]
                jobs = await Jobs.start(program, self._home, variables, writing)
            self._owners_jobs.append(jobs)
            jobs.stdin.write(script + b"\0")
            try:
                with suppress(TimeoutError):
                    status = await asyncio.wait_for(jobs.status(), timeout_s)
            finally:
                if status is None:
                    await jobs.close()
        finally:
            os.close(writing)
            text = output.finish()
        return CommandOutput(text=text, status=status)

    async def _lasting_shell(self) -> "_LastingShell":
        if self._lasting is None or self._lasting.is_gone:
            mark = f"end{secrets.token_hex(8)}"  # A leading digit would extend printf's \0.
            # A line on standard input starts a bash. Each one shares this loop's Landlock scope,
            # so it may signal the jobs of those before it.
            loop = (
                f"exec 2>/dev/null; while read -r _; do {shlex.join(_BASH)}; "
                rf"printf '\0%d\0\0{mark}' $?; done"
            )
            program = ["/bin/sh", "-c", loop]
            jobs = await Jobs.start(program, self._home, self._env, asyncio.subprocess.PIPE)
            self._models_jobs.append(jobs)
            self._lasting = _LastingShell(jobs, mark)
        return self._lasting


@dataclass(frozen=True)
class _Report:
    status: int
    state: bytes | None
    """Commands that bring back the folder and exported variables. None if bash has ended."""


class _LastingShell:
    def __init__(self, jobs: Jobs, mark: str) -> None:
        self._jobs = jobs
        self._mark = mark
        self._reports: asyncio.Queue[_Report] = asyncio.Queue()
        self._bash_runs = False
        self._reading = asyncio.create_task(self._read_reports())
        self._watching = asyncio.create_task(self._watch())
        self.is_gone = False

    async def run(
        self, script: bytes, output: Path, state: bytes, timeout_s: float
    ) -> _Report | None:
        """None if the time limit ended the command."""
        while not self._reports.empty():
            self._reports.get_nowait()
        before = self._jobs.processes()
        restore = b"" if self._bash_runs else b"eval %b >/dev/null; " % _quoted(state)
        self._bash_runs = True
        self._jobs.stdin.write(
            b"\n%b\\builtin eval -- %b </dev/null >|%b 2>&1; "
            rb"\builtin printf '\0%%d\0' $?; \builtin export -p; "
            # An open `$(` leaves bash 5.2's parser writing out of bounds, until an error resets it.
            rb"\builtin eval ')' 2>/dev/null || \builtin true; "
            rb"""\builtin printf 'cd -- %%q\0%b' "${PWD-}" """
            b"\n" % (restore, _quoted(script), _quoted(bytes(output)), self._mark.encode())
        )
        report = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    report = await self._reports.get()
        finally:
            if report is None:
                await self._end_command(before)
        return report

    async def _end_command(self, before: set[Process]) -> None:
        """Kill bash and what this command started. Earlier commands' jobs are spared."""
        everything = before or (set() if self.is_gone else self._jobs.processes())
        loop = oldest_first(everything)[:1]
        earlier_jobs = {job for job in before - {*loop} if job.parent != loop[0].pid}
        gone, self.is_gone = self.is_gone, True
        await self._jobs.end(but=loop, nor_under=earlier_jobs)
        # If the loop does not report that bash has ended, it is past use.
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while (await self._reports.get()).state is not None:
                    pass
            self.is_gone = gone or self._watching.done()

    async def _read_reports(self) -> None:
        stdout = self._jobs.subreaper.stdout
        assert stdout
        with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, ValueError):
            while True:
                record = await stdout.readuntil(b"\0" + self._mark.encode())
                *_, status, state, _ = record.split(b"\0")
                self._bash_runs = bool(state)
                self._reports.put_nowait(_Report(int(status), state or None))

    async def _watch(self) -> None:
        status = await self._jobs.status()
        self.is_gone = True
        # Bash can outlive the loop above it, and still owe a report.
        await self._reading
        self._reports.put_nowait(_Report(status, None))


def _encoded(command: str) -> bytes:
    if "\0" in command:
        raise ActionError("A command cannot hold a NUL character.")
    return command.encode(errors="replace")


def _quoted(word: bytes) -> bytes:
    return b"'" + word.replace(b"'", b"'\\''") + b"'"


@contextmanager
def _named_pipe() -> Iterator[tuple[Path, int]]:
    """The path to write to, and the reading end. It has no end of file until the block is left."""
    with tempfile.TemporaryDirectory(prefix=".output-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "pipe")
        os.mkfifo(path)
        reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        with path.open("wb"):
            yield path, reading


@contextmanager
def _refusing_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ActionError(f"The shell could not be started: {error}") from None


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
