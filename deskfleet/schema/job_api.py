"""The bodies of the routes under /v1/jobs."""

from datetime import datetime

from pydantic import BaseModel

from deskfleet.schema.api import Batch
from deskfleet.schema.job import Definition
from deskfleet.schema.result import Result, Status
from deskfleet.schema.task import Strict


class JobSummary(BaseModel):
    """A job that has a name, as one of its versions has it."""

    name: str
    version: int
    created_at: datetime
    saved_at: datetime
    """When this version was stored."""
    key: str | None = None
    hours: list[str] = []
    timezone: str | None = None
    max_running: int | None = None


class JobPage(BaseModel):
    jobs: list[JobSummary]
    """By name, each in its newest version."""
    next: int | None = None


class JobVersion(BaseModel):
    number: int
    saved_at: datetime


class Job(JobSummary):
    definition: Definition
    """With digests for its files."""
    versions: list[JobVersion]
    """The newest 100, newest first."""
    batches: list[Batch]
    """The newest 20, newest first."""


class JobRequest(Strict):
    definition: Definition
    """Its `job`, if it has one, must be the name in the path."""


class SavedJob(Job):
    is_new_version: bool


class KeyOwner(BaseModel):
    """The one task that may do, or has done, a row on a host."""

    host: str
    """Of the task's `start_url`. Empty if it has none."""
    status: Status
    finished_at: datetime | None = None
    batch: str | None = None
    id: str | None = None
    deleted: bool = False
    """Its record is gone. The key is kept, so that the row is not done twice."""


class KeyHistory(BaseModel):
    job: str
    key: str
    """As it was asked for."""
    owners: list[KeyOwner]
    tasks: list[Result]
    """The newest 100 with this key, in any batch, newest first."""
