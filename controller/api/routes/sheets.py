"""Sheets in, and results out."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Response

from controller.api import sheet_uploads
from controller.api.dependencies import OnBatch, Service, Submitter
from controller.api.routes.batches import accept
from controller.lifecycle import submission
from controller.store import queries
from controller.store.queries.tasks import ResultFilter
from controller.views import tasks
from deskfleet.export import Format, export_results
from deskfleet.filenames import file_name
from deskfleet.schema import api
from deskfleet.schema.result import Result

router = APIRouter(prefix="/v1", tags=["sheets"])

T = TypeVar("T")
_PREVIEWED = 20
_PAGE = 1000
# A large workbook takes seconds and much memory, so few are open at once, in threads of their own.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="sheets")


@router.post("/sheets")
async def submit_sheet(
    service: Service, caller: Submitter, upload: api.SheetRequest
) -> api.Submitted:
    request, _ = await _in_thread(sheet_uploads.read_batch, upload)
    return await accept(service, caller.project, request)


@router.post("/sheets/preview")
async def preview_sheet(
    service: Service, caller: Submitter, upload: api.SheetRequest
) -> api.SheetPreview:
    request, notes = await _in_thread(sheet_uploads.read_batch, upload)
    # An unknown model or secret is refused now, as it would be later.
    await _in_thread(submission.prepare, request, caller.project, service.rules.resources)
    name = str(request.name)
    if await service.database.read(queries.batches.named, caller.project, name):
        notes.append(f"The batch {name!r} exists. Tasks that it already has will not run again.")
    shown = request.tasks[:_PREVIEWED]
    return api.SheetPreview(
        name=name,
        total=len(request.tasks),
        tasks=[task.model_dump(mode="json", exclude_unset=True) for task in shown],
        notes=notes,
    )


@router.post("/sheets/columns")
async def list_columns(_: Submitter, upload: api.SheetRequest) -> list[str]:
    return await _in_thread(sheet_uploads.read_columns, upload)


@router.get("/batches/{name}/export", response_class=Response)
async def export(batch: OnBatch, format: Format = Format.CSV) -> Response:
    name = await batch.read(lambda _, row: row.name)
    found: list[Result] = []
    after: int | None = 0
    while after is not None:
        page = await batch.read(tasks.list_results, ResultFilter(), after, _PAGE)
        found += page.results
        after = page.next
    saved_as = quote(file_name(f"{name}-results.{format}"), safe="")
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{saved_as}",
        "x-content-type-options": "nosniff",
    }
    content = await _in_thread(export_results, found, format)
    return Response(content, media_type=format.media_type, headers=headers)


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
