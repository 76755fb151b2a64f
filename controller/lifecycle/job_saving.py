"""Stores a version of a job that comes with no rows."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from controller.config.task_resources import TaskResources
from controller.errors import ConflictError, InvalidError
from controller.holds import hours
from controller.jobs import versions
from controller.jobs.entries import EntryMaker, refusing
from controller.lifecycle import job_edits
from controller.lifecycle.submission import require_uploads
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.schema import JobRow
from controller.store.transaction import Transaction
from controller.views.jobs import read_job
from deskfleet.schema.job import Definition
from deskfleet.schema.job_api import SavedJob
from deskfleet.schema.task import Task
from deskfleet.taskfiles.allowance import Allowance, values_and_texts
from deskfleet.taskfiles.attachments import Attachments
from deskfleet.taskfiles.job_template import split_job
from deskfleet.taskfiles.placeholders.parse import mentioned_keys

# These are valid or not whatever their placeholders stand for.
_FREE_TEXT = ("instruction", "system", "setup", "launch", "already_done", "check", "teardown")
_BATCHES_TRIED = 20


@dataclass(frozen=True)
class ReadyJob:
    job: versions.SubmittedJob
    contents: dict[str, bytes]
    """What was given in place, by digest. Put it in the file store first."""
    uploads: dict[str, str]


def prepare(name: str, given: Definition, project: str, resources: TaskResources) -> ReadyJob:
    if str(given.get("job") or name) != name:
        raise InvalidError(f"job: {given['job']!r:.200} is not the name in the path, {name!r}")
    definition = given | {"job": given.get("job") or name}
    with refusing():
        maker = EntryMaker(definition, Allowance(len(json.dumps(definition))))
        assert maker.definition
        if task := _without_a_row(name, split_job(maker.definition)[1]):
            resources.require_all(task, project)
    job = versions.SubmittedJob(project, maker.definition, maker.settings)
    return ReadyJob(job, maker.contents, maker.uploads)


def _without_a_row(name: str, fields: dict[str, Any]) -> Task | None:
    """Validates the fields that no cell goes into. None if only a row could complete them."""
    fixed = {
        field: value
        for field, value in fields.items()
        if field in _FREE_TEXT or not mentioned_keys(values_and_texts(value, field)[1])
    }
    given = {field: value for field, value in fixed.items() if value is not None}
    task = Attachments(None).attach({"instruction": name} | given | {"id": name}, "job")
    try:
        return Task.model_validate(task)
    except ValidationError as error:
        # An error with no place is about several fields, of which one may have been left out.
        if len(fixed) < len(fields) and not any(each["loc"] for each in error.errors()):
            return None
        raise


def save(tx: Transaction, ready: ReadyJob) -> SavedJob:
    given = ready.job
    require_uploads(tx, given.project, ready.uploads, ready.contents)
    _, is_new = versions.next_version(tx, given, versions.find_job(tx, given, None))
    queries.files.keep(tx, given.project, list(ready.contents))
    job, _ = versions.store(tx, given, None)
    if is_new:
        _try_on_queued_rows(tx, job)
        hours.review(tx, job.key)
        tx.topics.add(DEMAND)
    return SavedJob(**dict(read_job(tx, job)), is_new_version=is_new)


def _try_on_queued_rows(tx: Transaction, job: JobRow) -> None:
    """A mistyped column would otherwise fail every row that waits, each at its claim."""
    for batch in queries.job_listings.with_queued_tasks(tx, job.key, _BATCHES_TRIED):
        task = queries.job_listings.last_queued(tx, batch.key)
        try:
            job_edits.up_to_date(tx, batch, task)
        except InvalidError as error:
            raise ConflictError(
                f"Nothing was saved, since the queued task {batch.name}/{task.id} could not run."
                f" {error}"
            ) from None
