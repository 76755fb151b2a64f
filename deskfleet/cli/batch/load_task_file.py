"""Reads the file that `run` or `submit` was given, with their flags laid over it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from deskfleet.cli.batch.allowed_files import LocalFiles
from deskfleet.cli.output.terminal import SetupError, counted, say, show
from deskfleet.schema.api import BatchRequest
from deskfleet.schema.task import Task
from deskfleet.taskfiles import ReadOptions, TaskFile, read_defaults, read_tasks
from deskfleet.taskfiles.attachments import with_reader
from deskfleet.taskfiles.reader import LARGEST_FILE_BYTES


def load(
    path: Path,
    options: ReadOptions,
    *,
    defaults_path: Path | None,
    start_url: str | None,
    allow_hosts: Sequence[str] | None,
    name: str | None,
    max_cost_usd: float | None,
    max_running: int | None,
    allow_files: Sequence[Path] = (),
) -> TaskFile:
    BatchRequest(name=name, max_cost_usd=max_cost_usd, max_running=max_running, tasks=[])
    defaults: dict[str, Any] = {}
    if defaults_path:
        written = read_defaults(_read(defaults_path), str(defaults_path))
        defaults = with_reader(written, LocalFiles(defaults_path, allow_files).read)
    if start_url is not None:
        defaults["start_url"] = start_url
    if allow_hosts:
        defaults["allow_hosts"] = list(allow_hosts)

    read_local = LocalFiles(path, allow_files).read
    file = read_tasks(_read(path), str(path), replace(options, defaults=defaults), read_local)
    for note in file.notes:
        say(note, "yellow")
    return TaskFile(
        name or file.name,
        file.tasks,
        max_cost_usd or file.max_cost_usd,
        max_running or file.max_running,
    )


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None


def preview(file: TaskFile, as_json: bool) -> None:
    """Print the tasks with the fields that were given, as a task file would hold them."""
    for task in file.tasks:
        if as_json:
            print(json.dumps(_given_fields(task)))
        else:
            fields = _given_fields(task)
            fields.pop("row", None)
            for entry in (*fields.get("files", ()), *fields.get("examples", ())):
                if encoded := entry.get("base64"):
                    entry["base64"] = f"({len(encoded.rstrip('=')) * 3 // 4:,} bytes)"
            show(_as_yaml([fields]))
    say(f"Batch {file.name} would have {counted(len(file.tasks), 'task')}. Nothing was run.")


def _given_fields(task: Task) -> dict[str, Any]:
    return task.model_dump(mode="json", exclude_unset=True)


class _Readable(yaml.SafeDumper):
    """Writes text of several lines as a block, the way a person would."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _as_yaml(value: object) -> str:
    text = yaml.dump(value, Dumper=_Readable, allow_unicode=True, sort_keys=False, width=1000)
    return text.rstrip()
