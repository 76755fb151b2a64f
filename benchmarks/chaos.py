"""Is every row entered exactly once, while the fleet and what it depends on are being broken?

Method. Two controllers share a real PostgreSQL and a real RabbitMQ. Pods run the real pod code,
forked from a loaded parent, with a fake desktop and the stand-in for the model. The rows belong to
one job, with a `key`, a `check` and an `already_done`. A row opens its form and then submits it,
through the pod's proxy, to an application that records every entry and refuses no repeat. The fake
desktop answers the two commands by asking that application, through the same proxy.

All through the run, two submitters each send a CSV file at the same moment, whenever few rows are
left to do. The files overlap each other, and rows that are queued, running and done.

Faults are spread evenly over the rows' progress and may overlap. The seed fixes their order and
lengths; what each one hits depends on the scheduler. Some pods are killed at the moment that their
form reaches the application, which then either takes it or never sees it. A full disk is a file
size limit of zero: on both controllers, which fails their writes of screenshots and logs, or on
PostgreSQL, which fails its commits. A cut network is a relay that passes nothing and tells nobody.

Outside the fleet, the application refuses connections or answers 503, the API refuses the key or
forbids one of the rows' two models, and the file store's folder turns into a file. These outages
come one at a time, and each lasts until its hold shows and then for up to three leases. The clock
of the controllers, the database and the pods steps by ten minutes or an hour, through libfaketime.
Nobody resumes or retries anything, and the breaker for failures in a row is on.

At the end, once every woken pod has left, every batch's results are compared with the application's
entries and, row by row, with what the stand-in billed. The exit status is 1 if the check fails.

    python -m benchmarks.chaos [--rows 2000] [--faults 332] [--seed 1]

    --late-s 2 --lag-s 27       An entry lands late and the search lags, within the wait of 30 s.
    --already-done always-no    It looks in the wrong place. Rows may be left for a person.
    --already-done none         The baseline. Rows may be left for a person.
    --only-outside              The fleet's own parts are spared.
    --lag-s 60                  The search lags by more than the wait. The check must fail.
    --unfenced                  Pods ignore their lease. The check must fail.
"""

import argparse
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, cycle
from pathlib import Path

from deskfleet.client import Client, FleetError
from deskfleet.schema.api import AttemptRecord, HoldKind, HoldScope
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Reason, Result, Status
from tests.support.chaos_fleet import CLOCK_STEPS, HOLD_OF, MODELS, ChaosFleet
from tests.support.overlapping_files import Submitters, plan_rounds
from tests.support.searchable_forms import Lookup
from tests.support.services import wait_until

OUTSIDE = dict.fromkeys([*HOLD_OF, *CLOCK_STEPS], 2)
MIX = {
    "kill_pod": 34,
    "freeze_pod": 38,
    "cut_network": 28,
    "kill_pod_after_entry": 20,
    "kill_pod_before_entry": 10,
    "kill_controller": 5,
    "fill_disk": 5,
    "restart_database": 3,
    "fill_database_disk": 3,
    "kill_both_controllers": 2,
    "restart_broker": 1,
    "lose_broker_data": 1,
    **OUTSIDE,
}
"""How often each kind comes, relative to the others. Every kind comes at least once."""

FOUND_DONE, DONE_AGAIN, LEFT = "found done", "done again", "left for a person"

_ROWS_PER_ROUND = 50
_STALLED_S = 240
_ROUNDING_USD = 1e-9


@dataclass
class Row:
    """What became of one key, by the fleet's account and by those of the others."""

    batches: list[str]
    """Those that it was submitted in."""
    tasks: list[Result] = field(default_factory=list)
    announced: list[Result] = field(default_factory=list)
    """Every final result that a client following its batches was given."""
    attempts: list[AttemptRecord] = field(default_factory=list)
    """Of all its tasks, unless it succeeded at the first."""
    entries: int = 0
    billed_usd: float = 0

    @property
    def acted(self) -> bool:
        return any(task.acted for task in self.tasks)

    @property
    def failures(self) -> list[Result]:
        return [t for t in self.tasks if t.status.is_final and t.status != Status.SUCCEEDED]

    @property
    def acted_again(self) -> bool:
        return sum(attempt.acted for attempt in self.attempts) > 1

    @property
    def settled(self) -> str | None:
        """How in the end, if it was cut short after acting. That may have happened twice."""
        if not any(attempt.acted and attempt.reason for attempt in self.attempts):
            return None
        last = next((a for a in self.attempts if a.ended_at and not a.reason), None)
        return LEFT if last is None else DONE_AGAIN if last.acted else FOUND_DONE


@dataclass
class Outcome:
    rows: dict[str, Row]
    files: int
    submitted_as: Counter[RowState]
    missed_by_search: int
    """Rows that had been entered, and that a search then did not find."""
    faults: Counter[str]
    late_faults: int
    """Those of `faults` that waited for their target until every row had ended."""
    holds: Counter[tuple[HoldKind, HoldScope]]
    refusals: dict[str, int]
    """What the application and the stand-in turned away, by their own counts."""
    violations: dict[str, list[str]]
    """For each promise, the rows, files, faults, holds or programs that broke it."""

    @property
    def broken(self) -> dict[str, list[str]]:
        return {promise: rows for promise, rows in self.violations.items() if rows}

    @property
    def settled(self) -> Counter[str]:
        return Counter(filter(None, (row.settled for row in self.rows.values())))


def audit(rows: Mapping[str, Row], *, may_be_left: bool) -> dict[str, list[str]]:
    """If `may_be_left`, a row that has acted may end as `interrupted`. No other may fail."""
    found = {key: _audit_row(row, may_be_left) for key, row in rows.items()}
    promises = next(iter(found.values()))
    return {promise: [key for key in rows if found[key][promise]] for promise in promises}


def _audit_row(row: Row, may_be_left: bool) -> dict[str, bool]:
    final = {t.batch: (t.status, t.reason) for t in row.tasks if t.status.is_final}
    told = [(t.batch, (t.status, t.reason)) for t in row.announced]
    is_lost = not row.batches or any(b not in final or b not in dict(told) for b in row.batches)
    successes = [task for task in row.tasks if task.status == Status.SUCCEEDED]
    unexcused = [t for t in row.failures if not (may_be_left and t.reason == Reason.INTERRUPTED)]
    copies = [task for task in row.tasks if task.duplicate_of and not task.attempts]
    cost_usd = sum(task.cost_usd for task in row.tasks)
    most_usd = cost_usd + sum(task.unconfirmed_usd for task in row.tasks)
    left = "Left for a person, other than as interrupted" if may_be_left else "Left for a person"
    return {
        "Lost": is_lost,
        "Repeated": row.entries > 1,
        left: bool(unexcused and row.acted),
        "Used up without acting": bool(row.failures and not row.acted),
        "With two results": not is_lost
        and (sorted(told) != sorted(final.items()) or len(set(final.values())) > 1),
        "Succeeded in two tasks that both ran": sum(not t.duplicate_of for t in successes) > 1,
        "Duplicates that cost something": any(t.cost_usd or t.unconfirmed_usd for t in copies),
        "Entered without `acted`": bool(row.entries and not row.acted),
        "Succeeded without an entry": bool(successes and not row.entries),
        "Billed more than the ledger and the unconfirmed": row.billed_usd
        > most_usd + _ROUNDING_USD,
        "Billed less than the ledger": row.billed_usd < cost_usd - _ROUNDING_USD,
    }


def audit_faults(
    mix: Iterable[str], hits: Counter[str], holds: Iterable[tuple[HoldKind, HoldScope]]
) -> dict[str, list[str]]:
    """An outage counts as a hit only if its own hold showed while it lasted, and a step of the
    clock only if a controller then gave the wrong time.
    """
    return {
        "Kinds of fault that never hit": [kind for kind in mix if not hits[kind]],
        "Holds of another kind or scope": [
            f"{kind} ({scope})" for kind, scope in holds if (kind, scope) not in HOLD_OF.values()
        ],
    }


def plan_faults(count: int, mix: Mapping[str, int], chance: random.Random) -> list[str]:
    total = sum(mix.values())
    kinds = [kind for kind, share in mix.items() for _ in range(max(1, count * share // total))]
    kinds += chance.choices(list(mix)[:2], k=max(0, count - len(kinds)))
    chance.shuffle(kinds)
    # These need queued tasks, and a short run has few left by its last faults.
    for place, kind in enumerate(kind for kind in OUTSIDE if kind in mix):
        if kinds.index(kind) > len(kinds) // 2:
            kinds.insert(place, kinds.pop(kinds.index(kind)))
    return kinds


def run(
    folder: Path,
    *,
    rows: int,
    faults: int,
    seed: int,
    pods: int = 12,
    lease_s: float = 2,
    fenced: bool = True,
    broker: bool = True,
    mix: Mapping[str, int] = MIX,
    lookup: Lookup = Lookup(),  # noqa: B008
) -> Outcome:
    chance = random.Random(seed)
    plan = [(kind, random.Random(chance.random())) for kind in plan_faults(faults, mix, chance)]
    models = dict(zip((f"form-{number}" for number in range(rows)), cycle(MODELS)))
    per_round = min(_ROWS_PER_ROUND, max(3, rows // 4))
    rounds = plan_rounds(list(models), per_round, chance)
    with ChaosFleet(folder, pods, lease_s, fenced, lookup) as fleet:
        fleet.start(broker=broker)
        fleet.callback(shutil.copy, fleet.pods.log, folder / "pods.log")
        job = fleet.forms.job(model="{model}")
        submitters = Submitters(fleet.entrance, job, lambda k: {"form": k, "model": models[k]})
        follower = _Follower(fleet, submitters, rows)
        hits, late = follower.submit_and_break(rounds, per_round, plan)
        _let_pods_leave(fleet)
        found = _gather(fleet, models, submitters.accepted, follower.announced, folder)

        holds = Counter((kind, scope) for kind, scope, _ in fleet.holds)
        statuses = fleet.model.served.statuses
        may_be_left = lookup.command != "works" and not mix.keys() <= OUTSIDE.keys()
        return Outcome(
            found,
            len(submitters.accepted),
            sum((Counter(each.counts) for each in submitters.comparisons), Counter()),
            len(fleet.forms.missed),
            hits,
            late,
            holds,
            {"503": fleet.forms.turned_away, "401": statuses[401], "403": statuses[403]},
            audit(found, may_be_left=may_be_left)
            | {"Files refused": submitters.refusals}
            | audit_faults(mix, hits, holds)
            | {"Pods and controllers that crashed by themselves": fleet.crashes},
        )


class _Follower:
    """Follows every batch as a client would, and paces the files and the faults by the results."""

    def __init__(self, fleet: ChaosFleet, submitters: Submitters, rows: int) -> None:
        self._fleet, self._submitters, self._rows = fleet, submitters, rows
        self.announced: list[Result] = []
        self._ended: set[str | None] = set()
        self._cursors: dict[str, int] = {}
        self._finished: set[str] = set()
        self._progressed_at = time.monotonic()

    def submit_and_break(
        self, rounds: list[list[list[str]]], per_round: int, plan: list[tuple[str, random.Random]]
    ) -> tuple[Counter[str], int]:
        """The faults that hit, and how many of them began after the last result."""
        fleet, entrance = self._fleet, self._fleet.entrance
        sent: list[Future[None]] = []
        begun: list[Future[float | None]] = []
        with (
            ThreadPoolExecutor(len(plan) + 1) as threads,
            Client(entrance.url, entrance.token, patience_s=0) as client,
        ):
            while time.monotonic() < self._progressed_at + _STALLED_S:
                if all(each.done() for each in sent):
                    # Outages need queued rows, so the next files come before the last are done.
                    is_due = len(self._ended) >= (len(sent) - 1.5) * per_round
                    if len(sent) < len(rounds) and is_due:
                        number = len(sent)
                        sent.append(threads.submit(self._submitters.submit, number, rounds[number]))
                    elif len(sent) == len(rounds) and not self._open_batches():
                        break
                # The last fault begins while a fifth of a short run is still to do.
                share = len(self._ended) / (self._rows - min(self._rows // 5, 50))
                for kind, chance in plan[len(begun) : int(share * len(plan))]:
                    begun.append(threads.submit(fleet.strike, kind, chance))
                time.sleep(0.5)
                before = len(self._ended)
                with suppress(FleetError):
                    self._look(client)
                if len(self._ended) // 100 > before // 100:
                    print(f"{len(self._ended)} rows, {len(begun)} faults", file=sys.stderr)
            fleet.is_over = True
        for each in sent:
            each.result()
        moments = [fault.result() for fault in begun]
        hits = Counter(kind for (kind, _), began in zip(plan, moments, strict=False) if began)
        return hits, sum(began > self._progressed_at for began in moments if began)

    def _open_batches(self) -> list[str]:
        return [name for name in list(self._submitters.accepted) if name not in self._finished]

    def _look(self, client: Client) -> None:
        holds = client.fleet().holds
        for name in self._open_batches():
            page = client.finished(name, after=self._cursors.get(name, 0))
            self._cursors[name] = page.cursor
            self.announced += page.results
            self._ended |= {result.key for result in page.results}
            self._fleet.see(holds, page.results)
            if page.results:
                self._progressed_at = time.monotonic()
            if not (page.batch.unfinished or page.more):
                self._finished.add(name)


def _let_pods_leave(fleet: ChaosFleet) -> None:
    """A pod that has only just woken could still do harm, and that must be counted."""
    stragglers = set(fleet.forms.visitors) & set(fleet.pods.names())
    for name in stragglers:
        fleet.pods.signal(name, signal.SIGTERM)
    wait_until(lambda: not stragglers & set(fleet.pods.names()), "the busy pods to leave", 120)


def _gather(
    fleet: ChaosFleet,
    keys: Iterable[str],
    batches: Mapping[str, Collection[str]],
    announced: Sequence[Result],
    folder: Path,
) -> dict[str, Row]:
    """It also keeps, with the logs, the record of each row that did not succeed at once."""
    rows = {key: Row([], entries=fleet.forms.submitted[key]) for key in keys}
    for result in announced:
        rows[str(result.key)].announced.append(result)
    for exchange in fleet.model.served.requests:
        if exchange.cost_usd:
            rows[re.findall(r"form-\d+", exchange.task)[0]].billed_usd += exchange.cost_usd
    with (
        Client(fleet.entrance.url, fleet.entrance.token) as client,
        (folder / "records.jsonl").open("w") as kept,
    ):
        for batch, submitted in batches.items():
            for key in submitted:
                rows[key].batches.append(batch)
            for task in client.iter_tasks(batch):
                rows[str(task.key)].tasks.append(task)
        for row in rows.values():
            if row.failures or row.entries != 1 or sum(task.attempts for task in row.tasks) != 1:
                for task in row.tasks:
                    record = client.record(task.batch, task.id)
                    row.attempts += record.attempts
                    print(record.model_dump_json(), file=kept)
    return rows


def _describe(kind: str) -> str:
    held = ", held as {} ({})".format(*HOLD_OF[kind]) if kind in HOLD_OF else ""
    return kind.replace("_", " ") + held


def table(outcome: Outcome) -> str:
    tasks = list(chain.from_iterable(row.tasks for row in outcome.rows.values()))
    endings = Counter(str(task.reason or task.status) for task in tasks)
    entries = Counter(row.entries for row in outcome.rows.values())
    settled = outcome.settled
    rows = {
        "Rows": len(outcome.rows),
        **{f"… with {count} in the application": n for count, n in sorted(entries.items())},
        "Files": outcome.files,
        "Rows in all files": outcome.submitted_as.total(),
        **{f"… submitted as {state}": n for state, n in outcome.submitted_as.most_common()},
        "Tasks": len(tasks),
        **{f"… {ending}": count for ending, count in endings.most_common()},
        "Tasks that are duplicates": sum(task.duplicate_of is not None for task in tasks),
        "Attempts": sum(task.attempts for task in tasks),
        "Rows cut short after acting": settled.total(),
        **{f"… {how}": settled[how] for how in (FOUND_DONE, DONE_AGAIN, LEFT)},
        "Entries that a search missed": outcome.missed_by_search,
        "Faults": outcome.faults.total(),
        **{f"… {_describe(kind)}": count for kind, count in outcome.faults.most_common()},
        "Faults that began after the last result": outcome.late_faults,
        **{f"Requests refused with {status}": n for status, n in outcome.refusals.items()},
        "Holds": outcome.holds.total(),
        **{f"… {kind} ({scope})": n for (kind, scope), n in outcome.holds.most_common()},
        "Billed by the stand-in": f"${sum(row.billed_usd for row in outcome.rows.values()):.4f}",
        "In the ledger": f"${sum(task.cost_usd for task in tasks):.4f}",
        "Reserved as unconfirmed": f"${sum(task.unconfirmed_usd for task in tasks):.4f}",
        **{promise: f"**{len(names)}**" for promise, names in outcome.violations.items()},
    }
    return "\n".join(["| | |", "|---|--:|", *(f"| {name} | {n} |" for name, n in rows.items())])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--faults", type=int, default=332)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pods", type=int, default=12)
    parser.add_argument("--unfenced", dest="fenced", action="store_false")
    parser.add_argument(
        "--only-outside", dest="mix", action="store_const", const=OUTSIDE, default=MIX
    )
    parser.add_argument(
        "--already-done", dest="command", choices=("works", "always-no", "none"), default="works"
    )
    parser.add_argument("--wait-s", type=float, help="the job's already_done_wait_s")
    parser.add_argument("--late-s", type=float, default=0, help="from a click to its entry")
    parser.add_argument("--lag-s", type=float, default=0, help="from an entry to the search")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the logs and records in")
    options = vars(parser.parse_args())
    options["lookup"] = Lookup(**{name: options.pop(name) for name in vars(Lookup())})
    with tempfile.TemporaryDirectory(prefix="deskfleet-chaos-") as scratch:
        outcome = run(options.pop("keep") or Path(scratch), **options)
    print(table(outcome))
    for promise, ids in outcome.broken.items():
        print(f"{promise}: {', '.join(ids[:20])}", file=sys.stderr)
    return 1 if outcome.broken else 0


if __name__ == "__main__":
    sys.exit(main())
