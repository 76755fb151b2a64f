"""What outlives its process and is no file: System V objects, and sockets that linger.

X clients need System V's shared memory, so it is removed. Keyrings and POSIX queues are refused.
"""

import ctypes
import os
import socket
import time
from pathlib import Path

from agent_pod.desktop.isolation.proxy_forwarder import PROXY_PORT
from agent_pod.desktop.wipe.errors import WipeError

_PRIVATE, _CREATE, _REMOVE = 0, 0o1600, 0
_LISTENING, _NO_OWNER = b"0A", b"0"
_LOOPBACK = (b"7F", b"0" * 24 + b"01000000")
"""How /proc/net ends such an address."""
_SOCKETS_S = 2
_POLL_S = 0.01

_libc = ctypes.CDLL(None)


def require_no_ipc() -> None:
    """Any that exist before the first task are another's. Raises WipeError or OSError."""
    if _ipc():
        raise WipeError("another program has System V objects in its namespace")
    # A runtime that imitates Linux may have the lists and leave them empty.
    probe = _libc.shmget(_PRIVATE, ctypes.c_size_t(1), _CREATE)
    try:
        if _ipc() != [("shm", probe)]:
            raise WipeError("the kernel does not list its System V objects")
    finally:
        _libc.shmctl(probe, _REMOVE, None)


def remove_ipc() -> None:
    for kind, number in _ipc():
        if kind == "sem":
            _libc.semctl(number, 0, _REMOVE)
        else:
            getattr(_libc, f"{kind}ctl")(number, _REMOVE, None)
    if _ipc():
        raise WipeError("a System V object is left")


def listeners() -> set[bytes]:
    """The addresses that a task could have taken, and at which something can be reached."""
    found = {row[7] for row in _rows("/proc/net/unix") if row[7:] and row[7].startswith(b"@")}
    user = b"%d" % os.getuid()
    for kind in ("tcp", "tcp6", "udp", "udp6"):
        ours = (row for row in _sockets(kind) if row[7] == user)
        found |= {row[9] for row in ours if row[3] == _LISTENING or kind.startswith("udp")}
    return found


def await_only(known: set[bytes]) -> None:
    """A socket that was sent through itself outlives its process, until the kernel collects it."""
    deadline = time.monotonic() + _SOCKETS_S
    while True:
        socket.socket(socket.AF_UNIX).close()  # This starts a collection.
        if listeners() <= known:
            return
        if time.monotonic() > deadline:
            raise WipeError("a socket is left")
        time.sleep(_POLL_S)


def require_free_ports() -> None:
    """A closed connection holds its port for a minute, and the next task could not serve on it."""
    lowest, highest = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    for row in (*_sockets("tcp"), *_sockets("tcp6")):
        address, _, port = row[1].partition(b":")
        is_chosen = int(port, 16) != PROXY_PORT and not lowest <= int(port, 16) <= highest
        if row[9] == _NO_OWNER and address.endswith(_LOOPBACK) and is_chosen:
            raise WipeError("a port is still held")


def _sockets(kind: str) -> list[list[bytes]]:
    """A kernel without IPv6 has no tables for it."""
    return _rows(table) if Path(table := f"/proc/net/{kind}").exists() else []


def _ipc() -> list[tuple[str, int]]:
    kinds = ("shm", "msg", "sem")
    return [(kind, int(row[1])) for kind in kinds for row in _rows(f"/proc/sysvipc/{kind}")]


def _rows(table: str) -> list[list[bytes]]:
    return [line.split() for line in Path(table).read_bytes().split(b"\n")[1:] if line]
