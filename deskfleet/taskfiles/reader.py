"""Reads a file's bytes as a batch of valid tasks: picks the format, and applies the defaults."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from pydantic import Field, ValidationError

from deskfleet import limits
from deskfleet.schema.job import Definition, Numbers, Row
from deskfleet.schema.task import Dollars, Name, Strict, Task
from deskfleet.taskfiles.allowance import Allowance, values_and_texts
from deskfleet.taskfiles.attachments import FIELDS, Attachments, Own, ReadLocal, as_entries
from deskfleet.taskfiles.job_template import (
    JobTemplate,
    key_of_task,
    require_instruction,
    split_job,
)
from deskfleet.taskfiles.keys import KeysOfFile, KeyTemplate, RowKey, free_id
from deskfleet.taskfiles.placeholders.parse import column_key, mentioned_keys
from deskfleet.taskfiles.read_back import plan_of
from deskfleet.taskfiles.sheets.data_rows import data_rows
from deskfleet.taskfiles.sheets.header_row import Table
from deskfleet.taskfiles.sheets.read_csv import read_csv
from deskfleet.taskfiles.validation import TaskFileError, describe_errors, naming, validate_tasks
from deskfleet.taskfiles.yaml_json import (
    decode,
    parse_documents,
    parse_json,
    parse_json_lines,
    parse_yaml,
)

Entries = Iterator[tuple[str, Any]]
"""Each task's location, such as `row 7`, and its fields."""
MAX_FILE_BYTES = 256 * limits.MIB

XLSX_SUFFIXES = (".xlsx", ".xlsm")
CSV_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")


@dataclass(frozen=True)
class ReadOptions:
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The job: its settings, and fields for tasks that do not give their own. With a sheet, they
    may hold placeholders."""
    template: str | None = None
    """The instruction for each row of a sheet."""
    id_column: str | None = None
    sheet: str | None = None
    """Which sheet of a workbook."""
    encoding: str = "utf-8"
    set: Mapping[str, str] = field(default_factory=dict)
    """Further columns, with the same value in every row."""
    numbers: Numbers | None = None
    """What to enter for a workbook's cell that is shown rounded. Without it, that is refused."""
    keep_rows: Collection[int] = ()
    """Rows that are tasks, though they look like totals or notes."""


@dataclass(frozen=True)
class TaskFile:
    name: str
    """The batch's name. It depends on the file's name and not its content, so that running the
    file again, even after an edit, continues the same batch and repeats no task."""
    tasks: list[Task]
    max_cost_usd: float | None = None
    max_running: int | None = None
    notes: Sequence[str] = ()
    """What the user should know before it runs."""
    job: Definition | None = None
    rows: Sequence[Row] = ()
    """Of a sheet, one for each task. Submit these and not the tasks, which are a preview."""
    keys: Sequence[str] = ()
    """If the job has a key, one for each task."""


class _BatchFields(Strict):
    name: Name | None = None
    max_cost_usd: Dollars | None = None
    max_running: int | None = Field(default=None, ge=1, le=1_000_000)
    defaults: dict[str, Any] | None = None
    tasks: list[Any] | None = None


def read_tasks(
    data: bytes,
    file_name: str,
    options: ReadOptions | None = None,
    read_local: ReadLocal | None = None,
    allowance: Allowance | None = None,
) -> TaskFile:
    """Read a whole file, or raise TaskFileError. Without `read_local`, local paths are refused."""
    options = options or ReadOptions()
    allowance = allowance or Allowance(len(data))
    path = PurePath(file_name)
    made = _TaskMaker(options, Attachments(read_local), allowance)
    try:
        if len(data) > MAX_FILE_BYTES:
            raise TaskFileError(f"is over {MAX_FILE_BYTES // limits.MIB} MiB; split it")
        if (suffix := path.suffix.lower()) in _UNSUPPORTED_SUFFIXES:
            raise TaskFileError(f"{suffix} files cannot be read; save it as .xlsx or .csv")
        if suffix in CSV_SUFFIXES + XLSX_SUFFIXES:
            batch, job = _BatchFields(), _job_of_sheet(options)
            tasks = validate_tasks(made.of_sheet(job, data, suffix))
        else:
            batch, entries = _entries(data, suffix, options, allowance)
            job = batch.defaults or {}
            tasks = validate_tasks(made.of_entries(job, entries))
        for task in tasks:
            if task.read_back:
                with naming(f"task {task.id!r}"):
                    plan_of(task)
        stored = made.attachments.attach_shared(job) or None
    except TaskFileError as error:
        raise _in_file(file_name, error) from None
    # Each period has a batch of its own, whose name is easy to type.
    endings = [re.sub(r"[^\w.]+", "-", value).strip("-") for value in options.set.values()]
    stem = batch.name or path.stem.strip(". ") or "batch"
    name = "-".join([stem, *filter(None, endings)])[: limits.NAME_CHARS].rstrip()
    bounds = batch.max_cost_usd, batch.max_running
    return TaskFile(name, tasks, *bounds, made.notes, stored, made.rows, made.keys)


def read_defaults(data: bytes, file_name: str) -> dict[str, Any]:
    """The fields in a YAML or JSON file of defaults."""
    try:
        match parse_documents(data, file_name):
            case [{"defaults": dict(fields), **rest}] if not rest:
                pass
            case [dict(fields)]:
                pass
            case _:
                raise TaskFileError("defaults are one task's fields, such as 'instruction: ...'")
        # So that a mistake is put down to this file. A flag may yet give the job its name.
        split_job(fields | {"job": fields.get("job") or "unnamed"})
    except TaskFileError as error:
        raise _in_file(file_name, error) from None
    return fields


def _in_file(file_name: str, error: TaskFileError) -> TaskFileError:
    return type(error)("\n".join(f"{file_name}: {line}" for line in str(error).split("\n")))


def _entries(
    data: bytes, suffix: str, options: ReadOptions, allowance: Allowance
) -> tuple[_BatchFields, Entries]:
    if options.template or options.id_column or options.sheet or options.keep_rows:
        raise TaskFileError(
            "--template, --id-column, --sheet and --keep-row are for a .csv, .tsv or .xlsx file"
        )

    text = decode(data, options.encoding)
    if suffix in _JSON_LINES_SUFFIXES:
        lines = ((f"line {number}", entry) for number, entry in parse_json_lines(text))
        return _BatchFields(defaults=dict(options.defaults)), lines
    documents = [parse_json(text)] if suffix == ".json" else parse_yaml(text, allowance)
    batch = _BatchFields()
    match documents:
        case [dict(fields)] if _is_batch(fields):
            batch = _read_batch_fields(fields)
            entries = batch.tasks or []
        case _:
            entries = [
                entry
                for document in documents
                for entry in (document if isinstance(document, list) else [document])
            ]
    defaults = _merge(batch.defaults or {}, options.defaults)
    numbered = ((f"task {number}", entry) for number, entry in enumerate(entries, 1))
    return batch.model_copy(update={"defaults": defaults}), numbered


def _job_of_sheet(options: ReadOptions) -> Definition:
    given = {"instruction": options.template, "id_column": options.id_column}
    return _merge(options.defaults, {name: value for name, value in given.items() if value})


class _TaskMaker:
    """Gives each task's location and fields, and keeps its row and its key."""

    def __init__(
        self, options: ReadOptions, attachments: Attachments, allowance: Allowance
    ) -> None:
        self._options = options
        self._allowance = allowance
        self._seen = KeysOfFile()
        self._key_ids: set[str] = set()
        self.attachments = attachments
        self.notes: list[str] = []
        self.rows: list[Row] = []
        self.keys: list[str] = []

    def of_sheet(self, job: Definition, data: bytes, suffix: str) -> Entries:
        options, allowance = self._options, self._allowance
        require_instruction(job)
        clues = [job, f"{{{job.get('id_column') or 'id'}}}"]
        table = read_table(
            data, suffix, clues, allowance, sheet=options.sheet, encoding=options.encoding
        )
        width = len(table.headers)
        if twice := {*map(column_key, options.set)} & {*map(column_key, table.headers)}:
            raise TaskFileError(f"--set: the sheet already has a column {min(twice)!r}")
        template = JobTemplate(job, [*table.headers, *options.set], allowance)
        if not any(at < width for at in template.filled):
            raise TaskFileError(
                "no field takes a {column}, so every task would be the same. "
                f"The header has: {', '.join(filter(None, table.headers)):.300}"
            )
        self._require_set_used(template.names[at] for at in template.used)
        attached = (entry for name in FIELDS for entry in as_entries(job.get(name)))
        shared = [entry.get("from") for entry in attached if isinstance(entry, dict)]
        used = {at for at in template.used if at < width}
        choices = options.numbers, options.keep_rows
        for row in data_rows(table, used, *choices, self.notes, allowance):
            place = f"row {row.line}"
            row.cells.update(options.set)
            with naming(place):
                fields, key = template.fill(row)
            files: Own = {}
            yield self._completed(place, fields, key, files)
            own = {path: file for path, file in files.items() if path not in shared or "{" in path}
            self.rows.append(row.model_copy(update={"files": own}) if own else row)

    def of_entries(self, job: Definition, entries: Entries) -> Entries:
        settings, defaults = split_job(job)
        template = None if settings.key is None else KeyTemplate(settings.key)
        self._require_set_used(template.columns if template else ())
        for place, entry in entries:
            if not isinstance(entry, dict):
                raise TaskFileError(f"{place}: expected fields, such as 'instruction: ...'")
            fields, key = _merge(defaults, entry), None
            if template and isinstance(row := fields.get("row", {}), dict):
                if self._options.set:
                    row = fields["row"] = row | dict(self._options.set)
                with naming(place):
                    key = key_of_task(template, fields.get("id"), row)
            yield self._completed(place, fields, key, None)

    def _completed(
        self, place: str, fields: dict[str, Any], key: RowKey | None, files: Own | None
    ) -> tuple[str, dict[str, Any]]:
        if key:
            self._seen.add(key, place)
            self.keys.append(key.text)
            if "id" not in fields:
                fields["id"] = free_id(key.as_id, self._key_ids)
                self._key_ids.add(fields["id"])
        # Before local files are attached: all tasks share one copy of each.
        self._allowance.spend_on_task(place, fields)
        return place, self.attachments.attach(fields, place, files)

    def _require_set_used(self, columns: Iterable[str]) -> None:
        used = {*map(column_key, columns)}
        for name in self._options.set:
            if column_key(name) not in used:
                raise TaskFileError(
                    f"--set: the job does not use {{{name}}}. For work that recurs, put it in the"
                    f' key, as in: key: "{{{name}}}/{{id}}"'
                )


def read_table(
    data: bytes,
    suffix: str,
    templates: Any,
    allowance: Allowance,
    *,
    sheet: str | None,
    encoding: str,
) -> Table:
    """The placeholders anywhere in `templates` show which row is the header."""
    wanted = mentioned_keys(values_and_texts(templates, "the template")[1])
    if suffix in XLSX_SUFFIXES:
        # Imported late: openpyxl is slow to load, and most files are not workbooks.
        from deskfleet.taskfiles.sheets.read_xlsx import read_xlsx

        return read_xlsx(data, sheet, wanted, allowance)
    if sheet is not None:
        raise TaskFileError("--sheet is for an .xlsx workbook")
    return read_csv(decode(data, encoding), suffix, wanted, allowance)


def _is_batch(fields: dict[str, Any]) -> bool:
    """Whether a mapping is a batch and not one task. A mistyped `tasks` counts, to be reported."""
    return "instruction" not in fields and any(
        difflib.get_close_matches(name.lower(), ["tasks", "defaults"]) for name in fields
    )


def _read_batch_fields(fields: dict[str, Any]) -> _BatchFields:
    try:
        return _BatchFields.model_validate(fields)
    except ValidationError as error:
        raise TaskFileError("\n".join(describe_errors(error))) from None


def _merge(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A blank field keeps its default, so it lifts no guard. Validation sees unknown ones."""
    fields = {
        name: value
        for layer in (defaults, own)
        for name, value in layer.items()
        if value is not None or name not in Task.model_fields
    }
    for name in ("labels", "env"):
        if isinstance(defaults.get(name), dict) and isinstance(own.get(name), dict):
            fields[name] = defaults[name] | own[name]
    return fields
