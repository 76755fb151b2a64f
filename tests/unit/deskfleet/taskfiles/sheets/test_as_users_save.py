import io
import random
import re
import zipfile
from datetime import date, datetime, time, timedelta

import pytest
import xlsxwriter

from deskfleet.taskfiles import ReadOptions, TaskFileError, read_tasks
from deskfleet.taskfiles.allowance import Allowance
from deskfleet.taskfiles.reader import read_table
from tests.support import hostile_files

PAY = "Pay {supplier} {amount}"
ACCOUNTING = r'_-* #,##0.00\ "€"_-;\-* #,##0.00\ "€"_-;_-* "-"??\ "€"_-;_-@_-'
ROWS = "".join(f"S{n},{n * 7 % 31 + 10}.50\n" for n in range(30))
SUM = f"{sum(float(row.split(',')[1]) for row in ROWS.split()):.2f}"


def read(data, template=PAY, **options):
    name, data = ("b.xlsx", data) if isinstance(data, bytes) else ("r.csv", data.encode())
    return read_tasks(data, name, ReadOptions(template=template, **options))


def instructions(data, template=PAY, **options):
    return [task.instruction for task in read(data, template, **options).tasks]


def workbook(*rows, change=lambda sheet: None, **settings):
    """A cell is a value, `(value, format)` or `(formula, format, result)`."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, **settings}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                value, code, *result = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.write(row, column, value, book.add_format({"num_format": code}), *result)
        change(sheet)
    return file.getvalue()


def edited(data, *changes):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            for before, after in changes:
                text = text.replace(before, after)
            new.writestr(name, text)
    return file.getvalue()


def one_cell(*cell):
    return workbook(["v"], [cell])


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (15, r"0\%", "15%"),
        (7.5, '0.0" %"', "7.5%"),
        (0.075, "0.00%", "7.50%"),
        (987654321, r"000\.000\.000\-00", "009.876.543-21"),
        (1234567000189, '00"."000"."000"/"0000"-"00', "01.234.567/0001-89"),
        (440010, r"0000\.00", "4400.10"),
        (698765432, '0#" "##" "##" "##" "##', "06 98 76 54 32"),
        (298765432, r"\(00\)\ 0000\ 0000", "(02) 9876 5432"),
        (5550100, r"[<=9999999]###\-####;\(###\)\ ###\-####", "555-0100"),
        (2025550100, r"[<=9999999]###\-####;\(###\)\ ###\-####", "(202) 555-0100"),
        (501, r"###\-####", "501"),
        (2134, r"[<=99999]00000;00000\-0000", "02134"),
        (21341234, r"[<=99999]00000;00000\-0000", "02134-1234"),
        (42, '"INV-"0000', "INV-0042"),
        (42, '"A"General', "A42"),
        (4930123456, r"\+0", "+4930123456"),
        (1, '"Yes";;"No"', "Yes"),
        (0, '"Yes";;"No"', "No"),
        (7, ";;;", "7"),
        (7, "@", "7"),
        (5, '0" kg"', "5"),
        (5, '"$"0', "5"),
        (1234.5, "[$-409]#,##0.00", "1234.50"),
        (1234.5, "[$CHF-807] #,##0.00", "1234.50"),
        (1234567, r"#\ ###\ ##0", "1234567"),
        (1234567, r"[>=10000000]##\,##\,##\,##0;[>=100000]##\,##\,##0;##,##0", "1234567"),
        (-1234.5, ACCOUNTING, "-1234.50"),
        (0, ACCOUNTING, "0.00"),
        (-1234.5, 44, "-1234.50"),
        (-12, "0_);(0)", "-12"),
        (-12, "0;[Red]0", "-12"),
        (0.5, "#.##", "0.5"),
        (1.5, "# ?/?", "1.5"),
        (12000, '#,##0,"k"', "12000"),
        (1500, "0.00E+00", "1500"),
        (0.1 + 0.2, "0.00", "0.30"),
        (0.1 + 0.2 - 0.3, "0.00", "0.00"),
        (0.3 - 0.1 - 0.2, "0.00", "0.00"),
        (1000.1 - 1000, "0.00", "0.10"),
        (1000.1 - 1000, "General", "0.1"),
        (1 / 3, "General", "0.333333333333333"),
        (45352, 31, "2024-03-01"),
    ],
)
def test_a_code_is_entered_as_it_is_shown_and_an_amount_plainly(value, code, text):
    assert instructions(one_cell(value, code), "{v}") == [text]


@pytest.mark.parametrize(
    ("value", "code", "exact", "shown"),
    [
        (23.48825, "0.00", "23.48825", "23.49"),
        (1.005, ACCOUNTING, "1.005", "1.01"),
        (-1234.5, "#,##0;(#,##0)", "-1234.5", "-1235"),
        (-0.001, "0.00", "-0.001", "0.00"),
        (0.4, "#,###", "0.4", "0"),
        (100 / 3, "0.00", "33.3333333333333", "33.33"),
        (0.285, "0%", "28.5%", "29%"),
        (12345, '0.0,"k"', "12345", "12300"),
        (4006381333931, "0.00E+00", "4006381333931", "4010000000000"),
        (45352.5, "dd/mm/yyyy", "2024-03-01 12:00", "2024-03-01"),
    ],
)
def test_a_cell_that_is_shown_rounded_needs_a_choice(value, code, exact, shown):
    data = workbook(["supplier", "amount"], ["Ann", 5], ["Bo", (value, code)])
    with pytest.raises(TaskFileError, match=f"row 3: amount: it holds {exact}, and shows {shown}."):
        read(data)
    for numbers, text in (("exact", exact), ("shown", shown)):
        file = read(data, numbers=numbers)
        assert file.tasks[1].instruction == f"Pay Bo {text}"
        assert file.notes[0].startswith(f"The column 'amount', in row 3: '{text}' is entered")
    assert read(data, "Greet {supplier}").notes == []


@pytest.mark.parametrize("code", ["0." + "0" * 40, "e"])
def test_a_format_that_cannot_be_applied_refuses_only_a_cell_that_is_used(code):
    data = workbook(["supplier", "amount"], ["Bo", (5, code)])
    with pytest.raises(TaskFileError, match=r"row 2: amount: its number format .* cannot be"):
        read(data)
    assert instructions(data, "{supplier}") == ["Bo"]


@pytest.mark.parametrize("date_1904", [False, True])
def test_every_cell_that_is_not_text_keeps_its_type_and_format(date_1904):
    cells = {
        "supplier": "007",
        "amount": (23.48825, "0.00"),
        "card": 4111111111111111,
        "due": (date(2024, 3, 1), "dd/mm/yyyy"),
        "at": (datetime.combine(date(2024, 3, 1), time(12)), "d mmm h:mm"),
        "opens": (time(6), "h:mm"),
        "took": (timedelta(hours=36), "[h]:mm"),
        "paid": False,
    }
    file = read(workbook(cells, cells.values(), date_1904=date_1904), "{supplier}")
    assert {name: tuple(dict(cell).values()) for name, cell in file.rows[0].types.items()} == {
        "amount": ("number", "23.48825", "0.00"),
        "card": ("number", "4111111111111111", "General"),
        "due": ("date", "45352", "dd/mm/yyyy"),
        "at": ("date", "45352.5", "d mmm h:mm"),
        "opens": ("date", "0.25", "h:mm"),
        "took": ("date", "1.5", "[h]:mm"),
        "paid": ("boolean", "0", "General"),
    }
    assert file.tasks[0].row_types == file.rows[0].types


def test_a_strict_workbook_is_read_with_its_dates():
    data = edited(
        workbook(["supplier", "amount"], ["Ann", (45352, 14)]),
        ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
        ("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"),
        ("><v>45352<", ' t="d"><v>2024-03-01<'),
    )
    (task,) = read(data).tasks
    assert (task.instruction, task.row_types["amount"].value) == ("Pay Ann 2024-03-01", "45352")


def test_a_pivot_table_is_never_looked_at():
    data = hostile_files.workbook(linked=("pivotTable", "<fieldGroup><unfinished"))
    assert instructions(data, "{name}") == ["Bo"]


@pytest.mark.parametrize(
    "write",
    [
        lambda sheet: sheet.write_formula("B2", "=2*21"),
        lambda sheet: sheet.write_formula("B2", '="a"&"b"', None, ""),
        lambda sheet: sheet.write_array_formula("A2:B2", "{=D1:E1*2}", None, 7),
    ],
)
def test_the_zero_that_a_program_saves_for_a_formula_is_no_result(write):
    with pytest.raises(TaskFileError, match="row 2: amount: its formula was never calculated"):
        read(workbook(["supplier", "amount"], ["Ann"], change=write))


def test_a_zero_that_was_typed_or_calculated_is_read():
    header = ["supplier", "amount"]
    given = workbook(header, ["Ann", 0], ["Bo", ("=2*21", "0", 42)])
    assert instructions(given) == ["Pay Ann 0", "Pay Bo 42"]
    saved = edited(workbook(header, ["Ann", "=1-1"]), (' fullCalcOnLoad="1"', ""))
    assert instructions(saved) == ["Pay Ann 0"]


@pytest.mark.parametrize(
    "last",
    [
        "Total,300.00",
        "\u200eGRAND TOTAL:,1",
        "Gesamtsumme,1",
        "合計,1",
        f"Total for December,{SUM}",
        f"All suppliers,{SUM}",
        f',"{SUM.replace(".", ",")} €"',
        ",30",
        ",3,",
    ],
)
def test_a_total_is_refused_by_its_row_until_that_is_kept(last):
    text = f"supplier,amount\n{ROWS}{last}\n"
    with pytest.raises(TaskFileError, match=r"row 32: it looks like a total: .* --keep-row 32"):
        read(text, keep_rows=[31])
    assert len(read(text, keep_rows=[32]).tasks) == 31


@pytest.mark.parametrize(
    "rows",
    [
        "a,1,x\nb,2,y\nAll,3,x",
        "a,1,x\nb,2,y\n,3,\nc,9,z",
        "a,1,x\nb,2,y\na Total,3,x\nc,9,z",
        'a,"$1,000.50",x\nb,(0.25),y\n3,"$1,000.25",Total\nc,9,z',
    ],
)
def test_a_subtotal_among_the_rows_is_refused(rows):
    with pytest.raises(TaskFileError, match="row 4: it looks like a total"):
        read(f"supplier,amount,note\n{rows}\n")


@pytest.mark.parametrize(
    "formula", ["=SUM(B2:B3)", "=SUBTOTAL(9,B$2:B3)", "=ROUND(SUM(B2:B3),2)", "=SUM(B5:B9)"]
)
def test_a_formula_that_adds_up_its_column_makes_a_total(formula):
    data = workbook(["supplier", "amount"], ["a", 1], ["b", 5], ["May", formula], ["c", 2])
    with pytest.raises(TaskFileError, match=r"row 4: .* its formula adds up the column 'amount'"):
        read(data, "{supplier}")


def test_a_tables_total_row_is_refused():
    columns = [{"header": "supplier"}, {"header": "amount", "total_function": "average"}]
    table = {"data": [["a", 1], ["b", 5]], "columns": columns, "total_row": True}
    with pytest.raises(TaskFileError, match="row 4: it looks like a total"):
        read(workbook(change=lambda sheet: sheet.add_table("A1:B4", table)))


@pytest.mark.parametrize(
    "formula", ["=SUM(A3:B3)", "=SUM(B$2:B3)", "=B3/SUM(B2:B3)", "=SUM(Other!C1:C2)"]
)
def test_other_sums_are_data(formula):
    data = workbook(["supplier", "amount", "x"], ["a", 1, 2], ["b", 5, (formula, "0", 6)])
    assert len(read(data).tasks) == 2


@pytest.mark.parametrize(
    "text",
    [
        "supplier,amount\nTotal Wine & More,10\nTotalEnergies,20\nSum Yung,35\n",
        "supplier,amount\na,10\nb,20\nc,30\n",
        "supplier,amount\na,1\nb,1\nc,1\nd,1\ne,1\nf,5\n",
        "supplier,amount,cover\na,5,Partial\nb,7,Total\n",
        "supplier,year,amount,x\n77,1,5,2\n77,2,6,2\n77,3,9,\n",
        "amount,supplier\n1,a\n2,b\n3,\n",
        "supplier,amount\na,5\n,8\nb,\n",
    ],
)
def test_data_that_resembles_a_total_runs(text):
    assert len(read(text).tasks) == text.count("\n") - 1


def test_ordinary_sheets_raise_no_alarm():
    chance = random.Random(1)
    for _ in range(300):
        rows = [
            f"{n},S{n},{chance.choice([5, 10, 25, 9.99, 120])},{chance.randint(0, 4)},"
            + chance.choice(["", "x", "x", "x"])
            for n in range(1, chance.randint(2, 15))
        ]
        assert len(read("\n".join(["no,supplier,amount,count,note", *rows])).tasks) == len(rows)


@pytest.mark.parametrize(
    "top",
    [
        "Supplier report,December 2026\n",
        "Supplier report,Accounts\n",
        "Supplier,All\n",
        "Supplier report\nPrinted,2026-12-01\n\n",
        "Supplier report,,\n,,\n",
    ],
)
@pytest.mark.parametrize("mark", ",;")
def test_the_header_is_found_below_a_title_even_with_no_template(top, mark):
    text = top + "supplier,amount\nAnn,10\nBo,20\n".replace(",", mark)
    table = read_table(text.encode(), ".csv", [], Allowance(0), sheet=None, encoding="utf-8")
    assert table.headers == ["supplier", "amount"]
    assert instructions(text, "{supplier}") == ["Ann", "Bo"]
    with pytest.raises(TaskFileError, match="The header has: supplier, amount"):
        read(text, "{vendor}")


@pytest.mark.parametrize(
    "text",
    [
        "supplier,2025,2026\nAnn,1,2\nBo,3,5\n",
        "supplier,town\nAnn,Leeds\nBo,York\n",
        "supplier,amount\nAnn,none\nsupplier,amount\nBo,5\n",
        ",supplier,amount\n0,Ann,4\n1,Bo,5\n",
    ],
)
def test_a_header_in_the_first_row_is_not_taken_for_a_title(text):
    assert instructions(text, "{supplier}") == ["Ann", "Bo"]


@pytest.mark.parametrize(
    ("cell", "remark"),
    [
        ("4.00638E+12", "has shortened"),
        ("4,00638E+12", "has shortened"),
        ("4111111111111110", "has made zeros"),
        ("2-Sep", "has made a date"),
        ("501", "lost leading zeros"),
        ("1/0/1900", "an empty date"),
        ("########", "too narrow"),
        ("'00501", "marks for text"),
        ("MÃ¼ller", "wrong encoding"),
        ("????", "wrong encoding"),
    ],
)
def test_damage_by_a_spreadsheet_is_named_by_its_row_where_the_cell_is_used(cell, remark):
    text = f"supplier;amount\na;02134\nb;{cell}\nc;90210\n"
    (note,) = read(text).notes
    assert re.match(f"The column 'amount', in row 3: .*{remark}", note)
    assert read(text, "{supplier}").notes == []


def test_sound_cells_get_no_warning():
    cells = ["4006381333931", "12E4", "1.5e-3", "SÃO PAULO", "0", "0.5", "7", "Why???"]
    assert read("v\n" + "\n".join(cells), "{v}").notes == []
    assert read("v\nJan-26\nFeb-26\n", "{v}").notes == []


@pytest.mark.parametrize(
    "twin", ["\u202aé 1\u202c", "é\u200b 1", "\ufeffé 1", "é\xa01", "e\u0301 1", "é 1\ufe0f"]
)
@pytest.mark.parametrize("defaults", [{}, {"id": "{id}"}])
def test_ids_that_look_the_same_are_duplicates(twin, defaults):
    with pytest.raises(TaskFileError, match="row 3: duplicate id 'é 1', which row 2 has too"):
        read(f"id,amount\né 1,10\n{twin},10\n", "Pay {amount}", defaults=defaults)
    tasks = f'- {{id: "é 1", instruction: a}}\n- {{id: "{twin}", instruction: a}}'
    with pytest.raises(TaskFileError, match="task 2: duplicate id"):
        read_tasks(tasks.encode(), "tasks.yaml")


def test_invisible_marks_around_a_value_or_in_a_header_are_not_entered():
    text = "supplier\u200b,amount\n\u202aمی\u200cرود\u202c,\u200e5\n\u200b,\n"
    assert instructions(text) == ["Pay می\u200cرود 5"]


def test_the_model_is_told_of_an_empty_cell():
    job = {"system": "At most {amount}.", "outcomes": {"over": "{amount} is over the limit"}}
    (task,) = read("supplier,amount\nAnn, \n", defaults=job).tasks
    mark = '[the cell "amount" is empty]'
    assert task.instruction == f"Pay Ann {mark}"
    assert task.system == f"At most {mark}."
    assert task.outcomes == {"over": f"{mark} is over the limit"}


@pytest.mark.parametrize(
    "job",
    [
        {"start_url": "http://erp.test/pay/{amount}"},
        {"instruction": "Pay {supplier} at http://erp.test/?n={amount}"},
        {"env": {"AMOUNT": "{amount}"}},
        *({name: "grep {amount} a"} for name in ("setup", "launch", "check", "teardown")),
        {"already_done": "ask {amount}", "check": "true"},
    ],
)
def test_an_empty_cell_in_a_url_or_a_command_is_refused_unless_it_is_optional(job):
    text, field = "supplier,amount\nAnn,5\nBo,\n", next(iter(job))
    job = {"instruction": "Pay {supplier}"} | job
    refusal = rf"row 3: 'amount' is empty, and .*{field} needs it.* optional: \[\"amount\"\]"
    with pytest.raises(TaskFileError, match=refusal):
        read(text, None, defaults=job)
    _, task = read(text, None, defaults=job | {"optional": "Amount"}).tasks
    assert "empty" not in task.model_dump_json()
