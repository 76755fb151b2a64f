import csv
import io
import json
import tracemalloc
from datetime import UTC, datetime, time, timedelta

import pytest
from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from deskfleet.export import Export, ExportError, Format, text_files, workbook
from deskfleet.schema.result import Reason, Result, Status

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1"]


def result(id="1", status=Status.SUCCEEDED, **fields):
    return Result(batch="b", id=id, status=status, **fields)


def exported(results, kind, **options):
    with Export(kind, **options) as rows:
        rows.add(results)
        written = rows.write(file := io.BytesIO())
    return file.getvalue(), written.notes


def export_results(results, kind, **options):
    return exported(results, kind, **options)[0]


def sheets(*results, **options):
    """Each sheet's rows of values by its title, and the notes."""
    content, notes = exported(results, Format.XLSX, **options)
    found = {}
    for sheet in load_workbook(io.BytesIO(content)):
        names, *rows = sheet.values
        found[sheet.title] = [dict(zip(names, row, strict=True)) for row in rows]
    assert [row["note"] for row in found.get("Notes", [])] == notes
    return found, notes


def csv_rows(*results, **options):
    text = export_results(results, Format.CSV, **options).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def xlsx_rows(*results):
    names, *rows = load_workbook(io.BytesIO(export_results(results, Format.XLSX))).active.rows
    return [{name.value: cell for name, cell in zip(names, row, strict=True)} for row in rows]


def test_the_users_row_comes_back_first_and_keeps_its_own_columns():
    row = {"ID": "007", "Status": "new", "due": "-12.50"}
    (found,) = csv_rows(
        result("007", Status.FAILED, row=row, reason=Reason.TIMEOUT, acted=True, cost_usd=0.012345)
    )
    assert list(found.items())[:5] == [
        *row.items(),
        ("result_status", "failed"),
        ("reason", "timeout"),
    ]
    assert (found["acted"], found["verified"], found["cost_usd"]) == ("true", "false", "0.012345")


def test_a_sheet_shows_times_and_costs_without_a_floats_noise():
    (found,) = csv_rows(result(duration_s=9.281737565994263, cost_usd=0.020387600000000002))
    assert (found["duration_s"], found["cost_usd"]) == ("9.28", "0.0203876")


def test_an_output_object_gets_a_column_for_each_key():
    first, second = csv_rows(result(output={"count": 3, "to": ["Zoë"]}), result("2"))
    assert json.loads(first["output"]) == {"count": 3, "to": ["Zoë"]}
    assert (first["output.count"], first["output.to"], second["output.count"]) == (
        "3",
        '["Zoë"]',
        "",
    )


def test_no_csv_cell_is_a_formula():
    for text in FORMULAS:
        (found,) = csv_rows(result(text, row={text: text}, answer=text, output={"a": text}))
        cells = [found[name] for name in ("id", f"'{text}", "answer", "output.a")]
        assert cells == [f"'{text}"] * 4


def test_no_xlsx_cell_is_a_formula_and_text_stays_as_it_was():
    texts = [*FORMULAS[:-1], "00501", "#N/A"]
    rows = xlsx_rows(*(result(row={"=name": text}) for text in texts))
    assert [(r["=name"].data_type, r["=name"].value) for r in rows] == [("s", t) for t in texts]


def test_a_workbook_has_typed_results():
    ended = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    (row,) = xlsx_rows(result(finished_at=ended, cost_usd=0.5))
    assert row["finished_at"].value == ended.replace(tzinfo=None)
    assert (row["cost_usd"].value, row["acted"].value) == (0.5, False)


def test_json_lines_hold_exact_values():
    line = json.loads(export_results([result(row={"a": "=1"}, output={"n": 1})], Format.JSONL))
    assert (line["a"], line["output"], line["reason"]) == ("=1", {"n": 1}, None)


def test_the_last_result_can_add_a_column_and_bring_back_the_id():
    first, last = csv_rows(
        result("1", row={"id": "1"}), result("2", row={"id": "x", "note": "a"}, output={"n": 5})
    )
    names = ("id", "note", "result_id", "output.n")
    assert [first[name] for name in names] == ["1", "", "1", ""]
    assert [last[name] for name in names] == ["x", "a", "2", "5"]


@pytest.mark.parametrize("kind", Format)
def test_rows_are_not_kept_in_memory(kind, tmp_path):
    export_results([result()], kind)
    tracemalloc.start()
    with Export(kind) as rows, (tmp_path / "export").open("wb") as file:
        rows.add(result(output=[f"{number:20000}"]) for number in range(1000))
        rows.write(file)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000, "the outputs alone are twice that"


@pytest.mark.parametrize(
    ("text", "typed", "value", "number_format"),
    [
        ("1234.50", ("number", "1234.5", '#,##0.00 "€"'), 1234.5, None),
        ("00501", ("number", "501", "00000"), 501, None),
        ("15%", ("number", "0.15", "0%"), 0.15, None),
        ("0.3", ("number", "0.30000000000000004", "General"), 0.1 + 0.2, None),
        ("2024-03-01", ("date", "45352", "dd/mm/yyyy"), datetime.fromisoformat("2024-03-01"), None),
        ("12:00", ("date", "0.5", "h:mm"), time(12), None),
        ("36:00", ("date", "1.5", "[h]:mm"), timedelta(hours=36), None),
        ("TRUE", ("boolean", "1", "General"), True, None),
        # What a spreadsheet would alter, hide or refuse stays text.
        ("1.2e+19", ("number", "12345678901234567891", "0"), "12345678901234567891", "@"),
        ("1850-01-01", ("date", "-18260", "yyyy-mm-dd"), "1850-01-01", "@"),
        ("n/a", ("number", "NaN", "0"), "n/a", "General"),
        ("7", ("number", "7", "0\x01"), "7", "@"),
    ],
)
def test_a_workbooks_cell_comes_back_with_its_type_and_format(text, typed, value, number_format):
    types = {"a": dict(zip(("type", "value", "format"), typed, strict=True))}
    given = result(row={"a": text}, row_types=types)
    (row,) = xlsx_rows(given)
    assert (row["a"].value, type(row["a"].value)) == (value, type(value))
    assert row["a"].number_format == (number_format or typed[2])
    assert csv_rows(given)[0]["a"] == json.loads(export_results([given], Format.JSONL))["a"] == text


@pytest.mark.parametrize(
    ("given", "value", "number_format"),
    [
        (12.5, 12.5, "General"),
        (False, False, '"TRUE";"TRUE";"FALSE"'),
        (4006381333931, 4006381333931, "0"),
        (123456789012.34, 123456789012.34, "0.00"),
        (4111111111111111, "4111111111111111", "@"),
        ("00501", "00501", "@"),
        ("2026-12-31", datetime.fromisoformat("2026-12-31"), "yyyy-mm-dd"),
        ("2026-12-31T09:30:00Z", datetime.fromisoformat("2026-12-31 09:30"), "yyyy-mm-dd hh:mm:ss"),
        ("2026-12-31T09:30:00+11:00", "2026-12-31T09:30:00+11:00", "@"),
        ("2026-02-30", "2026-02-30", "@"),
        ("=1+1", "=1+1", "@"),
    ],
)
def test_values_in_the_output_are_real_cells_wherever_they_lie(given, value, number_format):
    content = export_results(
        [result(output={"a": given, "b": {"c": given}, "d": [given]})], Format.XLSX
    )
    book = load_workbook(io.BytesIO(content))
    for title, name in (("Results", "output.a"), ("Results", "output.b.c"), ("d", "output.d")):
        cell = next(below for heading, below in book[title].columns if heading.value == name)
        assert (cell.value, type(cell.value)) == (value, type(value))
        assert cell.number_format == number_format and cell.data_type != "f"


def test_a_cell_of_a_csv_file_stays_the_exact_text():
    texts = ["2026-12-31", "12.50", "TRUE", "a\r\nb", "\x1b[2J", "_x0041_", " a ", "1" * 30]
    rows = xlsx_rows(*(result(row={"a": text}) for text in texts))
    assert [unescape(row["a"].value) for row in rows] == texts


def statement(id, count):
    invoices = [{"number": f"INV-{n:090}", "amount": n + 0.5} for n in range(count)]
    return result(id, row={"supplier": f"S{id}"}, output={"currency": "EUR", "invoices": invoices})


def test_a_list_has_a_row_for_each_item_beside_its_parents_columns_in_every_format():
    results = [statement("1", 400), result("2", Status.FAILED), statement("3", 1)]
    book, _ = sheets(*results)
    assert (len(book["Results"]), len(book["invoices"])) == (3, 401)
    last = {
        "supplier": "S1",
        "id": "1",
        "status": "succeeded",
        "key": None,
        "duplicate_of": None,
        "output.currency": "EUR",
        "output.invoices #": 400,
        "output.invoices.number": f"INV-{399:090}",
        "output.invoices.amount": 399.5,
    }
    assert list(book["invoices"][399].items()) == list(last.items())
    only = {"only_list": "output.invoices"}
    assert sheets(*results, **only) == ({"invoices": book["invoices"]}, [])
    lines = export_results(results, Format.JSONL, **only).splitlines()
    assert [*map(json.loads, lines)] == book["invoices"]
    assert csv_rows(*results, **only)[399] == {name: str(v or "") for name, v in last.items()}


def test_a_list_within_an_item_has_a_sheet_with_that_items_columns():
    orders = [{"no": "A", "lines": [{"qty": 1}, {"qty": 2, "size": {"cm": 3}}]}, {"no": "B"}]
    book, _ = sheets(result(output=orders))
    assert list(book) == ["Results", "output", "lines"]
    assert [row["output.no"] for row in book["output"]] == ["A", "B"]
    names = ("output #", "output.no", "output.lines #", "output.lines.qty", "output.lines.size.cm")
    assert [[row[name] for name in names] for row in book["lines"]] == [
        [1, "A", 1, 1, None],
        [1, "A", 2, 2, 3],
    ]


def test_an_item_may_be_a_plain_value_or_a_row_of_a_table():
    first, second = csv_rows(result(output=["a", ["b", 2]]), only_list="output")
    assert (first["output"], second["output.1"], second["output.2"]) == ("a", "b", "2")


def test_a_list_that_no_output_has_is_refused_by_name():
    with pytest.raises(ExportError, match=r"no list 'invoices'. Its lists are 'output.invoices'"):
        csv_rows(statement("1", 1), only_list="invoices")
    assert csv_rows(statement("1", 0), only_list="output.invoices") == []
    assert "has an output" in exported([result()], Format.CSV, only_list="output.invoices")[1][0]


@pytest.mark.parametrize("text", ["ab " * 11_000, "😀" * 17_000, "\x1b" * 6000], ids=len)
def test_text_that_no_cell_holds_is_whole_in_another_sheet(text):
    book, (note,) = sheets(result(answer="x" * 32_767), result("2", answer=text))
    fits, too_long = (row["answer"] for row in book["Results"])
    assert fits == "x" * 32_767 and "'Long text', from row 2" in too_long and "32,767" in note
    assert {(row["sheet"], row["cell"]) for row in book["Long text"]} == {("Results", "G3")}
    assert "".join(unescape(row["text"]) for row in book["Long text"]) == text


def test_csv_holds_long_text_and_says_that_excel_would_not():
    content, (note,) = exported([result(answer="x" * 40_000)], Format.CSV)
    assert b"x" * 40_000 in content and "row 2, column 'answer'" in note


def test_rows_that_no_sheet_holds_go_on_in_the_next(monkeypatch):
    for module in (workbook, text_files):
        monkeypatch.setattr(module, "SHEET_ROWS", 8)
    given = result(output={"n": list(range(15))}, answer="x" * 40_000)
    book, notes = sheets(given)
    assert list(book)[:5] == ["Results", "n", "n (2)", "n (3)", "Long text"]
    assert [[row["output.n"] for row in book[title]] for title in ("n", "n (2)", "n (3)")] == [
        [*range(7)],
        [*range(7, 14)],
        [14],
    ]
    parts = [row["text"] for title in book if "Long" in title for row in book[title]]
    assert "".join(parts) == given.answer
    assert any("'n' goes on in 'n (2)'" in note for note in notes)
    assert "only the first 8 rows" in exported([given], Format.CSV, only_list="output.n")[1][0]


def test_each_list_has_a_title_that_excel_allows():
    keys = ["a/b", "a:b", "A_B", "results", "Notes", "History", "'q'", "", "x" * 40, "y" + "x" * 40]
    book, (note,) = sheets(result(output={key: [key or "none"] for key in [*keys, "😀" * 20]}))
    assert list(book) == [
        *("Results", "a_b", "a_b (2)", "A_B (3)", "results (2)", "Notes (2)", "History (2)"),
        *("_q_", "output", "x" * 31, f"{'x' * 27} (2)", "😀" * 15, "Notes"),
    ]
    assert book["a_b (2)"][0]["output.a:b"] == "a:b" and "name" in note


def test_keys_and_lists_past_the_limits_are_kept_and_named():
    item = {f"k{n}": n for n in range(502)}
    given = result(output={"wide": [item]} | {f"list{n}": [n] for n in range(120)})
    book, notes = sheets(given)
    assert json.loads(book["Results"][0]["output"]) == given.output
    rest = json.loads(book["wide"][0]["other_fields"])
    assert rest == {f"output.wide.k{n}": n for n in (499, 500, 501)}
    for told in ("The column output has all", "other_fields", "first 50 lists"):
        assert told in " ".join(notes)
    assert csv_rows(given, only_list="output.list119")[0]["output.list119"] == "119"


def test_more_columns_than_a_sheet_holds_are_refused():
    with pytest.raises(ExportError, match="a workbook holds 16,384"):
        sheets(result(row={f"c{n}": "" for n in range(16_380)}))


def test_more_formats_than_excel_opens_are_text():
    types = [{"a": {"type": "number", "value": "1", "format": f'0"{n}"'}} for n in range(300)]
    book, (note,) = sheets(*(result(row={"a": "1"}, row_types=each) for each in types))
    assert (book["Results"][0]["a"], book["Results"][-1]["a"]) == (1, "1") and "formats" in note


def test_an_apostrophe_is_announced_and_the_exact_form_has_none():
    results = [result(row={"phone": "+33 1 23", "due": "-5"}, duration_s=1.2345)] * 2
    _, (note,) = exported(results, Format.CSV)
    assert "2 cells" in note and "first in row 2, column 'phone'" in note and "--exact" in note
    content, notes = exported(results, Format.CSV, exact=True)
    assert content.startswith(b'"phone"') and not notes
    exact = csv_rows(*results, exact=True)[0]
    assert (exact["phone"], exact["duration_s"]) == ("+33 1 23", "1.2345")


def test_keys_files_and_labels_follow_the_columns_that_readers_may_count():
    more = {"key": "7", "outcome": "unknown", "duplicate_of": "a/7", "files": ["a.pdf", "b.pdf"]}
    more["replayed_steps"] = 4
    given = result(row={"key": "mine"}, output={"n": 1}, labels={"team": "north"}, **more)
    assert list(csv_rows(given)[0].items())[14:] == [
        ("cost_usd", "0"),
        ("output.n", "1"),
        ("result_key", "7"),
        ("outcome", "unknown"),
        ("duplicate_of", "a/7"),
        ("files", "a.pdf; b.pdf"),
        ("replayed_steps", "4"),
        ("label.team", "north"),
    ]
    line = json.loads(export_results([given], Format.JSONL))
    assert (line["files"], line["labels"]) == (more["files"], {"team": "north"})
