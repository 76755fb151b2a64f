"""What a public route can ask for: the controller, a caller with a role, a batch or a task."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Path, Query, Request
from pydantic import AfterValidator
from sqlalchemy import Row

from controller.access import Caller
from controller.errors import ForbiddenError
from controller.service import Controller
from controller.store.queries import tasks as rows
from controller.store.transaction import Transaction
from deskfleet.schema.api import Role

Segment = Annotated[str, Path(), AfterValidator(unquote)]
"""A name in the path, which the gate has left encoded."""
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
class Place:
    """A batch or a task, within the caller's project."""

    project: str
    batch_name: str
    task_id: str | None = None

    def batch(self, tx: Transaction) -> Row[Any]:
        return rows.find_batch(tx, self.project, self.batch_name)

    def task(self, tx: Transaction) -> Row[Any]:
        return rows.find_task(tx, self.batch(tx), self.task_id or "")


async def _batch_place(caller: Reader, name: Segment) -> Place:
    return Place(caller.project, name)


async def _task_place(caller: Reader, name: Segment, id: Segment) -> Place:
    return Place(caller.project, name, id)


InBatch = Annotated[Place, Depends(_batch_place)]
AtTask = Annotated[Place, Depends(_task_place)]
