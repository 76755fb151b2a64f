"""One task: its result, its record, its approvals and its live desktop."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from controller.api.dependencies import Approver, OnTask, PageSize, Reader, Service, Submitter
from controller.api.downloads import INERT, download
from controller.lifecycle import approvals, cancellation, takeover
from controller.store import queries
from controller.views import tasks
from deskfleet.schema import api
from deskfleet.schema.result import Result

router = APIRouter(prefix="/v1", tags=["tasks"])

_TASK = "/batches/{name}/tasks/{id}"
_WAIT_FOR_KEY_S = 5
_Place = Annotated[int, Query(ge=0, lt=2**31)]


@router.get("/running")
async def list_running(service: Service, caller: Reader, limit: PageSize = 100) -> api.LivePage:
    return await service.database.read(tasks.list_live, caller.project, limit)


@router.get("/approvals")
async def list_approvals(service: Service, caller: Reader) -> list[api.Approval]:
    found = await service.database.read(queries.approvals.open_in_project, caller.project)
    return [tasks.read_approval(row) for row in found]


@router.get(_TASK)
async def get_result(task: OnTask) -> Result:
    return await task.read(tasks.result_of)


@router.get(_TASK + "/record")
async def get_record(task: OnTask, attempt: _Place = 0, step: _Place = 0) -> api.TaskRecord:
    """The steps before that step of that attempt are left out, for a caller who has them."""
    return await task.read(tasks.read_record, (attempt, step))


@router.get(_TASK + "/files/{digest}", response_class=Response)
async def get_file(
    service: Service, task: OnTask, digest: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
) -> Response:
    await task.read(tasks.require_file_of, digest)
    return await download(service.files, digest)


@router.post(_TASK + "/cancel")
async def cancel_task(service: Service, _: Submitter, task: OnTask) -> api.Changed:
    batch, task_id = await task.read(lambda tx, row: (queries.batches.get(tx, row.batch), row.id))
    cancel = cancellation.Cancel(batch.key, api.CancelRequest(ids=[task_id]))
    return await service.bulk_changes.make(batch.project, batch.name, cancel)


@router.post(_TASK + "/approve")
async def approve(
    caller: Approver, task: OnTask, verdict: api.Verdict | None = None
) -> api.Approval:
    return await task.write(approvals.decide, "approved", caller.name, verdict or api.Verdict())


@router.post(_TASK + "/deny")
async def deny(caller: Approver, task: OnTask, verdict: api.Verdict | None = None) -> api.Approval:
    return await task.write(approvals.decide, "denied", caller.name, verdict or api.Verdict())


@router.get(_TASK + "/frame", response_class=Response)
async def get_frame(service: Service, task: OnTask) -> Response:
    jpeg, due = await task.read(service.live_view.latest)
    if due:
        await task.write(service.live_view.watch)
    return Response(jpeg, 200 if jpeg else 204, INERT, "image/jpeg")


@router.post(_TASK + "/takeover")
async def take_over(
    caller: Approver, task: OnTask, request: api.TakeOver | None = None
) -> api.LiveResult:
    return await task.write(takeover.take_over, caller.name, request or api.TakeOver())


@router.post(_TASK + "/input")
async def send_inputs(caller: Approver, task: OnTask, inputs: api.Inputs) -> api.Changed:
    deadline = time.monotonic() + _WAIT_FOR_KEY_S
    while True:
        try:
            await task.write(takeover.send_inputs, caller.name, inputs)
            return api.Changed(count=len(inputs.actions))
        except takeover.NoInputKeyError:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)


@router.post(_TASK + "/handback")
async def hand_back(
    caller: Approver, task: OnTask, request: api.HandBack | None = None
) -> api.LiveResult:
    return await task.write(takeover.hand_back, caller.name, request or api.HandBack())
