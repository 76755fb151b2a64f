"""A controller that hangs with its port open, and a change that gets no answer."""

import os
import signal
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.console import button, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@contextmanager
def hanging(fleet):
    os.kill(fleet.process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(fleet.process.pid, signal.SIGCONT)


def open_batch(page, fleet, name):
    ok(fleet.http.post("/v1/batches", json={"name": name, "tasks": [task()]}))
    expect(button(visit(page, fleet, f"/batches/{name}"), "Pause")).to_be_visible()


def test_a_hang_is_said_and_what_was_pressed_in_it_happens_once(page, fleet):
    open_batch(page, fleet, "hung")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    banner = page.get_by_role("alert")
    with hanging(fleet):
        button(page, "Pause").click()
        expect(banner).to_contain_text("does not answer. This page is as it was at")
        button(page, "Pause").click(force=True)
    expect(button(page, "Resume batch")).to_be_visible()
    expect(banner).to_have_count(0)
    assert sent == [f"{fleet.url}/v1/batches/hung/pause"]


def test_a_lost_answer_is_not_taken_for_a_refusal_and_is_said_once(page, fleet):
    open_batch(page, fleet, "lost")
    page.route("**/pause", lambda route: route.abort())
    for _ in range(3):
        button(page, "Pause").click()
        expect(button(page, "Pause")).not_to_have_attribute("aria-busy", "true")
    assert page.get_by_text("This may or may not have been done.").count() == 1


def test_what_somebody_deleted_does_not_stay_on_the_page(page, fleet):
    open_batch(page, fleet, "gone")
    ok(fleet.http.post("/v1/delete", json={"batch": "gone", "whole_batch": True}))
    expect(page.get_by_role("alert")).to_contain_text("no batch")
    expect(page.get_by_role("region", name="Tasks")).to_have_count(0)
