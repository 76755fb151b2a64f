"""No task sees what another left. Everything here runs in a sandbox that the test makes."""

import asyncio
import struct
import subprocess
from contextlib import asynccontextmanager

import pytest

from agent_pod.agent.desktop_client import bubblewrap
from agent_pod.agent.desktop_client.sandbox import await_container
from agent_pod.desktop.isolation.bpf import give, load
from agent_pod.desktop_protocol.interface import DesktopError
from tests.integration.agent_pod.desktop.isolation.test_confinement import ALLOW, LACKS, WITHOUT
from tests.support.hostile_task import (
    PLANT,
    REFUSED,
    SEARCH,
    SPOILERS,
    WIPED,
    WIPED_WHERE_POSSIBLE,
    found,
)

WIPE_AFTER = """
import subprocess, sys
from agent_pod.desktop.wipe.errors import WipeError
from agent_pod.desktop.wipe.wiper import Wiper
try:
    wiper = Wiper()
    subprocess.run(["sh", "-ec", sys.argv[1]], check=True, stdout=subprocess.DEVNULL)
    wiper.wipe()
    print("clean")
except WipeError as error:
    print(error)
"""


def python_in_sandbox(folder, *mounts):
    """The command of a real sandbox, up to the interpreter's options."""
    command = bubblewrap._command(folder, None, 0)
    last_mounts = command.index("/dev", command.index("/run/deskfleet")) - 1
    command[last_mounts:last_mounts] = map(str, mounts)
    return command[: command.index("-P") + 1]


def kubernetes_mounts(tmp_path):
    """Volumes on a disk, and what the runtime adds."""
    (tmp_path / "log").touch()
    (tmp_path / "home").mkdir()
    log = ("--bind", tmp_path / "log", "/dev/termination-log")
    return [*log, "--mqueue", "/dev/mqueue", "--bind", tmp_path / "home", bubblewrap.HOME]


@asynccontextmanager
async def sandbox_of(form, tmp_path, *mounts):
    (folder := tmp_path / "s").mkdir()
    container = None
    if form == "bubblewrap":
        sandbox = await bubblewrap.start_sandbox(folder, None)
    else:
        code = [load(0), *(each for lack in LACKS[form] for each in WITHOUT[lack]), *give(ALLOW)]
        (tmp_path / "filter").write_bytes(b"".join(struct.pack("HBBI", *each) for each in code))
        with (tmp_path / "filter").open() as rules:
            options = [*kubernetes_mounts(tmp_path), *mounts, "--seccomp", rules.fileno()]
            container = await asyncio.create_subprocess_exec(
                *python_in_sandbox(folder, *options),
                *("-m", "agent_pod.desktop", "--socket-dir", "/run/deskfleet"),
                pass_fds=[rules.fileno()],
                env={},
            )
        sandbox = await await_container(folder)
    try:
        yield sandbox
    finally:
        await sandbox.close()
        if container:
            assert await asyncio.wait_for(container.wait(), 60) == 0


async def shell(desktop, command):
    return (await desktop.bash(command, 120)).text.strip()


def printed(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env={})
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.mark.parametrize("form", ["bubblewrap", *LACKS])
async def test_the_next_task_finds_nothing_that_a_hostile_one_left(form, tmp_path):
    async with sandbox_of(form, tmp_path) as sandbox:
        first = await sandbox.new_desktop()
        assert await shell(first, PLANT) == "done"
        planted = found(await shell(first, SEARCH))
        assert WIPED <= planted <= WIPED | WIPED_WHERE_POSSIBLE
        assert {"a mount's mode", "a mount's time"} <= planted
        assert form == "bubblewrap" or {"the termination log", "a file in /dev/mqueue"} <= planted
        names = await shell(first, "echo $XDG_RUNTIME_DIR; chmod 0 ~ /dev/shm; kill -KILL 1")
        await first.close()
        assert (sandbox.reusable, sandbox.why_not) == (True, "")

        second = await sandbox.new_desktop()
        assert found(await shell(second, SEARCH)) == set()
        assert await shell(second, "echo $XDG_RUNTIME_DIR") != names
        await second.screenshot()
        await second.close()
        assert sandbox.reusable


def test_without_the_guards_the_search_finds_what_they_refuse(tmp_path):
    command = python_in_sandbox(tmp_path, *kubernetes_mounts(tmp_path), "--tmpfs", "/run/deskfleet")
    for guard in (
        ["--remount-ro", "/"],
        ["--remount-ro", "/dev"],
        ["--ro-bind", *["/proc/sys"] * 2],
    ):
        at = next(n for n in range(len(command)) if command[n : n + len(guard)] == guard)
        del command[at : at + len(guard)]
    unguarded = [*command[:-3], "/bin/bash", "-c", f"{PLANT}{SEARCH}exit", "agent_pod.desktop"]
    assert found(printed(unguarded)) >= REFUSED


async def test_a_task_that_stops_its_server_or_spoils_the_parent_harms_only_itself(tmp_path):
    async with sandbox_of("bubblewrap", tmp_path) as sandbox:
        first = await sandbox.new_desktop()
        # As from the terminal, which Landlock does not keep from signalling.
        await first.launch("pkill python; pkill -x desktop; exec xterm", {})
        assert await shell(first, "pgrep -cx desktop") == "1"
        stopping = asyncio.create_task(first.launch("pkill -STOP -x desktop", {}))
        await asyncio.wait([stopping], timeout=1)
        await first.close()
        with pytest.raises(DesktopError, match="was closed"):
            await stopping

        second = await sandbox.new_desktop()
        await shell(second, SPOILERS["limits"])
        await second.close()
        assert not sandbox.reusable
        with pytest.raises(DesktopError, match="limits or priorities were changed"):
            await sandbox.new_desktop()


async def test_a_container_that_can_write_to_its_socket_folder_serves_once(tmp_path):
    writable = ("--bind", tmp_path / "s", "/run/deskfleet")
    async with sandbox_of("Landlock", tmp_path, *writable) as sandbox:
        assert "/run/deskfleet can be written" in sandbox.why_not
        desktop = await sandbox.new_desktop()
        await shell(desktop, "touch ~/kept")
        await desktop.close()
        with pytest.raises(DesktopError, match="serves only one task"):
            await sandbox.new_desktop()
    assert (tmp_path / "home/kept").exists()


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_change_to_what_a_server_would_inherit_is_noticed(tmp_path, spoiler):
    said = printed([*python_in_sandbox(tmp_path), "-c", WIPE_AFTER, SPOILERS[spoiler]])
    assert said == "the first process's limits or priorities were changed"


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ("touch /tmp/a/x /tmp/a/b/x; chmod 0 /tmp/a/b /tmp/a", "clean"),
        ("mv /tmp/a /tmp/moved", "its files could not be put back as they were"),
        ("chmod 0 /dev/pts/ptmx", "its files could not be put back as they were"),
    ],
)
def test_mounts_within_a_place_stay_and_what_cannot_be_restored_is_noticed(tmp_path, task, said):
    (tmp_path / "application").touch()
    command = python_in_sandbox(tmp_path, "--ro-bind", tmp_path, "/tmp/a/b/with space")
    assert printed([*command, "-c", WIPE_AFTER, task]) == said


@pytest.mark.parametrize(
    ("port", "said"), [(8000, "a port that the task used is still closing"), (19283, "clean")]
)
def test_the_next_task_never_finds_a_port_held_by_a_closed_connection(tmp_path, port, said):
    serve = (
        f"import socket as s; at = ('127.0.0.1', {port}); server = s.create_server(at); "
        "client = s.create_connection(at); server.accept()[0].close()"
    )
    task = f'/usr/bin/python3 -c "{serve}"'
    assert printed([*python_in_sandbox(tmp_path), "-c", WIPE_AFTER, task]) == said


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("--as-pid-1", "it is not the first process of its own PID namespace"),
        ("/home/user", "/home/user was not empty at the start"),
        ("/tmp", "/tmp was not empty at the start"),
        ("/data", "/data can be written, and is not among the places that it wipes"),
    ],
)
def test_nothing_is_wiped_unless_the_sandbox_is_certainly_its_own(tmp_path, fault, said):
    (tmp_path / "notes").write_text("somebody's")
    is_mount = fault.startswith("/")
    command = python_in_sandbox(tmp_path, *(("--bind", tmp_path, fault) if is_mount else ()))
    if not is_mount:
        command.remove(fault)
    assert printed([*command, "-c", WIPE_AFTER, "true"]) == said
    assert (tmp_path / "notes").read_text() == "somebody's"
