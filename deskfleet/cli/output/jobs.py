"""Prints jobs, the difference between two versions, and what became of a key."""

import difflib
from collections.abc import Sequence

from pydantic import BaseModel, JsonValue

from deskfleet.cli.output.progress import describe_ending, status_of
from deskfleet.cli.output.reports import show_batches
from deskfleet.cli.output.terminal import indented, local_minute, say, show, show_table
from deskfleet.schema.job_api import Job, JobSummary, KeyHistory, KeyOwner
from deskfleet.taskfiles.yaml_text import as_yaml

_LINE_STYLES = {"-": "red", "+": "green", "@": "dim"}


class ChangedField(BaseModel):
    field: str
    old: JsonValue
    new: JsonValue


def show_jobs(jobs: Sequence[JobSummary]) -> None:
    if not jobs:
        say("There are no jobs yet. A file of defaults becomes one with `job: NAME`.")
        return
    show_table(
        ["Job", "Version", "Saved", "Key", "At once", "Hours"],
        (
            [
                job.name,
                str(job.version),
                local_minute(job.saved_at),
                job.key or "none",
                f"{job.max_running:,}" if job.max_running else "any",
                " ".join([", ".join(job.hours), job.timezone or ""]) if job.hours else "always",
            ]
            for job in jobs
        ),
    )


def show_job(job: Job) -> None:
    show(f"{job.name}: version {job.version} of {job.versions[0].number}", "bold")
    show(indented(as_yaml(job.definition)))
    show()
    show_table(
        ["Version", "Saved"], ([str(v.number), local_minute(v.saved_at)] for v in job.versions)
    )
    if job.batches:
        show()
        show_batches(iter(job.batches))


def changed_fields(before: Job, after: Job) -> list[ChangedField]:
    old, new = before.definition, after.definition
    return [
        ChangedField(field=name, old=old.get(name), new=new.get(name))
        for name in new | old
        if old.get(name) != new.get(name)
    ]


def show_changes(before: Job, after: Job, changes: Sequence[ChangedField]) -> None:
    if len(after.versions) == 1:
        say(f"The job {after.name} has only one version.")
    elif not changes:
        say(f"Versions {before.version} and {after.version} are the same.")
    else:
        show(f"--- version {before.version}, {local_minute(before.saved_at)}", "bold")
        show(f"+++ version {after.version}, {local_minute(after.saved_at)}", "bold")
    for change in changes:
        old, new = (
            [] if value is None else as_yaml({change.field: value}).split("\n")
            for value in (change.old, change.new)
        )
        for line in list(difflib.unified_diff(old, new, lineterm=""))[2:]:
            show(f"@@ {change.field}" if line[0] == "@" else line, _LINE_STYLES.get(line[0], ""))


def show_key(history: KeyHistory) -> None:
    if not history.owners:
        show(f"No task of the job {history.job} owns the key {history.key!r}.")
    for owner in history.owners:
        show(_describe_owner(owner), "bold")
    if history.tasks:
        show_table(
            ["Batch", "Task", "Submitted", "Status", "Acted", "Version", "Duplicate of", "Result"],
            (
                [
                    result.batch,
                    result.id,
                    local_minute(result.created_at),
                    status_of(result),
                    "yes" if result.acted else "no",
                    str(result.version or ""),
                    result.duplicate_of or "",
                    describe_ending(result, 60),
                ]
                for result in history.tasks
            ),
        )


def _describe_owner(owner: KeyOwner) -> str:
    where = f"On {owner.host}" if owner.host else "With no start page"
    state = f"{owner.status} {local_minute(owner.finished_at)}".strip()
    task = ". Its record was deleted" if owner.deleted else f", as {owner.batch}/{owner.id}"
    return f"{where}: {state}{task}."
