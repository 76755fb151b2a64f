"""Jobs that have a name, and their versions."""

import json

from controller.errors import NotFoundError
from controller.store import queries
from controller.store.schema import JobRow
from controller.store.transaction import Transaction
from controller.views.batches import read_batch
from deskfleet.schema.job import JobSettings
from deskfleet.schema.job_api import Job, JobPage, JobSummary

_VERSIONS_SHOWN = 100
_BATCHES_SHOWN = 20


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
    settings = {name: definition[name] for name in JobSettings.model_fields if name in definition}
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
    }
    return Job.model_validate(dict(JobSettings.model_validate(settings)) | shown)
