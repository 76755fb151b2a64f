"""`--dry-run`: shows a file's tasks, and what the fleet would do with them. It changes nothing."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from deskfleet.cli.batch.routine_news import forecast, may_replay, stored_routine
from deskfleet.cli.batch.submission import FileSubmission
from deskfleet.cli.connection import NoRecordsError
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.comparison import say_comparison, say_done_before
from deskfleet.cli.output.terminal import counted, say, show
from deskfleet.client import Client, FleetError
from deskfleet.schema.job import Comparison, RowState
from deskfleet.schema.models import configured_models, model_for
from deskfleet.schema.routine_api import JobRoutine
from deskfleet.schema.task import Task
from deskfleet.taskfiles.read_back import plan_of
from deskfleet.taskfiles.yaml_text import as_yaml

Connect = Callable[[], AbstractContextManager[Client]]


def dry_run(submission: FileSubmission, connect: Connect, as_json: bool) -> None:
    """Raises if the fleet would refuse the file, but not if there is no fleet to ask."""
    file = submission.file
    for task in file.tasks:
        _show_task(task, as_json)
    comparison, routine = _compare(submission, connect)
    if comparison is None:
        say(f"Batch {file.name} would have {counted(len(file.tasks), 'task')}.")
    else:
        say_comparison(comparison, submission.noun, is_preview=True)
        say_done_before(comparison, file, submission.values)
        if comparison.refusal:
            raise CommandError(f"It would be refused. {comparison.refusal}")
    if line := forecast(file, routine, bool(comparison and comparison.is_new_version)):
        say(line)
    say("Nothing was run.")


def _compare(
    submission: FileSubmission, connect: Connect
) -> tuple[Comparison | None, JobRoutine | None]:
    file = submission.file
    try:
        with connect() as client:
            comparison = submission.preview(client)
            return comparison, stored_routine(client, comparison) if may_replay(file) else None
    except NoRecordsError as error:
        say(f"There are no records in {error.folder} to compare with.")
        counts = {RowState.NEW: len(file.tasks)}
        refusal = _model_refusal(file.tasks)
        return Comparison(batch=file.name, counts=counts, refusal=refusal), None
    except (CommandError, FleetError) as error:
        if isinstance(error, FleetError) and error.status == 409:
            raise
        say(f"Could not compare its {submission.noun}s with those done before. {error}", "yellow")
        return None, None


def _model_refusal(tasks: Iterable[Task]) -> str | None:
    """What the controller that `run` starts would say."""
    try:
        table = configured_models(os.environ)
    except ValueError as error:
        return f"The table of models cannot be read: {error}"
    for position, task in enumerate(tasks, 1):
        try:
            model_for(task, table)
        except ValueError as error:
            return f"task {task.id or str(position)!r}: {error}"
    return None


def _show_task(task: Task, as_json: bool) -> None:
    """With the fields that were given, as a task file would hold them."""
    fields = task.model_dump(mode="json", exclude_unset=True)
    if as_json:
        print(json.dumps(fields))
        return
    for name in ("row", "row_types"):
        fields.pop(name, None)
    if task.read_back:
        plan = plan_of(task)
        fields["read_back"] |= {"instruction": plan.instruction, "columns": [*plan.expected]}
    for entry in (*fields.get("files", ()), *fields.get("examples", ())):
        if encoded := entry.get("base64"):
            entry["base64"] = f"({len(encoded.rstrip('=')) * 3 // 4:,} bytes)"
    show(as_yaml([fields]))
