"""The demo's policy, with a browser for hands, so that its eyes can be fooled on purpose."""

import io
import shutil

import anthropic
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from agent_pod.agent.replay.log import ReplayLog
from deskfleet.demo.application import Application, receipt_page
from deskfleet.demo.invoices import Entry, Invoice
from deskfleet.demo.policy import enter_invoice
from deskfleet.demo.screenshot_reader import read_receipt
from deskfleet.schema.lesson import LessonMove
from deskfleet.standin import StandIn
from tests.support.messages_api import answered, encoded, request, text, user

INVOICE = Invoice("Žlutý <b>Jeřáb</b> & Co.", "INV-1", "12.50")


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1280, "height": 700})


@pytest.fixture
def application(page):
    with Application() as application:
        page.goto(application.url)
        yield application


def look(page):
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def click(page, x, y):
    target = page.evaluate(f"document.elementFromPoint({x}, {y}).tagName")
    page.mouse.click(x, y)
    if target == "BUTTON":
        page.wait_for_url("**/receipts/*")


def work(page, look=look, miss_by=0, hand_over=""):
    """Carry out the policy's actions, and give the last block of its last reply."""
    opening = f"{INVOICE.task(page.url).instruction}\n\n{hand_over}"
    messages = [user(text(opening), encoded(look(page)))]
    with StandIn(enter_invoice) as model:
        client = anthropic.Anthropic(base_url=model.url, api_key=model.api_key)
        for _ in range(12):
            reply = client.messages.create(**request(*messages))
            calls = [block for block in reply.content if getattr(block, "toolset_name", None)]
            if not calls:
                return reply.content[-1]
            for call in calls:
                if call.name == "left_click":
                    x, y = call.input["coordinate"]
                    click(page, x, y + miss_by)
                elif call.name == "key":
                    page.keyboard.press(call.input["text"].replace("ctrl", "Control"))
                elif call.name == "type":
                    page.keyboard.insert_text(call.input["text"])
            messages += answered(reply, encoded(look(page)))
    raise AssertionError("the policy never ended")


def test_enters_the_invoice_and_reads_its_receipt(page, application):
    answer = work(page)
    (entry,) = application.entries
    assert entry.invoice == INVOICE
    assert entry.receipt in answer.text
    assert page.get_by_role("cell", name=INVOICE.supplier).is_visible()


def handed_over(action):
    log = ReplayLog()
    log.note_move(LessonMove(action=action))
    return log.text("The page is not as expected.")


def test_after_a_hand_over_it_types_over_what_the_routine_entered(page, application):
    page.get_by_label("Amount").fill("1,250")
    answer = work(page, hand_over=handed_over("form_input"))
    (entry,) = application.entries
    assert entry.invoice == INVOICE
    assert entry.receipt in answer.text


def test_does_not_save_what_the_routine_may_have_saved(page, application):
    for name, value in vars(INVOICE).items():
        page.locator(f"#{name}").fill(value)
    assert work(page, hand_over=handed_over("left_click")).name == "give_up"
    assert not application.entries


def test_gives_up_when_clicks_land_elsewhere(page, application):
    assert work(page, miss_by=40).name == "give_up"
    assert not application.entries


def test_gives_up_when_screenshots_are_stale(page, application):
    first = look(page)
    assert work(page, look=lambda _: first).name == "give_up"
    assert not application.entries


@pytest.mark.parametrize("receipt", ["123450", "678901"])
def test_reads_every_digit_also_from_a_shrunken_screen(page, receipt):
    page.set_content(receipt_page(Entry(INVOICE, receipt), []))
    screen = look(page)
    assert read_receipt(screen) == read_receipt(screen.resize((960, 525))) == receipt
