"""Reading jobs."""

from typing import Annotated

from fastapi import APIRouter, Query

from controller.api.dependencies import Cursor, OnJob, PageSize, Reader, Service
from controller.views import jobs
from deskfleet.schema.job_api import Job, JobPage

router = APIRouter(prefix="/v1", tags=["jobs"])


@router.get("/jobs")
async def list_jobs(
    service: Service, caller: Reader, after: Cursor = 0, limit: PageSize = 100
) -> JobPage:
    return await service.database.read(jobs.list_jobs, caller.project, after, limit)


@router.get("/jobs/{name}")
async def get_job(job: OnJob, version: Annotated[int | None, Query(ge=1, lt=2**31)] = None) -> Job:
    return await job.read(jobs.read_job, version)
