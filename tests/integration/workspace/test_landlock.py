import socket
import subprocess
import sys

DIAL = """
import socket, sys
for port in sys.argv[1:]:
    print(socket.socket().connect_ex(("127.0.0.1", int(port))))
"""
CONFINE_THEN_DIAL = f"""
import subprocess, sys
from agent_pod.desktop.landlock import allow_tcp_only_to
allow_tcp_only_to(int(sys.argv[1]))
subprocess.run([sys.executable, "-c", {DIAL!r}, *sys.argv[1:]])
"""


def test_children_can_connect_to_the_proxys_port_alone():
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        ports = [str(server.getsockname()[1]) for server in (proxy, other)]

        def errors(script):
            return subprocess.check_output([sys.executable, "-c", script, *ports]).split()

        assert errors(DIAL) == [b"0", b"0"]
        assert errors(CONFINE_THEN_DIAL) == [b"0", b"13"]
