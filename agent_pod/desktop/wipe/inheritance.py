"""What any process of the same user can change in this one, and a forked server would inherit.

Most such changes cannot be undone without privilege, so they are only looked for.
"""

import ctypes
import os
import platform
from pathlib import Path

_CALLS = {"x86_64": (252, 315), "aarch64": (31, 275)}
"""`ioprio_get` and `sched_getattr`, which Python lacks."""
_OF_PROCESS = 1
_SCHEDULING_BYTES = 56
_FILES = ("limits", "oom_score_adj", "coredump_filter", "timerslack_ns", "autogroup")

_libc = ctypes.CDLL(None)


def settings() -> list[object]:
    """Raises OSError."""
    if platform.machine() not in _CALLS:
        raise OSError(f"the system calls of {platform.machine()} are not known")
    ioprio_get, sched_getattr = _CALLS[platform.machine()]
    scheduling = ctypes.create_string_buffer(_SCHEDULING_BYTES)
    _call(sched_getattr, 0, ctypes.addressof(scheduling), _SCHEDULING_BYTES, 0)
    files = (Path("/proc/self", name) for name in _FILES)
    return [
        scheduling.raw,
        os.getpriority(os.PRIO_PROCESS, 0),
        os.sched_getaffinity(0),
        _call(ioprio_get, _OF_PROCESS, 0),
        *(file.read_bytes() for file in files if file.exists()),
    ]


def _call(*words: int) -> int:
    if (result := int(_libc.syscall(*map(ctypes.c_long, words)))) < 0:
        raise OSError("the kernel does not give a process's priorities")
    return result
