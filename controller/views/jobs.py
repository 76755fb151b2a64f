"""Jobs that have a name, their versions, and what became of a key."""

import json

from controller.errors import InvalidError, NotFoundError
from controller.jobs import forms, keys, versions
from controller.store import queries
from controller.store.schema import JobRow, TaskRow, to_datetime
from controller.store.transaction import Transaction
from controller.views.batches import read_batch
from controller.views.tasks import result_of
from deskfleet.schema.job_api import (
    Job,
    JobPage,
    JobRows,
    JobSummary,
    JobTotals,
    KeyHistory,
    KeyOwner,
    KeyTask,
    VersionForm,
)
from deskfleet.schema.result import Status
from deskfleet.taskfiles.job_template import settings_of

_VERSIONS_SHOWN = 100
_BATCHES_SHOWN = 20
_TASKS_SHOWN = 100


def list_jobs(tx: Transaction, project: str, after: int, limit: int) -> JobPage:
    found = queries.job_listings.named_after(tx, project, after, limit + 1)
    shown = (vars(job) | {"key": job.key_template} for job in found[:limit])
    return JobPage(
        jobs=[*map(JobSummary.model_validate, shown)],
        next=found[limit - 1].key if len(found) > limit else None,
    )


def read_job(tx: Transaction, job: JobRow, number: int | None = None) -> Job:
    version = queries.jobs.version(tx, job.key, number or job.version)
    if version is None:
        raise NotFoundError(
            f"The job {job.name!r} has no version {number}. Its newest is {job.version}."
        )
    definition = json.loads(version.definition)
    dates = queries.job_listings.version_dates(tx, job.key, _VERSIONS_SHOWN)
    batches = queries.job_listings.newest_batches(tx, job.key, _BATCHES_SHOWN)
    shown = {
        "name": job.name,
        "created_at": job.created_at,
        "version": version.number,
        "saved_at": version.created_at,
        "definition": definition,
        "versions": [{"number": each, "saved_at": at} for each, at in dates.items()],
        "batches": [read_batch(tx, batch) for batch in batches],
        "totals": _totals(tx, job),
    }
    return Job.model_validate(dict(settings_of(definition)) | shown)


def _totals(tx: Transaction, job: JobRow) -> JobTotals:
    sums = queries.job_listings.sums_of_batches(tx, job.key)
    return JobTotals.model_validate(sums | {"counts": {each: sums[each] for each in Status}})


def read_form(tx: Transaction, job: JobRow) -> VersionForm:
    definition = versions.definition_of(tx, job.key, job.version)
    return VersionForm(version=job.version, form=forms.form_of(definition))


def count_rows(tx: Transaction, job: JobRow) -> JobRows:
    found = queries.job_listings.row_counts(tx, job.key)
    return JobRows(
        counts={each: sum(n.rows for n in found if n.status == each) for each in Status},
        verified=sum(n.verified for n in found if n.status == Status.SUCCEEDED),
        turned_down=sum(n.outcomes for n in found if n.status == Status.FAILED),
        counted_at=to_datetime(tx.wall),
        totals=_totals(tx, job),
    )


def read_key(tx: Transaction, job: JobRow, text: str) -> KeyHistory:
    if job.key_template is None:
        raise InvalidError(f"The job {job.name!r} has no `key`, so its rows cannot be looked up.")
    found = keys.find(tx, job, text)
    tasks, owners = {task.key: task for task in found.tasks}, []
    for row in sorted(found.owners, key=lambda row: row.host):
        task = tasks.get(row.task or 0)
        owner = keys.DeletedOwner.parse(row.deleted) if row.deleted else task
        # Such as a rehearsal, after which the row is as good as new.
        if owner is None or (owner.is_void and not owner.acted):
            continue
        shown = {"host": row.host, "status": owner.status, "finished_at": owner.finished_at}
        place = {"batch": queries.batches.get(tx, task.batch).name, "id": task.id} if task else {}
        owners.append(KeyOwner.model_validate(shown | place | {"deleted": bool(row.deleted)}))
    newest = [_with_attempts(tx, task) for task in reversed(found.tasks[-_TASKS_SHOWN:])]
    return KeyHistory(job=str(job.name), key=text, owners=owners, tasks=newest)


def _with_attempts(tx: Transaction, task: TaskRow) -> KeyTask:
    history = [
        vars(each) | {"row": json.loads(each.old_row or "null"), "version": each.old_version}
        for each in queries.attempts.of_task(tx, task.key)
    ]
    return KeyTask.model_validate(dict(result_of(tx, task)) | {"history": history})
