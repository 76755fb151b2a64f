"""Operations on jobs. Each becomes a method of both clients."""

from deskfleet.client.transport import PagedList, Plan, Request, fetch, segment
from deskfleet.schema.job import Definition
from deskfleet.schema.job_api import Job, JobPage, JobRequest, JobSummary, KeyHistory, SavedJob
from deskfleet.taskfiles.validation import TaskFileError


def jobs() -> Plan[list[JobSummary]]:
    """The project's jobs that have a name, by name."""

    def read(after: int) -> Plan[tuple[list[JobSummary], int | None]]:
        page = yield from fetch(JobPage, Request("GET", "/v1/jobs", query={"after": after}))
        return page.jobs, page.next

    return PagedList(read, None).whole()


def job(name: str, version: int | None = None) -> Plan[Job]:
    """A job's definition, by default the newest, with its versions and its newest batches."""
    return fetch(Job, Request("GET", f"/v1/jobs/{segment(name)}", query={"version": version}))


def job_key(name: str, key: str) -> Plan[KeyHistory]:
    """What became of a row: the task that owns it on each host, and its tasks in every batch."""
    return fetch(KeyHistory, Request("GET", f"/v1/jobs/{segment(name)}/keys", query={"key": key}))


def save_job(definition: Definition) -> Plan[SavedJob]:
    """Store a job, and run nothing. Its rows that have not started take the new version."""
    if not (name := definition.get("job")):
        raise TaskFileError("a job needs a name to be saved; add one, as in: job: invoices")
    body = JobRequest(definition=definition)
    return fetch(SavedJob, Request("PUT", f"/v1/jobs/{segment(str(name))}", body))
