"""Which batch a file continues. Two files of the same name, such as in two folders, get two."""

import json
from collections.abc import Collection

from controller.jobs.versions import SubmittedJob, site_in
from controller.store import queries
from controller.store.schema import BatchRow
from controller.store.transaction import Transaction
from deskfleet.schema.job import Source
from deskfleet.taskfiles.keys import digest_of, numbered


def digest_of_source(source: Source, of_rows: SubmittedJob | None) -> str:
    """The same sheet on another host is other work."""
    return digest_of(source.name, source.file, site_in(of_rows.definition) if of_rows else None)


def for_sheet(tx: Transaction, job: SubmittedJob, source: Source) -> str:
    """A sheet that has moved gets a new batch too: its rows are recognised in any."""
    for batch in queries.batches.of_source(tx, job.project, digest_of_source(source, job)):
        if _has_job(tx, batch, job):
            return batch.name
    first = queries.batches.named(tx, job.project, source.name)
    # It was uploaded, or is from a release that did not note where a file lies.
    if first and first.source is None and _has_job(tx, first, job):
        sample = queries.tasks.first_of(tx, first.key)
        if sample is None or sample.spec_field("row"):
            return first.name
    return next(n for n in numbered(source.name) if not queries.batches.named(tx, job.project, n))


def for_tasks(tx: Transaction, project: str, source: Source, instructions: Collection[str]) -> str:
    """Only its batch knows a task, so a file that may just have moved stays with it."""
    if own := queries.batches.of_source(tx, project, digest_of_source(source, None)):
        return own[0].name
    for name in numbered(source.name):
        batch = queries.batches.named(tx, project, name)
        if batch is None or (batch.source is None and name == source.name):
            break
        specs = (json.loads(task.spec) for task in queries.tasks.without_keys(tx, batch.key))
        if any(spec["instruction"] in instructions for spec in specs):
            break
    return name


def _has_job(tx: Transaction, batch: BatchRow, job: SubmittedJob) -> bool:
    if batch.job and (name := queries.jobs.get(tx, batch.job).name):
        return name == job.settings.job
    return None in (batch.job_file, job.file_digest) or batch.job_file == job.file_digest
