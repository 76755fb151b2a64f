"""Finds, for each row of a submission, its batch's task for it, its id, and its key's digest."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from controller.errors import ConflictError, InvalidError
from controller.jobs import keys, matching, versions
from controller.jobs.corrections import ByHand
from controller.jobs.entries import GUARDS, RowEntry
from controller.jobs.matching import KnownRow
from controller.lifecycle.row_verdicts import Placement, RowVerdict, has_moved, progress
from controller.store import queries
from controller.store.queries.row_keys import Address
from controller.store.queries.tasks import NamedTask, NewTask
from controller.store.schema import BatchRow, JobRow, TaskRow, TaskSpec
from controller.store.transaction import Transaction, pages
from deskfleet.schema.api import BatchRequest
from deskfleet.schema.hosts import site_of
from deskfleet.schema.job import RowState
from deskfleet.schema.result import Status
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
        self._former_jobs = versions.former_jobs(tx, given, job) if given else []
        self._paired: set[int] = set()
        self._with_other_values: set[int] = set()
        """Tasks that are paired with a row which has changed."""
        self._by_cells: dict[int, list[Address]] = {}
        """By a row's position: where its cells may be known."""
        self.has_lost_done_rows = False
        """The batch has a keyless row that is done, and that the file lacks."""

    def placements(self, entries: Sequence[RowEntry]) -> list[Placement]:
        sets = [each for job in (self._job, *self._former_jobs) if job for each in job.column_sets]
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
        if self._request.done_before != "run":
            self._find_on_other_machines(found)
        return found

    def is_ambiguous(self, verdict: RowVerdict) -> bool:
        """Whether only its cells tie the row to one of another batch, or that had another site."""
        own, owner = verdict.own, verdict.owner
        if (
            self._request.done_before
            or not owner
            or verdict.is_own
            or verdict.state == RowState.NEW
        ):
            return False
        is_by_key = verdict.placement.task.row_key and not verdict.is_by_former_address
        return not is_by_key and not (own and keys.address_of(own) == owner.address)

    def left_the_file(
        self, entries: Sequence[RowEntry], source: str | None
    ) -> tuple[list[int], bool]:
        """The unfinished tasks that no row stands for, and whether they are to be cancelled."""
        batch, wish = self._batch, self._request.left
        if not batch or wish in (None, "keep"):
            return [], False
        is_same_file = batch.source in (None, source)
        has_no_ids = bool(self._request.rows) and not any(e.identity_columns for e in entries)
        unfinished = queries.tasks.unfinished_ids(self._tx, batch.key, started=wish == "cancel")
        left = [k for k, id in unfinished if k not in self._paired and id not in self._other_ids]
        return left, wish == "cancel" or (has_no_ids and is_same_file)

    def _pair(self, batch: BatchRow, entries: Sequence[RowEntry], found: list[Placement]) -> None:
        def pair(at: int, task: TaskSpec | KnownRow, same: bool | None = None) -> None:
            found[at] = Placement(found[at].task._replace(id=task.id), "submit", task.key, same)
            self._paired.add(task.key)

        keyed = {keys.address_of(e.task): at for at, e in enumerate(entries) if e.task.row_key}
        for page in pages([address.digest for address in keyed]):
            for task in queries.row_keys.tasks_of_batch(self._tx, batch.key, page):
                # The batch may have had a job with no name before.
                at = keyed.get(keys.address_of(task)._replace(job=self._job_key))
                if at is not None and task.id in self._other_ids:
                    raise InvalidError(f"{entries[at].place}: duplicate key {task.row_key!r}")
                if at is not None:
                    pair(at, task)
        rest = [at for at, each in enumerate(found) if each.own is None]
        if not self._request.rows:
            by_id = {entries[at].task.id: at for at in rest}
            for named in self._with_ids(list(by_id)):
                if named.row_key is None:
                    self._refuse_other_work(batch, named, entries[by_id[named.id]].task)
                    pair(by_id[named.id], named, same=True)
        elif rest and (batch.job != self._job_key or self._jobs_with_keyless_rows):
            # A position means something only in a file.
            left = None if self._request.done_before == "run" else self._request.left
            unpaired, known = [entries[at] for at in rest], list(self._known_rows(batch))
            pairs = matching.match(unpaired, known, is_file=bool(left), is_cut=left == "keep")
            for index, row in pairs.items():
                at, same = rest[index], matching.has_same_values(unpaired[index], row)
                pair(at, row, same)
                if same or entries[at].task.row_key:
                    found[at] = found[at]._replace(former=row.address)
                if not same:
                    self._with_other_values.add(row.key)
            lost = (row for row in known if row.key not in self._paired)
            self.has_lost_done_rows = any(row.status == Status.SUCCEEDED for row in lost)

    @property
    def _jobs_with_keyless_rows(self) -> list[int]:
        """Its own first. One that is new is taken to have some, since its batch may be old."""
        own = [self._job_key] if self._job is None or self._job.has_keyless_rows else []
        return own + [job.key for job in self._former_jobs]

    def _with_ids(self, ids: Sequence[str]) -> Iterator[NamedTask]:
        if batch := self._batch:
            for page in pages(ids):
                yield from queries.tasks.with_ids(self._tx, batch, page)

    def _known_rows(self, batch: BatchRow) -> Iterator[KnownRow]:
        corrected = queries.needs.corrected_by_hand(self._tx, batch.key)
        for task in queries.tasks.without_keys(self._tx, batch.key):
            if task.id not in self._other_ids and (cells := json.loads(task.spec).get("row")):
                address = Address(task.key_digest or "", task.job, site_of(task.host))
                by_hand = ByHand.parse(corrected.get(task.key))
                yield KnownRow(
                    *(task.key, task.id, task.status, task.acted, address.host),
                    address if address.digest else None,
                    task.value_digests,
                    cells,
                    " ".join(by_hand.was).split() if by_hand else (),
                )

    def _refuse_other_work(self, batch: BatchRow, old: NamedTask, new: NewTask) -> None:
        """A task with no key and no row is known only by its id."""
        if old.spec == new.spec or (old.is_void and not old.acted):
            return
        before = old.parse_spec()
        after = TaskSpec(0, 0, new.id, new.spec, new.model).parse_spec()
        job = self._given.definition if self._given else {}
        earlier_job = versions.definition_of(self._tx, batch.job, old.version)
        edited = {name for name in (*job, *earlier_job) if job.get(name) != earlier_job.get(name)}
        if site_of(old.host) != site_of(new.host):
            edited -= {"start_url", "remote", "account"}
        elif before.remote:
            edited.add("remote")  # It is the same machine, with another user or fingerprint.
        if before.timezone is None and after.timezone == job.get("timezone"):
            edited.add("timezone")  # It was stored when only jobs had one.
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
        """Looks rows up by their cells: those with no key, and those whose job once had none."""
        jobs = self._jobs_with_keyless_rows
        if found[0].task.row_key and not jobs:
            return
        in_file = {each.former.digest for each in found if each.former}
        digests = _CellDigests(in_file)
        own = {at: digests.of(each.task) for at, each in enumerate(found) if not each.former}
        in_file = in_file.union(*own.values())
        for page in pages(range(len(found))):
            choices = {
                at: [Address(d, job, site_of(found[at].task.host)) for job in jobs for d in own[at]]
                for at in page
                if at in own
            }
            self._by_cells |= choices
            owners = keys.owners(self._tx, {a for each in choices.values() for a in each})
            for at in page:
                if former := found[at].former:
                    found[at] = self._at(found[at], former, former.digest)
                    continue
                hit = next((each for each in choices[at] if each in owners), None)
                owner = owners[hit] if hit else None
                if owner and owner.address != hit:
                    # A row was corrected to these cells. It stands for one row of a file at most.
                    if owner.address.digest in in_file or self._is_other_work(
                        found[at], owner.task
                    ):
                        found[at] = self._at(found[at], None, own[at][0])._replace(unlike=hit)
                        continue
                    in_file.add(owner.address.digest)
                found[at] = self._at(found[at], owner.address if owner else None, own[at][0])
                if owner and self._is_other_work(found[at], owner.task):
                    found[at] = found[at]._replace(former=None, unlike=owner.address)

    def _find_on_other_machines(self, found: list[Placement]) -> None:
        """Two machines are often two ways into one application, and only their owner knows."""
        rows = [
            at for at, each in enumerate(found) if each.address and keys.is_on_a_machine(each.task)
        ]
        for page in pages([at for at in rows if not (found[at].former or found[at].unlike)]):
            here = {
                at: [keys.address_of(found[at].task), *self._by_cells.get(at, ())] for at in page
            }
            owners = keys.owners_on_any_site(self._tx, {a for each in here.values() for a in each})
            for at, addresses in here.items():
                known = [owner for each in addresses for owner in owners[each.digest, each.job]]
                known = [owner for owner in known if not has_moved(owner.task)]
                if any(owner.address.host == addresses[0].host for owner in known):
                    continue
                live = (o for o in known if progress(o.task) or not o.task.status.is_final)
                if owner := max(live, key=lambda each: progress(each.task), default=None):
                    found[at] = found[at]._replace(former=owner.address)

    def _at(self, row: Placement, known: Address | None, digest: str) -> Placement:
        """`known` is where its cells are known. `digest` is for a row that is new to its job."""
        if row.task.row_key:
            return row._replace(former=known)
        if known and known.job == self._job_key:
            digest, known = known.digest, None
        return row._replace(task=row.task._replace(key_digest=digest), former=known)

    def _is_other_work(self, row: Placement, owner: TaskRow) -> bool:
        """Than a task with the same cells, which is not its own."""
        if owner.key == row.own:
            return False
        if not self._batch or owner.batch != self._batch.key:
            return self._request.done_before == "run"
        # Another id in the same file is another row, unless the ids have been dealt out anew.
        is_renumbered = owner.key in self._with_other_values and progress(owner)
        return not is_renumbered or self._request.done_before == "run"


class _CellDigests:
    """Gives identical rows of a file one digest after another, past those that are in use."""

    def __init__(self, in_use: set[str]) -> None:
        self._in_use = in_use
        self._repeats: Counter[str] = Counter()

    def of(self, task: NewTask) -> list[str]:
        """One for each set of columns that its job has used."""
        return [*map(self._next, str(task.value_digests).split())]

    def _next(self, values: str) -> str:
        while True:
            digest = keys.keyless_digest(values, self._repeats[values])
            self._repeats[values] += 1
            if digest not in self._in_use:
                return digest
