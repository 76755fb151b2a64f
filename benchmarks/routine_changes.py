"""Whether a routine enters a row wrongly or twice when its application changes.

A script chooses the model's actions, not Claude. It teaches on the unchanged application, and
finishes each row that is handed over, or gives up on it where a careful person would.

Method. Rows take the changes of `tests.support.changing_site` in turn. What was entered is counted
in that application's own records, with every field compared. The learner, the attempt, the
pipeline, both drivers and the sandboxed Chromium are the real ones. Two things are not as in a
fleet. Each worker keeps one desktop for all its rows, under a controller that is in memory. And
the routine stays in use whatever happens, which is harsher: a fleet withdraws it at its first
failed check, or after three mismatches in a row.

The baseline is the same routine with the read-back and identity rules patched out in the workers.
The last few rows meet a change that only someone who reads the page can notice. They show what a
routine cannot do, and are counted apart.

Before it hands over, a replay waits for a still page to come right. --still shortens that wait, and
so the run. Under 2 s, the form that is drawn late is handed over too.

With --keep, each row is written as it ends, and the same command carries on after a stop. It exits
with 1 if a figure is not as wanted.
"""

import argparse
import asyncio
import json
import multiprocessing
import statistics
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

from agent_pod.agent.replay import driver
from deskfleet.schema.routine import Routine
from tests.support.change_trials import TEACHING_ROWS, Tried, open_trials, rules_off
from tests.support.changing_site import CHANGES, UNSEEN_CHANGES, row_of

TITLES = {
    "on": "With every rule",
    "off": "With the read-back and identity rules switched off",
    "unseen": "With every rule, under a change that a routine cannot see",
}
_FIRST_ROW = 1000
_RESULT_FILE = {"prefix": "rows-", "suffix": ".jsonl", "delete": False}


def plan(rows, rows_off, rows_unseen, changes):
    """Each row's part, number and change. The baseline's are the same as the first of the rest."""
    sizes = {"on": rows, "off": rows_off, "unseen": rows_unseen}
    planned = []
    for part, size in sizes.items():
        kinds = list(UNSEEN_CHANGES if part == "unseen" else changes)
        # One number is left out after each round, or a change might always meet the same choices.
        numbers = (_FIRST_ROW + at + at // len(kinds) for at in range(size))
        planned += [(part, number, kinds[at % len(kinds)]) for at, number in enumerate(numbers)]
    return planned


def read_results(folder):
    """By part, entry and change. A line that a stop cut short is left out."""
    results = {}
    for file in folder.glob("rows-*.jsonl"):
        for line in file.read_text().split("\n")[:-1]:
            part, fields = json.loads(line)
            results[part, fields["entry"], fields["change"]] = Tried(**fields)
    return results


def key_of(part, number, change):
    return part, row_of(number)["entry"], change


async def teach(folder):
    async with open_trials() as trials:
        routine = await trials.teach()
    (folder / "routine.json").write_text(
        routine.model_dump_json().replace(trials.site.address, "SITE")
    )


async def do_rows(folder, rows, taken, still_s):
    driver.STILL_S = still_s
    async with open_trials() as trials:
        # Each worker's application has a port of its own.
        text = (folder / "routine.json").read_text().replace("SITE", trials.site.address)
        routine = Routine.model_validate_json(text)
        with tempfile.NamedTemporaryFile("w", 1, dir=folder, **_RESULT_FILE) as results:
            while (at := take(taken)) < len(rows):
                part, number, change = rows[at]
                with rules_off() if part == "off" else nullcontext():
                    tried = await trials.run(routine, row_of(number), change)
                print(json.dumps([part, asdict(tried)]), file=results)


def take(taken):
    with taken.get_lock():
        taken.value += 1
        return taken.value - 1


def work(*arguments):
    asyncio.run(do_rows(*arguments))


def run_workers(folder, rows, count, still_s):
    processes = multiprocessing.get_context("spawn")
    arguments = folder, rows, processes.Value("i", 0), still_s
    workers = [processes.Process(target=work, args=arguments, daemon=True) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def counts(rows):
    verdicts = Counter(each.verdict for each in rows)
    causes = Counter(each.cause for each in rows if each.cause)
    return {
        "Rows": len(rows),
        "Right": verdicts["right"],
        "Wrong": verdicts["wrong"],
        "Twice": verdicts["twice"],
        "Not entered": verdicts["not entered"],
        "Handed over": ", ".join(f"{count} {cause}" for cause, count in causes.most_common()),
    }


def show(part, rows, planned):
    """Gives whether its figures are as wanted."""
    changes = dict.fromkeys(each.change for each in rows)
    table = {change: counts([e for e in rows if e.change == change]) for change in changes}
    table["**All**"] = total = counts(rows)
    print(f"\n{TITLES[part]}\n\n| Change | {' | '.join(total)} |\n|---|{'---:|' * 5}---|")
    for change, cells in table.items():
        print(f"| {change} | {' | '.join(map(str, cells.values()))} |")

    bad, succeeded = total["Wrong"] + total["Twice"], [each for each in rows if each.succeeded]
    replayed = [each.seconds for each in rows if not each.model_calls]
    zero = 0 if part == "on" else None
    unchanged = [each for each in rows if each.change == "unchanged"]
    figures = [
        ("rows that ran", len(rows), planned),
        ("entered wrongly or twice", bad, zero),
        (
            "of those, reported as done",
            sum(e.verdict in ("wrong", "twice") for e in succeeded),
            None,
        ),
        (
            "not entered, and not named as failed",
            sum(e.verdict == "not entered" for e in succeeded),
            0,
        ),
        (
            "entered, and named as failed",
            total["Right"] - sum(e.verdict == "right" for e in succeeded),
            None,
        ),
        (
            "done, with another receipt than its own",
            sum(not e.has_own_receipt for e in succeeded),
            zero,
        ),
        ("unchanged rows that needed the model", sum(e.model_calls > 0 for e in unchanged), 0),
        ("rows with no model call", len(replayed), None),
        ("their median seconds", round(statistics.median(replayed or [0]), 1), None),
    ]
    print("\n| Figure | Measured | Wanted |\n|---|---:|---|")
    for name, value, wanted in figures:
        missed = "" if wanted in (None, value) else " (MISSED)"
        print(f"| {name} | {value} | {'' if wanted is None else wanted}{missed} |")
    if part == "off" and not bad:
        print("MISSED: with the rules off, some row must go wrong.")
        return False
    return all(wanted in (None, value) for _, value, wanted in figures)


def main(folder, planned, workers, still_s):
    print("A script chose the model's actions, not Claude. Each worker kept one desktop.")
    print(f"The routine was learned from {TEACHING_ROWS} rows of the unchanged application, and")
    print("stayed in use whatever happened, which is harsher than a fleet: that withdraws it.")
    print(f"A replay waited {still_s:g} s for a still page. A pod waits {driver.STILL_S:g} s.")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "routine.json").exists():
        asyncio.run(teach(folder))
    results = read_results(folder)
    if left := [each for each in planned if key_of(*each) not in results]:
        run_workers(folder, left, min(workers, len(left)), still_s)
    results, is_met = read_results(folder), True
    for part in TITLES:
        if keys := [key_of(*each) for each in planned if each[0] == part]:
            is_met &= show(part, [results[key] for key in keys if key in results], len(keys))
    return 0 if is_met else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--rows-off", type=int, default=2 * len(CHANGES), help="for the baseline")
    parser.add_argument("--rows-unseen", type=int, default=2 * len(UNSEEN_CHANGES))
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--still", type=float, default=driver.STILL_S, help="seconds, see above")
    parser.add_argument("--only", nargs="+", choices=list(CHANGES), default=list(CHANGES))
    parser.add_argument("--keep", type=Path, help="a folder for the routine and each row's record")
    given = parser.parse_args()
    every = plan(given.rows, given.rows_off, given.rows_unseen, given.only)
    with tempfile.TemporaryDirectory(prefix="deskfleet-") as temporary:
        sys.exit(main(given.keep or Path(temporary), every, given.workers, given.still))
