"""The pages, against a real controller. The tests speak for its pods."""

import io
import re
from urllib.parse import quote

import pytest
from openpyxl import Workbook
from playwright.sync_api import expect

from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task

AWKWARD = "a/b <i>?#%é"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=3000) as fleet:
        yield fleet


@pytest.fixture
def console(page, fleet):
    page.goto(f"{fleet.url}/#token={fleet.token}")
    expect(heading(page)).to_have_text("Fleet")
    return page


def heading(page):
    return page.get_by_role("heading", level=1)


def press(page, name):
    """By keyboard alone, once the last press has been answered."""
    expect(button := page.get_by_role("button", name=name, exact=True)).to_be_enabled()
    button.press("Enter")


def submit(fleet, name, tasks):
    ok(fleet.http.post("/v1/batches", json={"name": name, "tasks": tasks}))
    return f"/batches/{quote(name, safe='')}"


def test_a_token_is_asked_for_checked_and_kept_out_of_the_address(page, fleet):
    reader = ok(fleet.http.post("/v1/tokens", json={"name": "r", "roles": ["read"]}))["secret"]
    addresses = []
    page.on("request", lambda sent: addresses.append(sent.url))
    page.goto(f"{fleet.url}/#/batches")
    page.get_by_label("Token").fill("wröng→")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    page.get_by_label("Token").fill(reader)
    page.keyboard.press("Enter")
    expect(heading(page)).to_have_text("Batches")
    expect(page.get_by_role("link", name="New batch")).to_have_count(0)

    page.goto(f"{fleet.url}/#token={fleet.token}")
    expect(page.get_by_role("button", name="Pause fleet")).to_be_visible()
    assert not any(
        token in each for each in (*addresses, page.url) for token in (reader, fleet.token)
    )
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_ten_thousand_tasks_are_paged_filtered_cancelled_and_retried(console, fleet):
    tasks = [task(labels={"lot": str(number % 1000)}) for number in range(1, 10_001)]
    path = submit(fleet, AWKWARD, tasks)
    console.keyboard.type("gb")
    expect(heading(console)).to_have_text("Batches")
    expect(console.get_by_role("link", name=AWKWARD)).to_be_visible()
    console.keyboard.type("j\n")
    expect(heading(console)).to_have_text(AWKWARD)
    ids = console.locator("tbody .row-link")
    press(console, "Next page")
    expect(ids).to_have_text([str(number) for number in range(51, 101)])
    expect(console.get_by_text("51–100 of 10,000")).to_be_visible()
    console.get_by_label("Label").fill("lot=7")
    console.keyboard.press("Enter")
    expect(ids).to_have_text([str(number) for number in range(7, 10_000, 1000)])

    console.get_by_role("link", name="Stop filtering by lot=7").press("Enter")
    press(console, "Cancel")
    expect(console.get_by_role("dialog")).to_contain_text("Cancel 10,000 tasks?")
    console.keyboard.press("Escape")
    expect(console.get_by_role("button", name="Cancel", exact=True)).to_be_focused()
    assert ok(fleet.http.get(f"/v1{path}"))["counts"]["queued"] == 10_000
    press(console, "Cancel")
    press(console, "Cancel tasks")
    expect(console.get_by_role("link", name="Cancelled 10,000")).to_be_visible()

    console.get_by_label("Open a task by its id").fill("9999")
    console.keyboard.press("Enter")
    expect(heading(console)).to_have_text("9999")
    press(console, "Retry")
    expect(console.locator(".title .badge")).to_have_text("Queued")
    console.go_back()
    console.get_by_role("link", name="Queued 1").click()
    expect(ids).to_have_text(["9999"])
    console.get_by_label("Label").fill("lot=7")
    console.keyboard.press("Enter")
    expect(console.get_by_text("No such tasks")).to_be_visible()
    console.get_by_role("link", name="Show all").click()
    press(console, "Retry")
    press(console, "Queue again")
    expect(console.get_by_role("link", name="Queued 10,000")).to_be_visible()


def test_one_task_starts_alone(console, fleet):
    console.goto(f"{fleet.url}/#/new?kind=task")
    console.get_by_label("Instruction").fill("Keep {braces} and é.")
    console.get_by_role("button", name="Start 1 task").click()
    expect(console.get_by_text("Not started yet")).to_be_visible()
    path = re.search(r"#(.+)/desktop", console.url)[1]
    assert ok(fleet.http.get(f"/v1{path}/record"))["task"]["instruction"] == "Keep {braces} and é."


def test_no_page_is_wider_than_a_phone(console, fleet):
    name = "W" * 200
    path = submit(fleet, name, [task(id=name, instruction=name * 5, labels={name: name})])
    console.set_viewport_size({"width": 360, "height": 740})
    pages = {
        "/batches": "Batches",
        path: name,
        "/desktops": "Desktops",
        f"{path}/tasks/{name}": name,
    }
    ok(fleet.http.put(f"/v1/accounts/{name}", json={"logins": [{"name": name}]}))
    pages |= {"/jobs": "Jobs", "/accounts": "Accounts", f"/accounts/{name}": name}
    pages |= {"/inbox": "Needs a person", "/new": "New batch", "/%": "Not found", "/": "Fleet"}
    for address, title in pages.items():
        console.goto(f"{fleet.url}/#{address}")
        expect(heading(console)).to_have_text(title)
        expect(console.locator(".loading")).to_have_count(0)
        assert console.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_an_outage_is_said_and_passes(console):
    console.route("**/v1/**", lambda route: route.abort())
    expect(console.get_by_role("alert")).to_contain_text("does not answer")
    expect(console.get_by_text("Cost today")).to_be_visible()
    console.unroute("**/v1/**")
    expect(console.get_by_role("alert")).to_have_count(0)


def test_the_logic_that_needs_no_page(console):
    def call(module, name, *arguments):
        script = "async ([m, f, a]) => (await import(`/console/core/${m}.js`))[f](...a)"
        return console.evaluate(script, [module, name, list(arguments)])

    def at(second):
        return f"2026-01-01T00:00:0{second}Z"

    steps = [{"index": n, "at": at(2 * n), "screenshot": s} for n, s in enumerate(["a", None, "b"])]
    first = {"number": 1, "steps": steps, "events": [{"index": -1, "at": at(3)}], "approvals": []}
    second = {"number": 2, "steps": [], "events": [], "approvals": []}
    moments = call(
        "timeline-entries", "momentsOf", {"attempts": [first, second], "screenshot": None}
    )
    assert [(each["id"], each["screen"]) for each in moments] == [
        ("1.1", "a"),
        ("1.e-1", "a"),
        ("1.2", "a"),
        ("1.end", "b"),
        ("2.end", None),
    ]
    points = ("1, 2", [1], ["1", 2], [3, 4])
    clicks = [{"tool": "computer", "input": {"coordinate": point}} for point in points]
    assert [(m["number"], m["at"]) for m in call("timeline-entries", "marksOf", clicks)] == [
        (4, [3, 4])
    ]
    assert call("format", "percent", 9999 / 10_000) == "99.9%"
    assert call("format", "dollars", 0.00004) == "<$0.0001"
    assert call("format", "duration", 119.7) == "2 min 0 s"
    assert call("format", "revealed", "a\u202eb") == "a\\u202eb"


def test_an_export_may_follow_the_filter_and_says_what_it_changed(console, fleet):
    tasks = [task(row={"phone": f"+33 1 {n}"}, labels={"n": str(n)}) for n in (1, 2)]
    console.goto(f"{fleet.url}/#{submit(fleet, 'phones', tasks)}?label=n%3D2")

    def download(kind, only_shown):
        press(console, "Export")
        console.get_by_label(kind).check()
        console.get_by_label("Only those that match n=2").set_checked(only_shown)
        with console.expect_download() as saved:
            press(console, "Download")
        lines = saved.value.path().read_text(encoding="utf-8").splitlines()
        return [line.split(",")[0] for line in lines[1:]]

    assert download("Exact CSV", True) == ['"+33 1 2"']
    assert download("gains an apostrophe", False) == ['"\'+33 1 1"', '"\'+33 1 2"']
    expect(console.get_by_role("dialog")).to_contain_text("in front of 2 cells")
    ok(fleet.http.post("/v1/batches/phones/cancel", json={}))


def test_a_rounded_number_and_a_total_are_settled_in_the_form_for_one_file(console):
    book, file = Workbook(), io.BytesIO()
    for row in (["supplier", "amount"], ["Ann", 23.48825], ["Total", 5]):
        book.active.append(row)
    book.active["B2"].number_format = "0.00"
    book.save(file)
    sheet = {"name": "may.xlsx", "mimeType": "application/zip", "buffer": file.getvalue()}
    console.get_by_role("link", name="New batch").first.click()
    console.get_by_label("Sheet or task file").set_input_files(sheet)
    console.get_by_label("Instruction").fill("Pay {supplier} {amount}")
    alert = console.get_by_role("alert")
    expect(alert).to_contain_text("shows 23.49. Say which to enter, with “Rounded numbers”")
    console.get_by_text("More options", exact=True).click()
    console.get_by_label("Rounded numbers").select_option("shown")
    expect(alert).to_contain_text("row 3: it looks like a total")
    console.get_by_label("Rows to keep").fill("3")
    tasks = console.get_by_role("list", name="Tasks that would run")
    expect(tasks).to_contain_text("Pay Ann 23.49")
    expect(tasks).to_contain_text("Pay Total 5")

    console.get_by_label("Sheet or task file").set_input_files(sheet | {"name": "june.xlsx"})
    expect(alert).to_contain_text("june.xlsx: row 2")
    expect(console.get_by_label("Rows to keep")).to_have_value("")
