"""What a public route can ask for: the controller, a caller with a role, a job, batch or task."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Concatenate, Generic, ParamSpec, TypeVar
from urllib.parse import unquote

from fastapi import Depends, Path, Query, Request
from pydantic import AfterValidator

from controller.access import Caller
from controller.errors import ForbiddenError, InvalidError
from controller.service import Controller
from controller.store import queries
from controller.store.database import Database
from controller.store.queries.tasks import ResultFilter
from controller.store.schema import BatchRow, JobRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import Role
from deskfleet.schema.result import Reason, Status

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
WorkOn = Callable[Concatenate[Transaction, R, P], T]

Segment = Annotated[str, Path(), AfterValidator(unquote)]
"""A name in the path, which the middleware has left encoded."""
Cursor = Annotated[int, Query(ge=0, le=2**62)]
PageSize = Annotated[int, Query(ge=1, le=1000)]


async def _result_filter(
    status: Status | None = None,
    reason: Reason | None = None,
    outcome: Annotated[str | None, Query(pattern=r"^[^\x00]+$")] = None,
    label: Annotated[list[str] | None, Query(max_length=20, description="NAME=VALUE")] = None,
) -> ResultFilter:
    if any("=" not in pair for pair in label or ()):
        raise InvalidError("label: write NAME=VALUE")
    labels = [pair.partition("=")[::2] for pair in label or ()]
    return ResultFilter(status, reason, labels, outcome)


Shown = Annotated[ResultFilter, Depends(_result_filter)]
"""Which of a batch's results are wanted."""


async def _controller(request: Request) -> Controller:
    controller: Controller = request.scope["controller"]
    return controller


def _with_role(role: Role) -> Callable[[Request], Awaitable[Caller]]:
    async def check(request: Request) -> Caller:
        caller: Caller = request.scope["caller"]
        if not caller.may(role):
            raise ForbiddenError(f"This needs a token with the role {role.value!r}.")
        return caller

    return check


async def _operator(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    if not caller.is_operator:
        raise ForbiddenError("This needs the operator: an admin of the project 'default'.")
    return caller


Service = Annotated[Controller, Depends(_controller)]
Reader = Annotated[Caller, Depends(_with_role(Role.READ))]
Submitter = Annotated[Caller, Depends(_with_role(Role.SUBMIT))]
Approver = Annotated[Caller, Depends(_with_role(Role.APPROVE))]
Admin = Annotated[Caller, Depends(_with_role(Role.ADMIN))]
Operator = Annotated[Caller, Depends(_operator)]


@dataclass(frozen=True)
class Addressed(Generic[R]):
    """The job, batch or task that a route's path names, within the caller's project.

    It is looked up in the transaction of the work that is done on it.
    """

    database: Database
    find: Callable[[Transaction], R]

    async def read(self, work: WorkOn[R, P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.database.read(lambda tx: work(tx, self.find(tx), *args, **kwargs))

    async def scan(self, work: Callable[[Transaction, R], T]) -> T:
        """For a read of all of its tasks."""
        return await self.database.scan(lambda tx: work(tx, self.find(tx)))

    async def write(self, work: WorkOn[R, P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.database.write(lambda tx: work(tx, self.find(tx), *args, **kwargs))


async def _job(service: Service, caller: Reader, name: Segment) -> Addressed[JobRow]:
    return Addressed(service.database, lambda tx: queries.jobs.find(tx, caller.project, name))


async def _batch(service: Service, caller: Reader, name: Segment) -> Addressed[BatchRow]:
    return Addressed(service.database, lambda tx: queries.batches.find(tx, caller.project, name))


async def _task(service: Service, caller: Reader, name: Segment, id: Segment) -> Addressed[TaskRow]:
    batch = await _batch(service, caller, name)
    return Addressed(service.database, lambda tx: queries.tasks.find(tx, batch.find(tx), id))


OnJob = Annotated[Addressed[JobRow], Depends(_job)]
OnBatch = Annotated[Addressed[BatchRow], Depends(_batch)]
OnTask = Annotated[Addressed[TaskRow], Depends(_task)]
