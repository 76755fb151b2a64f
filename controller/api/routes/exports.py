"""A batch's results as a file."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO, Annotated, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from controller.api.dependencies import OnBatch, Shown
from controller.errors import InvalidError, StoreUnavailableError
from controller.store.queries.tasks import ResultFilter
from controller.views import tasks
from deskfleet.export import Export, ExportError, Format
from deskfleet.filenames import file_name

router = APIRouter(prefix="/v1", tags=["sheets"])

T = TypeVar("T")
_PAGE = 250
_CHUNK_BYTES = 64 * 1024
# A large export takes a core for many seconds, so few are made at once, in threads of their own.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="exports")


@router.get("/batches/{name}/export", response_class=Response)
async def export(
    batch: OnBatch,
    only: Shown,
    format: Format = Format.CSV,
    only_list: Annotated[str | None, Query(alias="list", min_length=1)] = None,
    exact: bool = False,
) -> Response:
    name = await batch.read(lambda _, row: row.name)
    try:
        with Export(format, only_list=only_list, exact=exact) as rows:
            file, notes = await _exported(batch, only, rows)
    except ExportError as error:
        raise InvalidError(str(error)) from None
    except OSError as error:
        raise StoreUnavailableError(
            f"The controller cannot write the export in its TMPDIR: {error.strerror}."
        ) from None
    saved_as = quote(file_name(f"{name}-{only_list or 'results'}.{format}"), safe="")
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{saved_as}",
        "x-content-type-options": "nosniff",
        "content-length": str(file.tell()),
        "deskfleet-notes": json.dumps(notes),
    }
    return StreamingResponse(_chunks(file), media_type=format.media_type, headers=headers)


async def _exported(
    batch: OnBatch, only: ResultFilter, rows: Export
) -> tuple[IO[bytes], list[str]]:
    """A whole file with no name, so a slow client holds neither memory nor a transaction."""
    after: int | None = 0
    while after is not None:
        page = await batch.read(tasks.list_results, only, after, _PAGE)
        await _in_thread(rows.add, page.results)
        after = page.next
    with ExitStack() as on_error:
        file = on_error.enter_context(tempfile.TemporaryFile())
        written = await _in_thread(rows.write, file)
        file.flush()
        on_error.pop_all()
    return file, written.notes


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        file.seek(0)
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)
