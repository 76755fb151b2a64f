"""Submitting, reading and steering batches."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request

from controller.api.asgi import limit_size
from controller.api.dependencies import (
    BatchPath,
    Cursor,
    PageSize,
    Reader,
    ResourcePath,
    Service,
    Submitter,
)
from controller.errors import ConflictError, InvalidError
from controller.lifecycle import cancellation, retry_policy, submission
from controller.scheduling import admission, holds
from controller.service import Controller
from controller.store import queries
from controller.store.file_store import digest_of
from controller.store.notifications import DEMAND, heard_within
from controller.store.schema import BatchRow
from controller.store.transaction import Transaction
from controller.views import batches, results
from deskfleet import limits
from deskfleet.schema import api
from deskfleet.schema.result import Reason, Status

router = APIRouter(prefix="/v1", tags=["batches"])

# Another controller's results send no notification here.
_POLL_S = 0.5


async def accept(service: Controller, project: str, request: api.BatchRequest) -> api.Submitted:
    only = service.rules.only_batch
    if not admission.is_served(only, project, request.name):
        # It would not start now, and then would start unasked when the folder is next served.
        raise ConflictError(
            f"This fleet runs only the batch {only!r}. For other work, start `deskfleet serve`."
        )
    ready = await asyncio.to_thread(submission.prepare, request, project, service.rules.resources)
    if ready.contents:
        # Nothing would ever delete the files of a request that is then refused.
        await service.database.read(submission.new_tasks, ready)
    for digest, content in ready.contents.items():
        await service.files.put(digest, content)

    def store(tx: Transaction) -> api.Submitted:
        batch, added = submission.submit(tx, ready, service.rules.cost_labels)
        return api.Submitted(
            **dict(batches.read_batch(tx, service.rules.models, batch)), added=added
        )

    return await service.database.write(store)


@router.post("/batches")
async def submit(service: Service, caller: Submitter, request: api.BatchRequest) -> api.Submitted:
    return await accept(service, caller.project, request)


@router.post("/files")
async def upload(service: Service, caller: Submitter, request: Request) -> api.Upload:
    content = await request.body()
    limit_size(len(content), limits.FILE_BYTES)
    digest = digest_of(content)
    await service.files.put(digest, content)
    await service.database.write(queries.files.keep, caller.project, [digest])
    return api.Upload(digest=digest, size=len(content))


@router.get("/batches")
async def list_batches(
    service: Service, caller: Reader, after: Cursor = 0, limit: PageSize = 50
) -> api.BatchPage:
    models = service.rules.models
    return await service.database.read(
        batches.list_batches, models, caller.project, after or None, limit
    )


@router.get("/batches/{name}")
async def get_batch(service: Service, path: BatchPath) -> api.Batch:
    models = service.rules.models
    return await service.database.read(lambda tx: batches.read_batch(tx, models, path.batch(tx)))


@router.patch("/batches/{name}")
async def change_limits(
    service: Service, _: Submitter, path: BatchPath, change: api.BatchChange
) -> api.Batch:
    return await _change(service, path, lambda tx, row: submission.change_limits(tx, row, change))


@router.post("/batches/{name}/pause")
async def pause_batch(service: Service, _: Submitter, path: BatchPath) -> api.Batch:
    return await _change(service, path, lambda tx, row: holds.pause_batch(tx, row.key))


@router.post("/batches/{name}/resume")
async def resume_batch(service: Service, _: Submitter, path: BatchPath) -> api.Batch:
    return await _change(service, path, lambda tx, row: holds.resume_batch(tx, row.key))


@router.post("/batches/{name}/cancel")
async def cancel_batch(
    service: Service, _: Submitter, path: BatchPath, request: api.CancelRequest | None = None
) -> api.Changed:
    rules, which = service.rules, request or api.CancelRequest()
    return await service.database.write(
        lambda tx: cancellation.cancel(tx, rules, path.batch(tx), which)
    )


@router.post("/batches/{name}/cancel/preview")
async def preview_cancel(
    service: Service, _: Submitter, path: BatchPath, request: api.CancelRequest | None = None
) -> api.Changed:
    which = request or api.CancelRequest()
    return await service.database.read(
        lambda tx: cancellation.preview_cancel(tx, path.batch(tx), which)
    )


@router.post("/batches/{name}/interrupt")
async def interrupt_batch(service: Service, _: Submitter, path: BatchPath) -> api.Changed:
    return await service.database.write(lambda tx: cancellation.interrupt(tx, path.batch(tx)))


@router.post("/batches/{name}/retry")
async def retry(
    service: Service, _: Submitter, path: BatchPath, request: api.RetryRequest | None = None
) -> api.Changed:
    which = request or api.RetryRequest()
    return await service.database.write(lambda tx: retry_policy.retry(tx, path.batch(tx), which))


@router.post("/batches/{name}/retry/preview")
async def preview_retry(
    service: Service, _: Submitter, path: BatchPath, request: api.RetryRequest | None = None
) -> api.RetryPreview:
    which = request or api.RetryRequest()
    return await service.database.read(
        lambda tx: retry_policy.preview_retry(tx, path.batch(tx), which)
    )


@router.get("/batches/{name}/tasks")
async def list_tasks(
    service: Service,
    path: BatchPath,
    status: Status | None = None,
    reason: Reason | None = None,
    label: Annotated[list[str] | None, Query(max_length=20, description="NAME=VALUE")] = None,
    after: Cursor = 0,
    limit: PageSize = 100,
) -> api.ResultPage:
    if any("=" not in pair for pair in label or ()):
        raise InvalidError("label: write NAME=VALUE")
    labels = [pair.partition("=")[::2] for pair in label or ()]

    def read(tx: Transaction) -> api.ResultPage:
        batch = path.batch(tx).key
        found = queries.results.matching(tx, batch, after, limit + 1, status, reason, labels)
        return results.page_of(found, limit)

    return await service.database.read(read)


@router.get("/batches/{name}/results")
async def list_finished(
    service: Service,
    path: BatchPath,
    after: Cursor = 0,
    wait_s: Annotated[float, Query(ge=0, le=60)] = 0,
    limit: PageSize = 100,
) -> api.Finished:
    def read(tx: Transaction) -> api.Finished:
        return results.finished_after(tx, service.rules.models, path.batch(tx), after, limit)

    database, deadline = service.database, time.monotonic() + wait_s
    batch = await database.read(path.batch)
    with database.notifier.listening(("batch", batch.key)) as wake:
        while True:
            page = await database.read(read)
            left_s = deadline - time.monotonic()
            if (
                page.results
                or not page.batch.unfinished
                or left_s <= 0
                or database.notifier.closing
            ):
                return page
            await heard_within(wake, min(left_s, _POLL_S))


@router.get("/batches/{name}/report")
async def get_report(service: Service, path: BatchPath) -> api.BatchReport:
    models = service.rules.models
    return await service.database.read(lambda tx: batches.report(tx, models, path.batch(tx)))


async def _change(
    service: Controller, path: ResourcePath, change: Callable[[Transaction, BatchRow], None]
) -> api.Batch:
    def write(tx: Transaction) -> api.Batch:
        change(tx, path.batch(tx))
        tx.topics.add(DEMAND)
        return batches.read_batch(tx, service.rules.models, path.batch(tx))

    return await service.database.write(write)
