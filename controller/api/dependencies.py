"""What a public route can ask for: the controller, a caller with a role, a batch or a task."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Path, Query, Request
from pydantic import AfterValidator

from controller.access import Caller
from controller.errors import ForbiddenError
from controller.service import Controller
from controller.store import queries
from controller.store.schema import BatchRow, TaskRow
from controller.store.transaction import Transaction
from deskfleet.schema.api import Role

Segment = Annotated[str, Path(), AfterValidator(unquote)]
"""A name in the path, which the middleware has left encoded."""
Cursor = Annotated[int, Query(ge=0, le=2**62)]
PageSize = Annotated[int, Query(ge=1, le=1000)]


async def _controller(request: Request) -> Controller:
    controller: Controller = request.app.state.controller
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
class ResourcePath:
    """A batch or a task, within the caller's project."""

    project: str
    batch_name: str
    task_id: str | None = None

    def batch(self, tx: Transaction) -> BatchRow:
        return queries.batches.find(tx, self.project, self.batch_name)

    def task(self, tx: Transaction) -> TaskRow:
        return queries.tasks.find(tx, self.batch(tx), self.task_id or "")


async def _batch_path(caller: Reader, name: Segment) -> ResourcePath:
    return ResourcePath(caller.project, name)


async def _task_path(caller: Reader, name: Segment, id: Segment) -> ResourcePath:
    return ResourcePath(caller.project, name, id)


BatchPath = Annotated[ResourcePath, Depends(_batch_path)]
TaskPath = Annotated[ResourcePath, Depends(_task_path)]
