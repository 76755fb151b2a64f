"""Reading and saving jobs, and looking their keys up."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from controller.api.dependencies import Cursor, OnJob, PageSize, Reader, Segment, Service, Submitter
from controller.api.routes.batches import resources_of
from controller.lifecycle import job_saving
from controller.views import jobs
from deskfleet.schema.job_api import (
    Job,
    JobPage,
    JobRequest,
    JobRows,
    KeyHistory,
    SavedJob,
    VersionForm,
)

router = APIRouter(prefix="/v1", tags=["jobs"])


@router.get("/jobs")
async def list_jobs(
    service: Service, caller: Reader, after: Cursor = 0, limit: PageSize = 100
) -> JobPage:
    return await service.database.read(jobs.list_jobs, caller.project, after, limit)


@router.get("/jobs/{name}")
async def get_job(job: OnJob, version: Annotated[int | None, Query(ge=1, lt=2**31)] = None) -> Job:
    return await job.read(jobs.read_job, version)


@router.put("/jobs/{name}")
async def save_job(
    service: Service, caller: Submitter, name: Segment, request: JobRequest
) -> SavedJob:
    project = caller.project
    base = await service.database.read(job_saving.base_of, project, name, request.if_version)
    given = name, request, base, project, await resources_of(service, project)
    ready = await asyncio.to_thread(job_saving.prepare, *given)
    for digest, content in ready.contents.items():
        await service.files.put(digest, content)
    return await service.database.write(job_saving.save, ready)


@router.get("/jobs/{name}/form")
async def get_job_form(job: OnJob) -> VersionForm:
    return await job.read(jobs.read_form)


@router.get("/jobs/{name}/rows")
async def count_job_rows(job: OnJob) -> JobRows:
    return await job.scan(jobs.count_rows)


@router.get("/jobs/{name}/keys")
async def look_up_key(job: OnJob, key: str) -> KeyHistory:
    return await job.read(jobs.read_key, key)
