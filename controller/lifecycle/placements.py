"""Finds, for each row of a submission, its batch's task for it, its id, and its key's digest."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from controller.errors import ConflictError
from controller.jobs import keys, matching, versions
from controller.jobs.entries import GUARDS, Entry
from controller.jobs.matching import KnownRow
from controller.lifecycle.row_verdicts import Placement, Verdict
from controller.store import queries
from controller.store.queries.tasks import NamedTask, NewTask
from controller.store.schema import BatchRow, JobRow, TaskSpec
from controller.store.transaction import Transaction, pages
from deskfleet.schema.api import BatchRequest
from deskfleet.schema.job import RowState
from deskfleet.taskfiles.keys import free_id


class Pairing:
    """Only reads. The batch is reserved, so its tasks stay the same until the plan is applied."""

    def __init__(
        self,
        tx: Transaction,
        request: BatchRequest,
        given: versions.SubmittedJob | None,
        job: JobRow | None,
        batch: BatchRow | None,
        version: int | None,
    ) -> None:
        self._tx = tx
        self._request = request
        self._given = given
        self._job = job
        self._batch = batch
        of_batch = (batch.job, batch.version) if batch else (0, None)
        self._job_key, self._version = (job.key if job else 0, version) if given else of_batch
        self._other_ids = set(request.other_ids)
        self._paired: set[int] = set()

    def placements(self, entries: Sequence[Entry]) -> list[Placement]:
        sets = self._job.column_sets if self._job else ()
        for entry in entries:
            values = entry.task.value_digests
            if entry.cells is not None:
                values = keys.value_digests(entry.cells, entry.value_columns, sets)
            entry.task = entry.task._replace(
                job=self._job_key, version=self._version, value_digests=values
            )
        found = [Placement(entry.task) for entry in entries]
        if self._batch:
            self._pair(self._batch, entries, found)
        self._give_ids(found)
        if self._request.rows:
            self._give_digests(found)
        return found

    def is_ambiguous(self, verdict: Verdict) -> bool:
        """Whether nothing but its cells ties the row to one of another batch."""
        each, own = verdict.placement, verdict.own
        if self._request.done_before or verdict.is_own or verdict.state == RowState.NEW:
            return False
        has_key = each.task.row_key is not None
        by_cells = each.alias if has_key else each.task.key_digest
        is_by_key = has_key and verdict.earlier and verdict.earlier.row_key
        was_settled = own and own.key_digest == by_cells
        return bool(verdict.owner and by_cells and not is_by_key and not was_settled)

    def left_the_file(self, entries: Sequence[Entry], source: str | None) -> tuple[list[int], bool]:
        """The unfinished tasks that no row stands for, and whether they are to be cancelled."""
        batch, wish = self._batch, self._request.left
        if not batch or not wish:
            return [], False
        is_same_file = source is None or batch.source in (None, source)
        has_no_ids = bool(self._request.rows) and not any(e.identity_columns for e in entries)
        unfinished = queries.tasks.unfinished_ids(self._tx, batch.key, started=wish == "cancel")
        left = [k for k, id in unfinished if k not in self._paired and id not in self._other_ids]
        return left, wish == "cancel" or (has_no_ids and is_same_file)

    def _pair(self, batch: BatchRow, entries: Sequence[Entry], found: list[Placement]) -> None:
        def pair(
            at: int, task: TaskSpec | KnownRow, same: bool | None = None, alias: str | None = None
        ) -> None:
            new = found[at].task._replace(id=task.id)
            found[at] = Placement(new, own=task.key, same_as_own=same, alias=alias)
            self._paired.add(task.key)

        keyed = {keys.address_of(e.task): at for at, e in enumerate(entries) if e.task.row_key}
        for page in pages([address.digest for address in keyed]):
            for task in queries.row_keys.tasks_of_batch(self._tx, batch.key, page):
                # The batch may have had a job with no name before.
                at = keyed.get(keys.address_of(task)._replace(job=self._job_key))
                if at is not None:
                    pair(at, task)
        rest = [at for at, each in enumerate(found) if each.own is None]
        if not self._request.rows:
            by_id = {entries[at].task.id: at for at in rest}
            for named in self._with_ids(list(by_id)):
                if named.row_key is None:
                    self._refuse_other_work(batch, named, entries[by_id[named.id]].task)
                    pair(by_id[named.id], named, same=True)
        elif rest and (not self._job or self._job.has_keyless_rows or batch.job != self._job_key):
            by_position = self._request.done_before != "run"
            unpaired = [entries[at] for at in rest]
            pairs = matching.match(unpaired, self._known_rows(batch), by_position=by_position)
            for index, row in pairs.items():
                at, same = rest[index], matching.has_same_values(unpaired[index], row)
                alias = row.key_digest if same or entries[at].task.row_key else None
                pair(at, row, same, alias)

    def _with_ids(self, ids: Sequence[str]) -> Iterator[NamedTask]:
        if batch := self._batch:
            for page in pages(ids):
                yield from queries.tasks.with_ids(self._tx, batch, page)

    def _known_rows(self, batch: BatchRow) -> Iterator[KnownRow]:
        for task in queries.tasks.without_keys(self._tx, batch.key):
            if task.id not in self._other_ids and (cells := json.loads(task.spec).get("row")):
                site, digests = keys.site_of(task.host), (task.key_digest, task.value_digests)
                yield KnownRow(task.key, task.id, task.status, site, *digests, cells)

    def _refuse_other_work(self, batch: BatchRow, old: NamedTask, new: NewTask) -> None:
        """A task with no key and no row is known only by its id."""
        if old.spec == new.spec:
            return
        before = old.parse_spec()
        after = TaskSpec(0, 0, new.id, new.spec, new.model).parse_spec()
        job = self._given.definition if self._given else {}
        earlier_job = versions.definition_of(self._tx, batch.job, old.version)
        edited = {name for name in (*job, *earlier_job) if job.get(name) != earlier_job.get(name)}
        if keys.site_of(old.host) != keys.site_of(new.host):
            edited.discard("start_url")
        changed = [name for name, value in after if getattr(before, name) != value]
        if fixed := [name for name in changed if name not in (*GUARDS, *edited)]:
            raise ConflictError(
                f"task {old.id!r}: batch {batch.name!r} already has this id with another"
                f" {' and '.join(fixed)}. Give the task a new id, or the batch a new name."
            )

    def _give_ids(self, found: list[Placement]) -> None:
        """A new row's id may be that of a row that has left the file, or has moved within it."""
        taken = self._other_ids | {each.task.id for each in found if each.own}
        waiting = [at for at, each in enumerate(found) if each.own is None]
        wanted = {at: found[at].task.id for at in waiting}
        while waiting:
            names = {}
            for at in sorted(waiting, key=lambda at: wanted[at] in taken):
                names[at] = free_id(wanted[at], taken)
                taken.add(names[at])
            held = {task.id for task in self._with_ids([*names.values()])}
            waiting = [at for at, name in names.items() if name in held]
            for at, name in names.items():
                if name != found[at].task.id:
                    found[at] = found[at]._replace(task=found[at].task._replace(id=name))

    def _give_digests(self, found: list[Placement]) -> None:
        """By its cells, for a row with no key, and for one whose job had none at first."""
        is_keyed = bool(found and found[0].task.row_key)
        if is_keyed and not (self._job and self._job.has_keyless_rows):
            return
        in_use = {each.alias for each in found}
        repeats: Counter[str] = Counter()

        def unused(values: str) -> str:
            """The next identical row's."""
            while (digest := keys.keyless_digest(values, repeats[values])) in in_use:
                repeats[values] += 1
            repeats[values] += 1
            return digest

        for page in pages(range(len(found))):
            choices = {
                at: [keys.address_of(found[at].task, unused(values)) for values in digests.split()]
                for at in page
                if found[at].alias is None and (digests := found[at].task.value_digests)
            }
            owners = keys.owners(self._tx, {a for each in choices.values() for a in each})
            for at in page:
                each = found[at]
                known = next((a for a in choices.get(at, ()) if a in owners), None)
                digest = each.alias or (known or choices[at][0]).digest
                other = owners[known].task if known and owners[known].task.key != each.own else None
                is_here = other and self._batch and other.batch == self._batch.key
                is_unlike = other and (is_here or self._request.done_before == "run")
                alias = digest if is_keyed and (known or each.alias) else None
                task = each.task if is_keyed else each.task._replace(key_digest=digest)
                found[at] = each._replace(
                    task=task, alias=alias, unlike=digest if is_unlike else None
                )
