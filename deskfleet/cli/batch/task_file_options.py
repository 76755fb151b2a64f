"""The option group of `run` and `submit`: how to read the file, and what batch to make of it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

_Batch = partial(Option, rich_help_panel="The batch")
_Sheet = partial(Option, rich_help_panel="A sheet")


@dataclass(frozen=True)
class TaskFileOptions:
    batch: Annotated[
        str | None,
        _Batch(
            metavar="NAME",
            help="Its name; by default, the file's. An existing batch continues, and no finished "
            "task runs again.",
        ),
    ] = None
    max_cost_usd: Annotated[float | None, _Batch(metavar="X", help="Its budget in dollars.")] = None
    max_running: Annotated[
        int | None, _Batch(min=1, metavar="N", help="Run at most N of its tasks at once.")
    ] = None
    start_url: Annotated[str | None, _Batch(metavar="URL", help="The page to start on.")] = None
    allow_host: Annotated[
        list[str] | None, _Batch(metavar="HOST", help="A host that tasks may reach; repeatable.")
    ] = None
    allow_files: Annotated[
        list[Path] | None,
        _Batch(metavar="DIR", help="Another folder or file that tasks may attach; repeatable."),
    ] = None
    defaults: Annotated[
        Path | None, _Batch(metavar="FILE", help="Fields for every task, in YAML or JSON.")
    ] = None
    limit: Annotated[
        int | None,
        _Batch(min=1, metavar="N", help="Run the first N tasks, and estimate the cost of all."),
    ] = None
    dry_run: Annotated[
        bool, _Batch("--dry-run", metavar="", help="Show the tasks without running them.")
    ] = False
    encoding: Annotated[str, _Batch(metavar="NAME", help="The file's text encoding.")] = "utf-8"
    template: Annotated[
        str | None, _Sheet(metavar="TEXT", help="The instruction, with {column} placeholders.")
    ] = None
    id_column: Annotated[
        str | None, _Sheet(metavar="NAME", help="The column that holds the task ids.")
    ] = None
    sheet: Annotated[str | None, _Sheet(metavar="NAME", help="Which sheet of a workbook.")] = None
