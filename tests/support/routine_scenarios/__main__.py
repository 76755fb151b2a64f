"""Serves one application, with its sheet and job in a folder, until it is interrupted."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from tests.support.routine_scenarios.measures import WORKPLACES
from tests.support.routine_scenarios.workplace import TRIAL, write_files
from tests.support.third_party import PASSWORD, USER

TOOLS = {"browser": ["browser"], "default": None}


def serve(name, folder, size, tools):
    folder.mkdir(parents=True, exist_ok=True)
    with WORKPLACES[name]() as place:
        place.tools = TOOLS.get(tools, place.tools)
        write_files(folder, place.rows(size), job := place.job())
        print(f"Process {os.getpid()} serves {job['start_url']} to {USER}, with {PASSWORD}.")
        print(f"It keeps {folder / 'entered.txt'} up to date from its database. Try:\n")
        print(f"cd {folder} && DESKFLEET_SECRET_PASSWORD={PASSWORD} deskfleet run rows.csv", end="")
        print(f" --defaults job.json --data-dir data --concurrency 1 --limit {TRIAL}", flush=True)
        while True:
            (folder / "entered.txt").write_text("".join(f"{each}\n" for each in place.entered()))
            time.sleep(2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=["serve"])
    parser.add_argument("application", choices=WORKPLACES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=TRIAL + 100)
    parser.add_argument("--tools", choices=TOOLS, help="by default, those of its scripted policy")
    given = parser.parse_args()
    for ending in signal.SIGINT, signal.SIGTERM:
        signal.signal(ending, lambda *_: sys.exit())
    serve(given.application, given.folder.resolve(), given.rows, given.tools)
