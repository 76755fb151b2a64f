"""The commands that bring work out: `export` and `download`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from deskfleet.cli.connecting import connect
from deskfleet.cli.options import BatchName, FromDatabase, FromDir, choice
from deskfleet.cli.steering import TaskIds
from deskfleet.cli.terminal import SetupError, counted, say, show
from deskfleet.filenames import file_name

if TYPE_CHECKING:
    from deskfleet.api import TaskRecord
    from deskfleet.client import Client


def export(
    batch: BatchName,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
    format_name: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="csv, xlsx or jsonl; by default, as FILE ends."),
    ] = None,
    force: Annotated[
        bool, Option("--force", metavar="", help="Replace FILE if it exists.")
    ] = False,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Write a batch's rows back with their results."""
    from deskfleet.export import Format, export_results

    kind = choice(Format, format_name or (output and output.suffix[1:]) or "csv")
    if output is None and kind == Format.XLSX and sys.stdout.isatty():
        raise SetupError("Name a file for the workbook with -o.")
    # It could be the very sheet that the batch came from.
    if output and output.is_file() and output.stat().st_size and not force:
        raise SetupError(f"{output} exists; name another file, or add --force to replace it.")
    with connect(data_dir, database) as client:
        results = client.tasks(batch)
    content = export_results(results, kind)
    if output:
        output.write_bytes(content)
        say(f"Wrote {counted(len(results), 'row')} to {output}.")
    elif sys.stdout.isatty():
        show(content.decode("utf-8-sig").replace("\r\n", "\n").rstrip())
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


def download(
    batch: BatchName,
    ids: TaskIds = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="By default, the batch's name.")
    ] = None,
    trajectories: Annotated[
        bool,
        Option(
            "--trajectories", metavar="", help="Get every step, with its image, in place of files."
        ),
    ] = False,
    data_dir: FromDir = None,
    database: FromDatabase = None,
) -> None:
    """Save tasks' collected files, a folder a task; or their whole trajectories."""
    folder = output or Path(file_name(batch))
    with connect(data_dir, database) as client:
        tasks = ids or [result.id for result in client.tasks(batch) if result.attempts]
        if trajectories:
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "trajectories.jsonl").open("w", encoding="utf-8") as lines:
                for task in tasks:
                    print(_trajectory(client, client.record(batch, task), folder), file=lines)
            say(f"Saved the trajectories of {counted(len(tasks), 'task')} in {folder}.")
            return
        count = sum(len(client.download(batch, task, folder / file_name(task))) for task in tasks)
    say(f"Saved {counted(count, 'file')} in {folder}." if count else "No files were collected.")


def _trajectory(client: "Client", record: "TaskRecord", folder: Path) -> str:
    """The record as a line of JSON, with `images` giving each screenshot's file by its digest."""
    import json

    from deskfleet.cli.screens import fetch_screen, image_type

    digests = [record.screenshot]
    for attempt in record.attempts:
        digests += [step.screenshot for step in attempt.steps]
        digests += [approval.screenshot for approval in attempt.approvals]
    images = {}
    for digest in filter(None, dict.fromkeys(digests)):
        if image := fetch_screen(client, record.result.batch, record.result.id, digest):
            images[digest] = f"images/{digest}.{image_type(image)}"
            (folder / "images").mkdir(exist_ok=True)
            (folder / images[digest]).write_bytes(image)
    return json.dumps(record.model_dump(mode="json") | {"images": images})
