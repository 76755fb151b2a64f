"""The CPU of one task's desktop in a sandbox that is wiped, beside one in a new sandbox.

Method. A real desktop starts, runs an owner's command, gives a screenshot and is closed, again and
again. Each side runs in a cgroup, which counts every process, also those that have ended. The count
is read after the first desktop and after the last, so what a pod pays only once is left out.

It needs root.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from agent_pod.agent.desktop_client.bubblewrap import start_sandbox, start_sandboxed
from benchmarks.cpu_group import CpuGroup

SIDES = {"wiped": "One sandbox, wiped after each task", "new": "A new sandbox for each task"}


async def turn_over(side):
    """One desktop for each line on standard input."""
    async with AsyncExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-")))
        if side == "wiped":
            sandbox = await start_sandbox(folder, None)
            parts.push_async_callback(sandbox.close)
        while await asyncio.to_thread(input) == "next":
            starting = sandbox.new_desktop() if side == "wiped" else start_sandboxed(folder, None)
            desktop = await starting
            assert (await desktop.run("true", {}, 60)).status == 0
            await desktop.screenshot()
            await desktop.close()
            print("closed", flush=True)


def cpu_s(side, tasks):
    command = [sys.executable, "-m", "benchmarks.desktop_turnover", "--side", side]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with CpuGroup(str) as group, subprocess.Popen(group.inside(command), **pipes) as pod:
        readings = []
        for _ in range(tasks + 1):
            print("next", file=pod.stdin, flush=True)
            assert pod.stdout.readline() == "closed\n"
            readings.append(group.cpu_s())
        pod.communicate("end\n")
    return (readings[-1] - readings[0]) / tasks


def main(tasks):
    measured = {side: cpu_s(side, tasks) for side in SIDES}
    print("| A task's desktop | CPU, s | Of the baseline's |\n|---|---:|---:|")
    for side, seconds in measured.items():
        print(f"| {SIDES[side]} | {seconds:.2f} | {seconds / measured['new']:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=8, help="that are counted, on each side")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    given = parser.parse_args()
    asyncio.run(turn_over(given.side)) if given.side else main(given.tasks)
