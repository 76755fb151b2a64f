"""The `jobs` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deskfleet.cli.commands.options import AsJson
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.output.terminal import show, show_json

JobName = Annotated[str, Argument(metavar="NAME", help="The job's name.")]


def list_jobs(fleet: FleetLocation, as_json: AsJson = False) -> None:
    """List the jobs that have a name. `deskfleet jobs` does the same."""
    from deskfleet.cli.output import jobs

    with fleet.connect(read_only=True) as client:
        found = client.jobs()
    show_json(found) if as_json else jobs.show_jobs(found)


def show_job(
    fleet: FleetLocation,
    name: JobName,
    version: Annotated[
        int | None, Option(min=1, metavar="N", help="By default, the newest.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a job's definition, its versions and its newest batches."""
    from deskfleet.cli.output import jobs

    with fleet.connect(read_only=True) as client:
        found = client.job(name, version)
    show_json([found]) if as_json else jobs.show_job(found)


def diff_versions(
    fleet: FleetLocation,
    name: JobName,
    old: Annotated[
        int | None, Argument(min=1, metavar="[A]", help="By default, the one before the newest.")
    ] = None,
    new: Annotated[
        int | None, Argument(min=1, metavar="[B]", help="By default, the newest.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what changed from version A of a job to version B."""
    from deskfleet.cli.output import jobs

    with fleet.connect(read_only=True) as client:
        after = client.job(name, new)
        before = client.job(name, old or max(after.version - 1, 1))
    changes = jobs.changed_fields(before, after)
    show_json(changes) if as_json else jobs.show_changes(before, after, changes)


def key_history(
    fleet: FleetLocation,
    name: JobName,
    key: Annotated[str, Argument(metavar="KEY", help="The job's `key`, with a row's values.")],
    as_json: AsJson = False,
) -> None:
    """Show what became of a row: the task that owns it, and its tasks in every batch."""
    from deskfleet.cli.output import jobs

    with fleet.connect(read_only=True) as client:
        found = client.job_key(name, key)
    show_json([found]) if as_json else jobs.show_key(found)


def save_job(
    fleet: FleetLocation,
    file: Annotated[Path, Argument(metavar="FILE", help="A file of defaults, with `job: NAME`.")],
    allow_files: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Another folder or file that it may attach; repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Store a job without running anything. Rows that have not started take the new version."""
    from deskfleet.cli.batch.load_task_file import load_job_file

    definition = load_job_file(file, allow_files or ())
    with fleet.connect() as client:
        saved = client.save_job(definition)
    if as_json:
        show_json([saved])
    elif saved.is_new_version:
        show(f"Saved version {saved.version} of the job {saved.name}.")
    else:
        show(f"The job {saved.name} is unchanged, at version {saved.version}.")


JOBS = (list_jobs, show_job, diff_versions, key_history, save_job)
