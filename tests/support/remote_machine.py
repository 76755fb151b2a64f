"""A remote machine on loopback: a form on TigerVNC, with xrdp in front of it."""

import hashlib
import json
import os
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.services import free_port

PASSWORD = "made-up1"
FORM = ["/usr/bin/python3", "-u", str(Path(__file__).with_name("remote_form.py"))]
_XRDP = """\
[Globals]
ini_version=1
fork=true
port=tcp://127.0.0.1:{port}
tcp_nodelay=true
security_layer=tls
certificate={folder}/cert.pem
key_file={folder}/key.pem
autorun=screen
max_bpp=32
use_fastpath=both
bitmap_cache=true
bitmap_compression=true
allow_channels=true
[Logging]
LogFile={folder}/xrdp.log
EnableSyslog=false
[Channels]
cliprdr=true
drdynvc=true
[screen]
name=screen
lib=libvnc.so
ip=127.0.0.1
port={vnc_port}
username=na
password=ask
"""


class RemoteMachine:
    def __init__(self, folder, programs):
        self.folder = folder
        self.vnc_port, self.rdp_port = free_port(), free_port()
        self.certificate = folder / "cert.pem"
        self.env = {"PATH": "/usr/bin:/usr/sbin:/bin", "HOME": str(folder), "LANG": "C.UTF-8"}
        self._programs = programs

    @property
    def fingerprint(self):
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.certificate.read_text())).hexdigest()

    def address(self, protocol, secret="PW", port=None):
        """For a task's `remote`."""
        password = f"{{{{secret:{secret}}}}}"
        if protocol == "vnc":
            return f"vnc://:{password}@127.0.0.1:{port or self.vnc_port}"
        where = f"127.0.0.1:{port or self.rdp_port}"
        return f"rdp://robot:{password}@{where}?fingerprint={self.fingerprint}"

    def saved(self):
        file = self.folder / "saved.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def start(self, *command, speaks=False):
        """Until the machine ends. One that `speaks` is waited for, and its first line given."""
        with (self.folder / "programs.log").open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if speaks else log,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self._programs.enter_context(process)
        self._programs.callback(_end, process)
        return process.stdout.readline().strip() if speaks else None


def _end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)


def wait_for_port(port):
    for _ in range(600):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on port {port}")


@contextmanager
def remote_machine(folder, *, application=FORM, vnc_security="VncAuth,TLSVnc", rdp=True):
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as programs:
        machine = RemoteMachine(folder, programs)
        hashed = subprocess.check_output(["tigervncpasswd", "-f"], input=PASSWORD.encode())
        (folder / "passwd").write_bytes(hashed)
        certificate = (
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1"
            " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        )
        subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
        server = (
            f"Xtigervnc -displayfd 1 -interface 127.0.0.1 -UseIPv6=0 -rfbport {machine.vnc_port}"
            f" -nolisten tcp -noreset -SecurityTypes {vnc_security} -PasswordFile passwd"
            " -X509Cert cert.pem -X509Key key.pem -UseBlacklist=0 -geometry 1280x800 -depth 24"
        )
        machine.env["DISPLAY"] = ":" + machine.start(*server.split(), speaks=True)
        machine.start("openbox", "--startup", "echo ready", speaks=True)
        if application:
            machine.start(*application, speaks=application is FORM)
        if rdp:
            ports = {"port": machine.rdp_port, "vnc_port": machine.vnc_port}
            (folder / "xrdp.ini").write_text(_XRDP.format(folder=folder, **ports))
            machine.start("xrdp", "--nodaemon", "--config", str(folder / "xrdp.ini"))
            wait_for_port(machine.rdp_port)
        yield machine
