"""The commands `cancel` and `retry`."""

from typing import Annotated

from typer import Option

from deskfleet.cli.commands.options import (
    BatchName,
    Labels,
    TaskIds,
    flag,
    parse_choice,
    parse_labels,
)
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.output.command_lines import how_to_start
from deskfleet.cli.output.terminal import counted, say, show


def cancel(
    fleet: FleetLocation,
    batch: BatchName,
    ids: TaskIds = None,
    status: Annotated[
        str | None, Option(metavar="NAME", help="Only queued, running or waiting tasks.")
    ] = None,
    label: Labels = None,
) -> None:
    """Cancel a batch's unfinished tasks, or some of them."""
    from deskfleet.schema.result import Status

    with_status = None if status is None else parse_choice(Status, status)
    labels = parse_labels(label)
    with fleet.connect() as client:
        # Check every id first, so that a mistyped one cancels nothing.
        for task in ids or ():
            client.result(batch, task)
        each: list[str | None] = [*ids] if ids else [None]
        changes = [client.cancel(batch, task, status=with_status, labels=labels) for task in each]
    show(f"Cancelled {counted(sum(change.count for change in changes), 'task')}.")


def retry(
    fleet: FleetLocation,
    batch: BatchName,
    ids: TaskIds = None,
    reason: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only with this reason; repeatable.")
    ] = None,
    outcome: Annotated[
        list[str] | None, Option(metavar="CODE", help="Only with this outcome; repeatable.")
    ] = None,
    label: Labels = None,
    include_acted: Annotated[
        bool, flag("--include-acted", "Also tasks that acted; may repeat their work.")
    ] = False,
    dry_run: Annotated[bool, flag("--dry-run", "Only count the tasks.")] = False,
) -> None:
    """Queue a batch's failed tasks again."""
    from deskfleet.schema.result import Reason

    reasons = [parse_choice(Reason, name) for name in reason] if reason else None
    labels = parse_labels(label)
    with fleet.connect(read_only=dry_run) as client:
        changed = (client.preview_retry if dry_run else client.retry)(
            batch,
            ids=ids or None,
            reasons=reasons,
            outcomes=outcome or None,
            labels=labels,
            include_acted=include_acted,
        )
    queued, left = ("Would queue", "Would leave") if dry_run else ("Queued", "Left")
    show(f"{queued} {counted(changed.count, 'task')} again.")
    if changed.skipped_acted:
        show(
            f"{left} {counted(changed.skipped_acted, 'task')} that had acted, since the work may "
            "be done. Check with `deskfleet show`, then add --include-acted.",
            "yellow",
        )
    if changed.count and not dry_run:
        say(how_to_start())
