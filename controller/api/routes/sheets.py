"""Uploading a sheet."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import APIRouter

from controller.api import sheet_uploads
from controller.api.dependencies import Service, Submitter
from controller.api.routes.batches import accept, resources_of, stored_job
from controller.store import queries
from deskfleet.schema import api
from deskfleet.schema.sheet_api import SheetPreview, SheetRequest

router = APIRouter(prefix="/v1", tags=["sheets"])

T = TypeVar("T")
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
        notes.append(f"The batch {name!r} exists. Tasks that it already has will not run again.")
    return SheetPreview(
        name=name,
        total=len(ready.entries),
        tasks=[task.model_dump(mode="json", exclude_unset=True) for task in first_tasks],
        notes=notes,
        comparison=comparison,
    )


@router.post("/sheets/columns")
async def list_columns(service: Service, caller: Submitter, upload: SheetRequest) -> list[str]:
    stored = await stored_job(service, caller.project, upload.job)
    return await _in_thread(sheet_uploads.read_columns, upload, stored)


async def _read(service: Service, project: str, upload: SheetRequest) -> sheet_uploads.UploadedFile:
    stored = await stored_job(service, project, upload.job)
    resources = await resources_of(service, project)
    return await _in_thread(sheet_uploads.read_batch, upload, project, resources, stored)


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
