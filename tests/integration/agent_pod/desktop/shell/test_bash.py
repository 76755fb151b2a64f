"""The shells, in a real sandbox: a command that signals has a PID namespace of its own."""

import asyncio
import re
import signal
import uuid
from pathlib import Path

import pytest
import pytest_asyncio

from agent_pod.agent.desktop_client.bubblewrap import HOME
from agent_pod.desktop.shell.bash import PATH, Shell
from agent_pod.desktop_protocol.interface import ActionError
from tests.support.desktop import eventually, open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")

LONG = 60


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandboxed():
    async with open_workbench() as bench:
        inside = await bench.shell("readlink /proc/self/ns/pid")
        assert inside.startswith("pid:") and inside != str(Path("/proc/self/ns/pid").readlink())
        yield bench.desktop


@pytest_asyncio.fixture(loop_scope="module")
async def desktop(sandboxed):
    await sandboxed.restart_bash()
    return sandboxed


async def said(desktop, command):
    output = await desktop.bash(command, LONG)
    assert output.status == 0, output
    return output.text


class Job:
    """A command that holds a lock for as long as it lives."""

    def __init__(self, desktop, then="sleep 600"):
        self._desktop, self._lock = desktop, f"/tmp/{uuid.uuid4().hex}"
        self.command = f"flock {self._lock} sh -c 'touch {self._lock}.up; {then}'"
        self.until_up = f"until [ -e {self._lock}.up ]; do sleep .02; done"

    async def has_ended(self):
        probe = await self._desktop.run(
            f"ls {self._lock}.up && flock -nE 75 {self._lock} true", {}, LONG
        )
        assert probe.status in (0, 75), probe
        return probe.status == 0


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("cat <<EOF\n  two\nEOF", "  two\n"),
        ("echo here # note", "here\n"),
        ("sleep 1 &", ""),
        ("cat", ""),
        ("read -r line; echo $?", "1\n"),
        ("echo out; echo err >&2; echo dev >/dev/stderr; printf end", "out\nerr\ndev\nend"),
        ("echo 'é 東京 !! %s' \"it's\"", "é 東京 !! %s it's\n"),
        (r"printf 'a\0b\377'", "a\ufffdb\ufffd"),
        ("yes | head -1", "y\n"),
        ("echo $DISPLAY", ":0\n"),
    ],
)
async def test_a_command_runs_as_written(desktop, command, text):
    assert await said(desktop, command) == text


@pytest.mark.parametrize(
    "command",
    ['echo "open', "echo $(", 'echo "$(a "b)"', "eval 'a $('", "if true; then", "echo `", ")"],
)
async def test_an_open_construct_is_an_error_at_once(desktop, command):
    output = await desktop.bash(command, LONG)
    assert output.status and ("unexpected" in output.text)
    for _ in range(3):
        assert await said(desktop, 'echo "$(echo fine)"') == "fine\n"


async def test_folder_variables_functions_and_jobs_last(desktop):
    await said(desktop, "mkdir sub; cd sub; export A=1; B=2; f() { echo 3; }; sleep 600 &")
    assert await said(desktop, "pwd; echo $A $B; f; jobs -r | wc -l") == f"{HOME}/sub\n1 2\n3\n1\n"


async def test_the_exit_status_is_the_commands(desktop):
    assert (await desktop.bash("(exit 7)", LONG)).status == 7


@pytest.mark.parametrize(
    "command",
    [
        "exit 3",
        "set -e; false",
        "set -u; echo $NOTHING",
        "exec true",
        "exec >/dev/null 2>&1 <&-",
        "kill -9 $$",
        "kill -9 $PPID",
        "kill -9 0",
        "kill -STOP $$",
        "kill -STOP 0",
        "kill -9 -1",
        "pkill -9 python",
        "set -n",
        "set -eo posix",
        "set -xvC",
        "trap 'echo noise' DEBUG; trap - DEBUG",
        "printf() { :; }; eval() { :; }; export() { :; }",
        "while :; do sleep .1; done",
        "unset PWD; IFS=x",
    ],
)
async def test_no_command_wedges_the_shell(desktop, command):
    await said(desktop, "mkdir -p 'a b'; cd 'a b'; export KEPT='x\"y'")
    await desktop.bash(command, 1)
    assert f'{HOME}/a b\nx"y\n' in await said(desktop, "sh -c 'pwd; echo \"$KEPT\"'")


async def test_a_background_job_prints_into_no_later_command_and_survives(desktop):
    job = "until [ -e go ]; do sleep .02; done; head -c 300000 /dev/zero && touch printed"
    await said(desktop, f"({job}) &")
    assert await said(desktop, "touch go; until [ -e printed ]; do sleep .02; done") == ""


async def test_the_time_limit_kills_the_whole_command_and_nothing_older(desktop):
    older, daemon = Job(desktop), Job(desktop)
    stubborn = Job(desktop, 'trap "" TERM HUP; sleep 600')
    await said(desktop, f"{older.command} & export OLDER=$!; {older.until_up}")
    output = await desktop.bash(
        f"echo begun; (setsid {daemon.command} &); {stubborn.command}; touch went-on", 2
    )
    assert (output.text, output.status) == ("begun\n", None)
    assert await stubborn.has_ended() and await daemon.has_ended()
    assert not await older.has_ended()
    await said(desktop, "kill -0 $OLDER && [ ! -e went-on ]")


async def test_cancelling_kills_the_command(desktop):
    job = Job(desktop)
    running = asyncio.create_task(desktop.bash(job.command, 600))
    await desktop.run(job.until_up, {}, LONG)
    running.cancel()
    await eventually(job.has_ended)
    assert await said(desktop, "echo fine") == "fine\n"


async def test_huge_output_is_cut_without_being_held(desktop):
    servers_peak_kb = "grep VmHWM /proc/1/status | tr -dc 0-9"
    before = int(await said(desktop, servers_peak_kb))
    output = await desktop.bash("echo first; head -c 500000000 /dev/zero; echo last; (exit 4)", 200)
    assert int(await said(desktop, servers_peak_kb)) - before < 50_000
    assert output.status == 4 and len(output.text) < 17_000
    assert output.text.startswith("first\n") and output.text.endswith("last\n")
    assert "499,984,011 bytes" in output.text


async def test_restart_ends_the_models_daemons_and_not_the_owners(desktop):
    owners, daemon = Job(desktop), Job(desktop)
    await desktop.run(f"{owners.command} & {owners.until_up}", {}, LONG)
    await said(desktop, f"export GONE=1; (env -i setsid {daemon.command} &); {daemon.until_up}")
    await desktop.bash("kill -9 0", LONG)
    assert not await daemon.has_ended()
    await desktop.restart_bash()
    assert await daemon.has_ended() and not await owners.has_ended()
    assert await said(desktop, "echo ${GONE-unset}") == "unset\n"


async def test_the_model_cannot_signal_or_read_a_process_that_it_did_not_start(desktop):
    started = await desktop.run("sleep 600 & echo $!", {"TOKEN": "made-up"}, LONG)
    pid = int(started.text)
    output = await desktop.bash(f"kill -0 {pid}; cat /proc/{pid}/environ", LONG)
    assert "not permitted" in output.text and "Permission denied" in output.text


async def test_a_command_ignores_no_signal_even_if_the_fleet_runs_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        async with open_workbench() as bench:
            status = await said(bench.desktop, "grep SigIgn /proc/self/status")
    finally:
        signal.signal(signal.SIGHUP, before)
    # The C library keeps the signals above 31 for itself.
    assert int(status.split()[1], 16) % 2**31 == 0


async def test_the_owners_shell_owes_nothing_to_the_models(desktop):
    await said(
        desktop,
        "for f in .bashrc .profile .bash_profile; do echo 'exit 0' >$f; done; mkdir -p bin;"
        "ln -s /bin/true bin/false; export PATH=~/bin:$PATH BASH_ENV=~/.bashrc; cd bin",
    )
    output = await desktop.run('pwd; echo "$PATH $ROW"; cat; env false', {"ROW": "$(id)"}, LONG)
    # The first folder is new for each command, and holds deskfleet-page.
    text = re.sub(r"/tmp/\.command-\w+/", "NEW/", output.text)
    assert (text, output.status) == (f"{HOME}\nNEW/bin:{PATH} $(id)\n", 1)


async def test_the_owners_command_is_in_no_command_line(desktop):
    output = await desktop.run("cat /proc/$$/cmdline # the answer is 42", {}, LONG)
    assert "bash" in output.text and "answer" not in output.text


async def test_the_owners_command_has_a_time_limit(desktop):
    job = Job(desktop)
    output = await desktop.run(f"echo begun; setsid {job.command} & sleep 600", {}, 3)
    assert (output.text, output.status) == ("begun\n", None)
    assert await job.has_ended()


async def test_a_nul_or_a_missing_home_is_a_tool_error(tmp_path):
    homeless = Shell(tmp_path / "gone", {})
    with pytest.raises(ActionError, match="NUL"):
        await homeless.bash("echo \0", LONG)
    with pytest.raises(ActionError, match="could not be started"):
        await homeless.run("true", {}, LONG)
