"""Several people at one fleet, and buttons that act on many tasks. The tests speak for the pods."""

import uuid

import pytest
from playwright.sync_api import expect

from controller.store.file_store import digest_of
from tests.support.console import button, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task
from tests.support.scripted_pods import Pod

# The base point of X25519, which serves as a public key.
POD_KEY = "09" + "00" * 31


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=3000) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def ann(fleet):
    token = ok(fleet.http.post("/v1/tokens", json={"name": "ann", "roles": ["approve"]}))
    with fleet.client(token["secret"]) as client:
        yield client


class Batch:
    def __init__(self, fleet):
        self._fleet, self.name, self._pods = fleet, uuid.uuid4().hex[:8], []
        self.path = f"/batches/{self.name}"

    def start(self, *tasks, running=None):
        ok(self._fleet.http.post("/v1/batches", json={"name": self.name, "tasks": tasks}))
        self._pods += [Pod(self._fleet) for _ in tasks[:running]]
        return self._pods

    def having(self, status):
        page = ok(self._fleet.http.get(f"/v1{self.path}/tasks", params={"status": status}))
        return "".join(result["id"] for result in page["results"])

    def end(self):
        ok(self._fleet.http.post(f"/v1{self.path}/cancel"))
        for pod in self._pods:
            pod.post("finish", reason="cancelled")


@pytest.fixture
def batch(fleet):
    yield (made := Batch(fleet))
    made.end()


def approve(client, pod, index=0):
    ok(client.post(f"/v1{pod.path}/approve", json={"attempt": 1, "index": index}))


def test_the_inbox_says_who_decided_and_offers_no_other_question_unasked(page, fleet, batch, ann):
    first, second, third = batch.start(task(), task(), task())
    first.ask("Pay 10 to Alice?")
    second.ask("Delete all suppliers?")
    third.ask("Send the reminder?")
    card = visit(page, fleet, "/inbox").get_by_role("article")
    expect(card).to_contain_text("Pay 10 to Alice?")
    link = page.get_by_role("link", name="Pay 10 to Alice?").get_attribute("href")
    approve(ann, first)
    for _ in ("as it happens", "by an old link"):
        expect(page).to_have_title("(2) Needs a person · deskfleet")
        expect(card).to_contain_text("Approved by ann")
        assert button(page, "Approve").count() == 0
        expect(card).to_contain_text("Pay 10 to Alice?")
        page.goto("about:blank")
        page.goto(f"{fleet.url}/{link}")
    first.post("report", voided={0: "The form changed."})
    page.reload()
    expect(card).to_contain_text("Approved by ann, but not done")
    expect(card).to_contain_text("The form changed.")

    page.get_by_role("link", name="Delete all suppliers?").click()
    button(page, "Deny").click()
    expect(card).to_contain_text("Send the reminder?")
    assert (second.verdicts(), third.verdicts()) == (["denied"], [])
    page.goto(f"{fleet.url}/#/inbox?open=nonsense")
    expect(page.get_by_text("This link names nothing")).to_be_visible()


def test_whoever_approved_and_moved_on_is_told_that_it_was_not_done(page, fleet, batch):
    (pod,) = batch.start(task())
    pod.ask("Pay 10 to Alice?")
    button(visit(page, fleet, "/inbox"), "Approve").click()
    expect(page.get_by_text("Nobody is waiting for you")).to_be_visible()
    pod.post("report", voided={0: "The form changed."})
    page.get_by_role("link", name="Jobs").click()
    told = page.get_by_text("was not done. The form changed.")
    expect(told.get_by_role("link")).to_have_attribute("href", f"#{pod.path}")
    button(page, "Dismiss").click()
    expect(told).to_have_count(0)


@pytest.mark.parametrize("view", ["", "/desktop"])
def test_a_tasks_next_question_does_not_take_the_place_of_the_last(page, fleet, batch, ann, view):
    (pod,) = batch.start(task())
    pod.ask("Pay 10 to Alice?")
    expect(button(visit(page, fleet, pod.path + view), "Approve")).to_be_enabled()
    approve(ann, pod)
    pod.ask("Delete all suppliers?")
    expect(button(page, "Show the next question")).to_be_visible()
    expect(page.get_by_text("Approved by ann")).to_be_visible()
    assert button(page, "Approve").count() == 0
    button(page, "Show the next question").click()
    expect(button(page, "Approve")).to_be_enabled()
    button(page, "Approve").press("Enter")
    expect(page.get_by_role("form", name="Decision")).to_have_count(0)
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    assert pod.verdicts() == ["approved", "approved"]
    pod.post("report", voided={1: "The form changed."})
    expect(page.get_by_text("The approved action was not done")).to_be_visible()


def test_a_note_stays_a_note_while_another_tab_takes_over(page, fleet, batch):
    def inputs():
        return len(pod.post("renew", input_key=POD_KEY)["inputs"])

    (pod,) = batch.start(task())
    pod.ask("Which account?", "question")
    writer = visit(page, fleet, f"{pod.path}/desktop")
    writer.get_by_label("Your answer").press_sequentially("The blue")
    driver = visit(page.context.new_page(), fleet, f"{pod.path}/desktop")
    button(driver, "Take over").click()
    expect(writer.get_by_text("the desktop").first).to_be_visible()
    writer.keyboard.type(" one.\n")
    assert writer.get_by_role("application").count() == inputs() == 0
    expect(writer.get_by_label("Your answer")).to_have_value("The blue one.\n")
    expect(writer.get_by_text("operator has the desktop")).to_be_visible()
    expect(button(writer, "Answer")).to_be_disabled()

    driver.reload()
    expect(driver.get_by_label("The desktop's keyboard")).to_be_focused()
    with driver.expect_response("**/input"):
        driver.keyboard.press("Enter")
    assert inputs() == 1

    button(writer, "Take it from operator").click()
    button(writer, "Take the desktop").click()
    expect(driver.get_by_text("operator has the desktop")).to_be_visible()
    assert driver.get_by_role("application").count() == 0
    writer.get_by_label("Note for the record").fill("Done by hand.")
    button(writer, "Hand back").click()
    expect(driver.get_by_text("Handed back by operator")).to_be_visible()
    assert pod.verdicts() == ["handed_back"]


def test_retry_counts_and_queues_what_the_list_shows(page, fleet, batch):
    regions = ["north", "north", "north", "south", "north"]
    pods = batch.start(*(task(labels={"region": name}) for name in regions))
    for pod, reason in zip(pods, ["timeout", "timeout", "stuck", "timeout"], strict=False):
        pod.post("finish", reason=reason, report={"acted": pod.id != "1"})
    visit(page, fleet, f"{batch.path}?status=failed&reason=timeout&label=region%3Dnorth")
    expect(page.locator("tbody .row-link")).to_have_text(["1", "2"])
    button(page, "Retry").click()
    dialog = page.get_by_role("dialog")
    before = dialog.inner_text()
    page.get_by_label("Include tasks that had acted").check()
    after = dialog.inner_text()
    pods[4].post("finish", reason="timeout")
    button(page, "Queue again").click()
    expect(page.get_by_text("again.")).to_be_visible()
    assert batch.having("queued") == "12"
    assert "Run 1 task again?" in before and "Run 2 tasks again?" in after


def test_cancel_counts_and_cancels_what_the_list_shows(page, fleet, batch):
    def cancel(query, title):
        page.goto(f"{fleet.url}/#{batch.path}?{query}")
        button(page, "Cancel").click()
        assert title in page.get_by_role("dialog").inner_text()
        with page.expect_response("**/cancel"):
            button(page, "Cancel tasks").click()

    tasks = (task(labels={"region": name}) for name in ["north", "south"] * 3)
    pods = batch.start(*tasks, running=2)
    visit(page, fleet, "/")
    cancel("status=queued&label=region%3Dnorth", "Cancel 2 tasks?")
    cancel("status=running&label=region%3Dsouth", "Cancel 1 task?")
    assert (batch.having("cancelled"), batch.having("queued")) == ("35", "46")
    assert [pod.post("renew")["stop"] for pod in pods] == [None, "cancel"]

    for status, absent in (("cancelled", "Cancel"), ("queued", "Retry")):
        page.goto(f"{fleet.url}/#{batch.path}?status={status}")
        expect(button(page, absent)).to_have_count(0)

    page.goto(f"{fleet.url}/#{batch.path}/tasks/4")
    expect(page.get_by_role("heading", level=1)).to_have_text("4")
    button(page, "Cancel").dblclick()
    button(page, "Cancel task").dblclick()
    expect(button(page, "Retry")).to_be_visible()
    assert (batch.having("cancelled"), batch.having("queued")) == ("345", "6")


def test_delete_takes_a_task_then_those_with_a_label_then_the_batch(page, fleet, batch):
    def delete(title):
        button(page, "Delete").click()
        assert title in page.get_by_role("dialog").inner_text()
        with page.expect_response("**/delete"):
            button(page, "Delete for good").click()

    batch.start(*(task(labels={"region": name}) for name in ["north", "south"] * 3), running=0)
    visit(page, fleet, f"{batch.path}/tasks/1")
    delete("Delete this task?")
    page.wait_for_url(f"**#{batch.path}")
    page.goto(f"{fleet.url}/#{batch.path}?status=queued")
    expect(button(page, "Export")).to_be_visible()
    expect(button(page, "Delete")).to_have_count(0)
    page.goto(f"{fleet.url}/#{batch.path}?label=region%3Dnorth")
    delete("Delete 2 tasks with region=north?")
    assert batch.having("queued") == "246"
    page.goto(f"{fleet.url}/#{batch.path}")
    delete("Delete this batch and its 3 tasks?")
    page.wait_for_url("**#/batches")
    batch.start(task(), running=0)
    assert batch.having("queued") == "1"


def test_a_file_is_not_served_from_the_browsers_cache_after_signing_out(page, fleet, batch):
    (pod,) = batch.start(task(files=[{"path": "pay.txt", "text": "Salaries"}]))
    address = f"{fleet.url}/v1{pod.path}/files/{digest_of(b'Salaries')}"
    status = "async ([url, headers]) => (await fetch(url, {headers, cache: 'force-cache'})).status"
    visit(page, fleet, pod.path)
    assert page.evaluate(status, [address, {"authorization": f"Bearer {fleet.token}"}]) == 200
    button(page, "Sign out").click()
    assert page.evaluate(status, [address, {}]) == 401


def test_a_message_on_a_task_that_succeeded_is_shown(page, fleet, batch):
    message = "A person denied a payment."
    (pod,) = batch.start(task())
    pod.post("finish", answer="Entered.", message=message)
    for address in (batch.path, pod.path):
        visit(page, fleet, address)
        expect(page.get_by_role("main")).to_contain_text(message)
        expect(page.get_by_role("main")).to_contain_text("Entered.")
