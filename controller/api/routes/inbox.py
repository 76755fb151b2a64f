"""What needs a person, and settling a row that did not succeed."""

from typing import Annotated

from fastapi import APIRouter, Query

from controller.api.dependencies import (
    Cursor,
    OnBatch,
    OnTask,
    PageSize,
    Reader,
    Service,
    Submitter,
)
from controller.api.routes.batches import resources_of
from controller.lifecycle import settling
from controller.store import queries
from controller.views import inbox, tasks
from deskfleet.schema.api import Changed
from deskfleet.schema.inbox_api import Inbox, InboxRow, RowNeed, SetAsideRequest, Settlement
from deskfleet.schema.result import Result

router = APIRouter(prefix="/v1", tags=["inbox"])

_TASK = "/batches/{name}/tasks/{id}"


@router.get("/inbox")
async def get_inbox(
    service: Service,
    caller: Reader,
    need: RowNeed | None = None,
    batch: Annotated[str | None, Query(pattern=r"^[^\x00]+$")] = None,
    after: Cursor = 0,
    limit: PageSize = 50,
) -> Inbox:
    return await service.database.read(inbox.read_inbox, caller.project, need, batch, after, limit)


@router.get(_TASK + "/settlement")
async def get_row_to_settle(task: OnTask) -> InboxRow:
    return await task.read(inbox.read_row)


@router.post(_TASK + "/settle")
async def settle(service: Service, caller: Submitter, task: OnTask, request: Settlement) -> Result:
    batch, key = await task.read(lambda tx, row: (queries.batches.get(tx, row.batch), row.key))
    resources = await resources_of(service, caller.project)
    change = settling.Settle(service.rules, resources, key, caller.name, request)
    for digest, content in (await service.database.read(change.new_files)).items():
        await service.files.put(digest, content)
    return await service.bulk_changes.make_and_answer(
        batch.project, batch.name, change, lambda tx, _: tasks.result_of(tx, task.find(tx))
    )


@router.post("/batches/{name}/set-aside")
async def set_aside(
    service: Service, caller: Submitter, batch: OnBatch, request: SetAsideRequest
) -> Changed:
    row = await service.database.read(batch.find)
    change = settling.SetAside(row.key, caller.name, request)
    return await service.bulk_changes.make(row.project, row.name, change)
