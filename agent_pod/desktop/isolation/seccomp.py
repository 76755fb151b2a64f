"""A system call filter that leaves a process one way onto the network: `connect` over plain TCP.

That is all that Landlock judges. It lets UDP by, and Multipath TCP, which reaches any TCP server;
on some kernels also TCP Fast Open, which connects by sending. io_uring would get round this filter.
"""

import ctypes
import errno
import platform
import socket
import struct
from typing import NamedTuple


class _Machine(NamedTuple):
    architecture: int
    socket: int
    sendto: int
    sendmsg: int
    sendmmsg: int


_MACHINES = {
    "x86_64": _Machine(0xC000003E, socket=41, sendto=44, sendmsg=46, sendmmsg=307),
    "aarch64": _Machine(0xC00000B7, socket=198, sendto=206, sendmsg=211, sendmmsg=269),
}
_IO_URING_SETUP = 425
_X32_CALL = 0x40000000
_SOCKET_TYPE = 0xF

_LOAD, _AND, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x45, 0x06
_CALL, _ARCHITECTURE = 0, 4  # Offsets in the kernel's `seccomp_data`.
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_PR_SET_SECCOMP, _FILTER = 22, 2

_Code = list[tuple[int, int, int, int]]
"""BPF instructions: an operation, how many to skip if true and if false, and a value."""


def allow_only_plain_tcp() -> None:
    """Binds the calling thread and all that it starts. Needs no_new_privs. Raises OSError."""
    if (machine := _MACHINES.get(platform.machine())) is None:
        raise OSError(errno.ENOSYS, f"there is no filter for {platform.machine()}")
    code = _program(machine)
    packed = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
    program = struct.pack("HP", len(code), ctypes.addressof(packed))
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_FILTER), program):
        raise OSError(ctypes.get_errno(), "the kernel refused a seccomp filter")


def _program(machine: _Machine) -> _Code:
    """Each refusal is the error of a kernel without the feature, so programs do without it."""
    plain_tcp = [
        *_argument(1),
        (_AND, 0, 0, _SOCKET_TYPE),
        *_when(socket.SOCK_STREAM, [*_argument(2), *_allow_if(0, socket.IPPROTO_TCP)]),
        *_fail(errno.EPROTONOSUPPORT),
    ]
    new_socket = [
        *_argument(0),
        *_allow_if(socket.AF_UNIX, socket.AF_NETLINK),
        *_when(socket.AF_INET, plain_tcp),
        *_when(socket.AF_INET6, plain_tcp),
        *_fail(errno.EAFNOSUPPORT),
    ]
    native = [
        (_LOAD, 0, 0, _CALL),
        *_when(_X32_CALL, _fail(errno.ENOSYS), _IF_ANY_BIT),
        *_when(_IO_URING_SETUP, _fail(errno.ENOSYS)),
        *_when(machine.socket, new_socket),
        *_when(machine.sendto, _no_fast_open(flags_at=3)),
        *_when(machine.sendmsg, _no_fast_open(flags_at=2)),
        *_when(machine.sendmmsg, _no_fast_open(flags_at=3)),
        *_allow(),
    ]
    # A 32-bit program numbers its calls differently.
    return [
        (_LOAD, 0, 0, _ARCHITECTURE),
        *_when(machine.architecture, native),
        *_fail(errno.ENOSYS),
    ]


def _no_fast_open(flags_at: int) -> _Code:
    refusal = _when(socket.MSG_FASTOPEN, _fail(errno.EOPNOTSUPP), _IF_ANY_BIT)
    return [*_argument(flags_at), *refusal, *_allow()]


def _argument(index: int) -> _Code:
    """Its lower half, which is all that the kernel reads of an `int`."""
    return [(_LOAD, 0, 0, 16 + 8 * index)]


def _when(value: int, then: _Code, test: int = _IF_EQUAL) -> _Code:
    return [(test, 0, len(then), value), *then]


def _allow_if(*values: int) -> _Code:
    return [instruction for value in values for instruction in _when(value, _allow())]


def _allow() -> _Code:
    return [(_RETURN, 0, 0, _ALLOW)]


def _fail(number: int) -> _Code:
    return [(_RETURN, 0, 0, _FAIL | number)]
