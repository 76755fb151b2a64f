"""The command `delete`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from deskfleet import saved_screens
from deskfleet.cli.commands.options import Labels, TaskIds, flag, parse_labels
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.terminal import counted, one_line, say, show

if TYPE_CHECKING:
    from deskfleet.schema.delete_api import DeletePreview

_MOST_NAMED = 10


def delete(
    fleet: FleetLocation,
    batch: Annotated[str | None, Argument(metavar="[BATCH]", help="The batch's name.")] = None,
    ids: TaskIds = None,
    label: Labels = None,
    key: Annotated[
        list[str] | None, Option("--key", metavar="KEY", help="Only this row; repeatable.")
    ] = None,
    job: Annotated[
        str | None, Option(metavar="NAME", help="With --key: in all of this job's batches.")
    ] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Only count the tasks.")] = False,
    yes: Annotated[bool, flag("--yes", "Do not ask. Without a terminal, this is needed.")] = False,
) -> None:
    """Delete a batch, or some tasks, with their screenshots and files."""
    if (batch is None) == (job is None) or (job is not None and not key):
        raise CommandError("Name a batch, or else give --job and --key.")
    filters: dict[str, Any] = {"ids": ids or None, "labels": parse_labels(label) or None}
    filters["keys"] = key or None
    whole = None if any(filters.values()) else batch
    filters |= {"job": job, "whole_batch": whole is not None}

    at_most = None
    if dry_run or not yes:
        with fleet.connect(read_only=True) as client:
            found = client.preview_delete(batch, **filters)
        if dry_run or not (found.count or whole):
            return show(_describe("Would delete" if dry_run else "Deleted", found, whole))
        _confirm(_describe("This deletes", found, whole))
        at_most = found.count
    with fleet.connect() as client:
        deleted = client.delete(batch, **filters, at_most=at_most)
    show(_describe("Deleted", deleted, whole))
    # The fleet has removed those in its own data folder, which may be on another machine.
    for name, tasks in [(whole, None)] if whole else deleted.ids.items():
        saved_screens.remove(fleet.folder, name, tasks)
    if deleted.files_left:
        say(
            f"{counted(deleted.files_left, 'file')} could not be deleted yet. A running fleet "
            "keeps trying, and a stopped one does once it is started with its DESKFLEET_FILES.",
            "yellow",
        )
    return None


def _confirm(description: str) -> None:
    from deskfleet.cli.batch.approval_prompt import has_terminal

    say(description)
    if not has_terminal():
        raise CommandError("Nothing was deleted, since there is no terminal to ask at. Add --yes.")
    say("It cannot be undone. Delete? [y/N]", "bold")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError("Nothing was deleted.")


def _describe(verb: str, found: "DeletePreview", whole: str | None) -> str:
    what = counted(found.count, "task") + (f" ({found.queued:,} queued)" if found.queued else "")
    lines = [f"{verb} batch {whole}, with {what}." if whole else f"{verb} {what}."]
    names = [f"{batch}/{task}" for batch, tasks in found.ids.items() for task in tasks]
    lines += [f"  {one_line(name)}" for name in names[:_MOST_NAMED]]
    if len(names) > _MOST_NAMED:
        lines.append(f"  and {len(names) - _MOST_NAMED:,} more")
    if found.keyless:
        lines.append(
            f"{counted(found.keyless, 'task')} ran without a key, and would run again if submitted."
        )
    return "\n".join(lines)
