"""What keeps a desktop to its proxy where it shares a network with its agent.

Each test runs in a network namespace of its own, which stands for the pod and has no way out. A
seccomp filter takes features away, with the answers of a kernel or a runtime that lacks them.
"""

import errno
import json
import platform
import shlex
import struct
import subprocess
import sys

import pytest

from agent_pod.agent.desktop_client import bubblewrap
from agent_pod.desktop.isolation.bpf import give, load, when, when_any_bit

UNSHARE, SECCOMP = {"x86_64": (272, 317), "aarch64": (97, 277)}[platform.machine()]
ALLOW, FAIL = 0x7FFF0000, 0x00050000
WITHOUT = {
    "landlock": [
        each for call in (444, 445, 446) for each in when(call, give(FAIL | errno.ENOSYS))
    ],
    "namespaces": when(UNSHARE, give(FAIL | errno.EPERM)),
    "notifications": when(
        SECCOMP, [load(24), *when_any_bit(8, give(FAIL | errno.EINVAL)), *give(ALLOW)]
    ),
    # It says that each filter is installed, and installs none.
    "honesty": when(SECCOMP, give(FAIL)),
}
LACKS = {
    "Landlock": ["namespaces"],
    "a network namespace": ["landlock", "notifications"],
    "loopback sockets": ["landlock", "namespaces"],
}

# Whatever is sent to another host goes to the far end of this link, where nothing answers.
NETWORK = """
ip link set lo up
ip link add out type veth peer name far
ip address add 10.9.0.2/24 dev out
ip link set out up; ip link set far up
ip neighbour add 10.9.0.1 lladdr 02:00:00:00:00:01 dev out
ip route add default via 10.9.0.1
echo 1 >/proc/sys/net/ipv4/ip_forward
"""
TRY_EACH_WAY = """
import ctypes, json, socket
from socket import AF_INET6, MSG_FASTOPEN, SOL_SOCKET
HERE, ELSEWHERE = ("127.0.0.1", 8000), ("10.9.1.1", 8000)
socket.setdefaulttimeout(0.2)
def connect(address, *option, source=None, **kind):
    made = socket.socket(**kind)
    if option:
        made.setsockopt(*option)
    if source:
        made.bind((source, 0))
    made.connect(address)
def reconnect(address):
    made = socket.create_connection(("127.0.0.1", 19283), 20)
    ctypes.CDLL(None).connect(made.fileno(), bytes(16), 16)
    made.settimeout(0.2)
    made.connect(address)
def call(number, *arguments):
    if ctypes.CDLL(None, use_errno=True).syscall(number, *arguments) < 0:
        raise OSError(ctypes.get_errno(), "")
ways = {
    "proxy": lambda: socket.create_connection(("127.0.0.1", 19283), 20).sendall(b"x"),
    "unix": lambda: socket.socket(socket.AF_UNIX),
    "loopback": lambda: connect(HERE),
    "loopback by IPv6": lambda: connect(("::ffff:127.0.0.1", 8000), family=AF_INET6),
    "the pod's address": lambda: connect(("10.9.0.2", 8000)),
    "another host": lambda: connect(ELSEWHERE),
    "from the pod's address": lambda: connect(ELSEWHERE, source="10.9.0.2"),
    "the proxy's port elsewhere": lambda: connect(("10.9.1.1", 19283)),
    "a used socket": lambda: reconnect(ELSEWHERE),
    "another device": lambda: connect(ELSEWHERE, SOL_SOCKET, socket.SO_BINDTODEVICE, b"out"),
    "no device": lambda: connect(ELSEWHERE, SOL_SOCKET, 62, 0),
    "any TTL": lambda: connect(HERE, socket.IPPROTO_IP, 21, 0),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ELSEWHERE),
    "multipath": lambda: connect(HERE, proto=262),
    "fast open": lambda: socket.socket().sendto(b"x", MSG_FASTOPEN, ELSEWHERE),
    "fast open by message": lambda: socket.socket().sendmsg([b"x"], [], MSG_FASTOPEN, ELSEWHERE),
    "io_uring": lambda: call(425, 1, ctypes.create_string_buffer(120)),
}
worked = []
for name, way in ways.items():
    try:
        way()
        worked.append(name)
    except OSError:
        pass
print(json.dumps(worked))
"""
CONFINED = """
import socket, subprocess, sys
from agent_pod.desktop.isolation.confinement import confine
print(confine(use_landlock=True), flush=True)
proxy = socket.create_server(("127.0.0.1", 19283))
subprocess.run([sys.executable, "-c", sys.argv[1]])
"""
FREE = """
import socket, sys
proxy = socket.create_server(("127.0.0.1", 19283))
exec(sys.argv[1])
"""
# Runs a command beside a server, and prints whether that was reached, and what left the pod.
WATCHED = """
import json, select, socket, subprocess, sys
server = socket.create_server(("", 8000))
wire = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
wire.bind(("far", 0x0800))
subprocess.run(sys.argv[1:], check=True, close_fds=False)
ports = set()
while select.select([wire], [], [], 0)[0]:
    ports.add(int.from_bytes(wire.recv(2000)[22:24]))
print(json.dumps([bool(select.select([server], [], [], 0)[0]), sorted(ports)]))
"""


@pytest.fixture
def in_pod(tmp_path):
    """Runs a script, in which bubblewrap's `--seccomp 9` takes these features away."""

    def run(script, lacks):
        code = [load(0), *(each for feature in lacks for each in WITHOUT[feature]), *give(ALLOW)]
        (tmp_path / "filter").write_bytes(b"".join(struct.pack("HBBI", *each) for each in code))
        whole = f"{NETWORK}exec 9<{tmp_path}/filter\n{script}"
        command = ["unshare", "--map-root-user", "--net", "sh", "-ec", whole]
        return subprocess.run(command, capture_output=True, text=True, timeout=200)

    return run


def python(script, *arguments):
    """It keeps every capability, which a pod's process does not have."""
    lacking = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--seccomp", "9"]
    command = [sys.executable, "-c", WATCHED, *lacking, sys.executable, "-c", script, *arguments]
    return shlex.join(command)


def desktop_and_check(folder, server=("-m", "agent_pod.desktop"), mounts=()):
    """The two containers of the chart's test."""
    sandbox = bubblewrap._command(folder, None, 0)
    sandbox = sandbox[: sandbox.index("-P") + 1]
    sandbox[-3:-3] = ["--share-net", "--seccomp", "9"]
    sandbox[-3:-3] = map(str, mounts)
    desktop = shlex.join([*sandbox, *server, "--socket-dir", "/run/deskfleet"])
    check = shlex.join([sys.executable, "-m", "agent_pod.agent.desktop_check", str(folder)])
    return f"{desktop} 2>&1 &\n{check} || status=$?\nwait $! || echo exit $?\nexit ${{status:-0}}"


def test_without_confinement_the_attempts_get_through(in_pod):
    worked, seen = map(json.loads, in_pod(python(FREE, TRY_EACH_WAY), []).stdout.splitlines())
    assert {"loopback", "the pod's address", "udp"} <= set(worked)
    assert seen == [True, [8000, 19283]]


@pytest.mark.parametrize("way", LACKS)
def test_children_can_connect_to_the_proxy_and_in_no_other_way(in_pod, way):
    done = in_pod(python(CONFINED, TRY_EACH_WAY), LACKS[way])
    assert (done.returncode, done.stderr) == (0, "")
    chosen, worked, seen = done.stdout.splitlines()
    assert (chosen, json.loads(worked)) == (way, ["proxy", "unix"])
    # Landlock cannot tell hosts apart, so the chart's NetworkPolicy closes this port.
    assert json.loads(seen) == [False, [19283] if way == "Landlock" else []]


def test_a_supplied_socket_is_as_it_was_asked_for_and_the_supply_outlasts_its_callers(in_pod):
    script = """
import ctypes, errno, os, resource, signal, socket, time
libc = ctypes.CDLL(None, use_errno=True)
for _ in range(20):
    if (child := os.fork()) == 0:
        while True:
            socket.socket().close()
    time.sleep(0.01)
    os.kill(child, signal.SIGKILL)
    os.wait()
for flags in (0, socket.SOCK_NONBLOCK, socket.SOCK_CLOEXEC):
    made = libc.socket(socket.AF_INET, socket.SOCK_STREAM | flags, 0)
    print(os.get_blocking(made), os.get_inheritable(made))
resource.setrlimit(resource.RLIMIT_NOFILE, (made + 1, made + 1))
print(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0), errno.errorcode[ctypes.get_errno()])
"""
    done = in_pod(python(CONFINED, script), LACKS["loopback sockets"])
    assert done.stdout.splitlines()[1:5] == ["True True", "False True", "True False", "-1 EMFILE"]


def test_a_program_that_sends_to_a_proxy_that_has_hung_up_is_told(in_pod, tmp_path):
    script = """
import asyncio, functools, socket, sys, time
from agent_pod.desktop.isolation.confinement import confine
from agent_pod.desktop.isolation.proxy_forwarder import PROXY_ADDRESS, forward
def upload():
    with socket.create_connection(PROXY_ADDRESS, 20) as sender:
        for _ in range(100):
            sender.sendall(b"x")
            time.sleep(0.05)
async def main(listener):
    await asyncio.start_unix_server(lambda _, writer: writer.close(), sys.argv[1])
    await asyncio.start_server(functools.partial(forward, sys.argv[1]), sock=listener)
    try:
        await asyncio.to_thread(upload)
    except ConnectionError:
        print("told")
confine(use_landlock=True)
asyncio.run(main(socket.create_server(PROXY_ADDRESS)))
"""
    done = in_pod(python(script, str(tmp_path / "proxy")), LACKS["loopback sockets"])
    assert done.stdout.startswith("told")


@pytest.mark.parametrize("way", LACKS)
def test_the_browser_and_the_shell_work_and_the_charts_check_passes(in_pod, tmp_path, way):
    done = in_pod(desktop_and_check(tmp_path), LACKS[way])
    assert (done.returncode, done.stderr) == (0, "")
    assert f"kept to its proxy by {way}." in done.stdout


@pytest.mark.parametrize(
    ("lacks", "causes"),
    [
        (
            ["landlock", "namespaces", "notifications"],
            ["older than Linux 6.7", "may not make a user namespace", "seccomp notifications"],
        ),
        (["honesty"], ["with Landlock, the kernel still allows a UDP socket"]),
    ],
)
def test_a_desktop_that_cannot_be_confined_does_not_start_and_its_agent_says_why(
    in_pod, tmp_path, lacks, causes
):
    done = in_pod(desktop_and_check(tmp_path), lacks)
    [said] = done.stderr.splitlines()
    assert done.returncode == 1
    assert all(words in said for words in [*causes, "Use nodes with Linux 5.9"]), said
    assert done.stdout.splitlines() == [said, "exit 2"]


def test_the_charts_check_fails_a_desktop_into_which_a_webhook_put_a_token(in_pod, tmp_path):
    volume = tmp_path / "volume"
    (volume / "..2027_01_01").mkdir(parents=True)
    (volume / "..data").symlink_to("..2027_01_01")
    (volume / "..data/token").write_text("eyJhbGciOiJub25lIn0.eyJzdWIiOiJtYWRlLXVwIn0.")
    (volume / "..data/ca.crt").write_text("-----BEGIN CERTIFICATE-----")
    done = in_pod(desktop_and_check(tmp_path, mounts=("--ro-bind", volume, "/tmp/injected")), [])
    assert done.returncode == 1
    assert "can read an identity's token: /tmp/injected/..data/token. An" in done.stderr


def test_the_charts_check_fails_a_desktop_that_is_not_confined(in_pod, tmp_path):
    unconfined = """
import socket
from agent_pod.desktop import __main__, parent
parent.confine = lambda **_: ("nothing", socket.socket())
__main__.main()
"""
    done = in_pod(desktop_and_check(tmp_path, ("-c", unconfined)), [])
    assert done.returncode == 1
    assert "The desktop can go round its proxy" in done.stderr
