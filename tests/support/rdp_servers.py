"""More RDP servers in front of a `remote_machine`. Each gives its port."""

import re
import subprocess

from tests.support.remote_machine import PASSWORD, wait_for_port
from tests.support.services import free_port


def another_xrdp(machine, *, own_clipboard=False, **changed):
    """`own_clipboard` is that of the sessions which xrdp starts itself."""
    port = free_port()
    settings = (machine.folder / "xrdp.ini").read_text().replace(f":{machine.rdp_port}", f":{port}")
    for name, value in changed.items():
        settings, count = re.subn(f"(?m)^{name}=.*", f"{name}={value}", settings)
        assert count == 1
    if own_clipboard:
        machine.start("xrdp-chansrv")
        settings += f"chansrvport=DISPLAY({machine.env['DISPLAY'][1:]})\n"
    (file := machine.folder / f"xrdp-{port}.ini").write_text(settings)
    machine.start("xrdp", "--nodaemon", "--config", str(file))
    wait_for_port(port)
    return port


def nla_server(machine, *accounts):
    """FreeRDP's, which demands Network Level Authentication. An account is a domain and a user."""
    hashed = subprocess.check_output(["winpr-hash", "-u", "any", "-p", PASSWORD], text=True).strip()
    lines = [f"{user}:{domain}::{hashed}:::\n" for domain, user in accounts]
    (machine.folder / "sam").write_text("".join(lines))
    port = free_port()
    options = f"/bind-address:127.0.0.1 /port:{port} /sec:nla /sam-file:sam"
    machine.start("freerdp-shadow-cli", *options.split())
    wait_for_port(port)
    return port
