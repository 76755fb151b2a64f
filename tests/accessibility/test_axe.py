"""axe-core on every page, empty and full, light and dark, wide and narrow.

With CONSOLE_PICTURES set to a folder, it also saves a picture of each there, to be looked at.
"""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support.console import button, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok
from tests.support.manual import REPOSITORY
from tests.support.scripted_pods import Pod
from tests.support.worked_job import BATCH, screen, store_worked_job

AXE = (REPOSITORY / "node_modules/axe-core/axe.min.js").read_text()
FIND_FAULTS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .flatMap(({ id, nodes }) => nodes.slice(0, 3).map(({ html }) => `${id}: ${html.slice(0, 99)}`))"""
OVERFLOW = "document.documentElement.scrollWidth - innerWidth"
PICTURES = os.environ.get("CONSOLE_PICTURES")
LOOKS = [("light", 1280), ("dark", 1280), ("dark", 390), ("light", 390)]
LISTS = ["/", "/desktops", "/inbox", "/jobs", "/batches", "/accounts"]
FORMS = ["/new", "/new?kind=task", "/new-job"]
SHEET = b"invoice,customer,region\nINV-1000,Firm0x Ltd,north\nINV-1001,Other,south\n" + b"".join(
    b"N%d,New Ltd,east\n" % number for number in range(5)
)


class Tour:
    def __init__(self, page, name):
        self.page, self.name, self.faults = page, name, []

    def open(self, address, ready="h1"):
        self.page.evaluate("address => { location.hash = address }", address)
        self.check(address, ready)

    def press(self, name):
        """For a button that opens a dialog."""
        button(self.page, name).first.click()
        self.check(f"dialog {name}", "dialog")
        self.page.keyboard.press("Escape")

    def check(self, what, ready):
        page = self.page
        expect(page.locator(ready).first).to_be_visible()
        expect(page.locator(".loading, [aria-busy=true]:not(button)")).to_have_count(0)
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE)
        for place, (theme, width) in enumerate(LOOKS):
            page.emulate_media(color_scheme=theme, reduced_motion="reduce")
            page.set_viewport_size({"width": width, "height": 900})
            # Half of the looks have both themes and both widths, in half of the time.
            found = page.evaluate(FIND_FAULTS) if place % 2 == 0 or PICTURES else []
            found += ["it is wider than the window"] * (page.evaluate(OVERFLOW) > 0)
            self.faults += [f"{what}, {theme}, {width}: {fault}" for fault in found]
            if PICTURES:
                name = re.sub(r"\W+", "-", f"{self.name} {what} {theme} {width}")
                page.screenshot(path=Path(PICTURES, f"{name}.png"), full_page=True)


def choose_sheet(page):
    file = {"name": "february.csv", "mimeType": "text/csv", "buffer": SHEET}
    page.get_by_label("Sheet or task file").set_input_files(file)


def test_an_empty_fleet(page, tmp_path):
    tour = Tour(page, "empty")
    with Controller(tmp_path) as fleet:
        page.goto(fleet.url)
        tour.check("sign-in", "form")
        visit(page, fleet, "/")
        for address in [*LISTS, *FORMS, "/nowhere"]:
            tour.open(address)
        tour.press("Keyboard shortcuts")
    tour.check("outage", ".outage")
    assert not tour.faults, "\n".join(tour.faults)

    page.evaluate("document.querySelector('main').append(document.createElement('input'))")
    assert page.evaluate(FIND_FAULTS) == ["label: <input>"]


def test_a_fleet_at_work(page, tmp_path):
    tour, batch = Tour(page, "full"), f"/batches/{BATCH}"
    store_worked_job(tmp_path, 80)
    with Controller(tmp_path, lease_s=3000) as fleet:
        asking, working = Pod(fleet), Pod(fleet)
        asking.post(
            "ask", index=0, kind="approval", text="Save?", screenshot=asking.store(screen())
        )
        ok(fleet.http.post(f"/v1{batch}/pause"))
        ok(fleet.http.put("/v1/accounts/books", json={"logins": [{"name": "robot"}]}))
        visit(page, fleet, "/")
        for pod in (asking, working):
            fleet.http.get(f"/v1{pod.path}/frame")
            pod.send_frame(screen("JPEG"))
        for address in LISTS:
            tour.open(address)
        for need in ("holds", "in_doubt", "rejected"):
            tour.open(f"/inbox?need={need}", "article button")
        for part in ("?key=INV-1009", "?tab=definition", "?tab=routine", "/edit", ""):
            tour.open(f"/jobs/pay{part}")
        choose_sheet(page)
        tour.check("next sheet", ".comparison")
        tour.open("/new-job")
        choose_sheet(page)
        page.get_by_label("Instruction").fill("Enter {invoice}.")
        page.get_by_label("Job name").fill("credits")
        page.get_by_label("Key", exact=True).fill("{invoice}")
        page.get_by_label("Start page").fill("http://127.0.0.1:1/")
        page.get_by_label("Allowed hosts").fill("127.0.0.1:1")
        page.get_by_label("How a row is checked").select_option("list")
        page.get_by_label("Page with the list").fill("http://127.0.0.1:1/")
        page.get_by_label("Cells to find").fill("{invoice}")
        button(page, "Try the first 3").click()
        tour.check("trial", ".tried")
        tour.open(f"{batch}/routine")
        tour.open(f"{batch}/tasks/INV-1009")
        tour.open(f"{batch}/tasks/INV-1050")
        tour.open(asking.path)
        tour.open(f"{working.path}/desktop")
        button(page, "Take over").click()
        tour.check("taken over", "[role=application]")
        tour.open(batch)
        for name in ("Limits", "Cancel", "Retry", "Export"):
            tour.press(name)
        tour.open("/accounts")
        for name in ("Edit", "Sign in by hand"):
            tour.press(name)
    assert not tour.faults, "\n".join(tour.faults)
