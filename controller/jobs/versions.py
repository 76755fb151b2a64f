"""Finds the job that a request means, and stores an edited job as a new version.

A job with no name is recognised by its batch, or else by a clue: its file, its sheet or its
instruction. Taking two such jobs for one costs a question. Taking one for two enters rows twice.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from controller.errors import ConflictError
from controller.jobs.keys import Columns, in_order
from controller.store import queries
from controller.store.schema import BatchRow, JobRow
from controller.store.transaction import Transaction
from deskfleet.schema.hosts import host_of_url, site_of
from deskfleet.schema.job import Definition, JobSettings, Source
from deskfleet.schema.remote import RemoteAddress
from deskfleet.taskfiles.keys import KeyTemplate, digest_of

_JOBS_PER_CLUE = 5


@dataclass(frozen=True)
class SubmittedJob:
    project: str
    definition: Definition
    settings: JobSettings
    stored_version: int | None = None
    """It was named and not sent, so it is no edit, even if the job has been edited meanwhile."""
    source: Source | None = None
    column_sets: Iterable[Columns] = ()
    """Empty unless it comes with rows."""
    if_version: int | None = None
    """Its sender knows of no newer version than this."""

    @cached_property
    def file_digest(self) -> str | None:
        file = self.source and self.source.job_file
        return digest_of("job file", file) if file else None

    @cached_property
    def clues(self) -> list[str]:
        sheet = digest_of("sheet", self.source.file) if self.source else None
        text = digest_of("instruction", self.definition.get("instruction"))
        return [*filter(None, (self.file_digest, sheet, text))] if self.column_sets else []


def host_in(definition: Definition) -> str:
    with suppress(ValueError):
        return RemoteAddress.parse(str(definition.get("remote"))).host_and_port
    return host_of_url(str(definition.get("start_url")))


def site_in(definition: Definition) -> str:
    return site_of(host_in(definition))


def definition_of(tx: Transaction, job: int, number: int | None) -> Definition:
    found = queries.jobs.version(tx, job, number or 0)
    definition: Definition = json.loads(found.definition) if found else {}
    return definition


def find_job(tx: Transaction, given: SubmittedJob, batch: BatchRow | None) -> JobRow | None:
    """None if it is new. One that has no name yet gets that of `given` when it is stored."""
    name, own = given.settings.job, batch and batch.job and queries.jobs.get(tx, batch.job)
    if batch and own and own.name not in (None, name):
        raise ConflictError(
            f"Batch {batch.name!r} belongs to the job {own.name!r}. Name it, or another batch."
        )
    job = queries.jobs.named(tx, given.project, name) if name else None
    if job is None:
        clues = [*filter(None, [given.file_digest])] if name else given.clues
        likely = [own] if own else queries.jobs.by_clues(tx, given.project, clues, _JOBS_PER_CLUE)
        job = next((each for each in likely if each.name is None), None)
    if job and _changes_key(job, given.settings.key) and queries.row_keys.job_has_any(tx, job.key):
        raise ConflictError(
            f"key: the rows of job {job.name!r} have the key {job.key_template!r}, and with"
            " another they would all run again. Keep that key, or give the job a new name."
        )
    return job


def former_jobs(tx: Transaction, given: SubmittedJob, job: JobRow | None) -> list[JobRow]:
    """Those that may be this one from before it got its name, or lost it, and have keyless rows."""
    found = queries.jobs.by_clues(tx, given.project, given.clues, _JOBS_PER_CLUE)
    others = (each for each in found if each.has_keyless_rows and not (job and each.key == job.key))
    return [each for each in others if not (each.name and given.settings.job)]


def _changes_key(job: JobRow, new: str | None) -> bool:
    old = job.key_template
    return old is not None and (new is None or not KeyTemplate(old).is_like(KeyTemplate(new)))


def next_version(tx: Transaction, given: SubmittedJob, job: JobRow | None) -> tuple[int, bool]:
    """The version that `given` is, and whether that is a new one."""
    if job is None:
        return 1, True
    if job.name and given.if_version not in (None, job.version):
        _refuse_unless_newest(tx, given, job)
    if given.stored_version or definition_of(tx, job.key, job.version) == given.definition:
        return given.stored_version or job.version, False
    return job.version + 1, True


def _refuse_unless_newest(tx: Transaction, given: SubmittedJob, job: JobRow) -> None:
    """A request that is repeated, since its answer was lost, overwrites nothing."""
    newest = definition_of(tx, job.key, job.version)
    if not given.stored_version and newest == given.definition:
        return
    if not given.if_version:
        raise ConflictError(f"There is already a job {job.name!r}. Nothing was saved or queued.")
    known = definition_of(tx, job.key, given.if_version)
    changed = [name for name in newest | known if newest.get(name) != known.get(name)]
    raise ConflictError(
        f"The job {job.name!r} has gone from version {given.if_version} to {job.version} meanwhile,"
        f" which changes {', '.join(changed) or 'nothing'}. Nothing was saved or queued."
    )


def store(tx: Transaction, given: SubmittedJob, batch: BatchRow | None) -> tuple[JobRow, int]:
    """The job, and the version that `given` is. An unchanged job gets no new one."""
    job, settings = find_job(tx, given, batch), given.settings
    number, is_new = next_version(tx, given, job)
    copied = settings.model_dump(include={"hours", "timezone", "max_running"})
    copied |= {"name": settings.job, "key_template": settings.key, "version": number}
    job = job or queries.jobs.add(tx, given.project, column_sets=[], **copied)
    sets = {in_order(tuple(each))[1]: each for each in (*job.column_sets, *given.column_sets)}
    is_keyless = bool(given.column_sets) and settings.key is None
    queries.jobs.change(
        tx,
        job.key,
        column_sets=[*map(list, sets.values())],
        has_keyless_rows=job.has_keyless_rows or is_keyless,
        **(copied if is_new else {}),
    )
    if is_new:
        queries.jobs.add_version(tx, job.key, number, json.dumps(given.definition))
    queries.jobs.put_clues(tx, job, given.clues)
    return queries.jobs.get(tx, job.key), number


def newest_for(tx: Transaction, batch: BatchRow) -> int | None:
    """The version for a batch's rows that have not started.

    A job with no name may be two that look alike, so an edit of it reaches only its own batch.
    """
    job = queries.jobs.get(tx, batch.job)
    if job.version == batch.version or not definition_of(tx, job.key, batch.version).get("job"):
        return batch.version
    return job.version
