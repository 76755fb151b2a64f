"""The bodies of the routes that list what needs a person, and that settle a row."""

from typing import Literal

from pydantic import BaseModel, Field

from deskfleet.schema.api import Approval, Hold, InboxCounts
from deskfleet.schema.result import Result
from deskfleet.schema.routine_api import JobRoutine
from deskfleet.schema.task import Strict

RowNeed = Literal["in_doubt", "rejected"]


class InboxRow(BaseModel):
    need: RowNeed
    job: str | None = None
    result: Result
    cursor: int
    """It changes whenever the task ends again. Send it with the settlement."""


class Inbox(BaseModel):
    """Pass `next` as `after` for further rows."""

    counts: InboxCounts
    questions: list[Approval]
    holds: list[Hold]
    routines: list[JobRoutine]
    """Each has a `proposed` version."""
    rows: list[InboxRow]
    next: int | None = None


class Settlement(Strict):
    """What a person found, for a row that did not succeed."""

    finding: Literal["done", "not_done", "set_aside"]
    """`done` marks it as succeeded, `not_done` runs it again, and `set_aside` leaves it failed."""
    cells: dict[str, str] = {}
    """With `not_done`, the corrected cells."""
    cursor: int | None = Field(default=None, ge=0, le=2**62)
    """Of the `InboxRow` that was read. If the task has ended again since, nothing changes."""
