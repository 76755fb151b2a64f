"""Uploading a sheet."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import APIRouter

from controller.api import sheet_uploads
from controller.api.dependencies import Service, Submitter
from controller.api.routes.batches import accept, resources_of, stored_job
from controller.lifecycle import job_saving
from controller.store import queries
from deskfleet.schema import api
from deskfleet.schema.sheet_api import SheetPreview, SheetRequest, SheetSample

router = APIRouter(prefix="/v1", tags=["sheets"])

T = TypeVar("T")
_NAMED_TO_RUN = 100
# A large sheet takes seconds and much memory, so few are open at once, in threads of their own.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="sheets")


@router.post("/sheets")
async def submit_sheet(service: Service, caller: Submitter, upload: SheetRequest) -> api.Submitted:
    return await accept(service, (await _read(service, caller.project, upload)).submission)


@router.post("/sheets/preview")
async def preview_sheet(service: Service, caller: Submitter, upload: SheetRequest) -> SheetPreview:
    ready, first_tasks, notes = await _read(service, caller.project, upload)
    comparison, name = await service.database.read(ready.preview), ready.name
    if await service.database.read(queries.batches.named, caller.project, name):
        notes.append(f"These rows join the batch {name!r}. What it has done will not run again.")
    return SheetPreview(
        name=name,
        total=len(ready.entries),
        tasks=[task.model_dump(mode="json", exclude_unset=True) for task in first_tasks],
        notes=notes,
        comparison=comparison,
        first_to_run=ready.to_run[:_NAMED_TO_RUN],
    )


@router.post("/sheets/columns")
async def list_columns(service: Service, caller: Submitter, upload: SheetRequest) -> list[str]:
    return (await sample_sheet(service, caller, upload)).columns


@router.post("/sheets/sample")
async def sample_sheet(service: Service, caller: Submitter, upload: SheetRequest) -> SheetSample:
    stored = await stored_job(service, caller.project, upload.job)
    return await _in_thread(sheet_uploads.read_sample, upload, stored)


async def _read(service: Service, project: str, upload: SheetRequest) -> sheet_uploads.UploadedFile:
    stored = await stored_job(service, project, upload.job)
    resources = await resources_of(service, project)
    name = upload.form.job if upload.form else ""
    base = await service.database.read(job_saving.base_of, project, name, upload.if_version)
    return await _in_thread(sheet_uploads.read_batch, upload, project, resources, stored, base)


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
