"""The bodies of the routes that take an uploaded sheet."""

from typing import Annotated

from pydantic import BaseModel, Field, JsonValue

from deskfleet.schema.job import Comparison, DoneBefore, Numbers
from deskfleet.schema.job_api import IfVersion, JobForm
from deskfleet.schema.task import Dollars, Label, Name, Strict, Text


class SheetRequest(Strict):
    """A sheet or a task file, with what `deskfleet submit` takes as flags."""

    file_name: Text
    """Its extension gives the format, and its stem names the batch."""
    base64: str
    template: Text | None = None
    defaults: Text | None = None
    """A task's fields, as YAML or JSON."""
    start_url: Text | None = None
    allow_hosts: list[Text] | None = None
    id_column: Text | None = None
    sheet: Text | None = None
    encoding: Name = "utf-8"
    numbers: Numbers | None = None
    keep_rows: list[Annotated[int, Field(ge=1)]] = Field(default=[], max_length=1000)
    """Rows that are tasks, though they look like totals or notes."""
    name: Name | None = None
    max_cost_usd: Dollars | None = None
    max_running: int | None = Field(default=None, ge=1, le=1_000_000)
    limit: int | None = Field(default=None, ge=1)
    """Take only the first tasks."""
    job: Name | None = None
    """A stored job, instead of `defaults`."""
    set: dict[Name, Label] = Field(default={}, max_length=20)
    """A value for every row."""
    done_before: DoneBefore | None = None
    form: JobForm | None = None
    """Instead of `defaults`."""
    if_version: IfVersion = None
    at_most: int | None = Field(default=None, ge=0)
    """How many rows a preview said would run. If more would now, nothing is queued."""


class SheetSample(BaseModel):
    columns: list[str]
    rows: list[dict[str, str]]
    """The first 3."""


class SheetPreview(BaseModel):
    name: str
    total: int
    tasks: list[dict[str, JsonValue]]
    """The first 20, with only the fields that were given."""
    notes: list[str]
    comparison: Comparison
    first_to_run: list[int] = []
    """The positions, from 1, of the first 100 rows that would run."""
