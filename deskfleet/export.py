"""Exports results beside the rows they came from. No cell can run as a spreadsheet formula."""

import csv
import io
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from deskfleet.schema.result import Result

_RESULT_COLUMNS = (
    "id",
    "status",
    "reason",
    "message",
    "acted",
    "verified",
    "answer",
    "output",
    "steps",
    "attempts",
    "started_at",
    "finished_at",
    "duration_s",
    "cost_usd",
)
_OUTPUT_COLUMNS = 100
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XLSX_CELL_CHARS = 32_767
_TRUNCATED = "… [cut: export as CSV or JSON Lines for all of it]"


class Format(StrEnum):
    CSV = "csv"
    XLSX = "xlsx"
    JSONL = "jsonl"

    @property
    def media_type(self) -> str:
        return {
            Format.CSV: "text/csv; charset=utf-8",
            Format.XLSX: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Format.JSONL: "application/jsonl",
        }[self]


def export_results(results: Sequence[Result], kind: Format) -> bytes:
    """The bytes of a file with one row for each result, in the order given."""
    if kind == Format.JSONL:
        names, rows = _table([result.model_dump(mode="json") for result in results])
        lines = (json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows)
        return "".join(lines).encode()
    names, rows = _table([_rounded(result) for result in results], spread_output=True)
    return (_csv if kind == Format.CSV else _xlsx)([list(names), *rows])


def _rounded(result: Result) -> dict[str, Any]:
    """Without a float's noise. Ten places keep every fraction of a cent that a token can cost."""
    tidy = {"duration_s": round(result.duration_s, 2), "cost_usd": round(result.cost_usd, 10)}
    return result.model_dump() | tidy


def _table(
    results: Sequence[dict[str, Any]], spread_output: bool = False
) -> tuple[list[str], list[list[Any]]]:
    user_columns = list(dict.fromkeys(name for result in results for name in result["row"]))
    result_columns = list(_RESULT_COLUMNS)
    same_ids = [name for name in user_columns if name.casefold() == "id"]
    if same_ids and all(result["row"].get(same_ids[0]) == result["id"] for result in results):
        result_columns.remove("id")
    outputs = [
        r["output"] if spread_output and isinstance(r["output"], dict) else {} for r in results
    ]
    keys = list(dict.fromkeys(key for output in outputs for key in output))[:_OUTPUT_COLUMNS]

    # The user's own `status` column keeps its name and its values.
    names, taken = list(user_columns), {name.casefold() for name in user_columns}
    for name in [*result_columns, *(f"output.{key}" for key in keys)]:
        while name.casefold() in taken:
            name = f"result_{name}"
        names.append(name)
        taken.add(name.casefold())
    rows = [
        [result["row"].get(name, "") for name in user_columns]
        + [result[name] for name in result_columns]
        + [output.get(key) for key in keys]
        for result, output in zip(results, outputs, strict=True)
    ]
    return names, rows


def _text(value: Any) -> str:
    match value:
        case None:
            return ""
        case str():
            return str(value)
        case datetime():
            return value.isoformat(timespec="seconds")
    return json.dumps(value, ensure_ascii=False)


def _csv(rows: Sequence[Sequence[Any]]) -> bytes:
    file = io.StringIO()
    # Unquoted, `a;=1+1` would be two cells to a spreadsheet that splits at semicolons.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerows([_escape_formula(value) for value in row] for row in rows)
    # Without the byte-order mark, Excel reads the file in a local encoding.
    return file.getvalue().encode("utf-8-sig", errors="replace")


def _escape_formula(value: Any) -> str:
    text = _text(value)
    is_number = isinstance(value, int | float) or _NUMBER.fullmatch(text)
    return f"'{text}" if _FORMULA.match(text) and not is_number else text


def _xlsx(rows: Sequence[Sequence[Any]]) -> bytes:
    # Imported late: it is slow to load.
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Results")
    sheet.freeze_panes = "A2"
    for number, column in enumerate(zip(*rows[:200], strict=True), 1):
        widest = max(len(_text(value)) for value in column)
        sheet.column_dimensions[get_column_letter(number)].width = min(widest + 2, 50)

    def cell(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.astimezone(UTC).replace(tzinfo=None)
        # A number of over 15 digits would lose its last ones.
        if value is None or (isinstance(value, int | float) and abs(value) < 10**15):
            return value
        text = _NOT_IN_XML.sub("\ufffd", _text(value))
        if len(text) > _XLSX_CELL_CHARS:
            text = text[: _XLSX_CELL_CHARS - len(_TRUNCATED)] + _TRUNCATED
        written = WriteOnlyCell(sheet, text)
        # openpyxl takes text that starts with = for a formula.
        written.data_type = "s"
        return written

    headings = [cell(name) for name in rows[0]]
    for heading in headings:
        heading.font = Font(bold=True)
    sheet.append(headings)
    for row in rows[1:]:
        sheet.append([cell(value) for value in row])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()
