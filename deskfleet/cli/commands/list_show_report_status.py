"""The commands `list`, `show`, `report` and `status`, which change nothing."""

from typing import Annotated

from typer import Argument, Option

from deskfleet.cli.commands.options import AsJson, BatchName, Labels, parse_choice, parse_labels
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.terminal import show_json


def list_(
    fleet: FleetLocation,
    batch: Annotated[
        str | None, Argument(metavar="[BATCH]", help="List this batch's tasks.")
    ] = None,
    status: Annotated[str | None, Option(metavar="NAME", help="Only with this status.")] = None,
    reason: Annotated[str | None, Option(metavar="NAME", help="Only with this reason.")] = None,
    outcome: Annotated[str | None, Option(metavar="CODE", help="Only with this outcome.")] = None,
    label: Labels = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the batches, or one batch's tasks."""
    from deskfleet.cli.output.holds import say_holds
    from deskfleet.cli.output.reports import show_batches, show_tasks
    from deskfleet.schema.result import Reason, Status

    if batch is None:
        if status or reason or outcome or label:
            raise CommandError(
                "--status, --reason, --outcome and --label filter tasks: name a batch."
            )
        with fleet.connect(read_only=True) as client:
            batches = client.iter_batches(limit=limit)
            show_json(batches) if as_json else show_batches(batches)
        return
    labels = parse_labels(label)
    with_status = parse_choice(Status, status) if status else None
    with_reason = parse_choice(Reason, reason) if reason else None
    with fleet.connect(read_only=True) as client:
        say_holds(client.batch(batch).holds)
        results = client.iter_tasks(
            batch,
            status=with_status,
            reason=with_reason,
            outcome=outcome,
            labels=labels,
            limit=limit,
        )
        show_json(results) if as_json else show_tasks(results)


def show(
    fleet: FleetLocation,
    batch: BatchName,
    task: Annotated[str | None, Argument(metavar="[ID]", help="The task's id.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a batch, or a task with every step and its last screenshot."""
    from deskfleet.cli.output.reports import show_batch
    from deskfleet.cli.output.screenshots import ScreenshotFolder
    from deskfleet.cli.output.task_record import show_record

    with fleet.connect(read_only=True) as client:
        if task is None:
            found = client.batch(batch)
            if as_json:
                show_json([found])
            else:
                show_batch(found)
            return
        record = client.record(batch, task)
        if as_json:
            show_json([record])
            return
        screenshots = ScreenshotFolder(client, fleet.folder, batch)
        screenshot = screenshots.save(task, record.screenshot, read_only=True)
    show_record(record, screenshot, fleet.flags())


def report(fleet: FleetLocation, batch: BatchName, as_json: AsJson = False) -> None:
    """Show a batch's cost, latency percentiles, replayed rows, outcomes and failures."""
    from deskfleet.cli.output.reports import show_report

    with fleet.connect(read_only=True) as client:
        found = client.report(batch)
    show_json([found]) if as_json else show_report(found, fleet.flags())


def status(fleet: FleetLocation, as_json: AsJson = False) -> None:
    """Show the fleet's pods, spending, rate limits and holds."""
    from deskfleet.cli.output.reports import show_fleet

    with fleet.connect(read_only=True) as client:
        found = client.fleet()
    show_json([found]) if as_json else show_fleet(found)
