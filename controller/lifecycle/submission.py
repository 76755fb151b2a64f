"""Accepts a batch whole, or refuses it whole."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from controller.config.task_resources import TaskResources
from controller.errors import ConflictError, InvalidError, TooLargeError
from controller.holds import machines
from controller.jobs import batch_names, keys, versions
from controller.jobs.entries import EntryMaker, RowEntry, refusing
from controller.lifecycle import job_edits, row_owners
from controller.lifecycle.comparison import Tally
from controller.lifecycle.placements import Pairing
from controller.lifecycle.plans import ROWS_PER_PART, Part, Plan, cut, rows_for
from controller.lifecycle.retry_policy import RUNS
from controller.lifecycle.row_changes import TaskChanges, withdrawn
from controller.lifecycle.row_verdicts import Placement, judge
from controller.metrics import cost_labels, recording
from controller.routines import states
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.queries import selections
from controller.store.queries.tasks import NewTask
from controller.store.schema import BatchRow, JobRow
from controller.store.transaction import Transaction, pages
from deskfleet import limits
from deskfleet.schema.api import BatchChange, BatchRequest, Changed
from deskfleet.schema.job import Comparison, Definition, RowState
from deskfleet.schema.result import Status
from deskfleet.schema.task import Task
from deskfleet.taskfiles.allowance import Allowance, Limit, Limits

_SCANNED_AT_ONCE = 1000
_ROW_LIMITS = Limits(
    tasks=Limit(limits.TASKS_PER_REQUEST, 0),
    values=replace(Limits.values, most=20_000_000),
    text_bytes=replace(Limits.text_bytes, most=256 * limits.MIB),
    advice="send fewer rows in each request",
)
_BYTES_PER_ROW = 100
_COMPARED_CHARS = 2000


class BatchNameTakenError(ConflictError):
    """Another sheet has just got the name that was chosen for this one."""


@dataclass
class Submission:
    """A request for `bulk_changes`, made ready to store outside the write lock."""

    project: str
    name: str
    request: BatchRequest
    job: versions.SubmittedJob | None
    entries: list[RowEntry]
    contents: dict[str, bytes]
    """What was given in place, by digest. Put it in the file store first."""
    uploads: dict[str, str]
    at_most: int | None = None
    """It is refused if more rows than this would run."""
    comparison: Comparison = field(init=False)
    """Of the last plan."""
    to_run: list[int] = field(default_factory=list)
    """The positions of the rows that run by that plan."""

    def choose_name(self, tx: Transaction) -> None:
        self.name = self._own_name(tx)

    def _own_name(self, tx: Transaction) -> str:
        source = self.request.source
        if self.request.name or not source:
            return self.name
        if self.job and self.request.rows:
            return batch_names.for_sheet(tx, self.job, source)
        instructions = {task.instruction for task in self.request.tasks}
        return batch_names.for_tasks(tx, self.project, source, instructions)

    @property
    def _source_digest(self) -> str | None:
        source, of_rows = self.request.source, self.job if self.request.rows else None
        return batch_names.digest_of_source(source, of_rows) if source else None

    def is_small(self, tx: Transaction) -> bool:
        if len(self.entries) > ROWS_PER_PART:
            return False
        batch = queries.batches.named(tx, self.project, self.name)
        may_scan = batch and (self.request.left or self.request.rows)
        if batch and may_scan and sum(batch.counts.values()) > _SCANNED_AT_ONCE:
            return False
        return sum(_weight(entry.task) for entry in self.entries) <= 2 * ROWS_PER_PART

    def preview(self, tx: Transaction) -> Comparison:
        tx.allow_pauses()
        self.choose_name(tx)
        try:
            self._compare(tx)
        except ConflictError as error:
            return Comparison(batch=self.name, refusal=str(error))
        return self.comparison

    def plan(self, tx: Transaction) -> Plan:
        """Its count is of the tasks that are new."""
        if self._own_name(tx) != self.name:
            raise BatchNameTakenError(f"Another file has just taken the name {self.name!r}.")
        require_uploads(tx, self.project, self.uploads, self.contents)
        placements, left = self._compare(tx)
        if self.comparison.refusal:
            raise ConflictError(self.comparison.refusal)
        if self.at_most is not None and len(self.to_run) > self.at_most:
            raise ConflictError(
                f"The rows to run have gone from {self.at_most:,} to {len(self.to_run):,} since the"
                " preview. Nothing was queued."
            )
        # Each webhook gets a message about each task that copies a result.
        copies = 1 + len(queries.webhooks.of_project(tx, self.project)) / 2
        parts = [
            *cut("keep files", ((digest, 1) for digest in self.contents)),
            *cut("withdraw", ((key, copies) for key in left)),
            *cut("place", ((each, _weight(each.task) * copies) for each in placements)),
        ]
        added = sum(each.own is None for each in placements)
        named = {entry.task.host for entry in self.entries if entry.task.is_remote}
        accept = partial(self._open_batch, left=set(left), named=named)
        return Plan(Changed(count=added), parts, accept=accept)

    def _compare(self, tx: Transaction) -> tuple[list[Placement], list[int]]:
        """The rows that change anything, and the tasks that are not to run any more."""
        batch = queries.batches.named(tx, self.project, self.name)
        job = versions.find_job(tx, self.job, batch) if self.job else None
        self.comparison = self._heading(tx, job)
        pairing = Pairing(tx, self.request, self.job, job, batch, self.comparison.version)
        tally, made, changing = Tally(tx, self.comparison), TaskChanges(tx), []
        paired = list(zip(self.entries, pairing.placements(self.entries), strict=True))
        self.to_run = []
        for page in pages(paired):
            verdicts = judge(tx, [placement for _, placement in page])
            for (entry, placement), verdict in zip(page, verdicts, strict=True):
                tally.add(entry, verdict, is_ambiguous=pairing.is_ambiguous(verdict))
                if verdict.state in RUNS:
                    self.to_run.append(entry.position)
                is_known = batch and verdict.own and not verdict.takes_key
                if not (batch and is_known) or any(made.of(batch.key, verdict)):
                    changing.append(placement)
        added = sum(each.own is None for each in changing)
        if batch and sum(batch.counts.values()) + added > limits.TASKS_PER_BATCH:
            raise TooLargeError(f"A batch may hold {limits.TASKS_PER_BATCH:,} tasks.")
        left, cancels = pairing.left_the_file(self.entries, self._source_digest)
        tally.conclude(left, are_cancelled=cancels)
        if doubt := self._doubt_about_batch(tx, batch, pairing):
            self.comparison.refusal = self.comparison.refusal or doubt
        return changing, left if cancels else []

    def _doubt_about_batch(
        self, tx: Transaction, batch: BatchRow | None, pairing: Pairing
    ) -> str | None:
        """Rows with no key may be other work than what their own batch has done."""
        done = self.comparison.counts.get(RowState.DONE, 0)
        if not (batch and self.job and done and self.request.rows and self.request.left):
            return None
        if self.job.settings.key or self.request.done_before == "skip":
            return None
        before = versions.definition_of(tx, batch.job, batch.version).get("instruction")
        now = self.job.definition["instruction"]
        if (
            done == len(self.entries)
            and before
            and not self.job.settings.job
            and _is_unlike(before, now)
        ):
            cause = "with quite another instruction"
        elif (
            pairing.has_lost_done_rows and self.request.left == "report" and not self.request.source
        ):
            cause = "from a file that had other rows too"
        else:
            return None
        counts = self.comparison.counts
        counts[RowState.AMBIGUOUS] = counts.get(RowState.AMBIGUOUS, 0) + counts.pop(RowState.DONE)
        return (
            f"Batch {batch.name!r} has done {done:,} of these rows, {cause}. Nothing was queued. If"
            " that is the same work, add --done-before skip. If not, name a new batch, and add"
            " --done-before run."
        )

    def _heading(self, tx: Transaction, job: JobRow | None) -> Comparison:
        if self.job is None:
            return Comparison(batch=self.name)
        number, is_new = versions.next_version(tx, self.job, job)
        name, notes = self.job.settings.job, []
        old = versions.site_in(versions.definition_of(tx, job.key, job.version)) if job else None
        new = versions.site_in(self.job.definition)
        # On a machine, the submitter is asked whether it counts.
        if (
            self.request.rows
            and old not in (None, new)
            and not keys.is_on_a_machine(self.entries[0].task)
        ):
            notes.append(
                f"The job has moved from {old or 'no host'} to {new or 'no host'}. What was done"
                " there does not count as done here."
            )
        return Comparison(
            batch=self.name, job=name, version=number, is_new_version=is_new, notes=notes
        )

    def _open_batch(self, tx: Transaction, left: set[int], named: set[str]) -> None:
        """`named` are the machines that its tasks name."""
        place = self.project, self.name
        batch = queries.batches.named(tx, *place) or queries.batches.add(tx, *place)
        if self._source_digest and not batch.source:
            queries.batches.change(tx, batch.key, source=self._source_digest)
        if self.job:
            _, is_edit = versions.next_version(tx, self.job, versions.find_job(tx, self.job, batch))
            job, version = versions.store(tx, self.job, batch)
            if is_edit:
                states.note_edit(tx, job)
                job_edits.note_pool(tx, job.key, job.version - 1)
            file = self.job.file_digest or batch.job_file
            queries.batches.change(tx, batch.key, job=job.key, version=version, job_file=file)
        given = self.request.model_dump(include={"max_cost_usd", "max_running"}, exclude_none=True)
        change_limits(tx, batch, BatchChange(**given))
        # After a run was killed, such a task would be queued again once its lease has run out.
        selections.stop_running(tx, batch.key, left, "cancel")
        machines.try_links_again(tx, self.project, named)
        recording.rows_submitted(tx, self.comparison.counts)


def require_uploads(
    tx: Transaction, project: str, uploads: dict[str, str], contents: dict[str, bytes]
) -> None:
    named = list(uploads.keys() - contents.keys())
    found = queries.files.kept_among(tx, project, named)
    for digest in named:
        if digest not in found:
            raise InvalidError(f"{uploads[digest]}: {digest} was not uploaded")


def _is_unlike(one: str, other: str) -> bool:
    """More than a rewording."""
    ones, others = one[:_COMPARED_CHARS].rstrip(". \n"), other[:_COMPARED_CHARS].rstrip(". \n")
    return (
        ones not in others
        and others not in ones
        and SequenceMatcher(None, ones, others).ratio() < 0.5
    )


def _weight(task: NewTask) -> float:
    labels = json.loads(task.spec).get("labels", ()) if '"labels"' in task.spec else ()
    return rows_for(len(task.spec)) + len(labels) / 4 + (task.key_digest is not None) / 2


def stored_job(tx: Transaction, project: str, name: str) -> tuple[Definition, int]:
    job = queries.jobs.find(tx, project, name)
    return versions.definition_of(tx, job.key, job.version), job.version


def prepare(
    request: BatchRequest,
    project: str,
    resources: TaskResources,
    stored: tuple[Definition, int] | None = None,
    allowance: Allowance | None = None,
    *,
    is_preview: bool = False,
) -> Submission:
    """`stored` is the job that the request names. A preview needs no secret and no MCP server."""
    if request.rows and (request.tasks or request.job is None):
        raise InvalidError("rows: they need a `job`, and take the place of `tasks`")
    if not request.model_fields_set & {"tasks", "rows"}:
        raise InvalidError("tasks: is required")
    definition = stored[0] if stored else request.job
    assert not isinstance(definition, str)
    provided = set()

    def require_resources(task: Task) -> None:
        if allowance:
            allowance.spend(f"task {task.id!r}: the tasks so far come to")
        needs = (
            task.model,
            task.effort,
            tuple(task.tools),
            tuple(task.needed_secrets),
            task.account,
            *map(bool, (task.remote, task.reset, task.start_url, task.launch)),
            task.desktop,
        )
        if is_preview:
            resources.model_of(task)
            resources.require_pool(task)
        elif needs not in provided:
            resources.require_all(task, project)
            provided.add(needs)

    with refusing():
        maker = EntryMaker(
            definition,
            allowance or _allowance(request),
            require_resources,
            resources.names_machines,
        )
        entries = [
            *(maker.of_task(*each) for each in _numbered(request.tasks, request.position)),
            *(maker.of_row(*each) for each in _numbered(request.rows, request.position)),
        ]
        if maker.definition and not entries:
            maker.without_a_row("job")
    _refuse_duplicate_ids(entries)
    job = None
    if maker.definition:
        sets = {entry.value_columns for entry in entries if entry.cells is not None}
        version = stored and stored[1]
        job = versions.SubmittedJob(
            project, maker.definition, maker.settings, version, request.source, sets
        )
    by_date = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    name = request.name or (request.source.name if request.source else by_date)
    return Submission(project, name, request, job, entries, maker.contents, maker.uploads)


def _numbered(items: Sequence[Any], first: int) -> Iterator[tuple[Any, int]]:
    return zip(items, range(first, first + len(items)), strict=True)


def _allowance(request: BatchRequest) -> Allowance:
    sizes = (_BYTES_PER_ROW + sum(map(len, row.cells.values())) for row in request.rows)
    return Allowance(sum(sizes), _ROW_LIMITS)


def _refuse_duplicate_ids(entries: Sequence[RowEntry]) -> None:
    """Two keys can look the same when their parts are joined, so those get other ids."""
    seen = set()
    for entry in entries:
        if entry.task.id in seen and entry.task.id != entry.task.row_key:
            raise InvalidError(f"{entry.place}: id: another task of this batch has the same id")
        seen.add(entry.task.id)


def place(
    tx: Transaction, batch: BatchRow, part: Part, split_by: Sequence[str], *, is_last: bool
) -> None:
    given = [*map(Placement.parse, part.items)]
    # A new job or version has got its number since the plan.
    placements = [
        each._replace(task=each.task._replace(job=batch.job, version=batch.version))
        for each in given
    ]
    row_owners.place(tx, batch.key, placements, more_to_come=not is_last)
    labels = (json.loads(each.task.spec).get("labels", {}) for each in given)
    cost_labels.admit(tx, batch.project, split_by, labels)


def withdraw(tx: Transaction, batch: BatchRow, keys: Sequence[int], *, is_last: bool) -> None:
    said = "Its row is no longer in the file."
    queued = [task for task in queries.tasks.by_keys(tx, keys) if task.status == Status.QUEUED]
    changes = [(task, withdrawn(tx, task, said)) for task in queued]
    row_owners.end_queued(tx, changes, open_batch=None if is_last else batch.key)


def change_limits(tx: Transaction, batch: BatchRow, change: BatchChange) -> None:
    if values := change.model_dump(exclude_unset=True):
        queries.batches.change(tx, batch.key, **values)
        tx.topics.add(DEMAND)
