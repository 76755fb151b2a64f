"""A job as the texts of a form, and back. No I/O.

A field is a plain text only if that text reads back as the very same value. Any other is written
as YAML. So every job can be edited, and what was not edited stays as it was.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import yaml

from deskfleet.schema.job import Definition
from deskfleet.schema.job_api import JobForm
from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.placeholders.embedded_scripts import shell_words
from deskfleet.taskfiles.validation import TaskFileError, naming
from deskfleet.taskfiles.yaml_json import parse_yaml
from deskfleet.taskfiles.yaml_text import BlockDumper

_LINES = ("job", "key", "start_url", "account", "desktop", "id_column")
_TEXTS = ("instruction", "check")
_PLACEHOLDER = r"\{[^{}]*\}"
_IN_DOUBLE_QUOTES = r'["$`\\]'
# After any of these, a cell would not be taken for a part of the address, and not be encoded.
_BREAKS_URL = r"""[\s<>"'`|]|\$(?=\{)"""
_OTHER = "Other fields"


def definition_of(form: JobForm, base: Definition | None = None) -> Definition:
    """`base` is the version that the form was made of. Raises TaskFileError."""
    plain, other = _plain_fields(form), _parsed(form.other)
    if "job" in other:
        raise TaskFileError(f"{_OTHER}: job: write the job's name under “Job name”")
    if twice := sorted(plain.keys() & other.keys()):
        raise TaskFileError(f"{_OTHER}: {twice[0]}: the form sets this too; keep only one of them")
    # YAML makes text of a number, which would pass for an edit.
    kept = {
        name: value
        for name, value in (base or {}).items()
        if name in other and _parsed(_as_yaml(name, value)) == {name: other[name]}
    }
    return plain | other | kept


def form_of(definition: Definition) -> JobForm:
    texts: dict[str, Any] = {}
    for write in _WRITERS:
        with suppress(TaskFileError, ValueError, TypeError, KeyError, AttributeError):
            tried = texts | write(definition)
            if _plain_fields(JobForm(**tried)).items() <= definition.items():
                texts = tried
    plain = _plain_fields(JobForm(**texts))
    rest = (_as_yaml(name, value) for name, value in definition.items() if name not in plain)
    return JobForm(**texts).model_copy(update={"other": "".join(rest)})


def _plain_fields(form: JobForm) -> Definition:
    fields: Definition = {name: " ".join(getattr(form, name).splitlines()) for name in _LINES}
    fields = {name: text.strip() for name, text in fields.items()}
    fields |= {name: getattr(form, name) for name in _TEXTS if getattr(form, name).strip()}
    fields |= {"start_url": ""} | start_field(fields["start_url"])
    fields["allow_hosts"] = re.findall(r"[^\s,]+", form.allow_hosts)
    fields["read_back"] = _read_back(form)
    fields["outcomes"] = _outcomes(form.outcomes)
    return {name: value for name, value in (fields | _list_commands(form)).items() if value}


def start_field(address: str) -> dict[str, str]:
    """A form has one place for where the work starts: a page, or a remote machine."""
    return {"remote" if re.match("(?i)(rdp|vnc)://", address) else "start_url": address}


def _read_back(form: JobForm) -> str | Definition:
    instruction = form.read_back if form.read_back.strip() else ""
    parts = re.findall(rf"(?:{_PLACEHOLDER}|[^,])+", form.read_back_columns)
    columns = [name for part in parts if (name := part.strip().removeprefix("{").removesuffix("}"))]
    if columns and not instruction:
        raise TaskFileError("read_back: say how to look a record up, or leave its columns empty")
    return {"instruction": instruction, "columns": columns} if columns else instruction


def _read_back_texts(definition: Definition) -> dict[str, str]:
    if isinstance(given := definition["read_back"], str):
        return {"read_back": given}
    return {"read_back": given["instruction"], "read_back_columns": ", ".join(given["columns"])}


def _outcomes(text: str) -> dict[str, str]:
    found = {}
    for line in filter(str.strip, text.splitlines()):
        code, _, description = (part.strip() for part in line.partition(":"))
        if not (code and description):
            raise TaskFileError(
                f"outcomes: write {line!r:.80} as a code, a colon and a description"
            )
        if code in found:
            raise TaskFileError(f"outcomes: {code!r} is given twice")
        found[code] = description
    return found


def _list_commands(form: JobForm) -> Definition:
    """The commands that look a row up in one of the application's lists."""
    url = _escaped(form.list_url.strip(), _BREAKS_URL, quote)
    parts = re.findall(rf"(?:{_PLACEHOLDER}|[^,])+", form.list_cells)
    cells = [_quoted(part.strip()) for part in parts if part.strip()]
    if not (url or cells or form.look_first):
        return {}
    if not (url and cells) or form.check.strip():
        raise TaskFileError("check: give a page that lists the row with its cells, or a command")
    page = f"deskfleet-page {_quoted(url)}"
    lookup = f"{page} --has-row {cells[0]}" if form.look_first else None
    return {"check": f"{page} --row {' '.join(cells)}", "already_done": lookup}


def _escaped(text: str, special: str, escape: Callable[[str], str]) -> str:
    """But not within braces, where it may be a column's name."""
    return re.sub(rf"({_PLACEHOLDER})|{special}", lambda found: found[1] or escape(found[0]), text)


def _quoted(text: str) -> str:
    """For the shell, which also sees whatever is in braces and turns out to be no column."""
    names = "".join(re.findall(_PLACEHOLDER, text))
    if not re.search(_IN_DOUBLE_QUOTES, names):
        mark, text = '"', _escaped(text, _IN_DOUBLE_QUOTES, "\\{}".format)
    elif "'" not in names:
        mark, text = "'", _escaped(text, "'", "'\\{}'".format)
    else:
        raise TaskFileError(
            f'check: {names:.80} has both an apostrophe and one of " $ ` \\. Rename the column'
        )
    # A price is written as ${amount}, which in a command would be a variable.
    return mark + text.replace("${", f"${mark * 2}{{") + mark


def _list_texts(definition: Definition) -> dict[str, str]:
    _, url, _, *cells = shell_words(definition["check"])
    return {"list_url": url, "list_cells": ", ".join(cells)}


def _same(name: str) -> Callable[[Definition], dict[str, Any]]:
    return lambda job: {name: job[name]}


# Each is tried in turn, and its texts are kept if they read back as the job has them.
_WRITERS: tuple[Callable[[Definition], dict[str, Any]], ...] = (
    _list_texts,
    lambda job: {"look_first": True},
    _read_back_texts,
    lambda job: {"start_url": job["remote"]},
    *map(_same, _LINES + _TEXTS),
    lambda job: {"allow_hosts": ", ".join(job["allow_hosts"])},
    lambda job: {"outcomes": "\n".join(f"{c}: {text}" for c, text in job["outcomes"].items())},
)


def _parsed(text: str) -> Definition:
    with naming(_OTHER):
        match parse_yaml(text, Allowance(len(text))):
            case []:
                return {}
            case [dict(fields)]:
                return fields
        raise TaskFileError("write a name, a colon and a value on each line, as in: max_steps: 20")


class _TextDumper(BlockDumper):
    """Every scalar is read as text, so only one that looks like null needs quotes."""

    def resolve(self, kind: type, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_text = kind is yaml.ScalarNode and not tag.endswith(":null")
        return self.DEFAULT_SCALAR_TAG if is_text else tag

    def represent_data(self, data: Any) -> yaml.Node:
        return super().represent_data(json.dumps(data) if isinstance(data, int | float) else data)


def _as_yaml(name: str, value: Any) -> str:
    dumper = BlockDumper if name == "output_schema" else _TextDumper
    return yaml.dump({name: value}, Dumper=dumper, allow_unicode=True, sort_keys=False, width=2**30)
