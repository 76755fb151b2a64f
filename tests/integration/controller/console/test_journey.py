"""From a sheet to its results, in a browser. Everything is real but the model."""

import asyncio
import base64
import csv
import io
import json
import threading
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import Error, expect

from deskfleet.demo.application import Application
from deskfleet.demo.invoices import Invoice
from deskfleet.demo.policy import enter_invoice
from deskfleet.demo.screenshot_reader import find_form, read_receipt
from deskfleet.standin import Reply, StandIn, computer, screenshot, tool
from tests.support.console import button
from tests.support.controller_process import Controller
from tests.support.manual import blocks

pytestmark = pytest.mark.usefixtures("forked_programs")

MARKUP = "<img src=x onerror=alert(1)><b>bold"
SCRIPTED_PAGE = "<script>sessionStorage.setItem('ran', 'yes')</script>"
BY_MODEL = Invoice("Quillmoor Paper Co.", "00501", "12.50")
BY_HAND = Invoice("Möwenfels & Co.", "00502", "7.25")
SHEET = "\ufeffInvoices for May\n\nID;Supplier;Amount;Remark\n" + "".join(
    f"{each.number};{each.supplier};{each.amount};{MARKUP}\n" for each in (BY_MODEL, BY_HAND)
)
TEMPLATE = "{remark}\nSupplier: {supplier}\nInvoice number: {id}\nAmount: {amount}"


def clerk(watched, forms):
    """Enters one invoice, once somebody watches, and asks for help with the other.

    It notes in `forms` where each desktop's fields are, which a live JPEG is too blurred to tell.
    """

    async def policy(conversation):
        invoice, screen = Invoice.named_in(conversation.task), conversation.screen.open()
        if invoice not in forms:
            if not (form := find_form(screen)):
                return [computer("wait", duration=1), screenshot()]
            forms[invoice] = form
            if invoice == BY_HAND:
                return tool("ask", text=f"Please enter this one. {MARKUP}", question=True)
        if invoice == BY_HAND and not read_receipt(screen):
            return [computer("wait", duration=1), screenshot()]
        while not watched.is_set():
            await asyncio.sleep(0.05)
        reply = enter_invoice(conversation)
        is_answer = isinstance(reply, Reply) and reply.text
        return Reply(text=f"{reply.text} {MARKUP}") if is_answer else reply

    return policy


@pytest.mark.timeout(900)
def test_a_sheet_is_uploaded_watched_helped_reviewed_and_exported(page, tmp_path):
    watched, forms = threading.Event(), {}
    with (
        Application() as application,
        StandIn(clerk(watched, forms)) as model,
        Controller(tmp_path, model.env, max_pods=2, lease_s=120) as fleet,
    ):
        page.goto(f"{fleet.url}/#token={fleet.token}")
        upload_sheet(page, application)
        watch_a_desktop_change(page, watched, forms)
        approve_saving(page, application)
        take_over_and_enter_by_hand(page, fleet, forms[BY_HAND])
        step_through_the_timeline(page)
        download_the_collected_page(page, fleet)
        rows = export(page)

    receipts = {entry.invoice: entry.receipt for entry in application.entries}
    assert [entry.invoice for entry in application.entries] == [BY_MODEL, BY_HAND]
    for row, invoice in zip(rows, (BY_MODEL, BY_HAND), strict=True):
        assert (row["ID"], row["Supplier"]) == (invoice.number, invoice.supplier)
        assert (row["status"], row["acted"]) == ("succeeded", "true")
        assert receipts[invoice] in row["answer"]


def visit(page, name):
    page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link", name=name).click()


def shows_as_text(place):
    expect(place).to_contain_text(MARKUP)
    assert place.locator("img, b:text('bold')").count() == 0


def upload_sheet(page, application):
    page.get_by_role("link", name="Upload a sheet").click()
    sheet = {"name": "may.csv", "mimeType": "text/csv", "buffer": SHEET.encode()}
    page.get_by_label("Sheet or task file").set_input_files(sheet)
    page.get_by_label("Instruction").fill("Pay {suplier} for ")
    page.get_by_role("button", name="{Amount}").click()
    expect(page.get_by_label("Instruction")).to_have_value("Pay {suplier} for {Amount}")
    expect(page.get_by_role("alert")).to_contain_text("the nearest is 'Supplier'")
    expect(button(page, "Start")).to_be_disabled()

    page.get_by_label("Instruction").fill(TEMPLATE)
    page.get_by_label("Start page").fill(application.url)
    page.get_by_label("Allowed hosts").fill(urlsplit(application.url).netloc)
    page.get_by_text("More options").click()
    files = json.dumps([{"path": f"Downloads/{MARKUP}.html", "text": SCRIPTED_PAGE}])
    fields = blocks("how-to/use-the-console.md", "yaml")[0]
    page.get_by_label("Other fields").fill(f"{fields}files: {files}")
    shows_as_text(page.get_by_role("list", name="Tasks that would run"))
    button(page, "Start 2 tasks").click()
    expect(page.get_by_role("heading", name="may", exact=True)).to_be_visible()


def watch_a_desktop_change(page, watched, forms):
    visit(page, "Desktops")
    canvas = page.locator(f"a.tile:has-text('{BY_MODEL.number}') [data-state=ready] canvas")

    def fields_with_ink():
        frame, form = image_of(canvas).convert("L"), forms[BY_MODEL]
        lines = [(x - 150, y - 8, x, y + 8) for x, y in (f.point for f in form.fields.values())]
        return sum(frame.crop(line).getextrema()[0] < 170 for line in lines)

    while BY_MODEL not in forms or fields_with_ink() != 0:
        page.wait_for_timeout(300)
    watched.set()
    while fields_with_ink() != 3:
        page.wait_for_timeout(300)


def image_of(canvas):
    _, _, encoded = canvas.evaluate("canvas => canvas.toDataURL()").partition(",")
    return Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB").resize((1280, 800))


def approve_saving(page, application):
    visit(page, "Needs a person")
    expect(page).to_have_title("(2) Needs a person · deskfleet")
    page.get_by_role("link", name=BY_MODEL.number).click()
    expect(page.get_by_role("article")).to_contain_text('on "Save invoice"')
    expect(page.locator(".mark")).to_be_visible()
    assert application.entries == []
    button(page, "Approve").click()
    expect(page).to_have_title("(1) Needs a person · deskfleet")


def take_over_and_enter_by_hand(page, fleet, form):
    task = f"/v1/batches/may/tasks/{BY_HAND.number}"
    shows_as_text(page.get_by_role("article"))
    assert not fleet.http.get(task).json()["acted"]
    button(page, "Take over").click()
    canvas = page.get_by_role("application").locator("[data-state=ready] canvas")
    scale = canvas.bounding_box()["width"] / image_of(canvas).width

    def click(point):
        x, y = point
        canvas.click(position={"x": x * scale, "y": y * scale}, force=True)

    for name in ("supplier", "number"):
        click(form.fields[name].point)
        page.keyboard.type("wrong")
        page.keyboard.press("Control+a")
        page.keyboard.type(getattr(BY_HAND, name))
    click(form.fields["amount"].point)
    page.keyboard.press("F8")
    expect(page.get_by_label("Text to type")).to_be_focused()
    page.keyboard.type(f"{BY_HAND.amount}\n")
    click(form.save)
    button(page, "Hand back").click()
    expect(page.get_by_text("The task has ended")).to_be_visible()

    record = fleet.http.get(f"{task}/record").json()
    assert [
        event["text"] for event in record["attempts"][0]["events"] if event["kind"] == "takeover"
    ] == [
        "operator took over the mouse and keyboard.",
        "operator handed back.",
    ]


def step_through_the_timeline(page):
    visit(page, "Batches")
    page.get_by_role("link", name="may").click()
    expect(page.get_by_role("row").filter(has_text="Succeeded")).to_have_count(2)
    shows_as_text(page.get_by_role("table"))
    page.get_by_role("link", name=BY_MODEL.number).click()
    for part in ("Instruction", "Answer"):
        shows_as_text(page.get_by_role("region", name=part))

    timeline = page.get_by_role("region", name="Timeline")
    current, canvas = (
        timeline.locator("[aria-current=step]"),
        timeline.locator("[data-state=ready] canvas"),
    )
    while "Click, Type" not in current.inner_text():
        page.keyboard.press("ArrowRight")
    expect(current).to_contain_text(BY_MODEL.supplier)
    # Each mark lies on the field that was clicked, in the screen as it was before the typing.
    form, box = find_form(image_of(canvas)), canvas.bounding_box()
    assert not any(field.filled for field in form.fields.values())
    scale = box["width"] / image_of(canvas).width
    marks = [mark.bounding_box() for mark in timeline.locator(".mark").all()]
    points = sorted((field.point for field in form.fields.values()), key=lambda point: point[1])
    for mark, (x, y) in zip(marks, points, strict=True):
        assert mark["x"] + mark["width"] / 2 == pytest.approx(box["x"] + x * scale, abs=2)
        assert mark["y"] + mark["height"] / 2 == pytest.approx(box["y"] + y * scale, abs=2)

    while "Approved" not in current.inner_text():
        page.keyboard.press("ArrowRight")
    expect(current).to_contain_text("Decided by operator")
    page.keyboard.press("End")
    expect(current).to_contain_text("Succeeded")
    expect(page.get_by_role("region", name="Answer")).to_contain_text(
        read_receipt(image_of(canvas))
    )


def download_the_collected_page(page, fleet):
    files = page.get_by_role("list", name="Collected files")
    shows_as_text(files)
    with page.expect_download() as saved:
        files.get_by_role("button").click()
    assert saved.value.path().read_text() == SCRIPTED_PAGE

    # Opened in the console's tab, by the download's own address or the API's, it is only saved.
    task = f"/v1/batches/may/tasks/{BY_MODEL.number}"
    (file,) = fleet.http.get(f"{task}/record").json()["files"]
    page.set_extra_http_headers({"authorization": f"Bearer {fleet.token}"})
    for address in (saved.value.url, f"{fleet.url}{task}/files/{file['digest']}"):
        with page.expect_download():
            page.evaluate("address => location.assign(address)", address)
    assert page.evaluate("sessionStorage.getItem('ran')") is None
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("markup => document.body.innerHTML = markup", MARKUP)


def export(page):
    page.get_by_role("link", name="may").click()
    button(page, "Export").click()
    page.locator("input[value=csv]").check()
    with page.expect_download() as saved:
        button(page, "Download").click()
    assert saved.value.suggested_filename == "may-results.csv"
    return list(csv.DictReader(io.StringIO(saved.value.path().read_text(encoding="utf-8-sig"))))
