"""Two people who submit sheets of one job at the same moment, each with rows of the other's."""

import threading
from concurrent.futures import ThreadPoolExecutor

from deskfleet.client import Client, FleetError
from deskfleet.taskfiles.reader import ReadOptions, read_tasks

SUBMITTERS = ("ann", "bob")
_PATIENCE_S = 240


def plan_rounds(keys, per_round, chance):
    """For each round, each submitter's keys, shuffled.

    Both files have the middle third of the round's new keys. Each also has a third of its own, as
    many of the last round's, which are queued or running, and as many from before, mostly done.
    """
    rounds = []
    for start in range(0, len(keys), per_round):
        new, third = keys[start : start + per_round], per_round // 3
        recent, old = keys[max(0, start - per_round) : start], keys[: max(0, start - per_round)]
        files = []
        for own in (new[: max(third, len(new) - third)], new[third:]):
            again = [chance.sample(each, min(third, len(each))) for each in (recent, old)]
            files.append(own + again[0] + again[1])
            chance.shuffle(files[-1])
        rounds.append(files)
    return rounds


class Submitters:
    """`cells(key)` gives a row's cells, by column."""

    def __init__(self, fleet, job, cells):
        self._fleet, self._job, self._cells = fleet, job, cells
        self.accepted = {}
        """The keys of each batch, once its submitter has had an answer."""
        self.comparisons = []
        self.refusals = []

    def submit(self, number, files):
        """Returns when both have an answer."""
        together = threading.Barrier(len(files))
        with ThreadPoolExecutor(len(files)) as threads:
            names = [f"{submitter}-{number}.csv" for submitter in SUBMITTERS]
            list(threads.map(self._submit, names, files, [together] * len(files)))

    def _submit(self, file_name, keys, together):
        rows = [self._cells(key) for key in keys]
        lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
        sheet = read_tasks("\n".join(lines).encode(), file_name, ReadOptions(defaults=self._job))
        with Client(self._fleet.url, self._fleet.token, patience_s=_PATIENCE_S) as client:
            together.wait(60)
            try:
                answer = client.submit(rows=sheet.rows, job=sheet.job, name=sheet.name)
            except FleetError as error:
                self.refusals.append(f"{file_name} ({error})")
            else:
                self.comparisons.append(answer.comparison)
                self.accepted[answer.name] = keys
