"""Sheets in, and results out."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from controller.api import sheet_uploads
from controller.api.dependencies import OnBatch, Service, Submitter
from controller.api.routes.batches import accept
from controller.errors import StoreUnavailableError
from controller.store import queries
from controller.store.queries.tasks import ResultFilter
from controller.views import tasks
from deskfleet.export import Export, Format
from deskfleet.filenames import file_name
from deskfleet.schema import api
from deskfleet.schema.job import Comparison

router = APIRouter(prefix="/v1", tags=["sheets"])

T = TypeVar("T")
_PREVIEWED = 20
_PAGE = 250
_CHUNK_BYTES = 64 * 1024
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


@router.get("/batches/{name}/export", response_class=Response)
async def export(batch: OnBatch, format: Format = Format.CSV) -> Response:
    name = await batch.read(lambda _, row: row.name)
    try:
        file = await _exported(batch, format)
    except OSError as error:
        raise StoreUnavailableError(
            f"The controller cannot write the export in its TMPDIR: {error.strerror}."
        ) from None
    saved_as = quote(file_name(f"{name}-results.{format}"), safe="")
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{saved_as}",
        "x-content-type-options": "nosniff",
        "content-length": str(file.tell()),
    }
    return StreamingResponse(_chunks(file), media_type=format.media_type, headers=headers)


async def _exported(batch: OnBatch, format: Format) -> IO[bytes]:
    """A whole file with no name, so a slow client holds neither memory nor a transaction."""
    with Export(format) as rows, ExitStack() as on_error:
        after: int | None = 0
        while after is not None:
            page = await batch.read(tasks.list_results, ResultFilter(), after, _PAGE)
            await _in_thread(rows.add, page.results)
            after = page.next
        file = on_error.enter_context(tempfile.TemporaryFile())
        await _in_thread(rows.write, file)
        file.flush()
        on_error.pop_all()
    return file


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        file.seek(0)
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
