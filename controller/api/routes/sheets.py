"""Uploading a sheet."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import APIRouter

from controller.api import sheet_uploads
from controller.api.dependencies import Service, Submitter
from controller.api.routes.batches import accept
from controller.store import queries
from deskfleet.schema import api
from deskfleet.schema.job import Comparison

router = APIRouter(prefix="/v1", tags=["sheets"])

T = TypeVar("T")
_PREVIEWED = 20
# A large sheet takes seconds and much memory, so few are open at once, in threads of their own.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="sheets")


@router.post("/sheets")
async def submit_sheet(
    service: Service, caller: Submitter, upload: api.SheetRequest
) -> api.Submitted:
    resources = service.rules.resources
    ready, _ = await _in_thread(sheet_uploads.read_batch, upload, caller.project, resources)
    return await accept(service, ready)


@router.post("/sheets/preview")
async def preview_sheet(
    service: Service, caller: Submitter, upload: api.SheetRequest
) -> api.SheetPreview:
    resources = service.rules.resources
    ready, notes = await _in_thread(sheet_uploads.read_batch, upload, caller.project, resources)
    request = ready.request
    name = str(request.name)
    if await service.database.read(queries.batches.named, caller.project, name):
        notes.append(f"The batch {name!r} exists. Tasks that it already has will not run again.")
    shown = request.tasks[:_PREVIEWED]
    return api.SheetPreview(
        name=name,
        total=len(request.tasks),
        tasks=[task.model_dump(mode="json", exclude_unset=True) for task in shown],
        notes=notes,
        comparison=Comparison(batch=name),
    )


@router.post("/sheets/columns")
async def list_columns(_: Submitter, upload: api.SheetRequest) -> list[str]:
    return await _in_thread(sheet_uploads.read_columns, upload)


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
