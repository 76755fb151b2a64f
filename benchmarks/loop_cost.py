"""What one task costs with deskfleet's loop, and with a plain loop that caches or does not.

Method. The stand-in plays the same work to each loop, through the real SDK, and bills it with its
own cache and prices: claude-sonnet-5-5, 1280x800, a cold cache, and at each step one click, 250
output tokens and a new screen. No loop knows when the task will end, and a final answer costs the
same as a click. So the bill up to the nth step of one long run is the bill of a task of n steps,
and every length is covered. Replies spent on notes are billed, and do not count as work.

The length of the notes is an assumption, so there are four cases, one of them a model that never
writes any. These are the stand-in's figures, not Claude's.
"""

import argparse
import asyncio
import itertools

from benchmarks.plain_loop import INSTRUCTION, plain_loop
from deskfleet import limits
from deskfleet.standin import StandIn
from tests.support.loop import RecordingDesktop, Work, run_on

SHORTEST = 10
CASES = {
    "notes of 600 tokens": 600,
    "notes of 200 tokens": 200,
    "notes of 1,000 tokens": 1000,
    "acts when asked for notes": None,
}


async def bills(steps, loop, notes_tokens=None):
    """The dollars that a task of each length from 1 to `steps` costs."""
    work, reached = Work(steps, notes_tokens), []

    def policy(conversation):
        answer = work(conversation)
        reached.append(work.given)
        return answer

    with StandIn(policy, keep_bodies=False) as model:
        await loop(model)
    assert not model.served.refusals and work.given == steps
    totals = itertools.accumulate(request.cost_usd for request in model.served.requests)
    by_length = {}
    for length, total in zip(reached, totals, strict=True):
        by_length.setdefault(length, total)
    return by_length


async def ours(model):
    await run_on(model, instruction=INSTRUCTION, max_steps=limits.STEPS)


def plain(*, caching):
    async def loop(model):
        async for _ in plain_loop(model, RecordingDesktop(), caching=caching):
            pass

    return loop


async def main(steps):
    uncached = await bills(steps, plain(caching=False))
    cached = await bills(steps, plain(caching=True))
    cases = {name: await bills(steps, ours, tokens) for name, tokens in CASES.items()}

    usual = next(iter(cases.values()))
    print("| Steps | Uncached | Cache only | deskfleet | Uncached / ours | Ours / cache only |")
    print("|---:|---:|---:|---:|---:|---:|")
    for n in sorted({n for n in (10, 25, 50, 100, 150, steps) if n <= steps}):
        print(
            f"| {n} | ${uncached[n]:.2f} | ${cached[n]:.2f} | ${usual[n]:.2f} "
            f"| {uncached[n] / usual[n]:.1f} | {usual[n] / cached[n]:.2f} |"
        )
    print(f"\n| The model | Ours / cache only at {steps} | Worst from {SHORTEST} steps up | At |")
    print("|---|---:|---:|---:|")
    for name, bill in cases.items():
        worst, at = max((bill[n] / cached[n], n) for n in range(SHORTEST, steps + 1))
        print(f"| {name} | {bill[steps] / cached[steps]:.2f} | {worst:.3f} | {at} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="60 steps instead of 150")
    asyncio.run(main(60 if parser.parse_args().small else 150))
