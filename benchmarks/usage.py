"""What another process has used, from /proc."""

import os
from pathlib import Path


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_s(pid):
    """User and system time of all its threads."""
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def family_cpu_s(pid):
    """The same, with its living children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(cpu_s(each) for each in (pid, *children) if Path(f"/proc/{each}").exists())


def resident_mb(pid):
    return int(_stat(pid)[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6
