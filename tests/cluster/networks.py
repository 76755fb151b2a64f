"""Moves the calling thread, with what it starts meanwhile, into a network with no route out."""

import ctypes
from contextlib import contextmanager
from pathlib import Path

from tests.cluster.images import run

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), "cannot change network")


@contextmanager
def _returning():
    with Path("/proc/thread-self/ns/net").open() as outside:
        try:
            yield
        finally:
            _check(_libc.setns(outside.fileno(), _CLONE_NEWNET))


@contextmanager
def network_of(pid):
    with _returning(), Path(f"/proc/{pid}/ns/net").open() as inside:
        _check(_libc.setns(inside.fileno(), _CLONE_NEWNET))
        yield


@contextmanager
def new_network():
    with _returning():
        _check(_libc.unshare(_CLONE_NEWNET))
        run("ip", "link", "set", "lo", "up")
        yield
