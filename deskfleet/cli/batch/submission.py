"""A file's rows or tasks, as they are sent to a fleet."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypedDict, TypeVar

from deskfleet.cli.batch.task_file_options import TaskFileOptions
from deskfleet.client import Client, FleetError
from deskfleet.schema.api import Submitted
from deskfleet.schema.job import Comparison, Definition, DoneBefore, Left, Source
from deskfleet.taskfiles import TaskFile

T = TypeVar("T")


class Options(TypedDict, total=False):
    """Keywords of `Client.submit`."""

    name: str | None
    max_cost_usd: float | None
    max_running: int | None
    job: str | Definition | None
    done_before: DoneBefore | None
    source: Source | None
    left: Left | None


@dataclass(frozen=True)
class FileSubmission:
    file: TaskFile
    """Cut to --limit."""
    options: Options
    beyond_limit: int = 0
    """How many more tasks the file holds."""
    values: Mapping[str, str] = field(default_factory=dict)
    """Those of --set."""

    @classmethod
    def of(cls, file: TaskFile, path: Path, flags: TaskFileOptions, left: Left) -> Self:
        limit = flags.limit
        beyond_limit = len(file.tasks[limit:]) if limit else 0
        # All folders share the records of `run`, and many have a `tasks.yaml`.
        has_source = file.rows or (left == "cancel" and file.name == path.stem)
        options = Options(
            name=flags.batch if has_source else file.name,
            max_cost_usd=file.max_cost_usd,
            max_running=file.max_running,
            job=flags.stored_job or file.job,
            done_before=flags.done_before,
            # Rows beyond the limit have not left the file.
            left="keep" if beyond_limit else left,
        )
        if has_source:
            place = f"{path.resolve()}#{flags.sheet}" if flags.sheet else path.resolve()
            job_file = flags.defaults and _storable(flags.defaults.resolve())
            options["source"] = Source(name=file.name, file=_storable(place), job_file=job_file)
        cut = replace(file, tasks=file.tasks[:limit], rows=file.rows[:limit])
        return cls(cut, options, beyond_limit, flags.values)

    @property
    def noun(self) -> str:
        return "row" if self.file.rows else "task"

    def named(self, batch: str) -> Self:
        return replace(self, options=self.options | Options(name=batch))

    def preview(self, client: Client) -> Comparison:
        return self._call(client.preview_submit)

    def send(self, client: Client) -> Submitted:
        return self._call(client.submit)

    def _call(self, method: Callable[..., T]) -> T:
        rows = self.file.rows
        try:
            return method(() if rows else self.file.tasks, rows=rows, **self.options)
        except FleetError as error:
            if error.status != 409 or rows or self.file.keys:
                raise
            # Task files of the same name share a batch, and may have nothing else in common.
            advice = "If the whole file is other work, name another batch with --batch."
            raise FleetError(f"{error}\n{advice}", error.status) from None


def _storable(path: Path | str) -> str:
    """A folder's name need not be valid UTF-8."""
    return str(path).encode(errors="backslashreplace").decode()
