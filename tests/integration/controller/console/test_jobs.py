"""Jobs, keys and outcomes in the console. The tests speak for the pods."""

import uuid
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.support.console import button, region, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok
from tests.support.scripted_pods import Pod

MARKUP = "<img src=x>/é?#%"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=3000) as fleet:
        yield fleet


@pytest.fixture
def job(fleet):
    yield {
        "job": f"{MARKUP} {uuid.uuid4().hex[:4]}",
        "key": "{invoice}",
        "instruction": "Enter invoice {invoice}.\nIts amount is {amount}.",
        "start_url": "http://127.0.0.1:9/invoices",
        "allow_hosts": ["127.0.0.1"],
        "outcomes": {"no_customer": f"No such customer {MARKUP}", "closed": "The period is closed"},
    }
    for batch in ok(fleet.http.get("/v1/batches"))["batches"]:
        ok(fleet.http.post(f"/v1/batches/{batch['name']}/cancel"))


def submit(fleet, name, job, **amounts):
    rows = [{"cells": {"invoice": key, "amount": str(amount)}} for key, amount in amounts.items()]
    return ok(fleet.http.post("/v1/batches", json={"name": name, "job": job, "rows": rows}))


def save(fleet, job):
    ok(fleet.http.put(f"/v1/jobs/{quote(job['job'], safe='')}", json={"definition": job}))


def heading(page):
    return page.get_by_role("heading", level=1)


def choose(page, name, text):
    sheet = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("Sheet or task file").set_input_files(sheet)


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size({"width": 1280, "height": 900})
    return width <= 360


def test_a_job_shows_its_versions_and_what_became_of_a_key(page, fleet, job):
    submit(fleet, "monday", job, A1=10)
    Pod(fleet).post("finish", answer=MARKUP)
    submit(fleet, "tuesday", job["job"], A1=10)
    save(fleet, job | {"instruction": f"Enter invoice {{invoice}}.\nType {{amount}} {MARKUP}"})
    visit(page, fleet, "/jobs")
    page.get_by_role("link", name=job["job"]).click()
    expect(heading(page)).to_have_text(job["job"])
    expect(region(page, "Newest batches").get_by_role("link")).to_have_text(["tuesday", "monday"])
    # Two tasks have succeeded, for one row.
    expect(region(page, "Totals").locator(".value")).to_have_text(
        ["1", "1", "0", "0", "0", "$0.00"]
    )
    assert fits_a_phone(page)
    page.get_by_role("link", name="Definition").click()
    expect(page.locator("del")).to_have_text(["Its amount is {amount}."])
    expect(page.locator("ins")).to_have_text([f"Type {{amount}} {MARKUP}"])
    page.get_by_label("Version", exact=True).select_option("1")
    expect(region(page, "Definition")).to_contain_text("Its amount is {amount}.")
    expect(page.get_by_text("Rows start with version 2")).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)

    page.get_by_role("link", name="Find a row").click()
    found = region(page, "Find a row")
    found.get_by_label("Key").fill("B2")
    page.keyboard.press("Enter")
    expect(found).to_contain_text("No row of this job has the key B2. A part of a key")
    found.get_by_label("Key").fill("a1")
    page.keyboard.press("Enter")
    expect(found.get_by_role("status")).to_contain_text("On 127.0.0.1:9: Succeeded")
    expect(found.locator("a strong")).to_have_text(["tuesday/A1", "monday/A1"])
    assert fits_a_phone(page)
    expect(page.locator("main img")).to_have_count(0)

    found.get_by_role("link", name="tuesday/A1").click()
    expect(page.get_by_text("has its result at no cost")).to_be_visible()
    page.get_by_role("link", name="monday/A1").click()
    expect(region(page, "Timeline")).to_be_visible()
    expect(region(page, "Row")).to_contain_text(f"{job['job']}, version 1")


def test_a_stored_job_compares_a_sheet_before_it_starts(page, fleet, job):
    save(fleet, job | {"key": "{month}/{invoice}"})
    visit(page, fleet, f"/jobs/{quote(job['job'], safe='')}")
    choose(page, "first.csv", "invoice,amount\nA1,10\nA2,20\n")
    page.get_by_label("Values for every row").fill("month")
    expect(page.get_by_role("alert")).to_contain_text("as name=value")
    page.get_by_label("Values for every row").fill("month=2027-01")
    button(page, "Start 2 tasks").click()
    expect(page.get_by_role("link", name=f"Job {job['job']}")).to_be_visible()
    for _ in range(2):
        Pod(fleet).post("finish")

    page.get_by_role("link", name="New batch").click()
    choose(page, "second.csv", "invoice,amount\nA1,10\nA2,21\nA3,30\n")
    page.get_by_label("Stored job").select_option(job["job"])
    page.get_by_label("Values for every row").fill("month=2027-01")
    compared = region(page, "Compared with earlier rows")
    expect(compared.locator(".tag")).to_have_text(["1 new", "1 done", "1 in conflict"])
    expect(compared.get_by_text("2027-01/A2")).to_be_visible()
    expect(page.locator(".preview ol .tag")).to_have_text(["done", "in conflict"])
    assert fits_a_phone(page)
    button(page, "Start 1 task").click()
    expect(page.get_by_text("1 row with other values than before will not run")).to_be_visible()
    expect(page.locator("tbody .badge")).to_have_text(["Succeeded", "Conflict", "Queued"])


def test_an_ambiguous_sheet_waits_for_skip_or_run_and_another_asks_again(page, fleet, job):
    del job["key"]
    submit(fleet, "earlier", job, A1=10)
    Pod(fleet).post("finish")
    visit(page, fleet, "/new")
    page.get_by_label("Stored job").select_option(job["job"])
    choose(page, "again.csv", "invoice,amount\nA1,10\nA2,20\n")
    expect(region(page, "Compared with earlier rows").get_by_role("listitem")).to_contain_text(
        "earlier"
    )
    expect(button(page, "Start")).to_be_disabled()
    page.get_by_label("Run them again").check()
    expect(button(page, "Start 2 tasks")).to_be_enabled()
    choose(page, "other.csv", "invoice,amount\nA1,10\nA3,30\n")
    expect(page.get_by_label("Run them again")).not_to_be_checked()
    expect(button(page, "Start")).to_be_disabled()
    page.get_by_label("Skip them").check()
    button(page, "Start 1 task").click()
    expect(page.locator("tbody .badge")).to_have_text(["Succeeded", "Queued"])


def test_outcomes_are_filtered_and_retried_and_a_corrected_row_shows_its_old_cells(
    page, fleet, job
):
    submit(fleet, "turned-down", job, A1=10, A2=20, A3=30)
    for pod, outcome in [(Pod(fleet), code) for code in ("no_customer", "closed", None)]:
        events = [{"index": 0, "kind": "already_done", "text": "no"}]
        pod.post("report", acted=outcome == "no_customer", events=events)
        pod.post("finish", reason="gave_up", outcome=outcome)
    visit(page, fleet, "/batches/turned-down")
    expect(page.locator("tbody .badge")).to_have_text(["no_customer", "closed", "Gave up"])
    page.get_by_label("Outcome").select_option("closed")
    expect(page.locator("tbody .row-link")).to_have_text(["A2"])
    page.goto(f"{fleet.url}/#/batches/turned-down?outcome=closed")
    expect(page.get_by_role("link", name="All 3")).to_have_attribute("aria-current", "true")
    expect(button(page, "Delete")).to_have_count(0)
    button(page, "Retry").click()
    expect(page.get_by_role("dialog")).to_contain_text("Run 1 task again?")
    button(page, "Queue again").click()
    expect(page.get_by_text("Queued 1 task again.")).to_be_visible()
    queued = ok(fleet.http.get("/v1/batches/turned-down/tasks?status=queued"))["results"]
    assert [result["id"] for result in queued] == ["A2"]

    page.goto(f"{fleet.url}/#/batches/turned-down/tasks/A1")
    expect(page.get_by_text(f"Outcome: no_customer. No such customer {MARKUP}")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(region(page, "Timeline")).to_contain_text("Already done?")
    submit(fleet, "turned-down", job, A1=11, A2=20, A3=30)
    button(page, "Retry").click()
    button(page.get_by_role("dialog"), "Run it again").click()
    expect(region(page, "Row")).to_contain_text("amount: 10 (now 11)")

    page.goto(f"{fleet.url}/#/jobs/{quote(job['job'], safe='')}?key=A1")
    found = region(page, "Find a row")
    expect(found.locator("dd:has(mark)")).to_have_text(["11 was 10", "10 now 11"])
    found.get_by_role("link", name="Attempt 1").click()
    expect(region(page, "Timeline")).to_be_visible()

    settlement = {"finding": "not_done", "cells": {"amount": "31"}}
    ok(fleet.http.post("/v1/batches/turned-down/tasks/A3/settle", json=settlement))
    page.goto(f"{fleet.url}/#/jobs/{quote(job['job'], safe='')}?key=A3")
    newest, oldest = (found.locator(".attempts > li").nth(place) for place in (0, 1))
    expect(newest).to_contain_text("queued it again")
    expect(newest.locator("dd")).to_have_text("31 was 30")
    expect(oldest).to_contain_text("Attempt 1")
