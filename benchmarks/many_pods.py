"""How many steps a fleet on PostgreSQL takes and how long they wait, beside the first release.

Method. A real controller runs on PostgreSQL with its default, durable settings. 1,000 simulated
pods live in one process and speak the protocol through the pod's own client, lease and buffer. A
step is a permit, the flush of the planned action, a new 60 kB screenshot and the finished step;
leases are renewed meanwhile. A task has 30 steps, and its pod then claims the next, as real pods
do. The batch has a budget and the calls carry rate-limit headers, so both are checked at every
permit, but neither binds. After the first row the step gets shorter, past what the fleet can keep
up with.

The baseline is the first release with its own `Fleet`, whose step is the same, and whose pods serve
one task each. `pod_load` measures both. CPU is each whole process's, divided by the steps done. The
pods and PostgreSQL share the machine with the controller. A virtual machine's host can take its
cores away ("stolen"), so the sides take turns and their medians count. A short run, of a minute:

    --pods 200 --step-s 2 0.2 --seconds 5 --controllers 1 --rounds 1
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import aiohttp

from agent_pod.agent.attempt.lease import Lease
from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.controller_client import ControllerClient, TokenRevokedError
from agent_pod.agent.secrets import Secrets
from agent_pod.event_loop import real_time
from benchmarks.first_release import COMMIT, first_release, running_from
from deskfleet.schema.pod_protocol import (
    DEFAULT_POD_TASKS,
    Call,
    ClaimAnswer,
    ClaimRequest,
    Ending,
    Heartbeat,
    Offer,
)
from deskfleet.schema.record import ActionRecord, Step
from deskfleet.schema.result import Tokens
from tests.support.controller_process import Controller

REPOSITORY = Path(__file__).parent.parent
STEPS = 30
SCREEN = os.urandom(60_000)
TOKENS = Tokens(input=4, output=250, cache_read=20_000, cache_write=1_700)
HEADERS = {
    f"anthropic-ratelimit-{kind}-{part}": str(limit)
    for kind, limit in (("requests", 10**6), ("input-tokens", 10**10), ("output-tokens", 10**9))
    for part in ("limit", "remaining")
}


class NoDesktop:
    def pause(self):
        pass

    resume = pause


@dataclass
class Fleet:
    controller: Controller
    session: aiohttp.ClientSession
    step_s: float
    running: int = 0
    lost: int = 0
    permit_waits: list = field(default_factory=list)

    async def keep_one_pod(self):
        # First tasks differ in length, so that pods do not all end together.
        steps = random.randint(5, STEPS + 5)
        while True:
            pod, after = await self._enrol(), None
            for left in reversed(range(DEFAULT_POD_TASKS)):
                asked_at, claim = await self._claim(pod, after)
                if claim is None:
                    break
                controller_client = pod.for_attempt(claim)
                lease = Lease(controller_client, claim.lease_s, asked_at, NoDesktop())
                await self._run_task(controller_client, lease, steps, stays=left > 0)
                steps, after = STEPS, claim.attempt

    async def _enrol(self):
        url, operator = self.controller.url, {"Authorization": f"Bearer {self.controller.token}"}
        async with self.session.post(f"{url}/v1/pods", headers=operator) as enrolled:
            return ControllerClient(self.session, f"{url}/pod", (await enrolled.json())["token"])

    async def _claim(self, pod, after):
        """When it asked, and the claim, which is None if the pod is retired."""
        while True:
            offer = Offer.model_validate_json(
                await pod.post("/wait", Heartbeat(ready=True, after=after))
            )
            if offer.retire:
                return None, None
            if offer.task_ref:
                asked_at, request = real_time(), ClaimRequest(**dict(offer.task_ref), after=after)
                if claim := ClaimAnswer.model_validate_json(
                    await pod.post("/claim", request)
                ).claim:
                    return asked_at, claim

    async def _run_task(self, controller_client, lease, steps, *, stays):
        attempt = RunningAttempt(controller_client, lease, None, Secrets({}))
        self.running += 1
        try:
            async with asyncio.TaskGroup() as group:
                background = (lease.keep(), attempt.files.keep_sending())
                beside = [group.create_task(job) for job in background]
                await asyncio.sleep(random.uniform(0, self.step_s))
                for index in range(1, steps + 1):
                    await self._step(attempt, index)
                await attempt.files.down_to(0)
                for task in beside:
                    task.cancel()
            await attempt.finish(Ending(answer="Done.", pod_stays=stays))
        except* TokenRevokedError:
            self.lost += 1
        self.running -= 1

    async def _step(self, attempt, index):
        began, length_s = time.monotonic(), self.step_s * random.uniform(0.8, 1.2)
        permit = await attempt.permit(22_000, 1_700, 8_000, after_failure=False)
        self.permit_waits.append(time.monotonic() - began)
        await asyncio.sleep(length_s / 2)
        attempt.note_call(Call(permit=permit.index, tokens=TOKENS, headers=HEADERS))
        click = ActionRecord(tool="computer", name="left_click", input={"coordinate": [640, 400]})
        step = Step(index=index, text="The form is open. " * 10, actions=[click], tokens=TOKENS)
        attempt.note_step(step)
        await attempt.flush(acting=True)
        await asyncio.sleep(began + length_s - time.monotonic())
        click.state, step.complete = "done", True
        step.screenshot = attempt.note_screenshot(random.randbytes(16) + SCREEN)
        step.seconds = {"permit": 0.1, "model": 4, "action": 0.05, "settle": 0.2, "overhead": 0.03}
        attempt.note_step(step)


def measure(name, folder, options, controllers=1):
    """Prints a row for each length of step, and gives their figures."""
    command = [sys.executable, "-P", REPOSITORY / "benchmarks/pod_load.py"]
    command.append(json.dumps(vars(options) | {"controllers": controllers}))
    rows = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, **running_from(folder)) as side:
        for row in map(json.loads, side.stdout):
            rows.append(row)
            print_row(name, row, options.pods)
    if side.returncode:
        sys.exit(f"The run of {name} failed.")
    return rows


def print_row(name, row, pods):
    print(
        f"| {name} | {row['step_s']:g} s"
        f" | {row['steps_a_second']:.0f} of {pods / row['step_s']:.0f}"
        f" | {listed(row['permit_ms'], 0)} ms | {listed(row['flush_ms'], 0)} ms"
        f" | {listed(row['cpu_ms'], 2)} ms | {row['cores']:.2f} | {row['stolen']:.0%}"
        f" | {row['locked']:.0%}"
        f" | {row['memory_mb']:.0f} MB | {row['lost']} |",
        flush=True,
    )


def median_of(rows):
    """Of each figure by itself. Every lost lease counts."""

    def middle(values):
        is_list = isinstance(values[0], list)
        return [*map(median, zip(*values, strict=True))] if is_list else median(values)

    figures = {key: middle([row[key] for row in rows]) for key in rows[0]}
    return figures | {"lost": sum(row["lost"] for row in rows)}


def listed(numbers, digits):
    return ", ".join(f"{number:,.{digits}f}" for number in numbers)


def fastest(rows):
    """A rate at which leases are lost is not sustained."""
    kept = [row for row in rows if not row["lost"]]
    return max(kept or rows[:1], key=lambda row: row["steps_a_second"])


def compare(name, rows, release):
    def ratios(key, row, baseline):
        return listed((new / old for new, old in zip(row[key], baseline[key], strict=True)), 2)

    most, most_before = fastest(rows), fastest(release)
    rate, rate_before = most["steps_a_second"], most_before["steps_a_second"]
    print(
        f"\n{name} ÷ {COMMIT}\n"
        f"  Most steps a second: {rate / rate_before:.2f} ({rate:.0f} and {rate_before:.0f})\n"
        f"  CPU a step there, of controller, PostgreSQL, pods: "
        f"{ratios('cpu_ms', most, most_before)}\n"
        f"  With a step every {rows[0]['step_s']:g} s, median and 99th percentile:"
        f" permit {ratios('permit_ms', rows[0], release[0])};"
        f" flush {ratios('flush_ms', rows[0], release[0])}"
    )


def main(options):
    print(
        "| Code | A step every | Steps a second | Permit, p50 and p99 | Flush, p50 and p99"
        " | CPU a step: controller, PostgreSQL, pods | Cores | Stolen | Lock held | Memory"
        " | Leases lost |"
    )
    print("|---" + "|---:" * 10 + "|", flush=True)
    runs = defaultdict(list)
    with first_release() as folder:
        for _ in range(options.rounds):
            runs[COMMIT].append(measure(COMMIT, folder, options))
            for count in options.controllers:
                name = "Today" if count == 1 else f"Today, {count} controllers"
                runs[name].append(measure(name, REPOSITORY, options, count))
    typical = {name: [*map(median_of, zip(*each, strict=True))] for name, each in runs.items()}
    print("\nMedians:")
    for name, rows in typical.items():
        for row in rows:
            print_row(name, row, options.pods)
    release = typical.pop(COMMIT)
    for name, rows in typical.items():
        compare(name, rows, release)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=1000)
    parser.add_argument("--step-s", type=float, nargs="+", default=[10, 1])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=12, help="measured for each row")
    parser.add_argument(
        "--controllers", type=int, nargs="+", default=[1, 2], help="the release has 1"
    )
    main(parser.parse_args())
