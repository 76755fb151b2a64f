"""Only a file that the test has made is ever changed. The machine's devices are only looked at."""

import os
import stat
from contextlib import suppress

import pytest

from agent_pod.agent.desktop_client import bubblewrap, read_only_devices
from agent_pod.desktop_protocol.interface import DesktopError

TASK = """
import contextlib, os, sys
with contextlib.suppress(OSError):
    os.chmod("/dev/own", 0o600)
with contextlib.suppress(OSError):
    os.utime("/dev/own", (0, 0))
with open("/dev/null", "w") as null:
    null.write("still works")
files = [each.path for each in os.scandir("/dev") if not (each.is_symlink() or each.is_dir())]
owned = [each for each in (0, 1, *files) if os.stat(each).st_uid == os.getuid()]
sys.exit(f"writable: {[each for each in owned if not os.statvfs(each).f_flag & os.ST_RDONLY]}")
"""


@pytest.mark.parametrize("is_listed", [True, False])
async def test_a_task_cannot_change_a_device_that_the_fleet_owns(tmp_path, monkeypatch, is_listed):
    own = tmp_path / "own"
    with suppress(PermissionError):
        os.mknod(own, stat.S_IFCHR, os.makedev(1, 3))
    own.touch()
    own.chmod(0o666)
    command = bubblewrap._command(tmp_path, None, 0)
    at = command.index("--dev") + 2
    command[at:at] = ["--dev-bind", str(own), "/dev/own"]
    command[command.index("-P") + 1 :] = ["-c", TASK]
    monkeypatch.setattr(bubblewrap, "_command", lambda *_: command)
    if is_listed:
        monkeypatch.setattr(read_only_devices, "DEVICES", (*read_only_devices.DEVICES, str(own)))

    with pytest.raises(DesktopError) as ended:
        await bubblewrap.start_sandbox(tmp_path, None)
    assert str(ended.value).endswith(f"writable: {[] if is_listed else ['/dev/own']}")
    assert (stat.S_IMODE(own.stat().st_mode), own.stat().st_mtime > 0) == (
        (0o666, True) if is_listed else (0o600, False)
    )
