"""How often random Unicode arrives exactly in a Chromium textarea, beside xdotool.

Method. Each run types 40 seeded characters from a dozen blocks of Unicode, combining marks and
emoji among them, and reads the field's value from the page. For the busy case, one process for
each core spins meanwhile. xdotool is slow, so it gets only the first tenth of the seeds.
"""

import argparse
import asyncio
import os
import random
import subprocess
import sys
from contextlib import ExitStack

from benchmarks import plain_desktop
from tests.support.desktop import open_workbench
from tests.support.random_text import random_text

LENGTH = 40


async def exact_runs(bench, type_text, runs):
    exact = 0
    for seed in range(runs):
        text = random_text(random.Random(seed), LENGTH)
        await bench.ask("field.value = ''")
        await type_text(text)
        exact += await bench.ask("field.value") == text
    return f"{exact} of {runs}"


def keep_cores_busy(stack):
    for _ in os.sched_getaffinity(0):
        # A session of its own, or the scheduler would share one core's time among them all.
        spinner = subprocess.Popen([sys.executable, "-c", "while 1: 0"], start_new_session=True)
        stack.enter_context(spinner)
        stack.callback(spinner.kill)


async def main(runs):
    print("| Exact runs | deskfleet | xdotool |\n|---|---:|---:|")
    for busy in (False, True):
        # A new desktop each time: xdotool changes the keymap behind deskfleet's back.
        async with open_workbench() as bench:
            await bench.show("<textarea id=field autofocus cols=120 rows=20></textarea>")
            with ExitStack() as stack:
                if busy:
                    keep_cores_busy(stack)
                ours = await exact_runs(bench, lambda text: bench.do("type", text=text), runs)
                plain = await exact_runs(
                    bench, lambda text: plain_desktop.type_and_look(bench.desktop, text), runs // 10
                )
        print(f"| {'Every core busy' if busy else 'No added load'} | {ours} | {plain} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    asyncio.run(main(parser.parse_args().runs))
