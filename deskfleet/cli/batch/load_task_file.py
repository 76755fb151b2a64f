"""Reads the file that `run` or `submit` was given, with its job; and an account's file."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from deskfleet import limits
from deskfleet.cli.batch.allowed_files import AllowedFiles
from deskfleet.cli.batch.task_file_options import TaskFileOptions
from deskfleet.cli.errors import CommandError
from deskfleet.cli.output.terminal import say
from deskfleet.schema.account_api import AccountDefinition
from deskfleet.schema.api import BatchRequest
from deskfleet.schema.job import Definition
from deskfleet.taskfiles import ReadOptions, TaskFile, read_defaults, read_tasks
from deskfleet.taskfiles.attachments import Attachments, with_reader
from deskfleet.taskfiles.reader import MAX_FILE_BYTES
from deskfleet.taskfiles.validation import TaskFileError, describe_errors, naming
from deskfleet.taskfiles.yaml_json import parse_documents


def load_task_file(
    path: Path, options: TaskFileOptions, stored_job: Definition | None = None
) -> TaskFile:
    name, max_cost_usd, max_running = options.batch, options.max_cost_usd, options.max_running
    # Validates these options before a large file is read.
    BatchRequest(name=name, max_cost_usd=max_cost_usd, max_running=max_running, tasks=[])
    read_options = ReadOptions(
        stored_job or _given_job(options),
        options.template,
        options.id_column,
        options.sheet,
        options.encoding,
        set=options.values,
        numbers=options.numbers,
        keep_rows=options.keep_row or (),
    )
    read_local = AllowedFiles(path, options.allow_files or ()).read
    file = read_tasks(_read(path), str(path), read_options, read_local)
    for note in file.notes:
        say(note, "yellow")
    return replace(
        file,
        name=name or file.name,
        max_cost_usd=max_cost_usd or file.max_cost_usd,
        max_running=max_running or file.max_running,
    )


def load_job_file(path: Path, allowed: Sequence[Path]) -> Definition:
    """A job that comes with no rows, with its files in it."""
    return Attachments(None).attach_shared(_read_job(path, allowed))


def load_account_file(path: Path) -> AccountDefinition:
    data = _read(path)
    with naming(str(path)):
        match parse_documents(data, path.name):
            case [dict(fields)]:
                pass
            case _:
                raise TaskFileError("it must hold one account's fields, such as 'at_once: 1'")
    try:
        return AccountDefinition.model_validate(fields)
    except ValidationError as error:
        lines = (f"{path}: {line}" for line in describe_errors(error))
        raise TaskFileError("\n".join(lines)) from None


def _read_job(path: Path, allowed: Sequence[Path]) -> Definition:
    return with_reader(read_defaults(_read(path), str(path)), AllowedFiles(path, allowed).read)


def _given_job(options: TaskFileOptions) -> Definition:
    job = _read_job(options.defaults, options.allow_files or ()) if options.defaults else {}
    if options.job:
        if str(job.get("job") or options.job) != options.job:
            raise CommandError(
                f"--job {options.job}: {options.defaults} is job {job['job']}. Under another name, "
                "the rows that it has done would run again. Leave out --job."
            )
        job["job"] = options.job
    if options.start_url is not None:
        job["start_url"] = options.start_url
    if options.allow_host:
        job["allow_hosts"] = options.allow_host
    return job


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # One read of the whole limit would reserve that much memory for any file.
            content = io.BytesIO()
            while content.tell() <= MAX_FILE_BYTES and (chunk := file.read(limits.MIB)):
                content.write(chunk)
            return content.getvalue()
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
