"""The inbox of what needs a person. The tests speak for the pods."""

import io
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.console import button, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task
from tests.support.routine_pods import JOB, lesson_of, rows
from tests.support.scripted_pods import Pod

OUTCOMES = {"no_customer": "The customer is not in the list."}
SAVING = {"tool": "computer", "name": "left_click", "input": {"coordinate": [70, 50]}}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    secrets = {"DESKFLEET_SECRET_PASSWORD": "made-up"}
    with Controller(tmp_path_factory.mktemp("fleet"), secrets, lease_s=3000) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def tokens(fleet):
    def made(name, *roles):
        return ok(fleet.http.post("/v1/tokens", json={"name": name, "roles": roles}))["secret"]

    return {"ann": made("ann", "approve", "submit"), "reader": made("reader", "read")}


class Batch:
    def __init__(self, fleet):
        self._fleet, self.name, self._pods = fleet, uuid.uuid4().hex[:8], []
        self.path = f"/batches/{self.name}"

    def submit(self, **body):
        ok(self._fleet.http.post("/v1/batches", json={"name": self.name, **body}))

    def queue(self, these, **fields):
        self.submit(job=JOB | {"job": self.name, "outcomes": OUTCOMES} | fields, rows=these)

    def claim(self):
        self._pods.append(Pod(self._fleet))
        return self._pods[-1]

    def reject(self, message="No such customer."):
        pod = self.claim()
        ending = {"reason": "gave_up", "outcome": "no_customer", "message": message}
        pod.post("finish", **ending, report={"acted": True})
        return pod

    def leave_in_doubt(self):
        pod = self.claim()
        steps = [{"index": 1, "actions": [SAVING], "screenshot": screen_of(pod)}]
        events = [{"index": 0, "kind": "check", "text": "curl: no such <b>invoice"}]
        report = {"acted": True, "steps": steps, "events": events}
        pod.post("finish", reason="check_failed", message="The check failed.", report=report)
        return pod

    def result(self, pod):
        return ok(self._fleet.http.get(f"/v1{pod.path}"))

    def end(self):
        http = self._fleet.http
        ok(http.post(f"/v1{self.path}/cancel"))
        running = {result["id"] for result in ok(http.get("/v1/running"))["results"]}
        for pod in {pod.id: pod for pod in self._pods if pod.id in running}.values():
            pod.post("finish", reason="cancelled")
        ok(http.post("/v1/delete", json={"batch": self.name, "whole_batch": True}))


@pytest.fixture
def batch(fleet):
    yield (made := Batch(fleet))
    made.end()


def screen_of(pod):
    Image.new("RGB", (1400, 875), "teal").save(png := io.BytesIO(), "PNG")
    return pod.store(png.getvalue())


def card(page):
    return page.get_by_role("article")


def entries(page):
    return page.get_by_role("navigation", name="Needs a person").get_by_role("link")


def press_by_keyboard(page, name):
    expect(button(page, name)).to_be_enabled()
    button(page, name).press("Enter")


def test_questions_come_by_their_time_left_with_evidence_and_keep_what_was_typed(
    page, fleet, batch
):
    batch.submit(
        tasks=[
            task(id="late", approval_timeout_s=3000),
            task(id="soon", instruction="Pay the <b>invoice.", approval_timeout_s=1000),
        ]
    )
    late, soon = batch.claim(), batch.claim()
    late.ask("Which account?", "question")
    soon.post(
        "ask", index=0, kind="approval", text="Pay?", action=SAVING, screenshot=screen_of(soon)
    )
    visit(page, fleet, "/approvals")
    expect(entries(page).locator("strong")).to_have_text(["soon", "late"])
    expect(page).to_have_title("(2) Needs a person · deskfleet")
    expect(page.get_by_role("link", name="Needs a person 2")).to_be_visible()
    expect(card(page)).to_contain_text("Pay the <b>invoice.")
    button(page, "Full size").click()
    whole = page.get_by_role("dialog").locator("[data-state=ready]")
    expect(whole.locator(".mark")).to_be_visible()
    assert whole.bounding_box()["width"] == 1400
    button(page, "Close").click()

    page.get_by_label("Note for the model").fill("Only this once.")
    entries(page).last.click()
    page.get_by_label("Your answer").fill(" \n")
    button(page, "Answer").click()
    expect(page.locator("textarea:invalid")).to_be_focused()
    page.keyboard.type("The blue one.")
    page.reload()
    expect(page.get_by_label("Your answer")).to_have_value("The blue one.")
    button(page, "Answer").dblclick()
    expect(page.get_by_label("Note for the model")).to_have_value("Only this once.")
    expect(card(page).get_by_role("heading", level=2)).to_be_focused()
    assert soon.verdicts() == []
    press_by_keyboard(page, "Approve")
    expect(page.get_by_text("Nobody is waiting for you")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    notes = [pod.post("renew")["decisions"]["0"]["note"] for pod in (late, soon)]
    assert notes == ["The blue one.", "Only this once."]


def test_a_row_in_doubt_is_settled_once_by_two_people(page, other_page, fleet, batch, tokens):
    batch.queue(rows(range(3)))
    found, missing, hopeless = (batch.leave_in_doubt() for _ in range(3))
    batch.queue(rows([2], customer="Renamed Ltd"))
    visit(page, fleet, "/inbox")
    visit(other_page, fleet, "/inbox", tokens["ann"])
    for evidence in ("Check failed", "no such <b>invoice", "Clickat 70, 50", "KeyINV-1000"):
        expect(card(page)).to_contain_text(evidence)
    expect(card(page).locator("desk-screen")).to_have_attribute("data-state", "ready")
    page.get_by_label("customer").fill("Another")
    expect(button(page, "It is not: run it again")).to_be_enabled()
    expect(button(page, "It is in the application")).to_be_disabled()
    button(page, "Undo 1 change").click()
    expect(page.get_by_label("customer")).to_have_value("Firm0x Ltd")

    # The press is on its way while the other person decides.
    held = []
    page.route("**/settle", lambda route: held.append(route), times=1)
    button(page, "It is not: run it again").click()
    button(other_page, "It is in the application").dblclick()
    expect(card(other_page)).to_contain_text(missing.id)
    expect(card(page)).to_contain_text("ann found it in the application")
    with page.expect_response("**/settle") as refused:
        held[0].continue_()
    assert refused.value.status == 409
    expect(entries(page).first).to_contain_text("Closed")

    button(page, "Next").click()
    press_by_keyboard(page, "It is not: run it again")
    expect(card(page).get_by_role("heading", name=hopeless.id)).to_be_focused()
    expect(card(page)).to_contain_text("It ran with customer “Firm2x Ltd”")
    expect(page.get_by_label("customer")).to_have_value("Renamed Ltd")
    button(page, "Set aside").click()
    expect(page).to_have_title("Needs a person · deskfleet")
    statuses = [batch.result(pod)["status"] for pod in (found, missing, hopeless)]
    assert statuses == ["succeeded", "queued", "failed"]


def test_a_rejected_row_is_corrected_in_place_and_on_its_own_page(page, fleet, batch, tokens):
    batch.queue(rows([0], address="1 High St\r\nLeeds"))
    pod = batch.reject()
    visit(page, fleet, "/inbox?need=rejected")
    expect(card(page)).to_contain_text(f"no_customer {OUTCOMES['no_customer']}No such customer.")
    page.get_by_label("customer").fill("Firm Ltd")
    expect(page.get_by_label("invoice")).not_to_be_editable()
    page.reload()
    expect(card(page)).to_contain_text("Was: Firm0x Ltd")

    with fleet.client(tokens["ann"]) as ann:
        ok(ann.post(f"/v1{pod.path}/settle", json={"finding": "not_done"}))
    batch.reject("Still no such customer.")
    expect(card(page)).to_contain_text("It has changed since you opened it")
    expect(card(page)).to_contain_text("Still no such customer.")
    assert button(page, "Run it again").count() == 0
    button(page, "Settle it as it is now").click()
    button(page, "Run it again").click()
    expect(page.get_by_text("None here")).to_be_visible()
    pod = batch.claim()
    assert pod.row == rows([0], address="1 High St\r\nLeeds", customer="Firm Ltd")[0]["cells"]

    pod.post("finish", reason="stuck")
    page.goto(f"{fleet.url}/#{pod.path}")
    page.get_by_label("customer").fill("Firm plc")
    expect(button(page, "Retry")).to_have_count(0)
    page.get_by_role("form", name="Settlement").get_by_role("button", name="run it again").click()
    expect(page.get_by_role("form", name="Settlement")).to_have_count(0)
    assert batch.claim().row["customer"] == "Firm plc"


def test_rows_are_paged_and_only_those_counted_are_set_aside(
    page, other_page, fleet, batch, tokens
):
    batch.queue(rows(range(53)))
    for _ in range(51):
        batch.reject()
    batch.leave_in_doubt()
    theirs = card(visit(other_page, fleet, "/inbox", tokens["reader"]))
    expect(theirs).to_contain_text("Settling needs a token with the role submit.")
    assert theirs.get_by_role("button", name="aside").count() == 0
    theirs.get_by_role("link", name="Show the 51 rows of this batch that are rejected").click()
    expect(other_page.get_by_text("1–50 of 51")).to_be_visible()

    visit(page, fleet, "/inbox").get_by_role("link", name="Rejected 51").click()
    button(page, "Next page").click()
    expect(page.get_by_text("51–51 of 51")).to_be_visible()
    expect(entries(page).locator("strong")).to_have_text(["INV-1050"])
    button(page, "Set all aside…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Set 51 rejected rows aside?")
    late = batch.reject()
    button(page, "Set them aside").click()
    expect(page.get_by_text("Set 51 rows aside.")).to_be_visible()
    left = [row["result"]["id"] for row in ok(fleet.http.get("/v1/inbox"))["rows"]]
    assert sorted(left) == ["INV-1051", late.id]


def test_a_routine_is_approved_and_a_held_login_resumed(page, fleet, batch):
    batch.queue(rows(range(6)), replay="approve", account=batch.name, secrets=["PASSWORD"])
    for _ in range(3):
        pod = batch.claim()
        pod.post("finish", verified=True, lesson=lesson_of(pod.row), report={"acted": True})
    for _ in range(2):
        pod = batch.claim()
        pod.post("signin", version=0, number=0, secrets=["PASSWORD"])
        pod.post("finish", reason="gave_up")
    visit(page, fleet, "/inbox?need=routines")
    expect(card(page)).to_contain_text('Click button "Save"')
    button(page, "Approve").click()
    button(page, "Approve version 1").click()
    expect(card(page)).to_contain_text("Approved by operator.")
    assert ok(fleet.http.get(f"/v1{batch.path}/routine"))["active"]["version"] == 1

    page.get_by_role("link", name="Holds").click()
    expect(button(page, "Sign in by hand")).to_be_visible()
    button(page, "Resume").click()
    button(page, "Try once more").click()
    expect(card(page)).to_contain_text("This hold has been lifted.")
    assert ok(fleet.http.get("/v1/fleet"))["holds"] == []


def test_a_row_in_doubt_shows_its_very_last_action_and_its_check_in_plain_words(page, fleet, batch):
    batch.queue(rows([1]))
    typing = {"tool": "computer", "name": "type", "input": {"text": "A line\n" * 20}}
    report = {"acted": True, "steps": [{"index": 1, "actions": [typing] * 4 + [SAVING]}]}
    message = "The check exited with status 1: deskfleet-page: 0 rows have the cell 'A1'."
    batch.claim().post("finish", reason="check_failed", message=message, report=report)
    visit(page, fleet, "/inbox")
    expect(card(page)).to_contain_text("The check said: 0 rows have the cell 'A1'.")
    expect(card(page).locator(".calls > li").last).to_be_in_viewport()
