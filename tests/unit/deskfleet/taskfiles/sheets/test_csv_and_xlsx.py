import io
import re
from datetime import date, datetime, time

import pytest
from openpyxl import Workbook

from deskfleet.taskfiles import ReadOptions, TaskFileError, read_defaults, read_tasks
from tests.support import hostile_files
from tests.support.manual import EXAMPLES, blocks

TEMPLATE = "Add {name} at {zip}"


def read(data, name="rows.csv", template=TEMPLATE, **options):
    data = data if isinstance(data, bytes) else data.encode()
    return read_tasks(data, name, ReadOptions(template=template, **options)).tasks


def workbook(*rows, change=lambda sheet: None):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        'name,zip\n"Lee, Zoë",00501\nBo,7\n',
        "\ufeffname;zip\r\nLee, Zoë;00501\r\nBo;7\r\n",
        "name\tzip\rLee, Zoë\t00501\rBo\t7",
        "sep=;\nname;zip\nLee, Zoë;00501\nBo;7\n",
        'Suppliers, May\n\nName,\nNAME,Zip\n"Lee, Zoë",00501\n,\n\nBo,7\n\n',
        'name, zip\n"Lee, Zoë", 00501\nBo, 7\n',
        ',name,zip,,\n,"Lee, Zoë",00501,,\n,name,zip,,\n,Bo,7,,\n',
        'name,zip,notes\n"Lee, Zoë",00501\nBo,7,"two\nlines"\n',
    ],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(text):
    found = [(task.id, task.instruction) for task in read(text)]
    assert found == [("1", "Add Lee, Zoë at 00501"), ("2", "Add Bo at 7")]


def test_a_title_that_is_also_a_columns_name_is_not_the_header():
    (task,) = read("Invoice\ninvoice,amount\n17,5\n", template="Pay {invoice}")
    assert task.instruction == "Pay 17"


def test_the_row_is_kept_whole_for_export():
    (task,) = read("Name,zip,note,note,\n Bo ,7,a,b,c\n")
    assert task.instruction == "Add Bo at 7"
    assert task.row == {"Name": " Bo ", "zip": "7", "note": "a", "note (4)": "b", "column 5": "c"}


def test_empty_cells_are_allowed_and_pointed_out():
    file = read_tasks(b"name,zip,x\nA,1,\nB,,\nC, ,\n", "r.csv", ReadOptions(template=TEMPLATE))
    assert file.notes == ["The column 'zip' is empty in row 3 and 1 more."]


def test_a_column_names_the_tasks():
    text = "ID,name,zip\n007 ,Bo,1\n"
    assert read(text)[0].id == "007"
    assert read(text, id_column="Name")[0].id == "Bo"
    assert read(text, defaults={"id": "{name}-{zip}"})[0].id == "Bo-1"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    data = "name,zip\nZoë,1\n".encode(encoding)
    with pytest.raises(TaskFileError, match="--encoding"):
        read(data)
    assert read(data, encoding=encoding)[0].instruction == "Add Zoë at 1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,zip\nBo,1\nLee, Zoë,2\n", "row 3: '2' lies beyond"),
        ("name,zip\nBo,1\n\nPrinted on Monday\n", "row 4: it ends before the column 'zip'"),
        (
            "name,zip,due\nBo,1,5\nTotal,,5\n",
            "row 3: it looks like a total: it starts with 'Total'",
        ),
        ("name,zip,due\nBo,1,5\n,,6\n", "row 3: every column that the task takes is empty"),
        ('name,zip\n"Bo,1\nLee,2\n', "row 2: a quote is not closed"),
        ("id,name,zip\n,Bo,1\n", "row 2: 'id' names the task, and is empty"),
        ("id,name,zip\na,Bo,1\na,Li,2\n", "row 3: duplicate id 'a', which row 2 has too"),
        ("names,zip\nBo,1\n", "no column 'name'; the nearest is 'names'"),
        ("name,zip,zip\nBo,1,2\n", "columns 2 and 3 are both named 'zip'"),
        ("name,zip\n", "there are no tasks"),
        ("", "is empty"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_row_and_cause(text, message):
    with pytest.raises(TaskFileError, match=re.escape(message)):
        read(text)


def test_a_template_must_take_a_column():
    with pytest.raises(TaskFileError, match="every task would be the same"):
        read("name\nBo\n", template="Add it")
    with pytest.raises(TaskFileError, match="--template"):
        read("name\nBo\n", template=None)


def test_a_workbooks_cells_read_as_their_author_typed_them():
    cells = [
        ("00501", "@", "00501"),
        (501, "00000", "00501"),
        (5011234, "00000\\-0000", "00501-1234"),
        (12.5, '"$"#,##0.00', "12.50"),
        (-12.3, "0.00;[Red]-0.00", "-12.30"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (123456789012.0, "General", "123456789012"),
        (0.15, "0%", "15%"),
        (1, "0.0%", "100.0%"),
        (date(2024, 3, 1), "dd/mm/yyyy", "2024-03-01"),
        (datetime.combine(date(2024, 3, 1), time(14, 30)), "yyyy-mm-dd h:mm", "2024-03-01 14:30"),
        (True, "General", "TRUE"),
    ]

    def fill(sheet):
        for number, (value, shown_as, _) in enumerate(cells, 4):
            sheet.cell(number, 1, value).number_format = shown_as

    tasks = read(workbook(["A title"], [], ["Value"], change=fill), "b.xlsx", "{value}")
    assert [task.instruction for task in tasks] == [text for _, _, text in cells]


def test_a_merged_cell_belongs_to_each_of_its_rows():
    rows = ["name", "zip"], ["Bo", "1"], [None, "2"]
    tasks = read(workbook(*rows, change=lambda sheet: sheet.merge_cells("A2:A3")), "b.xlsx")
    assert [task.instruction for task in tasks] == ["Add Bo at 1", "Add Bo at 2"]


@pytest.mark.parametrize(
    ("value", "message"),
    [("=1+1", "never calculated"), ("#N/A", "the error #N/A"), (4111111111111111, "drops digits")],
)
def test_a_cell_with_no_trustworthy_value_is_refused_only_if_it_is_used(value, message):
    data = workbook(["name", "zip"], ["Bo", value])
    with pytest.raises(TaskFileError, match=f"row 2: zip: .*{message}"):
        read(data, "b.xlsx")
    assert read(data, "b.xlsx", "{name}")[0].instruction == "Bo"


def test_a_hidden_row_is_refused():
    def hide(sheet):
        sheet.row_dimensions[3].hidden = True

    with pytest.raises(TaskFileError, match="row 3 is hidden"):
        read(workbook(["name", "zip"], ["a", "1"], ["b", "2"], change=hide), "b.xlsx")


def test_the_sheet_with_the_columns_is_chosen_and_two_such_need_a_name():
    def add(*titles):
        def change(sheet):
            for title in titles:
                other = sheet.parent.create_sheet(title)
                other.append(["name", "zip"])
                other.append([title, "1"])

        return workbook(["Read me"], change=change)

    assert read(add("May"), "b.xlsx")[0].instruction == "Add May at 1"
    with pytest.raises(TaskFileError, match="'May', 'June' all have these columns"):
        read(add("May", "June"), "b.xlsx")
    assert read(add("May", "June"), "b.xlsx", sheet="june")[0].instruction == "Add June at 1"


def test_a_workbook_reads_alike_however_its_program_wrote_the_xml():
    runs = "<r><t>Zo</t></r><r><rPr><b/></rPr><t>ë</t></r><rPh><t>zoe</t></rPh>"
    cells = [
        ('<c t="s"><v>0</v></c>', "Zoë"),
        (f'<c t="inlineStr"><is>{runs}</is></c>', "Zoë"),
        ('<c t="s"><v>1</v></c>', "a\rb_x000D_"),
        ('<x:c xmlns:x="urn:x"><x:v>1.5E2</x:v></x:c>', "150"),
        ("<c><f>1+1</f><v>2</v></c>", "2"),
        ('<c t="str"><f>A1</f><v>007</v></c>', "007"),
        ('<c t="d"><v>2024-03-01T14:30:00</v></c>', "2024-03-01 14:30"),
        ('<c s="1"><v>1</v></c>', "1904-01-02"),
    ]
    data = hostile_files.workbook(
        "".join(f"<row>{cell}</row>" for cell, _ in cells),
        strings=f"<si>{runs}</si><si><t>a_x000D_b_x005F_x000D_</t></si>",
        styles='<cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/><xf numFmtId="14"/></cellXfs>',
        book='<workbookPr date1904="1"/>',
    )
    _, *tasks = read(data, "b.xlsx", "{name}")
    assert [task.instruction for task in tasks] == [text for _, text in cells]


def test_a_value_that_a_merged_cell_covers_is_not_read():
    data = hostile_files.workbook(
        f"<row>{hostile_files.cell('covered')}</row>",
        after='<mergeCells><mergeCell ref="A2:A3"/></mergeCells>',
    )
    assert [task.instruction for task in read(data, "b.xlsx", "{name}")] == ["Bo", "Bo"]


def test_a_damaged_workbook_is_refused():
    with pytest.raises(TaskFileError, match="is not an xlsx workbook"):
        read(workbook(["name"])[:200], "b.xlsx")


def test_the_manuals_defaults_fit_the_example_sheet():
    (text,) = blocks("how-to/run-a-sheet.md", "yaml")
    defaults = read_defaults(text.encode(), "form.yaml")
    task = read((EXAMPLES / "suppliers.csv").read_bytes(), template=None, defaults=defaults)[0]
    assert task.instruction == 'Add the supplier "Holtsville Paper", with postcode 00501.'
    assert (task.env["ROW_ID_URL"], task.env["ROW_POSTCODE"]) == ("S-001", "00501")


@pytest.mark.parametrize("error", ["#N/A", "#REF!", " #DIV/0!"])
def test_an_error_that_a_spreadsheet_saved_as_text_is_refused_where_the_task_takes_it(error):
    with pytest.raises(TaskFileError, match=f"row 2: zip: it holds the error {error.strip()}"):
        read(f"name,zip\nBo,{error}\n")
    (task,) = read(f"name,zip,notes\nBo,#7,{error}\n")
    assert (task.instruction, task.row["notes"]) == ("Add Bo at #7", error)
