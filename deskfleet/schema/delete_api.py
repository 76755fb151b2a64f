"""The bodies of the routes that delete tasks."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from deskfleet import limits
from deskfleet.schema.task import Label, Name, Strict, Text


class DeleteRequest(Strict):
    """A batch, some of its tasks, or a job's rows. A task must match every filter that is given."""

    batch: Name | None = None
    whole_batch: bool = False
    """It has to be said, so that a filter that went missing does not delete everything."""
    job: Name | None = None
    """Instead of `batch`, with `keys`: the tasks of those rows in all of the job's batches."""
    ids: list[Name] | None = Field(default=None, max_length=limits.TASKS_PER_REQUEST)
    labels: dict[Name, Label] | None = Field(default=None, min_length=1, max_length=20)
    keys: list[Text] | None = Field(default=None, max_length=1000)
    at_most: int | None = Field(default=None, ge=0, lt=2**31)
    """What a preview counted. If there are more now, none is deleted."""

    @model_validator(mode="after")
    def _says_what_to_delete(self) -> Self:
        has_filter = any(each is not None for each in (self.ids, self.labels, self.keys))
        if (self.batch is None) == (self.job is None):
            raise ValueError("give either a batch or a job")
        if self.job is not None and self.keys is None:
            raise ValueError("a job's rows are chosen by their keys")
        if self.job is not None and self.ids is not None:
            raise ValueError("ids need a batch; a job's rows are chosen by their keys")
        if self.whole_batch == has_filter:
            raise ValueError("give ids, labels or keys, or else whole_batch")
        return self


class DeletePreview(BaseModel):
    count: int
    queued: int = 0
    """Of those, the ones that were still to run."""
    keyless: int = 0
    """Of those, the ones that acted or succeeded, and that nothing will keep from running again."""
    ids: dict[str, list[str]] = {}
    """By batch. Empty for a whole batch."""


class Deleted(DeletePreview):
    files_left: int = 0
    """Files of deleted tasks that could not go yet. A running fleet keeps trying."""
