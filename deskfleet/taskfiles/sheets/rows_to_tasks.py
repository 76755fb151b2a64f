"""Makes one task of each row of a sheet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from deskfleet.schema.json_values import texts_in
from deskfleet.taskfiles.placeholders.fill import TaskTemplate
from deskfleet.taskfiles.placeholders.parse import column_key, mentioned_keys
from deskfleet.taskfiles.sheets.header_row import Table, data_rows, read_delimited
from deskfleet.taskfiles.validation import TaskFileError
from deskfleet.taskfiles.yaml_json import decode

WORKBOOKS = (".xlsx", ".xlsm")
DELIMITED = (".csv", ".tsv", ".tab", ".txt")


def read_table(data: bytes, suffix: str, clues: Any, *, sheet: str | None, encoding: str) -> Table:
    """`clues` holds the texts whose `{column}` fields show where the header is."""
    wanted = mentioned_keys(texts_in(clues))
    if suffix in WORKBOOKS:
        # Imported late: openpyxl is slow to load, and most files are not workbooks.
        from deskfleet.taskfiles.sheets.read_xlsx import read_workbook

        return read_workbook(data, sheet, wanted)
    if sheet is not None:
        raise TaskFileError("--sheet is for an .xlsx workbook")
    return read_delimited(decode(data, encoding), suffix, wanted)


def tasks_of_rows(
    table: Table, fields: Mapping[str, Any], id_column: str | None, notes: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place and fields. What is allowed but may be a slip is added to `notes`."""
    template = TaskTemplate(fields, table.headers)
    if not template.used:
        raise TaskFileError(
            "no field takes a {column}, so every task would be the same. "
            f"The header has: {', '.join(filter(None, table.headers)):.300}"
        )
    if id_column is None and "id" not in fields and "id" in map(column_key, table.headers):
        id_column = "id"
    id_at = None if id_column is None else template.column(id_column)
    names = _distinct(table.headers)
    gaps: dict[int, list[int]] = {at: [] for at in sorted(template.used)}

    for number, cells in data_rows(table, template.used):
        for at, rows in gaps.items():
            if not cells[at].strip():
                rows.append(number)
        try:
            task = template.fill([cell.strip() for cell in cells])
        except TaskFileError as error:
            raise TaskFileError(f"row {number}: {error}") from None
        if id_at is not None:
            task["id"] = cells[id_at].strip()
            if not task["id"]:
                raise TaskFileError(f"row {number}: {names[id_at]!r} names the task, and is empty")
        # A column with no header is kept only where it holds something.
        task["row"] = {
            name: str(cell)
            for name, header, cell in zip(names, table.headers, cells, strict=False)
            if header or cell
        }
        yield f"row {number}", task

    for at, rows in gaps.items():
        if rows:
            more = f" and {len(rows) - 1:,} more" if rows[1:] else ""
            notes.append(f"The column {names[at]!r} is empty in row {rows[0]}{more}.")


def _distinct(headers: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, header in enumerate(headers, 1):
        name = header or f"column {number}"
        while name in names:
            name += f" ({number})"
        names[name] = None
    return list(names)
