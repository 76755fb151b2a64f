"""One task: its result, its record, its approvals and its live desktop."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from sqlalchemy import Row

from controller.api.dependencies import (
    Approver,
    AtTask,
    PageSize,
    Place,
    Reader,
    Service,
    Submitter,
)
from controller.lifecycle import approvals, cancellation, live_view, takeover
from controller.service import Controller
from controller.store.transaction import Transaction
from controller.views import results, task_record
from controller.views.task_record import open_approvals
from deskfleet.schema import api
from deskfleet.schema.record import Decision
from deskfleet.schema.result import Result

router = APIRouter(prefix="/v1", tags=["tasks"])

_TASK = "/batches/{name}/tasks/{id}"
_WAIT_FOR_KEY_S = 5
_PICTURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg"}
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
    return await service.database.read(open_approvals, caller.project)


@router.get(_TASK)
async def get_result(service: Service, place: AtTask) -> Result:
    return await service.database.read(lambda tx: results.result_of(tx, place.task(tx)))


@router.get(_TASK + "/record")
async def get_record(service: Service, place: AtTask) -> api.TaskRecord:
    return await service.database.read(lambda tx: task_record.read_record(tx, place.task(tx)))


@router.get(_TASK + "/files/{digest}", response_class=Response)
async def get_file(
    service: Service, place: AtTask, digest: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
) -> Response:
    await service.database.read(lambda tx: task_record.require_file_of(tx, place.task(tx), digest))
    content = await service.files.get(digest)
    kinds = (kind for start, kind in _PICTURES.items() if content.startswith(start))
    return Response(content, media_type=next(kinds, "application/octet-stream"), headers=_INERT)


@router.post(_TASK + "/cancel")
async def cancel_task(service: Service, _: Submitter, place: AtTask) -> api.Changed:
    def write(tx: Transaction) -> api.Changed:
        this = api.CancelRequest(ids=[place.task(tx).id])
        return cancellation.cancel(tx, service.rules, place.batch(tx), this)

    return await service.database.write(write)


@router.post(_TASK + "/approve")
async def approve(
    service: Service, caller: Approver, place: AtTask, verdict: api.Verdict | None = None
) -> api.Approval:
    return await _decide(service, place, verdict, Decision(verdict="approved", by=caller.name))


@router.post(_TASK + "/deny")
async def deny(
    service: Service, caller: Approver, place: AtTask, verdict: api.Verdict | None = None
) -> api.Approval:
    return await _decide(service, place, verdict, Decision(verdict="denied", by=caller.name))


@router.get(_TASK + "/frame", response_class=Response)
async def get_frame(service: Service, place: AtTask) -> Response:
    database = service.database
    jpeg, due = await database.read(lambda tx: live_view.latest(tx, place.task(tx)))
    if due:
        await database.write(lambda tx: live_view.watch(tx, place.task(tx)))
    return Response(jpeg, 200 if jpeg else 204, _INERT, "image/jpeg")


@router.post(_TASK + "/takeover")
async def take_over(
    service: Service, caller: Approver, place: AtTask, request: api.TakeOver | None = None
) -> api.LiveResult:
    asked = request or api.TakeOver()
    return await _change(
        service, place, lambda tx, task: takeover.take_over(tx, task, caller.name, asked)
    )


@router.post(_TASK + "/input")
async def send_inputs(
    service: Service, caller: Approver, place: AtTask, inputs: api.Inputs
) -> api.Changed:
    deadline = time.monotonic() + _WAIT_FOR_KEY_S
    while True:
        try:
            await service.database.write(
                lambda tx: takeover.send_inputs(tx, place.task(tx), caller.name, inputs)
            )
            return api.Changed(count=len(inputs.actions))
        except takeover.NoInputKeyError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)


@router.post(_TASK + "/handback")
async def hand_back(
    service: Service, caller: Approver, place: AtTask, request: api.HandBack | None = None
) -> api.LiveResult:
    asked = request or api.HandBack()
    return await _change(
        service, place, lambda tx, task: takeover.hand_back(tx, task, caller.name, asked)
    )


async def _decide(
    service: Controller, place: Place, verdict: api.Verdict | None, decision: Decision
) -> api.Approval:
    seen = verdict or api.Verdict()
    decision.note = seen.note
    return await service.database.write(
        lambda tx: approvals.decide(tx, place.task(tx), seen, decision)
    )


async def _change(
    service: Controller, place: Place, change: Callable[[Transaction, Row[Any]], None]
) -> api.LiveResult:
    def write(tx: Transaction) -> api.LiveResult:
        task = place.task(tx)
        change(tx, task)
        return results.live_result(tx, task)

    return await service.database.write(write)
