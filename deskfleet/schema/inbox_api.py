"""The bodies of the routes that list what needs a person, and that settle a row."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from deskfleet.schema.api import Approval, Counted, Hold, InboxCounts
from deskfleet.schema.result import Finding, Result
from deskfleet.schema.routine_api import JobRoutine
from deskfleet.schema.task import Digest, Strict, Text, Value

RowNeed = Literal["in_doubt", "rejected"]


class InboxRow(BaseModel):
    need: RowNeed | None
    """None only for a task that is not in the inbox."""
    job: str | None = None
    result: Result
    cells: dict[str, str] = {}
    """What it would run with. A later file may have brought newer ones than the result's `row`."""
    fixed: list[str] = []
    """The columns that cannot be corrected in place."""
    screenshot: Digest | None = None
    """Its last screen."""
    cursor: int
    """It changes when the task ends again, gets other values or is settled. Settle with it."""


class InboxGroup(BaseModel):
    """The rows of one batch that have one need. Set them aside with `count` and `cursor`."""

    batch: str
    job: str | None = None
    need: RowNeed
    count: int
    cursor: int


class Inbox(BaseModel):
    """Pass `next` as `after` for further rows."""

    counts: InboxCounts
    """Of the whole project, whatever is asked for."""
    questions: list[Approval]
    holds: list[Hold]
    routines: list[JobRoutine]
    """Each has a `proposed` version."""
    groups: list[InboxGroup] = []
    """Of the oldest 100 batches."""
    rows: list[InboxRow]
    next: int | None = None


class Settlement(Strict):
    """What a person found, for a row that did not succeed."""

    finding: Finding
    """`done` marks it as succeeded, `not_done` runs it again, and `set_aside` leaves it failed."""
    cells: dict[Text, Value] = Field(default={}, max_length=1000)
    """With `not_done`, the corrected cells."""
    cursor: int | None = Field(default=None, ge=0, le=2**62)
    """Of the `InboxRow` that was read. If that has changed, nothing is done. A row that has been
    set aside is settled anew only with it."""

    @model_validator(mode="after")
    def _correct_only_what_runs(self) -> Self:
        if self.cells and self.finding != "not_done":
            raise ValueError("cells: only a row that is not done can be corrected")
        return self


class SetAsideRequest(Strict):
    need: RowNeed
    counted: Counted
    """From the `InboxGroup`. Exactly those rows are set aside, or else none."""
