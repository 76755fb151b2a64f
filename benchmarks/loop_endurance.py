"""Whether a step of a 500-step task costs more money, time or memory as the task goes on.

Method. The stand-in runs in a process of its own and answers at once, with one click and 250 output
tokens, or 600 tokens of notes. The desktop is a fake that gives a new 60 kB screenshot at once. So
the CPU time and the resident memory are those of the loop and the SDK alone, while the wall time
includes the stand-in's checks. Each row is the mean over a fifth of the task. The baseline, a plain
loop that only caches, runs afterwards and for two fifths of the length, because it slows so much.
Any refused request fails the run.
"""

import argparse
import asyncio
import multiprocessing
import os
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from benchmarks.plain_loop import INSTRUCTION, plain_loop
from deskfleet import limits
from deskfleet.standin import StandIn
from tests.support.loop import RecordingAttempt, RecordingDesktop, Work, run_on

SCREENSHOT_BYTES = 60_000


def serve(steps, pipe):
    work, reached = Work(steps), []

    def policy(conversation):
        answer = work(conversation)
        reached.append(work.given)
        return answer

    with StandIn(policy, keep_bodies=False) as model:
        pipe.send((model.url, model.api_key))
        pipe.recv()
    pipe.send((model.served.requests, reached))


@contextmanager
def stand_in_process(steps):
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    process = context.Process(target=serve, args=(steps, theirs), daemon=True)
    process.start()
    url, api_key = pipe.recv()
    model = SimpleNamespace(url=url, api_key=api_key, served=SimpleNamespace(requests=[]))
    yield model
    pipe.send(None)
    model.requests, model.reached = pipe.recv()
    process.join()
    if refused := [request.error for request in model.requests if request.status != 200]:
        raise SystemExit(f"{len(refused)} requests were refused. The first: {refused[0]}")


class Sampler(RecordingDesktop):
    """Reads the clocks and the memory at each action."""

    def __init__(self):
        super().__init__(lambda _: self.sample(), padding=SCREENSHOT_BYTES)
        self.samples = []

    def sample(self):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        resident = pages * os.sysconf("SC_PAGE_SIZE")
        self.samples.append((time.process_time(), time.monotonic(), resident))


class ForgetfulAttempt(RecordingAttempt):
    """Lets go of each call and step, as a pod does once its controller has stored them."""

    def note_call(self, call):
        self.calls.append(call.permit)

    def note_step(self, step):
        self.steps = {step.index: step}


def print_rows(name, model, sampler, stride):
    for start in range(0, len(sampler.samples), stride):
        samples = sampler.samples[start : start + stride]
        requests = [
            request
            for request, step in zip(model.requests, model.reached, strict=True)
            if start < step <= start + stride
        ]
        cpu_ms, wall_ms = (
            (samples[-1][n] - samples[0][n]) * 1000 / (len(samples) - 1) for n in (0, 1)
        )
        print(
            f"| {name} | {start + 1}-{start + stride} "
            f"| {sum(request.cost_usd for request in requests) / stride * 100:.2f} "
            f"| {cpu_ms:.1f} | {wall_ms:.0f} | {max(sample[2] for sample in samples) / 1e6:.0f} "
            f"| {max(request.body_bytes for request in requests) / 1e6:.1f} |"
        )


async def main(steps):
    stride = steps // 5
    print("| Loop | Steps | Cents a step | CPU ms | Wall ms | Peak MB | Largest request, MB |")
    print("|---|---|---:|---:|---:|---:|---:|")
    with stand_in_process(steps) as model:
        run = await run_on(
            model,
            attempt=ForgetfulAttempt(),
            desktop=Sampler(),
            instruction=INSTRUCTION,
            max_steps=limits.STEPS,
        )
    if run.ending.reason:
        raise SystemExit(run.ending.message)
    print_rows("deskfleet", model, run.desktop, stride)

    sampler = Sampler()
    with stand_in_process(2 * stride) as model:
        async for _ in plain_loop(model, sampler, caching=True):
            pass
    print_rows("cache only", model, sampler, stride)
    print(f"\nNo request was refused. deskfleet began {len(run.attempt.events)} new conversations.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="100 steps instead of 500")
    asyncio.run(main(100 if parser.parse_args().small else 500))
