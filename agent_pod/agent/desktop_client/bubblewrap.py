"""A desktop on this machine, inside bubblewrap.

The desktop's parent is process 1 of its own namespace. So nothing in the desktop can kill it, and
when it ends the kernel ends every other process. All that is writable is in memory.
"""

import asyncio
import contextlib
import os
import shutil
import socket
import tempfile
from pathlib import Path

from agent_pod.agent.desktop_client import (
    bubblewrap_credentials,
    bubblewrap_mounts,
    read_only_devices,
)
from agent_pod.agent.desktop_client.sandbox import Sandbox
from agent_pod.desktop_protocol.browser_interface import BrowserDesktop
from agent_pod.desktop_protocol.interface import DesktopError
from agent_pod.desktop_protocol.requirements import CONFIG, POLICY_PATH, missing_programs

HOME = "/home/user"
_SOCKETS = "/run/deskfleet"
_CA_BUNDLE = "/etc/deskfleet-ca.pem"
_SCRATCH_BYTES = str(2 * 1024**3)
_LAST_OUTPUT_BYTES = 2000
_EXIT_S = 10


async def start_sandbox(folder: Path, ca_bundle: Path | None) -> Sandbox:
    """Start a sandbox whose only way out is the proxy at `folder`/proxy.sock."""
    if problems := missing_programs(sandboxed=True):
        raise DesktopError("\n".join(problems))
    ours, theirs = socket.socketpair()
    with theirs:
        process = await asyncio.create_subprocess_exec(
            *read_only_devices.before(_command(folder, ca_bundle, theirs.fileno())),
            pass_fds=[theirs.fileno()],
            env={},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            # Ctrl-C at the user's terminal is for the fleet, which lets running tasks finish.
            start_new_session=True,
        )
    last_output = asyncio.create_task(_last_output(process))

    async def end() -> str:
        await asyncio.wait([last_output], timeout=_EXIT_S)
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        return await asyncio.shield(last_output)

    return await Sandbox.over(ours, end)


async def start_sandboxed(folder: Path, ca_bundle: Path | None) -> BrowserDesktop:
    """One desktop, in a sandbox that ends with it."""
    return await (await start_sandbox(folder, ca_bundle)).only_desktop()


async def check_sandbox() -> None:
    """Start a desktop and stop it. Raises DesktopError."""
    with tempfile.TemporaryDirectory(prefix="deskfleet-") as folder:
        await (await start_sandboxed(Path(folder), None)).close()


async def _last_output(process: asyncio.subprocess.Process) -> str:
    assert process.stderr
    tail = b""
    while chunk := await process.stderr.read(65536):
        tail = (tail + chunk)[-_LAST_OUTPUT_BYTES:]
    await process.wait()
    return tail.decode(errors="replace").strip().rpartition("\n")[2]


def _command(folder: Path, ca_bundle: Path | None, agent_fd: int) -> list[str]:
    variables = {"HOME": HOME, "LANG": "C.UTF-8", "PYTHONPATH": bubblewrap_mounts.PACKAGES_FOLDER}
    variables["DESKFLEET_WEBGL"] = os.environ.get("DESKFLEET_WEBGL", "")
    trust = []
    if ca_bundle:
        variables["DESKFLEET_CA_BUNDLE"] = _CA_BUNDLE
        trust = bubblewrap_mounts.read_only(ca_bundle.absolute(), _CA_BUNDLE)
    shown = [
        *bubblewrap_mounts.system_mounts(),
        *bubblewrap_mounts.python_mounts(),
        *bubblewrap_mounts.chosen_mounts(),
    ]
    bubblewrap_credentials.refuse_to_show(bubblewrap_mounts.sources(shown), os.environ)
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--new-session"),
        *("--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"),
        # Podman's seccomp filter forbids renaming, so its container is given this name to inherit.
        *(() if socket.gethostname() == "desktop" else ("--hostname", "desktop")),
        *("--proc", "/proc", "--dev", "/dev"),
        # bubblewrap leaves the kernel's settings to their owner, who may be this user.
        *bubblewrap_mounts.read_only(Path("/proc/sys")),
        *(
            word
            for path in ("/tmp", "/dev/shm", HOME)
            for word in ("--size", _SCRATCH_BYTES, "--tmpfs", path)
        ),
        *shown,
        *(
            word
            for name in ("passwd", "group", "hosts")
            for word in bubblewrap_mounts.read_only(CONFIG / name, f"/etc/{name}")
        ),
        *bubblewrap_mounts.read_only(CONFIG / "chromium-policy.json", str(POLICY_PATH)),
        *bubblewrap_mounts.read_only(folder.absolute(), _SOCKETS),
        *trust,
        *("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", HOME),
        *(word for pair in variables.items() for word in ("--setenv", *pair)),
        # -P: a file that the model leaves in its home must never be imported by the server.
        *(os.fspath(bubblewrap_mounts.interpreter()), "-S", "-P", "-m", "agent_pod.desktop"),
        *("--socket-dir", _SOCKETS, "--agent-fd", str(agent_fd)),
    ]
