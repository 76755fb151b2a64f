"""The rule that keeps a desktop to its proxy where it shares a network with its agent."""

import errno
import json
import socket
import subprocess
import sys

import pytest

from agent_pod.agent.desktop_client import bubblewrap
from tests.support.desktop import eventually, open_workbench

TRY_EACH_WAY = """
import ctypes, json, socket, sys
proxy, other = (("127.0.0.1", int(port)) for port in sys.argv[1:])
MULTIPATH, FAST = 262, socket.MSG_FASTOPEN
def call(number, *arguments):
    if ctypes.CDLL(None, use_errno=True).syscall(number, *arguments) < 0:
        raise OSError(ctypes.get_errno(), "")
ways = {
    "proxy": lambda: socket.create_connection(proxy).sendall(b"x"),
    "unix": lambda: socket.socket(socket.AF_UNIX),
    "tcp": lambda: socket.create_connection(other),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", other),
    "multipath": lambda: socket.socket(proto=MULTIPATH).connect(other),
    "fast open": lambda: socket.socket().sendto(b"x", FAST, other),
    "fast open by message": lambda: socket.socket().sendmsg([b"x"], [], FAST, other),
    "io_uring": lambda: call(425, 1, ctypes.create_string_buffer(120)),
}
errors = dict.fromkeys(ways, 0)
for name, way in ways.items():
    try:
        way()
    except OSError as error:
        errors[name] = error.errno
print(json.dumps(errors))
"""
CONFINED = f"""
import subprocess, sys
from agent_pod.desktop.isolation.landlock import allow_tcp_only_to
allow_tcp_only_to(int(sys.argv[1]))
subprocess.run([sys.executable, "-c", {TRY_EACH_WAY!r}, *sys.argv[1:]])
"""


def test_children_can_connect_to_the_proxys_port_and_in_no_other_way():
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        ports = [str(server.getsockname()[1]) for server in (proxy, other)]

        def errors(script):
            return json.loads(subprocess.check_output([sys.executable, "-c", script, *ports]))

        assert errors(CONFINED) == {
            "proxy": 0,
            "unix": 0,
            "tcp": errno.EACCES,
            "udp": errno.EPROTONOSUPPORT,
            "multipath": errno.EPROTONOSUPPORT,
            "fast open": errno.EOPNOTSUPP,
            "fast open by message": errno.EOPNOTSUPP,
            "io_uring": errno.ENOSYS,
        }
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
        free = errors(TRY_EACH_WAY)
        assert (free["tcp"], free["udp"]) == (0, 0)


async def test_the_browser_and_the_shell_work_under_the_rule(monkeypatch):
    command = bubblewrap._command
    monkeypatch.setattr(bubblewrap, "_command", lambda *given: [*command(*given), "--landlock"])
    # Landlock's network rules leave mounts alone, so Chromium's own sandbox still starts.
    async with open_workbench(secure=True) as bench:
        await bench.show("<button autofocus>Pay</button>", over="HTTP/2")
        assert await eventually(bench.focused_names) == ["Pay"]
        assert await bench.shell(f"curl -sS {bench.origins['TLS']}/answer") == "the answer"
        assert "not supported" in await bench.shell("echo >/dev/udp/127.0.0.1/9")
        assert "Permission denied" in await bench.shell("echo >/dev/tcp/127.0.0.1/9")
