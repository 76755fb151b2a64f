"""Runs an application's job, and gives `Figure`s. Its own database says what was entered."""

import json
import sqlite3
import statistics
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager

from deskfleet.client import Client
from deskfleet.routines.learner import learn
from deskfleet.schema.result import Result
from deskfleet.schema.routine_api import RoutineHistory
from deskfleet.standin import StandIn, browser, screenshot
from tests.support.account_scenarios import Figure, at_least, at_most, exactly, own_environment
from tests.support.controller_process import Controller
from tests.support.invoice_clerk import ONLY_SIGN_IN
from tests.support.routine_scenarios.django_orders import DjangoOrders
from tests.support.routine_scenarios.played_lessons import played_lessons
from tests.support.routine_scenarios.roundup_tickets import RoundupTickets
from tests.support.routine_scenarios.tryton_customers import TrytonCustomers
from tests.support.routine_scenarios.workplace import TRIAL, key_of_row, write_files
from tests.support.services import wait_until
from tests.support.third_party import PASSWORD

WORKPLACES = {"django": DjangoOrders, "roundup": RoundupTickets, "tryton": TrytonCustomers}
_ROW_S = 180


class RowPolicy:
    """Finds the row that a task is about. It first looks at the screen `extra_looks` times."""

    def __init__(self, place, rows, extra_looks=0):
        self._place, self._rows, self.extra_looks = place, rows, extra_looks

    def __call__(self, seen):
        if ONLY_SIGN_IN in seen.task:
            return self._place.reply(seen, None)
        if seen.turn < self.extra_looks:
            return screenshot() if "computer" in seen.tools else browser("screenshot")
        [row] = (row for row in self._rows if key_of_row(row) in seen.task)
        return self._place.reply(seen, row)


def run_sheet(folder, model, *flags, size):
    """`deskfleet run`, whatever its exit status. Gives the batch's results."""
    command = ["run", "rows.csv", "--defaults=job.json", "--data-dir=data", "--json", *flags]
    with (folder / "run.log").open("a") as log:
        done = subprocess.run(
            [sys.executable, "-m", "deskfleet", *command],
            env=own_environment() | model.env | {"DESKFLEET_SECRET_PASSWORD": PASSWORD},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            timeout=_ROW_S * size,
        )
    assert done.returncode in (0, 1), (folder / "run.log").read_text()
    return [Result.model_validate_json(line) for line in done.stdout.splitlines()]


def judged(place, rows, results):
    records = place.entered()
    entered = Counter(tuple(record[:-1]) for record in records)
    wanted = Counter(tuple(row.values()) for row in rows)
    own = {record[0]: {place.output_name: record[-1]} for record in records}
    with_own = sum(each.key in own and each.output == own[each.key] for each in results)
    failed = [f"{r.key}: {r.reason or r.status}: {r.message}" for r in results if not r.verified]
    return [
        exactly("rows in the application", (entered & wanted).total(), len(rows)),
        exactly("rows entered twice, or wrongly", list((entered - wanted).elements()), []),
        exactly("rows verified", sum(each.verified for each in results), len(rows)),
        exactly("rows whose output is their own record's", with_own, len(rows)),
        exactly("rows that did not succeed", failed, []),
    ]


def _is_whole(result):
    return 0 < result.replayed_steps == result.steps


def _history(folder, job):
    with Controller(folder / "data") as controller:
        answer = controller.http.get(f"/v1/jobs/{job['job']}/routine").raise_for_status()
    return RoutineHistory.model_validate_json(answer.text)


def _use_played_routine(folder, name, place):
    """In place of the steps of each version."""
    routine = learn(*played_lessons(name, place.url)).routine
    with closing(sqlite3.connect(folder / "data/deskfleet.db")) as database, database:
        database.execute("UPDATE routine_bodies SET body = ?", [routine.model_dump_json()])


def trial_and_rest(folder, name, size, at_once=2, played=0):
    """One `deskfleet run` does a trial, and a second does the next `size` rows.

    A third does `played` more, by the routine that is learned from the model-played lessons.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with WORKPLACES[name]() as place:
        rows, job = place.rows(TRIAL + size + played), place.job()
        write_files(folder, rows[: TRIAL + size], job)
        with StandIn(RowPolicy(place, rows), keep_bodies=False) as model:
            flag = f"--concurrency={at_once}"
            trial = run_sheet(folder, model, flag, f"--limit={TRIAL}", size=TRIAL)
            calls, dollars = model.served.count, model.served.cost_usd
            results = run_sheet(folder, model, flag, size=size)
            calls, dollars = model.served.count - calls, model.served.cost_usd - dollars
            figures = judged(place, rows[: TRIAL + size], results)
            history = _history(folder, job)
            if played:
                _use_played_routine(folder, name, place)
                write_files(folder, rows, job)
                every = run_sheet(folder, model, flag, size=played)
                last = [each for each in every if each.key in map(key_of_row, rows[-played:])]
                faults = [each for each in judged(place, rows, every) if not each.is_met]
                whole = sum(map(_is_whole, last))
                figures.append(exactly("rows whole by the model-played routine", whole, played))
                figures.append(exactly("faults in those", faults, []))

    by_model = [each for each in trial if not each.replayed_steps]
    rest = [each for each in results if each.key not in {each.key for each in trial}]
    # The median leaves out the first row, which signs in and fills the cache.
    model_row = statistics.median(each.cost_usd for each in by_model)
    causes = sum((Counter(each.rows.hand_overs) for each in history.versions), Counter())
    states = [f"{each.version} {each.state}" for each in reversed(history.versions)]
    return [
        at_most("rows of the trial that the model did", len(by_model), TRIAL),
        Figure("replies in a model's row", statistics.median(each.steps for each in by_model)),
        Figure("simulated dollars for a model's row", round(model_row, 4)),
        Figure("later rows", len(rest)),
        Figure("later rows replayed whole", sum(map(_is_whole, rest))),
        Figure("model calls for later rows", calls),
        Figure("simulated dollars for a later row, mean", round(dollars / size, 4)),
        at_most("a later row's share of a model's row", round(dollars / size / model_row, 3), 0.1),
        *figures,
        Figure("hand-overs by cause", json.dumps(causes)),
        Figure("versions", ", ".join(states) or f"none: {history.why_none}"),
    ]


@contextmanager
def _warm_fleet(folder, model):
    """Gives a function that does one row, once a pod is idle."""
    (secrets := folder / "secrets").mkdir(parents=True)
    (secrets / "PASSWORD").write_text(PASSWORD)
    settings = {"max_pods": 1, "min_idle": 1, "secrets_dir": secrets}
    with (
        Controller(folder / "data", env=model.env, **settings) as controller,
        Client(controller.url, controller.token) as client,
    ):

        def do_row(job, row):
            wait_until(lambda: client.fleet().pods.get("idle"), "a warm pod", _ROW_S, every=0.2)
            [result] = client.results(client.submit(rows=[row], job=job).name)
            return result

        yield do_row


def _timed_rows(folder, name, replay, size, reply_s, replies):
    """The rows after a trial, in a new application. The trial's replies take no time."""
    with WORKPLACES[name]() as place:
        rows, job = place.rows(TRIAL + size), place.job(replay=replay)
        # With nothing to learn, one row is enough to sign in and warm the application.
        first, timed = rows[: 1 if replay == "off" else TRIAL], rows[TRIAL:]
        policy = RowPolicy(place, rows)
        with StandIn(policy, keep_bodies=False) as model, _warm_fleet(folder, model) as do_row:
            results = [do_row(job, row) for row in first]
            model.latency_s, policy.extra_looks = reply_s, max(0, replies - place.replies)
            results += [do_row(job, row) for row in timed]
        faults = [each for each in judged(place, first + timed, results) if not each.is_met]
    return results[len(first) :], faults


def speed(folder, name, size, reply_s=3, replies=0):
    """The same rows with and without a routine. The policy takes at least `replies` for each."""
    by_model, faults = _timed_rows(folder / "off", name, "off", size, reply_s, replies)
    replayed, more = _timed_rows(folder / "auto", name, "auto", size, reply_s, replies)
    slow, fast = (statistics.median(r.duration_s for r in rows) for rows in (by_model, replayed))
    return [
        Figure("replies in a model's row", statistics.median(each.steps for each in by_model)),
        Figure("seconds for a model's row, median", round(slow, 1)),
        Figure("steps in a replayed row", statistics.median(each.steps for each in replayed)),
        Figure("seconds for a replayed row, median", round(fast, 1)),
        Figure("seconds for the slowest of those", round(max(r.duration_s for r in replayed), 1)),
        exactly("rows replayed whole", sum(map(_is_whole, replayed)), size),
        at_least("times faster", round(slow / fast, 2), 5),
        exactly("faults in either run", [f"{f.name}: {f.value}" for f in faults + more], []),
    ]
