"""One start of a run: it sends files and begins faults as rows get done, until it is to stop."""

import csv
import random
import time
from collections import Counter

from benchmarks.overnight.faults import KINDS, plan_faults
from benchmarks.overnight.state import Sample
from deskfleet.schema.result import Status
from tests.support.overlapping_files import SUBMITTERS, plan_rounds

STALLED_S = 600
_ROWS_A_ROUND = 200
_TICK_S = 0.1
_LOOK_S = 2
_SAMPLE_S = 10
_PROGRESS_S = 60


class StalledError(Exception):
    pass


class Run:
    def __init__(self, site, state):
        self._site, self._state = site, state
        self._rows = {r["reference"]: r for r in site.application.rows(state.rows, state.seed)}
        self._per_round = min(_ROWS_A_ROUND, max(3, state.rows // 4))
        self._rounds = plan_rounds(list(self._rows), self._per_round, random.Random(state.seed))
        self.plan = plan_faults(state.rows, state.seed)
        self._before = state.model_copy(deep=True)
        self._started = self._progressed = time.monotonic()
        self._entered = site.application.count()
        self._fleet = None
        self._chores = {}
        """Generators that yield the seconds until they are to go on, each with that time."""
        self._targets = set()
        """What the faults and files that are under way have for themselves."""
        self._is_stopping = False

    @property
    def submitted_rows(self):
        sent = {
            key for files in self._rounds[: self._state.rounds_sent] for f in files for key in f
        }
        return [tuple(self._rows[key].values()) for key in sent]

    @property
    def is_finished(self):
        is_sent = self._state.rounds_sent == len(self._rounds)
        return is_sent and self._fleet is not None and not self._unfinished()

    def work(self, is_to_stop):
        """Leaves no row running or in doubt, unless it raises StalledError."""
        self._begin_what_is_due()
        self._begin(self._keep_looking(), self._keep_sampling(), self._keep_telling())
        try:
            self._until(lambda: self.is_finished or is_to_stop())
            self._is_stopping = True
            self._until(lambda: self.is_finished or not self._targets)
            # No fault is left that has to see the fleet give no answer.
            self._site.client.patience_s = 60
            while not self.is_finished and not self._has_drained():
                # A drain ends with its controller.
                self._site.controller.stop()
                self._site.start_controller()
        finally:
            for chore in self._chores:
                chore.close()
            self._sample()

    def _has_drained(self):
        """False if a row was cut short meanwhile, and has to run again."""
        self._until(lambda: not self._has_rows_in_doubt(), _LOOK_S)
        self._site.client.drain()
        self._until(lambda: not self._site.running(), _LOOK_S)
        return not self._has_rows_in_doubt()

    def _has_rows_in_doubt(self):
        client = self._site.client
        names = [batch.name for batch in client.iter_batches() if batch.unfinished]
        return any(t.acted for name in names for t in client.iter_tasks(name, status=Status.QUEUED))

    def _unfinished(self):
        return sum(n for status, n in self._fleet.tasks.items() if not status.is_final)

    def _begin(self, *chores):
        self._chores |= dict.fromkeys(chores, 0)

    def _until(self, condition, every_s=_TICK_S):
        while not condition():
            if time.monotonic() > self._progressed + STALLED_S:
                raise StalledError
            for chore in [each for each, due in self._chores.items() if due <= time.monotonic()]:
                if (wait_s := next(chore, None)) is None:
                    del self._chores[chore]
                else:
                    self._chores[chore] = time.monotonic() + wait_s
            time.sleep(every_s)

    def _keep_looking(self):
        while True:
            controller = self._site.controller
            if controller.process.poll() is not None and "controller" not in self._targets:
                raise SystemExit(f"The controller ended by itself. See {controller.log}.")
            self._fleet = self._site.ask(lambda client: client.fleet())
            if (entered := self._site.application.count()) > self._entered:
                self._entered, self._progressed = entered, time.monotonic()
            if not self._is_stopping:
                self._begin_what_is_due()
            yield _LOOK_S

    def _begin_what_is_due(self):
        state = self._state
        is_short = self._entered >= (state.rounds_sent - 0.5) * self._per_round
        is_idle = self._fleet is not None and not self._unfinished()
        is_due = state.rounds_sent < len(self._rounds) and (is_short or is_idle)
        if (is_due or state.rounds_begun > state.rounds_sent) and "files" not in self._targets:
            self._targets.add("files")
            self._begin(self._send(state.rounds_sent))
        for place, fault in enumerate(self.plan):
            is_due = fault.row <= self._entered and place not in state.faults
            if is_due and KINDS[fault.kind].target not in self._targets:
                self._targets.add(KINDS[fault.kind].target)
                self._begin(self._strike(place, fault))

    def _send(self, number):
        """A round that a stop cut short is sent again, as its owners would."""
        self._state.rounds_begun, commands = number + 1, {}
        self._state.save(self._site.folder)
        for submitter, keys in zip(SUBMITTERS, self._rounds[number], strict=True):
            file = self._site.folder / f"files/{submitter}-{number}.csv"
            with file.open("w", newline="", encoding="utf-8") as sheet:
                writer = csv.DictWriter(sheet, list(self._rows[keys[0]]))
                writer.writeheader()
                writer.writerows(self._rows[key] for key in keys)
            commands[file.name] = self._site.submit(file)
        while any(each.poll() is None for each in commands.values()):
            yield 0.5
        self._state.refused_files += [name for name, each in commands.items() if each.returncode]
        self._state.rounds_sent, self._fleet = number + 1, None
        self._targets.remove("files")

    def _strike(self, place, fault):
        kind = KINDS[fault.kind]
        self._log(f"{fault.kind}: begins")
        has_bitten = yield from kind.strike(self._site, random.Random(fault.seed))
        self._state.faults[place] = bool(has_bitten)
        self._state.save(self._site.folder)
        self._log(f"{fault.kind}: {'has bitten' if has_bitten else 'was not seen to bite'}")
        self._targets.remove(kind.target)

    def _log(self, text):
        with (self._site.folder / "faults.log").open("a") as log:
            print(f"{time.strftime('%FT%T', time.gmtime())} row {self._entered}: {text}", file=log)

    def _keep_sampling(self):
        while True:
            self._sample()
            yield _SAMPLE_S

    def _sample(self):
        site, state, before = self._site, self._state, self._before
        state.starts = before.starts + 1
        state.seconds = before.seconds + time.monotonic() - self._started
        state.cpu_s = dict(Counter(before.cpu_s) + Counter(site.cpu_s()))
        state.billed_usd = before.billed_usd + site.clerk.billed_usd()
        now = {"rows": site.application.count(), "controller_mb": site.controller_mb()}
        state.samples.append(Sample(seconds=state.seconds, cpu_s=sum(state.cpu_s.values()), **now))
        state.save(site.folder)

    def _keep_telling(self):
        while True:
            before = self._entered
            yield _PROGRESS_S
            state, fleet = self._state, self._fleet
            held = sorted({hold.kind for hold in fleet.holds}) if fleet else []
            parts = [
                f"{state.seconds / 60:.0f} min: {self._entered:,} of {state.rows:,} rows",
                f"{self._entered - before} in the last minute",
                f"{sum(state.faults.values())} faults",
                f"${state.billed_usd:.2f}",
                f"{sum(state.cpu_s.values()) / max(1, self._entered):.2f} s of CPU a row",
                held and f"held for {' and '.join(held)}",
                fleet and fleet.inbox.total and f"{fleet.inbox.total} for a person",
                self._is_stopping and "stopping",
            ]
            print(", ".join(filter(None, parts)), flush=True)
