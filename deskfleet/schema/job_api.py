"""The bodies of the routes under /v1/jobs."""

from datetime import datetime

from pydantic import BaseModel

from deskfleet.schema.api import Batch
from deskfleet.schema.job import Definition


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
