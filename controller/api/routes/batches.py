"""Submitting, reading and steering batches."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request

from controller.api.asgi import limit_size
from controller.api.dependencies import Cursor, OnBatch, PageSize, Reader, Service, Shown, Submitter
from controller.config.task_resources import TaskResources
from controller.errors import ConflictError, MissingResourceError
from controller.holds import budgets, pauses
from controller.lifecycle import bulk_changes, cancellation, retries, submission
from controller.scheduling import admission
from controller.store import queries
from controller.store.file_store import digest_of
from controller.store.notifications import DEMAND, heard_within
from controller.store.schema import BatchRow
from controller.store.transaction import Transaction
from controller.views import batches, tasks
from deskfleet import limits
from deskfleet.schema import api
from deskfleet.schema.job import Comparison, Definition

router = APIRouter(prefix="/v1", tags=["batches"])

# Another controller's results send no notification here.
_POLL_S = 0.5
_Change = Callable[[Transaction, BatchRow], None]


async def accept(service: Service, ready: submission.Submission) -> api.Submitted:
    project, only = ready.project, service.rules.only_batch

    def answer(tx: Transaction, added: api.Changed) -> api.Submitted:
        shown = batches.read_batch(tx, queries.batches.find(tx, project, ready.name))
        return api.Submitted(**dict(shown), added=added.count, comparison=ready.comparison)

    while True:
        if ready.request.source:
            await service.database.read(ready.choose_name)
        if not admission.is_served(only, project, ready.name):
            # It would not start now, and then would start unasked when the folder is next served.
            raise ConflictError(
                f"This fleet runs only the batch {only!r}. For other work, start `deskfleet serve`."
            )
        with suppress(submission.BatchNameTakenError):
            if ready.contents:
                # The files of a request that is then refused would stay for a day.
                await service.database.read(bulk_changes.plan_at_length, ready)
            for digest, content in ready.contents.items():
                await service.files.put(digest, content)
            return await service.bulk_changes.make_and_answer(project, ready.name, ready, answer)


async def stored_job(service: Service, project: str, job: object) -> tuple[Definition, int] | None:
    if isinstance(job, str):
        return await service.database.read(submission.stored_job, project, job)
    return None


async def resources_of(service: Service, project: str) -> TaskResources:
    accounts = await service.database.read(queries.accounts.definitions, project)
    return replace(service.rules.resources, accounts=accounts)


@router.post("/batches")
async def submit(service: Service, caller: Submitter, request: api.BatchRequest) -> api.Submitted:
    project, resources = caller.project, await resources_of(service, caller.project)
    stored = await stored_job(service, project, request.job)
    ready = await asyncio.to_thread(submission.prepare, request, project, resources, stored)
    return await accept(service, ready)


@router.post("/batches/preview")
async def preview_submit(
    service: Service, caller: Submitter, request: api.BatchRequest
) -> Comparison:
    project, resources = caller.project, await resources_of(service, caller.project)
    stored = await stored_job(service, project, request.job)
    try:
        ready = await asyncio.to_thread(
            submission.prepare, request, project, resources, stored, is_preview=True
        )
    except MissingResourceError as error:
        name = request.name or (request.source.name if request.source else "")
        return Comparison(batch=name, refusal=str(error))
    return await service.database.read(ready.preview)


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
    return await service.database.read(batches.list_batches, caller.project, after, limit)


@router.get("/batches/{name}")
async def get_batch(batch: OnBatch) -> api.Batch:
    return await batch.read(batches.read_batch)


@router.patch("/batches/{name}")
async def change_limits(
    service: Service, _: Submitter, batch: OnBatch, change: api.BatchChange
) -> api.Batch:
    return await _change(service, batch, lambda tx, row: submission.change_limits(tx, row, change))


@router.post("/batches/{name}/pause")
async def pause_batch(service: Service, _: Submitter, batch: OnBatch) -> api.Batch:
    return await _change(service, batch, pauses.pause_batch)


@router.post("/batches/{name}/resume")
async def resume_batch(
    service: Service,
    _: Submitter,
    batch: OnBatch,
    unattended: bool = False,
    machine: str | None = None,
) -> api.Batch:
    return await _change(
        service,
        batch,
        lambda tx, row: pauses.resume_batch(tx, row, unattended=unattended, machine=machine),
    )


@router.post("/batches/{name}/cancel")
async def cancel_batch(
    service: Service, _: Submitter, batch: OnBatch, request: api.CancelRequest | None = None
) -> api.Changed:
    row = await service.database.read(batch.find)
    cancel = cancellation.Cancel(row.key, request or api.CancelRequest())
    return await service.bulk_changes.make(row.project, row.name, cancel)


@router.post("/batches/{name}/cancel/preview")
async def preview_cancel(
    _: Submitter, batch: OnBatch, request: api.CancelRequest | None = None
) -> api.Changed:
    return await batch.read(cancellation.preview_cancel, request or api.CancelRequest())


@router.post("/batches/{name}/interrupt")
async def interrupt_batch(_: Submitter, batch: OnBatch) -> api.Changed:
    return await batch.write(cancellation.interrupt)


@router.post("/batches/{name}/retry")
async def retry(
    service: Service, _: Submitter, batch: OnBatch, request: api.RetryRequest | None = None
) -> api.Changed:
    row = await service.database.read(batch.find)
    again = retries.Retry(row.key, request or api.RetryRequest())
    return await service.bulk_changes.make(row.project, row.name, again)


@router.post("/batches/{name}/retry/preview")
async def preview_retry(
    _: Submitter, batch: OnBatch, request: api.RetryRequest | None = None
) -> api.RetryPreview:
    return await batch.read(retries.preview_retry, request or api.RetryRequest())


@router.get("/batches/{name}/tasks")
async def list_tasks(
    batch: OnBatch, only: Shown, after: Cursor = 0, limit: PageSize = 100
) -> api.ResultPage:
    return await batch.read(tasks.list_results, only, after, limit)


@router.get("/batches/{name}/counts")
async def count_tasks(batch: OnBatch, only: Shown) -> api.TaskCounts:
    return await batch.read(batches.count_tasks, only)


@router.get("/batches/{name}/results")
async def list_finished(
    service: Service,
    batch: OnBatch,
    after: Cursor = 0,
    wait_s: Annotated[float, Query(ge=0, le=60)] = 0,
    limit: PageSize = 100,
) -> api.Finished:
    notifier, deadline = service.database.notifier, time.monotonic() + wait_s
    with notifier.listening(("batch", await batch.read(lambda _, row: row.key))) as wake:
        while True:
            left_s = deadline - time.monotonic()
            if left_s <= 0 or notifier.closing:
                return await batch.read(tasks.finished_after, after, limit)
            if page := await batch.read(tasks.finished_if_any, after, limit):
                return page
            await heard_within(wake, min(left_s, _POLL_S))


@router.get("/batches/{name}/report")
async def get_report(batch: OnBatch) -> api.BatchReport:
    return await batch.scan(batches.report)


async def _change(service: Service, batch: OnBatch, change: _Change) -> api.Batch:
    def write(tx: Transaction, row: BatchRow) -> api.Batch:
        change(tx, row)
        budgets.review(tx, service.rules.models, batch.find(tx))
        tx.topics.add(DEMAND)
        return batches.read_batch(tx, batch.find(tx))

    return await batch.write(write)
