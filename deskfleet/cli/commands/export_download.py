"""The commands `export` and `download`, which save a batch's results and files."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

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
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.terminal import counted, say, show
from deskfleet.filenames import file_name
from deskfleet.private_files import make_folder, open_file, write_file

if TYPE_CHECKING:
    from deskfleet.client import Client
    from deskfleet.schema.api import TaskRecord


def export(
    fleet: FleetLocation,
    batch: BatchName,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
    format_name: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="csv, xlsx or jsonl; by default, FILE's suffix."),
    ] = None,
    only_list: Annotated[
        str | None,
        Option("--list", metavar="NAME", help="A row for each item of a list, as output.invoices."),
    ] = None,
    exact: Annotated[
        bool, flag("--exact", "CSV for programs: no apostrophes added, and nothing rounded.")
    ] = False,
    status: Annotated[str | None, Option(metavar="NAME", help="Only with this status.")] = None,
    reason: Annotated[str | None, Option(metavar="NAME", help="Only with this reason.")] = None,
    outcome: Annotated[str | None, Option(metavar="CODE", help="Only with this outcome.")] = None,
    label: Labels = None,
    force: Annotated[bool, flag("--force", "Replace FILE if it exists.")] = False,
) -> None:
    """Export a batch's rows with their results."""
    from deskfleet.export import Export, Format
    from deskfleet.schema.result import Reason, Status

    kind = parse_choice(Format, format_name or (output and output.suffix[1:]) or "csv")
    with_status = parse_choice(Status, status) if status else None
    with_reason = parse_choice(Reason, reason) if reason else None
    labels = parse_labels(label)
    if output is None and kind == Format.XLSX and sys.stdout.isatty():
        raise CommandError("Name a file for the workbook with -o.")
    # It could be the sheet that the batch came from.
    if output and output.is_file() and output.stat().st_size and not force:
        raise CommandError(f"{output} exists; name another file, or add --force to replace it.")
    # Made whole first, so that an export that is refused replaces nothing.
    with Export(kind, only_list=only_list, exact=exact) as rows, tempfile.TemporaryFile() as made:
        with fleet.connect(read_only=True) as client:
            rows.add(
                client.iter_tasks(
                    batch, status=with_status, reason=with_reason, outcome=outcome, labels=labels
                )
            )
        written = rows.write(made)
        made.seek(0)
        _deliver(made, output)
    if output:
        say(f"Wrote {counted(written.rows, 'row')} to {output}.")
    for note in written.notes:
        say(note, "yellow")


def _deliver(made: IO[bytes], output: Path | None) -> None:
    if output:
        with open_file(output) as file:
            shutil.copyfileobj(made, file)
    elif sys.stdout.isatty():
        for line in made:
            show(line.decode("utf-8-sig").removesuffix("\n").removesuffix("\r"))
    else:
        shutil.copyfileobj(made, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def download(
    fleet: FleetLocation,
    batch: BatchName,
    ids: TaskIds = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="By default, the batch's name.")
    ] = None,
    trajectories: Annotated[
        bool, flag("--trajectories", "Save every step and screenshot instead.")
    ] = False,
    force: Annotated[bool, flag("--force", "Replace files that exist with other content.")] = False,
) -> None:
    """Save each task's collected files in a folder of its own, or save whole trajectories."""
    folder = output or Path(file_name(batch))
    with fleet.connect(read_only=True) as client:
        tasks = ids or [result.id for result in client.iter_tasks(batch) if result.attempts]
        if trajectories:
            _save_trajectories(client, batch, tasks, folder, force)
            return
        try:
            count = sum(
                len(client.download(batch, task, folder / file_name(task), replace=force))
                for task in tasks
            )
        except FileExistsError as error:
            if force:
                raise
            raise CommandError(
                f"{error.filename} exists with other content; name another folder, "
                "or add --force to replace it."
            ) from None
    say(f"Saved {counted(count, 'file')} in {folder}." if count else "No files were collected.")


def _save_trajectories(
    client: "Client", batch: str, tasks: list[str], folder: Path, force: bool
) -> None:
    target = folder / "trajectories.jsonl"
    if target.exists() and not force:
        raise CommandError(f"{target} exists; name another folder, or add --force to replace it.")
    make_folder(folder)
    # Renamed into place once complete.
    partial, missing = folder / f".trajectories-{os.getpid()}", 0
    try:
        with open_file(partial) as lines:
            for task in tasks:
                record = client.record(batch, task)
                images = _save_images(client, record, folder)
                saved = {digest: path for digest, path in images.items() if path}
                missing += len(images) - len(saved)
                line = json.dumps(record.model_dump(mode="json") | {"images": saved})
                lines.write(f"{line}\n".encode())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    say(f"Saved the trajectories of {counted(len(tasks), 'task')} in {folder}.")
    if missing:
        say(
            f"The file store lacks {counted(missing, 'screenshot')}. "
            "If the fleet had DESKFLEET_FILES, set it here too.",
            "yellow",
        )


def _save_images(client: "Client", record: "TaskRecord", folder: Path) -> dict[str, str | None]:
    """Each screenshot's file by its digest, or None if it is not stored."""
    from deskfleet.cli.output.screenshots import fetch_screenshot, image_type

    digests = [record.screenshot]
    for attempt in record.attempts:
        digests += [step.screenshot for step in attempt.steps]
        digests += [digest for step in attempt.steps for digest in step.target_screenshots()]
        digests += [approval.screenshot for approval in attempt.approvals]
    images: dict[str, str | None] = dict.fromkeys(filter(None, digests))
    for digest in images:
        if image := fetch_screenshot(client, record.result.batch, record.result.id, digest):
            images[digest] = path = f"images/{digest}.{image_type(image)}"
            write_file(folder / path, image)
    return images
