"""Routines in the console. The tests speak for the pods."""

import io
import uuid
from urllib.parse import quote

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.console import button, region, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok
from tests.support.routine_pods import JOB, lesson_of, rows, step
from tests.support.scripted_pods import Pod

MARKUP = "<img src=x>"
SAVE = f"Save {MARKUP}\u202e"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=3000) as fleet:
        yield fleet


@pytest.fixture
def batch(fleet):
    yield (name := uuid.uuid4().hex[:8])
    ok(fleet.http.post(f"/v1/batches/{name}/cancel"))


def submit(fleet, batch, job, these):
    body = {"name": batch, "job": job, "rows": these, "done_before": "run"}
    ok(fleet.http.post("/v1/batches", json=body))


def teach(fleet, presses=SAVE):
    pod = Pod(fleet)
    pod.post("permit", index=0, prompt_tokens=100, uncached_tokens=100, max_tokens=100)
    Image.new("RGB", (320, 200)).save(png := io.BytesIO(), "PNG")
    action = {"tool": "browser", "name": "left_click", "state": "done"}
    actions = [action | {"target": {"box": [9, top, 99, top + 20]}} for top in (20, 60, 100)]
    steps = [step(0) | {"screenshot": pod.store(png.getvalue())}, step(1) | {"actions": actions}]
    report = {"acted": True, "steps": steps, "calls": [{"permit": 0, "tokens": {"input": 10_000}}]}
    pod.post("finish", verified=True, lesson=lesson_of(pod.row, presses), report=report)


def states(fleet, batch):
    history = ok(fleet.http.get(f"/v1/batches/{batch}/routine"))
    return {each["version"]: each["state"] for each in history["versions"]}


def test_the_buttons_act_on_the_version_that_is_shown(page, fleet, batch):
    name = f"{MARKUP}/{batch}"
    unlike = rows([3, 4], customer="")
    submit(fleet, batch, JOB | {"job": name, "replay": "approve"}, [*rows(range(3)), *unlike])
    visit(page, fleet, f"/jobs/{quote(name, safe='')}?tab=routine")
    routine = region(page, "Routine")
    expect(routine).to_contain_text(ok(fleet.http.get(f"/v1/batches/{batch}/routine"))["why_none"])
    teach(fleet, "Save")
    expect(region(page, "Cost a row")).to_contain_text("mean of 1 row,")
    for _ in range(2):
        teach(fleet, "Save")
    expect(routine.locator(".badge")).to_have_text("Proposed")
    tags = routine.get_by_role("list", name="Columns of step 1").get_by_role("listitem")
    expect(tags).to_have_text(["invoice", "customer"])
    picture = routine.get_by_role("link", name="The screen at step 1")
    picture.scroll_into_view_if_needed()
    expect(picture.locator(".box[data-state=pressed]")).to_be_visible()
    picture.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("INV-1000")
    expect(region(page, "Timeline").locator(".box")).to_have_text(["1", "2", "3"])
    page.go_back()
    button(page, "Approve").click()
    button(page, "Approve version 1").click()
    expect(routine.locator(".badge")).to_have_text("Active")

    for _ in unlike:
        teach(fleet, "Save as draft")
    expect(routine).to_contain_text("Version 2 waits for approval.")
    expect(routine).not_to_contain_text("Save as draft")
    button(page, "Withdraw").click()
    button(page, "Back").click()
    assert states(fleet, batch) == {1: "active", 2: "proposed"}
    button(page, "Withdraw").click()
    button(page, "Withdraw version 1").click()
    expect(routine.locator(".badge")).to_have_text("Withdrawn")
    expect(button(page, "Withdraw")).to_have_count(0)

    region(page, "Versions of the routine").get_by_role("link", name="Version 2").click()
    expect(routine).to_contain_text('Click button "Save as draft"')
    button(page, "Approve").click()
    button(page, "Approve version 2").click()
    expect(routine.locator(".badge")).to_have_text("Active")
    assert states(fleet, batch) == {1: "withdrawn", 2: "active"}


def test_a_batch_leads_to_its_routine_and_rows_and_a_pages_text_stays_text(page, fleet, batch):
    submit(fleet, batch, {name: JOB[name] for name in JOB.keys() - {"job", "key"}}, rows(range(5)))
    for _ in range(3):
        teach(fleet)
    replayed = {"acted": True, "steps": [step(1, 1), step(2, 1)]}
    Pod(fleet).post("finish", verified=True, report=replayed)
    rescued, why = Pod(fleet), f"The page asks {MARKUP}"
    rescued.post("report", **replayed, hand_over={"cause": "dialog", "message": why})
    events = [{"index": 0, "kind": "routine", "text": f"The replay stopped (dialog). {why}"}]
    rescued.post("finish", verified=True, report={"steps": [step(3)], "events": events})

    reader = ok(fleet.http.post("/v1/tokens", json={"name": batch, "roles": ["read"]}))["secret"]
    visit(page, fleet, f"/batches/{batch}", reader)
    routine = region(page, "Routine")
    expect(routine).to_contain_text("and 1 partly; 2 verified")
    expect(routine).to_contain_text("Dialog 1")
    routine.get_by_role("link", name="Steps and versions").click()
    expect(routine).to_contain_text(f'Click button "Save {MARKUP}\\u202e"')
    expect(routine.get_by_role("button")).to_have_count(0)
    page.mouse.move(0, 0)
    expect(region(page, "Replayed with no model")).to_contain_text("1 of 5 rows, and 1 partly")
    (cost := region(page, "Cost a row")).get_by_role("group").press("ArrowLeft")
    expect(cost).to_contain_text("$0.00mean of 1 row")
    asked = []
    page.on("request", lambda sent: "/routine" in sent.url and asked.append(sent.url))
    with page.expect_request_finished(lambda sent: sent.url.endswith("/routine")):
        pass
    done = region(page, "Rows of version 1")
    expect(done.get_by_role("link")).to_have_count(2)
    expect(done).to_contain_text(why)
    expect(page.locator("main img")).to_have_count(0)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    assert {url.rpartition("/")[2] for url in asked} == {"routine"}

    done.get_by_role("link").last.click()
    timeline = region(page, "Timeline")
    expect(timeline.locator(".stop[data-status=replayed]")).to_have_text(["1", "2"])
    expect(timeline).to_contain_text("Replayed by version 1")
    timeline.get_by_role("button", name="Hand-over").click()
    expect(timeline).to_contain_text(why)
    expect(page.locator("main img")).to_have_count(0)
