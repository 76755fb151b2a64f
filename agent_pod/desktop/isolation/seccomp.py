"""System call filters, which bind the calling thread and all that it starts, and cannot be lifted.

Each refusal is the error of a kernel without the feature, so programs do without it.
"""

import ctypes
import errno
import os
import platform
import socket
from typing import NamedTuple

from agent_pod.desktop.isolation import bpf
from agent_pod.desktop.isolation.bpf import Code, give, load, mask, when, when_any_bit


class _Machine(NamedTuple):
    architecture: int
    socket: int
    sendto: int
    sendmsg: int
    sendmmsg: int
    setsockopt: int
    seccomp: int


_MACHINES = {
    "x86_64": _Machine(0xC000003E, 41, 44, 46, 307, setsockopt=54, seccomp=317),
    "aarch64": _Machine(0xC00000B7, 198, 206, 211, 269, setsockopt=208, seccomp=277),
}
_KEYRINGS_AND_QUEUES = {
    # `add_key`, `request_key`, `keyctl` and `mq_open`, on each machine and for its 32-bit programs.
    0xC000003E: (248, 249, 250, 240),
    0x40000003: (286, 287, 288, 277),
    0xC00000B7: (217, 218, 219, 180),
    0x40000028: (309, 310, 311, 274),
}
_IO_URING_SETUP = 425
_X32_CALL = 0x40000000
_SOCKET_TYPE = 0xF
_BIND_TO_INDEX, _FAST_OPEN_CONNECT = 62, 30
IP_MINTTL = 21

_CALL, _ARCHITECTURE = 0, 4  # Offsets in the kernel's `seccomp_data`.
_ALLOW, _PASS_ON, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _NEW_LISTENER = 1, 1 << 3
_PR_SET_NO_NEW_PRIVS = 38


def allow_only_plain_tcp() -> None:
    """Leave one way onto the network: `connect` over plain TCP. Raises OSError.

    That is all that Landlock judges. It lets UDP by, and Multipath TCP, which reaches any TCP
    server; on some kernels also TCP Fast Open, which connects by sending. io_uring would get round
    this filter.
    """
    machine = _machine()
    plain_tcp = [
        _argument(1),
        mask(_SOCKET_TYPE),
        *when(socket.SOCK_STREAM, [_argument(2), *_allow_if(0, socket.IPPROTO_TCP)]),
        *_fail(errno.EPROTONOSUPPORT),
    ]
    new_socket = [
        _argument(0),
        *_allow_if(socket.AF_UNIX, socket.AF_NETLINK),
        *when(socket.AF_INET, plain_tcp),
        *when(socket.AF_INET6, plain_tcp),
        *_fail(errno.EAFNOSUPPORT),
    ]
    calls = [
        *when(_IO_URING_SETUP, _fail(errno.ENOSYS)),
        *when(machine.socket, new_socket),
        *when(machine.sendto, _no_flag(3, socket.MSG_FASTOPEN)),
        *when(machine.sendmsg, _no_flag(2, socket.MSG_FASTOPEN)),
        *when(machine.sendmmsg, _no_flag(3, socket.MSG_FASTOPEN)),
    ]
    _install(machine, calls, 0, "the kernel refuses a seccomp filter")


def pass_on_tcp_sockets() -> int:
    """Have requests for IPv4 sockets answered through the descriptor that this gives.

    It adds to `allow_only_plain_tcp`, whose refusals come first. Raises OSError.
    """
    machine = _machine()
    new_socket = [
        _argument(0),
        *when(socket.AF_INET, give(_PASS_ON)),
        # An IPv6 socket changes its device when it is given an address with a scope.
        *when(socket.AF_INET6, _fail(errno.EAFNOSUPPORT)),
        *give(_ALLOW),
    ]
    set_option = [
        _argument(1),
        *when(socket.SOL_SOCKET, _no_option(socket.SO_BINDTODEVICE, _BIND_TO_INDEX)),
        # IP options can name a route, and Fast Open sends data before the handshake has ended.
        *when(socket.IPPROTO_IP, _no_option(IP_MINTTL, socket.IP_OPTIONS)),
        *when(socket.IPPROTO_TCP, _no_option(_FAST_OPEN_CONNECT)),
        *give(_ALLOW),
    ]
    calls = [
        *when(machine.socket, new_socket),
        *when(machine.setsockopt, set_option),
        # If ours were closed, a listener of the caller's own would be asked in its place.
        *when(machine.seccomp, _no_flag(1, _NEW_LISTENER)),
    ]
    return _install(machine, calls, _NEW_LISTENER, "the kernel refuses seccomp notifications")


def refuse_keyrings_and_queues() -> None:
    """Both outlive their process, where a wipe could not list them. Raises OSError."""
    code = [load(_ARCHITECTURE)]
    for architecture, calls in _KEYRINGS_AND_QUEUES.items():
        refusals = [each for call in calls for each in when(call, _fail(errno.ENOSYS))]
        code += when(architecture, [load(_CALL), mask(_X32_CALL - 1), *refusals, *give(_ALLOW)])
    _apply(_machine(), [*code, *_fail(errno.ENOSYS)], 0, "the kernel refuses a seccomp filter")


def _machine() -> _Machine:
    if (machine := _MACHINES.get(platform.machine())) is None:
        raise OSError(f"there is no seccomp filter for {platform.machine()}")
    return machine


def _install(machine: _Machine, calls: Code, flags: int, complaint: str) -> int:
    native = [load(_CALL), *when_any_bit(_X32_CALL, _fail(errno.ENOSYS)), *calls, *give(_ALLOW)]
    # A 32-bit program numbers its calls differently.
    code = [load(_ARCHITECTURE), *when(machine.architecture, native), *_fail(errno.ENOSYS)]
    return _apply(machine, code, flags, complaint)


def _apply(machine: _Machine, code: Code, flags: int, complaint: str) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    with bpf.program(code) as program:
        words = map(ctypes.c_long, (machine.seccomp, _SET_FILTER, flags))
        result: int = libc.syscall(*words, program)
    if result < 0:
        raise OSError(f"{complaint} ({os.strerror(ctypes.get_errno())})")
    return result


def _no_flag(index: int, flag: int) -> Code:
    return [_argument(index), *when_any_bit(flag, _fail(errno.EOPNOTSUPP)), *give(_ALLOW)]


def _no_option(*options: int) -> Code:
    refusals = [each for option in options for each in when(option, _fail(errno.ENOPROTOOPT))]
    return [_argument(2), *refusals, *give(_ALLOW)]


def _argument(index: int) -> bpf.Instruction:
    """Its lower half, which is all that the kernel reads of an `int`."""
    return load(16 + 8 * index)


def _allow_if(*values: int) -> Code:
    return [instruction for value in values for instruction in when(value, give(_ALLOW))]


def _fail(number: int) -> Code:
    return give(_FAIL | number)
