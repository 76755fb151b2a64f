"""One task: its result, its record, its approvals and its live desktop."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Path, Response

from controller.api.dependencies import (
    Approver,
    PageSize,
    Reader,
    ResourcePath,
    Service,
    Submitter,
    TaskPath,
)
from controller.lifecycle import approvals, cancellation, live_view, takeover
from controller.service import Controller
from controller.store import queries
from controller.store.schema import TaskRow
from controller.store.transaction import Transaction
from controller.views import results, task_record
from deskfleet.schema import api
from deskfleet.schema.record import Decision
from deskfleet.schema.result import Result

router = APIRouter(prefix="/v1", tags=["tasks"])

_TASK = "/batches/{name}/tasks/{id}"
_WAIT_FOR_KEY_S = 5
_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg"}
# A collected page must never run with the console's origin.
_INERT = {
    "content-disposition": "attachment",
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
}


@router.get("/running")
async def list_running(service: Service, caller: Reader, limit: PageSize = 100) -> api.LivePage:
    return await service.database.read(results.list_live, caller.project, limit)


@router.get("/approvals")
async def list_approvals(service: Service, caller: Reader) -> list[api.Approval]:
    found = await service.database.read(queries.approvals.open_in_project, caller.project)
    return [task_record.read_approval(row) for row in found]


@router.get(_TASK)
async def get_result(service: Service, path: TaskPath) -> Result:
    return await service.database.read(lambda tx: results.result_of(tx, path.task(tx)))


@router.get(_TASK + "/record")
async def get_record(service: Service, path: TaskPath) -> api.TaskRecord:
    return await service.database.read(lambda tx: task_record.read_record(tx, path.task(tx)))


@router.get(_TASK + "/files/{digest}", response_class=Response)
async def get_file(
    service: Service, path: TaskPath, digest: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
) -> Response:
    await service.database.read(lambda tx: task_record.require_file_of(tx, path.task(tx), digest))
    content = await service.files.get(digest)
    kinds = (kind for start, kind in _IMAGE_TYPES.items() if content.startswith(start))
    return Response(content, media_type=next(kinds, "application/octet-stream"), headers=_INERT)


@router.post(_TASK + "/cancel")
async def cancel_task(service: Service, _: Submitter, path: TaskPath) -> api.Changed:
    def write(tx: Transaction) -> api.Changed:
        this = api.CancelRequest(ids=[path.task(tx).id])
        return cancellation.cancel(tx, service.rules, path.batch(tx), this)

    return await service.database.write(write)


@router.post(_TASK + "/approve")
async def approve(
    service: Service, caller: Approver, path: TaskPath, verdict: api.Verdict | None = None
) -> api.Approval:
    return await _decide(service, path, verdict, Decision(verdict="approved", by=caller.name))


@router.post(_TASK + "/deny")
async def deny(
    service: Service, caller: Approver, path: TaskPath, verdict: api.Verdict | None = None
) -> api.Approval:
    return await _decide(service, path, verdict, Decision(verdict="denied", by=caller.name))


@router.get(_TASK + "/frame", response_class=Response)
async def get_frame(service: Service, path: TaskPath) -> Response:
    database = service.database
    jpeg, due = await database.read(lambda tx: live_view.latest(tx, path.task(tx)))
    if due:
        await database.write(lambda tx: live_view.watch(tx, path.task(tx)))
    return Response(jpeg, 200 if jpeg else 204, _INERT, "image/jpeg")


@router.post(_TASK + "/takeover")
async def take_over(
    service: Service, caller: Approver, path: TaskPath, request: api.TakeOver | None = None
) -> api.LiveResult:
    asked = request or api.TakeOver()
    return await _change(
        service, path, lambda tx, task: takeover.take_over(tx, task, caller.name, asked)
    )


@router.post(_TASK + "/input")
async def send_inputs(
    service: Service, caller: Approver, path: TaskPath, inputs: api.Inputs
) -> api.Changed:
    deadline = time.monotonic() + _WAIT_FOR_KEY_S
    while True:
        try:
            await service.database.write(
                lambda tx: takeover.send_inputs(tx, path.task(tx), caller.name, inputs)
            )
            return api.Changed(count=len(inputs.actions))
        except takeover.NoInputKeyError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)


@router.post(_TASK + "/handback")
async def hand_back(
    service: Service, caller: Approver, path: TaskPath, request: api.HandBack | None = None
) -> api.LiveResult:
    asked = request or api.HandBack()
    return await _change(
        service, path, lambda tx, task: takeover.hand_back(tx, task, caller.name, asked)
    )


async def _decide(
    service: Controller, path: ResourcePath, verdict: api.Verdict | None, decision: Decision
) -> api.Approval:
    seen = verdict or api.Verdict()
    decision.note = seen.note
    return await service.database.write(
        lambda tx: approvals.decide(tx, path.task(tx), seen, decision)
    )


async def _change(
    service: Controller, path: ResourcePath, change: Callable[[Transaction, TaskRow], None]
) -> api.LiveResult:
    def write(tx: Transaction) -> api.LiveResult:
        task = path.task(tx)
        change(tx, task)
        return results.live_result(queries.results.get(tx, task.key))

    return await service.database.write(write)
