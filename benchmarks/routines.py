"""What a routine saves on three applications that we did not write, in dollars and in seconds.

Scripts choose the model's actions, not Claude. Dollars are the stand-in's estimates at the default
model's prices. The applications, sheets and jobs are those of `tests.support.routine_scenarios`.
What was entered, and each record's own number, come from the application's database.

`cost`. `deskfleet run --limit 5` does a trial on real desktops, and a second run does the next
--rows. A model's row is the median of the trial's rows that replayed nothing, which leaves out the
dearer first one. The later rows cost whatever the stand-in served in the second run. Then
--played more rows are done by the routine that is learned from the model-played lessons.

`speed`. A controller keeps one pod warm, and gets one row at a time. The same rows are done twice,
each time in a new application: with `replay: off` and a stand-in that takes --reply-s a reply, and
with a routine. With --replies, the script first takes screenshots until its row has that many. A
row's time is its `duration_s`, which includes its start page and its check. Use a quiet machine.

It exits with 1 if a figure is not as wanted.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.accounts import show
from tests.support.routine_scenarios import measures
from tests.support.routine_scenarios.workplace import TRIAL


def plan(given):
    """Each scenario's title and function, by its name."""
    return {
        "cost": (
            f"{TRIAL} rows, and then {given.rows}",
            partial(
                measures.trial_and_rest, size=given.rows, at_once=given.at_once, played=given.played
            ),
        ),
        "speed": (
            f"{given.timed_rows} rows on a warm pod, against {given.reply_s:g} s a reply",
            partial(
                measures.speed, size=given.timed_rows, reply_s=given.reply_s, replies=given.replies
            ),
        ),
    }


def main(given, folder):
    print("A script chose the model's actions, not Claude. Dollars are the stand-in's estimates.")
    is_met = True
    for name in given.only:
        title, scenario = plan(given)[name]
        for application in given.applications:
            figures = scenario(folder / f"{name}-{application}", application)
            show(f"{application.title()}: {title}", figures)
            is_met &= all(each.is_met for each in figures)
    return 0 if is_met else 1


if __name__ == "__main__":
    applications, scenarios = list(measures.WORKPLACES), ["cost", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--applications", nargs="+", choices=applications, default=applications)
    parser.add_argument("--only", nargs="+", choices=scenarios, default=scenarios)
    parser.add_argument("--rows", type=int, default=100, help="after the trial, for `cost`")
    parser.add_argument("--played", type=int, default=5, help="further rows, for `cost`")
    parser.add_argument("--at-once", type=int, default=2, help="pods, for `cost`")
    parser.add_argument("--timed-rows", type=int, default=5, help="for `speed`")
    parser.add_argument("--reply-s", type=float, default=3, help="seconds that a reply takes")
    parser.add_argument("--replies", type=int, default=0, help="the least in a model's row")
    parser.add_argument("--keep", type=Path, help="a new folder, to keep the fleets' records in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="deskfleet-") as temporary:
        sys.exit(main(given, (given.keep or Path(temporary)).resolve()))
