"""The CPU time of a command and of all that it starts, from a cgroup of its own. It needs root.

`getrusage` would miss most of a desktop: when a PID namespace ends, nobody waits for its processes.
"""

import errno
import os
import re
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_LOOK_S = 0.03


class CpuGroup:
    """`name_of` gives a process's program from its command line, for `by_program`.

    By its `name`, another process can find a group that a killed benchmark has left.
    """

    def __init__(self, name_of=None, name=None):
        self._name_of = name_of
        self._is_v1 = (_CGROUPS / "cpuacct").exists()
        self._root = _CGROUPS / ("cpuacct" * self._is_v1)
        self._folder = self._root / f"deskfleet-benchmark-{name or os.getpid()}"
        self._seen = {}
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def __enter__(self):
        self.create()
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._watcher.join()
        deadline = time.monotonic() + 30
        while self.processes() and time.monotonic() < deadline:
            time.sleep(_LOOK_S)
        self.remove()

    def create(self):
        try:
            self._folder.mkdir()
        except OSError as error:
            raise SystemExit(f"No cgroup can be made ({error}). Run this as root.") from None

    def remove(self):
        """If it exists. Whatever still runs in it is killed."""
        while self._folder.exists():
            for pid in self.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            try:
                self._folder.rmdir()
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                time.sleep(_LOOK_S)

    @contextmanager
    def entered(self):
        """What this process starts meanwhile runs in the group, as whichever user."""
        line = r":[^:\n]*\bcpuacct\b[^:\n]*:/(.*)" if self._is_v1 else r"(?m)^0::/(.*)"
        home = self._root / re.search(line, Path("/proc/self/cgroup").read_text())[1]
        (self._folder / "cgroup.procs").write_text(str(os.getpid()))
        try:
            yield
        finally:
            (home / "cgroup.procs").write_text(str(os.getpid()))

    def inside(self, command):
        """The same command, run in the group."""
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', self._folder / "cgroup.procs", *command]

    def cpu_s(self):
        """Exact, with the processes that have ended."""
        if self._is_v1:
            return int((self._folder / "cpuacct.usage").read_text()) / 1e9
        return (
            int(re.findall(r"usage_usec (\d+)", (self._folder / "cpu.stat").read_text())[0]) / 1e6
        )

    def by_program(self):
        """Sampled, so it lacks short processes and the last moments of the others."""
        seconds = Counter()
        for name, used in list(self._seen.values()):
            seconds[name] += used
        return seconds

    def processes(self):
        return list(map(int, (self._folder / "cgroup.procs").read_text().split()))

    def _watch(self):
        while not self._ended.wait(_LOOK_S):
            for pid in self.processes():
                with suppress(OSError):
                    # The id that `clock_getcpuclockid` gives. /proc counts only in whole ticks.
                    used = time.clock_gettime(~pid << 3 | 2)
                    if line := Path(f"/proc/{pid}/cmdline").read_text(errors="replace"):
                        self._seen[pid] = self._name_of(line.replace("\0", " ")), used


def machine_cpu_s():
    """Of every process, and of the kernel's own threads."""
    user, nice, system, _, _, irq, soft_irq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK")
