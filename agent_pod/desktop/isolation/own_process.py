"""Keeps the desktop's parent and server from the task's programs, which have the same user id."""

import contextlib
import ctypes
import os
import signal

_SET_DUMPABLE, _SET_NAME, _SET_CHILD_SUBREAPER = 4, 15, 36
_STRAY_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_STDERR = 2

_libc = ctypes.CDLL(None)


def close_to_others() -> None:
    """Nothing can then read or trace this process or its forks, or open their descriptors."""
    _libc.prctl(_SET_DUMPABLE, *map(ctypes.c_ulong, (0, 0, 0, 0)))


def keep_only(*descriptors: int) -> None:
    """Close what a fork has inherited, but for these and the standard three."""
    for each in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        if each in descriptors:
            os.set_inheritable(each, False)
        elif each > _STDERR:
            with contextlib.suppress(OSError):  # The listing's own is closed already.
                os.close(each)


def stand_above_task() -> None:
    """Adopt the task's orphans, and outlast a careless `pkill python` or `kill`."""
    _libc.prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    _libc.prctl(_SET_NAME, b"desktop")
    for stray in _STRAY_SIGNALS:
        # A handler, because an ignored signal would stay ignored in every program.
        signal.signal(stray, lambda *_: None)
