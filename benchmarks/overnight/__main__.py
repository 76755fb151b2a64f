import argparse
import fcntl
import math
import os
import signal
import sys
import time
from pathlib import Path

from benchmarks import overnight
from benchmarks.overnight.report import report
from benchmarks.overnight.run import Run, StalledError
from benchmarks.overnight.site import Site
from benchmarks.overnight.state import open_state

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _stop_request(minutes):
    """Gives a function that says whether the run is to stop."""
    deadline = time.monotonic() + minutes * 60

    def stop_soon(*_):
        nonlocal deadline
        deadline = 0
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        os.write(2, b"Stopping once no row is running or in doubt. Again, and it stops at once.\n")

    for number in _SIGNALS:
        signal.signal(number, stop_soon)
    return lambda: time.monotonic() > deadline


def _lock(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"Waiting for the run that is using {folder}.", flush=True)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def main(folder, rows, minutes, pods, seed):
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    lock = _lock(folder)
    is_to_stop = _stop_request(minutes)
    state = open_state(folder, rows, seed)
    with Site(folder, state, pods) as site:
        site.start(lock)
        state.empty_database_bytes = state.empty_database_bytes or site.database_bytes()
        run, has_stalled = Run(site, state), False
        try:
            run.work(is_to_stop)
        except StalledError:
            has_stalled = True
        is_kept = report(site, state, run, has_stalled=has_stalled)
        site.controller.stop()
    return 0 if is_kept else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=overnight.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--folder", type=Path, required=True, help="new, or that of a stopped run")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--minutes", type=float, default=math.inf, help="then it stops")
    parser.add_argument("--pods", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    sys.exit(main(**vars(parser.parse_args())))
