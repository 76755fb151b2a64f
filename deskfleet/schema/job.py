"""A job, which is what stays the same between rows; a row; and what a submission does with each."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from deskfleet import limits
from deskfleet.schema import hours
from deskfleet.schema.hours import TimeZone
from deskfleet.schema.task import Content, Name, Strict, Text, TypedCell, Value, one_or_many

Definition = dict[str, Any]
"""A job as its file has it: a task's fields, with placeholders, and `JobSettings`."""
DoneBefore = Literal["skip", "run"]
"""What is meant by a row that has no key, and the same cells as a row of another batch."""
Left = Literal["keep", "report", "cancel"]
"""`keep` is for a file's first rows. `report` cancels only rows that have neither key nor id."""
Replay = Literal["auto", "approve", "off"]
NOTES_PER_STATE = 100
Numbers = Literal["shown", "exact"]
"""What is entered for a workbook's cell that holds 23.48825 and shows 23.49."""
_Texts = Annotated[list[Text], Field(max_length=limits.LIST_ITEMS), BeforeValidator(one_or_many)]


def _hours_as_text(value: object) -> object:
    if not all(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
        raise ValueError(f"write them as text in quotes, {hours.EXAMPLES}")
    return value


def _readable_hours(entries: list[str]) -> list[str]:
    hours.parse(entries)
    return entries


_Hours = Annotated[_Texts, BeforeValidator(_hours_as_text), AfterValidator(_readable_hours)]


def _off_as_text(value: object) -> object:
    """Many YAML readers make `false` of `off`."""
    return "off" if value is False else value


class JobSettings(Strict):
    """The fields of a job that hold for it as a whole."""

    job: Name | None = None
    key: Text | None = None
    """A template such as `{invoice}`. A row's key is the values of its placeholders."""
    id_column: Text | None = None
    optional: _Texts = []
    """Columns that may be empty in a URL or a command."""
    hours: _Hours = []
    """When rows may start. By default, always."""
    timezone: TimeZone | None = None
    """Of `hours`, where it is UTC by default. It is a field of its tasks too."""
    max_running: int | None = Field(default=None, ge=1, le=1_000_000)
    """Over all of its batches."""
    replay: Annotated[Replay, BeforeValidator(_off_as_text)] = "auto"
    """Whether rows are done by a routine. With `approve`, a person first approves each version."""


class Row(Strict):
    """One data row of a sheet."""

    cells: dict[Text, Value] = Field(max_length=1000)
    """By column, as the text that is put in."""
    types: dict[Text, TypedCell] = Field(default={}, max_length=1000)
    files: dict[Text, Content] = Field(default={}, max_length=limits.LIST_ITEMS)
    """The local files that its cells name, by the path that the job makes of them."""
    line: int | None = Field(default=None, ge=1, lt=2**31)
    """Its number as a spreadsheet shows it, for messages."""


class Source(Strict):
    """Where a file lies, which tells it from another of the same name."""

    name: Name
    """Of its batch, unless another file has that already."""
    file: Text
    job_file: Text | None = None


class RowState(StrEnum):
    """How a submitted row compares with what the fleet knows. Only the first three run."""

    NEW = "new"
    QUEUED = "queued"
    """It has not started, and stays in this batch or moves to it."""
    CHANGED = "changed"
    """It failed, and its values or its job have changed since."""
    DONE = "done"
    RUNNING = "running"
    CONFLICT = "conflict"
    """It is running or has succeeded, with other values."""
    UNCONFIRMED = "unconfirmed"
    """As `changed`, but it had acted, so a person has to confirm it."""
    FAILED = "failed"
    """It failed and nothing has changed, or it was cancelled or denied."""
    AMBIGUOUS = "ambiguous"
    """It has no key, and a row of another batch has the same cells. The file is refused."""
    LEFT = "left"
    """It is queued in this batch, and the file no longer has it."""


class RowNote(BaseModel):
    state: RowState
    id: str
    line: int | None = None
    key: str | None = None
    earlier: str | None = None
    """The task that it was matched with, as `BATCH/ID`."""
    message: str
    """A sentence that names the row, and says what to do."""


class Comparison(BaseModel):
    """What a submission does, or would do."""

    batch: str
    job: str | None = None
    version: int | None = None
    is_new_version: bool = False
    counts: dict[RowState, int] = {}
    """Only the states that occur."""
    rows: list[RowNote] = []
    """The first of each state but `new` and `queued`."""
    ids: list[str] = []
    """The task of each submitted row, in their order."""
    first_done_at: datetime | None = None
    last_done_at: datetime | None = None
    """Of the rows that are `done`."""
    left_cancelled: bool = False
    """The rows that have `left` the file do not run."""
    notes: list[str] = []
    refusal: str | None = None
    """In a preview: why the submission would be refused."""
