"""Operations on jobs. Each becomes a method of both clients."""

from deskfleet.client.transport import PagedList, Plan, Request, fetch, segment
from deskfleet.schema.job_api import Job, JobPage, JobSummary


def jobs() -> Plan[list[JobSummary]]:
    """The project's jobs that have a name, by name."""

    def read(after: int) -> Plan[tuple[list[JobSummary], int | None]]:
        page = yield from fetch(JobPage, Request("GET", "/v1/jobs", query={"after": after}))
        return page.jobs, page.next

    return PagedList(read, None).whole()


def job(name: str, version: int | None = None) -> Plan[Job]:
    """A job's definition, by default the newest, with its versions and its newest batches."""
    return fetch(Job, Request("GET", f"/v1/jobs/{segment(name)}", query={"version": version}))
