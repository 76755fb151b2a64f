"""Chooses how a desktop in a pod is kept to its proxy, and sees that the choice holds."""

import socket
from collections.abc import Callable

from agent_pod.desktop.isolation import landlock, loopback_sockets, network_namespace, seccomp
from agent_pod.desktop.isolation.proxy_forwarder import PROXY_ADDRESS, PROXY_PORT
from agent_pod.desktop_protocol.interface import DesktopError

# A handshake on loopback is over by the time that `connect` returns, or a moment later.
_HANDSHAKE_S = 0.1
_PATIENCE_S = 20


def confine(*, use_landlock: bool) -> str:
    """Binds the calling thread, which must be the only one, and all that it starts.

    Gives the way that it took. Raises DesktopError, in one line, which a pod's status shows.
    """
    ways: dict[str, Callable[[], None]] = {
        "Landlock": _by_landlock if use_landlock else _switched_off,
        "a network namespace": network_namespace.enter,
        "loopback sockets": loopback_sockets.supply_from_now_on,
    }
    try:
        # Every way needs it. Even a namespace leaves vsock, the way to a virtual machine's host.
        seccomp.allow_only_plain_tcp()
        with socket.create_server(("127.0.0.1", 0)) as neighbour:
            way = _first_that_works(ways)
            with socket.create_server(PROXY_ADDRESS) as proxy:
                _verify(way, proxy, neighbour)
    except OSError as error:
        raise DesktopError(
            "The desktop cannot be kept to its proxy on this node, so it does not start: "
            f"{error.strerror or error}. Use nodes with Linux 5.9 or later, or gVisor, and the "
            "runtime's default seccomp profile."
        ) from None
    return way


def _first_that_works(ways: dict[str, Callable[[], None]]) -> str:
    missing = []
    for way, establish in ways.items():
        try:
            establish()
            return way
        except OSError as error:
            missing.append(f"for {way}, {error.strerror or error}")
    raise OSError("; ".join(missing))


def _by_landlock() -> None:
    landlock.allow_tcp_only_to(PROXY_PORT)


def _switched_off() -> None:
    raise OSError("pods.desktop.landlock is false")


def _verify(way: str, proxy: socket.socket, neighbour: socket.socket) -> None:
    """A runtime that imitates Linux may accept a rule and not apply it."""
    try:
        with socket.create_connection(PROXY_ADDRESS, _PATIENCE_S):
            proxy.accept()[0].close()
    except OSError as error:
        raise OSError(f"with {way}, the proxy is out of reach ({error})") from None
    forbidden: dict[str, Callable[[], socket.socket]] = {
        "a connection to another port": lambda: socket.create_connection(
            neighbour.getsockname(), _HANDSHAKE_S
        ),
        "a UDP socket": lambda: socket.socket(type=socket.SOCK_DGRAM),
    }
    for name, attempt in forbidden.items():
        try:
            attempt().close()
        except OSError:
            continue
        raise OSError(f"with {way}, the kernel still allows {name}")
