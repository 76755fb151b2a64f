"""A job's ordinary life with no terminal, on an application that we did not write."""

import io

import pytest
from openpyxl import Workbook, load_workbook
from playwright.sync_api import expect

from deskfleet.standin import StandIn, give_up
from tests.support.console import button
from tests.support.controller_process import Controller
from tests.support.django_admin import DjangoAdmin
from tests.support.invoice_clerk import InvoiceClerk
from tests.support.third_party import PASSWORD

pytestmark = pytest.mark.usefixtures("forked_programs")

MONDAY = "\ufeffInvoice;Amount\r\nA1;10\r\nA2;20\r\nA3;30\r\nA4;0\r\n"
TUESDAY = [["Amount", "Invoice"], [10, "A1"], [25, "A2"], [0, "A4"], [50, "A5"]]
INSTRUCTION = "Add invoice {Invoice} for {Amount}."


async def clerk(seen):
    if any(each.input.get("text", "").endswith("\t0\n") for each in seen.history):
        return give_up("The form wants an amount of at least 1.", "bad_amount")
    return await InvoiceClerk()(seen)


@pytest.mark.timeout(900)
def test_a_trial_an_edit_a_correction_and_a_second_file_enter_each_row_once(page, tmp_path):
    secret = {"DESKFLEET_SECRET_PASSWORD": PASSWORD}
    with (
        DjangoAdmin() as admin,
        StandIn(clerk) as model,
        Controller(tmp_path, model.env | secret, max_pods=2, lease_s=120) as fleet,
    ):
        page.goto(fleet.url)
        page.get_by_label("Token").fill(fleet.token)
        button(page, "Sign in").click()
        write_the_job(page, f"{admin.url}/admin/support/invoice/")
        try_edit_and_go_on(page)
        correct_the_rejected_row(page)
        drop_in_another_file(page)
        exported = export(page)
        entered = [row[:2] for row in admin.invoices()]
        monday = fleet.http.get("/v1/batches/monday/tasks").json()["results"]

    assert entered == [(f"A{n}", 10 * n) for n in range(1, 6)]
    assert [each["version"] for each in monday] == [1, 1, 1, 2]
    assert [(row["Invoice"], row["status"], row["reason"]) for row in exported] == [
        ("A1", "succeeded", None),
        ("A2", "failed", "conflict"),
        ("A4", "succeeded", None),
        ("A5", "succeeded", None),
    ]


def go_to(page, name):
    page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link", name=name).click()


def choose(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.get_by_label("Sheet or task file").set_input_files(file)


def write_the_job(page, invoices):
    go_to(page, "Jobs")
    page.get_by_role("link", name="New job").click()
    choose(page, "monday.csv", MONDAY.encode())
    page.get_by_label("Job name").fill("invoices")
    button(page.locator("[data-for=key]"), "{Invoice}").click()
    page.get_by_label("Instruction").fill(INSTRUCTION)
    page.get_by_label("Start page").fill(f"{invoices}add/")
    page.get_by_label("Allowed hosts").fill("127.0.0.1")
    page.get_by_label("How a row is checked").select_option("list")
    page.get_by_label("Page with the list").fill(f"{invoices}?number={{Invoice}}")
    page.get_by_label("Cells to find").fill("{Invoice}, {Amount}")
    page.get_by_label("Account").fill("books")
    page.get_by_label("Ways to be rejected").fill("bad_amount: The form turns the amount down.")
    page.get_by_text("More options").click()
    page.get_by_label("Other fields").fill("secrets: [PASSWORD]")


def try_edit_and_go_on(page):
    button(page, "Try the first 3").dblclick()
    trial = page.get_by_role("region", name="Trial")
    expect(trial).to_contain_text("so far")
    page.get_by_label("Instruction").fill(f"{INSTRUCTION} Save it once.")
    page.reload()
    expect(trial).to_contain_text("3 of 3 rows succeeded. At $")
    expect(page.get_by_role("list", name="Tasks that would run")).to_contain_text("Save it once.")
    button(page, "Start 1 task").click()
    expect(page.get_by_role("list", name="Progress")).to_have_text("3 done1 rejected")


def correct_the_rejected_row(page):
    expect(page).to_have_title("(1) monday · deskfleet")
    go_to(page, "Needs a person")
    row = page.get_by_role("article")
    expect(row).to_contain_text("The form wants an amount of at least 1.")
    row.get_by_label("Amount").fill("40")
    button(row, "Run it again").click()
    expect(page).to_have_title("Needs a person · deskfleet")
    go_to(page, "Jobs")
    page.get_by_role("link", name="invoices").click()
    expect(page.get_by_role("region", name="Totals")).to_contain_text("4 verified")


def drop_in_another_file(page):
    book, content = Workbook(), io.BytesIO()
    for row in TUESDAY:
        book.active.append(row)
    book.save(content)
    choose(page, "tuesday.xlsx", content.getvalue())
    compared = page.get_by_role("region", name="Compared with earlier rows")
    expect(compared.locator(".tag")).to_have_text(["1 new", "2 done", "1 in conflict"])
    button(page, "Start 1 task").click()
    expect(page.get_by_role("row").filter(has_text="A5")).to_contain_text("verified")


def export(page):
    button(page, "Export").click()
    with page.expect_download() as saved:
        button(page, "Download").click()
    header, *rows = load_workbook(io.BytesIO(saved.value.path().read_bytes())).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]
