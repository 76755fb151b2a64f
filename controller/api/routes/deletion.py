"""Deleting a batch, some of its tasks, or a job's rows. It takes an admin: it cannot be undone."""

from fastapi import APIRouter

from controller.api.dependencies import Admin, Service
from controller.lifecycle import delete_requests
from controller.store import queries
from deskfleet.schema.delete_api import Deleted, DeletePreview, DeleteRequest

router = APIRouter(prefix="/v1", tags=["deleting"])


@router.post("/delete")
async def delete(service: Service, caller: Admin, request: DeleteRequest) -> Deleted:
    done = await delete_requests.delete(service.bulk_changes, caller.project, request, caller.name)
    await service.erase_deleted()
    return Deleted(
        **dict(done), files_left=await service.database.read(queries.files.count_released)
    )


@router.post("/delete/preview")
async def preview_delete(service: Service, caller: Admin, request: DeleteRequest) -> DeletePreview:
    return await service.database.read(delete_requests.preview, caller.project, request)
