"""Reading, approving and withdrawing routines. Each route takes a job, or one of its batches."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Path

from controller.api.dependencies import (
    Addressed,
    Approver,
    Cursor,
    OnBatch,
    OnJob,
    PageSize,
    Reader,
    Service,
)
from controller.errors import ForbiddenError
from controller.lifecycle import routine_changes
from controller.store.schema import BatchRow, JobRow
from controller.store.transaction import Transaction
from controller.views import routines, tasks
from deskfleet.schema.api import Role
from deskfleet.schema.routine_api import (
    DescribedVersion,
    ReplayedRowPage,
    RoutineHistory,
    RoutinePage,
    RowCosts,
)

router = APIRouter(prefix="/v1", tags=["routines"])

_Version = Annotated[int, Path(ge=1, lt=2**31)]
_Owner = tuple[JobRow, BatchRow | None]


@router.get("/routines")
async def list_routines(
    service: Service, caller: Reader, after: Cursor = 0, limit: PageSize = 100
) -> RoutinePage:
    return await service.database.read(routines.list_routines, caller.project, after, limit)


async def _by_job(job: OnJob) -> Addressed[_Owner]:
    return Addressed(job.database, lambda tx: (job.find(tx), None))


async def _by_batch(batch: OnBatch) -> Addressed[_Owner]:
    def find(tx: Transaction) -> _Owner:
        row = batch.find(tx)
        return routines.job_of(tx, row), row

    return Addressed(batch.database, find)


def _routes(address: Callable[..., Awaitable[Addressed[_Owner]]]) -> APIRouter:
    routes = APIRouter()
    addressed = Depends(address)

    @routes.get("")
    async def get_routine(owner: Addressed[_Owner] = addressed) -> RoutineHistory:
        return await owner.read(lambda tx, found: routines.read_history(tx, *found))

    @routes.get("/costs")
    async def get_row_costs(owner: Addressed[_Owner] = addressed) -> RowCosts:
        return await owner.scan(lambda tx, found: routines.read_costs(tx, found[0]))

    @routes.get("/{version}")
    async def get_routine_version(
        version: _Version, owner: Addressed[_Owner] = addressed
    ) -> DescribedVersion:
        return await owner.read(_describe, version)

    @routes.get("/{version}/rows")
    async def list_routine_rows(
        version: _Version,
        after: Cursor = 0,
        limit: PageSize = 100,
        owner: Addressed[_Owner] = addressed,
    ) -> ReplayedRowPage:
        return await owner.read(_rows, version, after, limit)

    @routes.post("/{version}/approve")
    async def approve_routine(
        caller: Approver, version: _Version, owner: Addressed[_Owner] = addressed
    ) -> RoutineHistory:
        await owner.write(lambda tx, own: routine_changes.approve(tx, own[0], version, caller.name))
        return await get_routine(owner)

    @routes.post("/{version}/withdraw")
    async def withdraw_routine(
        caller: Reader, version: _Version, owner: Addressed[_Owner] = addressed
    ) -> RoutineHistory:
        # Whoever may start a routine, or the work that it does, may stop it.
        if not (caller.may(Role.APPROVE) or caller.may(Role.SUBMIT)):
            raise ForbiddenError("This needs a token with the role 'approve' or 'submit'.")
        by = caller.name
        await owner.write(lambda tx, own: routine_changes.withdraw(tx, own[0], version, by))
        return await get_routine(owner)

    return routes


def _describe(tx: Transaction, owner: _Owner, version: int) -> DescribedVersion:
    return routines.describe_version(tx, *owner, routine_changes.find(tx, owner[0], version))


def _rows(tx: Transaction, owner: _Owner, version: int, after: int, limit: int) -> ReplayedRowPage:
    return tasks.list_replayed(tx, routine_changes.find(tx, owner[0], version), after, limit)


router.include_router(_routes(_by_job), prefix="/jobs/{name}/routine")
router.include_router(_routes(_by_batch), prefix="/batches/{name}/routine")
