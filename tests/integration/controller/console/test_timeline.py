"""A task's page: the film, links to a moment, and what it fetches. The tests speak for the pod."""

import io
import re
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.console import button, visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task
from tests.support.routine_pods import step
from tests.support.scripted_pods import Pod

CLICK = {"tool": "computer", "name": "left_click", "input": {"coordinate": [9, 9]}, "state": "done"}
CLICK["target"] = {"label": 'button "Save"'}
# What each drawing leaves on the screen: its state, its shade of red, and its marks.
WATCH_SCREEN = """screen => {
  window.frames_ = [];
  const red = () => screen.shadowRoot.firstChild.getContext("2d").getImageData(0, 0, 1, 1).data[0];
  const note = () => frames_.push([screen.dataset.state, red(), screen.children.length]);
  new MutationObserver(note).observe(screen, { attributeFilter: ["src"] });
}"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=3000) as fleet:
        yield fleet


@pytest.fixture
def pod(fleet):
    ok(fleet.http.post("/v1/batches", json={"name": uuid.uuid4().hex[:8], "tasks": [task()]}))
    return Pod(fleet)


def steps(pod, indexes, replayed=()):
    """The screen after each is a shade of red that gives its index."""

    def screen(index):
        Image.new("RGB", (320, 200), (index, 0, 0)).save(png := io.BytesIO(), "PNG")
        return pod.store(png.getvalue())

    return [
        step(n, 1 if n in replayed else None) | {"screenshot": screen(n), "actions": [CLICK]}
        for n in indexes
    ]


def test_a_film_plays_to_its_end_with_no_empty_frame_and_stops_for_a_person(page, fleet, pod):
    file = {"path": "out/receipt.pdf", "digest": pod.store(b"receipt"), "size": 7}
    report = {"steps": steps(pod, range(6), replayed=(1, 2, 4))}
    pod.post("finish", answer="A line.\n" * 200, files=[file], report=report)
    page.set_viewport_size({"width": 1280, "height": 600})
    visit(page, fleet, pod.path)
    expect(page.get_by_role("button", name="receipt.pdf")).to_be_in_viewport()

    page.goto(f"{fleet.url}/#{pod.path}?at=1.2")
    timeline = page.get_by_role("region", name="Timeline")
    for _ in ("from the same page", "on opening it"):
        expect(button(page, "Play")).to_be_in_viewport()
        expect(timeline).to_contain_text("2 of 6")
        page.reload()
    expect(timeline.locator(".tag")).to_have_text(["Replayed"] * 3)
    expect(timeline.locator(".scrubber i")).to_have_count(2)

    expect(screen := timeline.locator("desk-screen")).to_have_attribute("data-state", "ready")
    screen.evaluate(WATCH_SCREEN)
    page.get_by_label("Speed").select_option("4")
    page.keyboard.press("Space")
    expect(timeline).to_contain_text("6 of 6")
    expect(button(page, "Play")).to_be_visible()
    shown = [["ready", red, marks] for red, marks in ((2, 1), (3, 1), (4, 1), (5, 0))]
    assert page.evaluate("frames_") == shown

    page.get_by_label("Speed").select_option("0.5")
    button(page, "Play").click()
    expect(timeline).to_contain_text("1 of 6")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Space")
    expect(button(page, "Pause")).to_be_visible()
    page.keyboard.press("Space")
    expect(button(page, "Play")).to_be_visible()
    with page.expect_download():
        page.get_by_role("button", name="receipt.pdf").press("Space")
    expect(button(page, "Play")).to_be_visible()


def test_a_film_follows_a_running_task_whose_page_fetches_only_what_is_new(page, fleet, pod):
    *done, begun = steps(pod, range(4))
    pod.post("report", steps=[*done, begun | {"complete": False, "actions": []}])
    page.emulate_media(reduced_motion="reduce")
    visit(page, fleet, f"{pod.path}?at=1.end")
    timeline = page.get_by_role("region", name="Timeline")
    expect(page.get_by_label("Speed")).to_have_value("0.5")
    page.get_by_label("Speed").select_option("4")
    button(page, "Play").click()

    pod.post("report", steps=[begun, *steps(pod, [4, 5])])
    with page.expect_response(re.compile(r"/record\?attempt=1&step=6$")) as news:
        expect(timeline.locator(".what")).to_have_text(["Click"] * 5 + ["Latest screen"])
    assert news.value.json()["attempts"][0]["steps"] == []
    expect(timeline).to_contain_text("6 of 6")
    pod.ask("Pay the second invoice?")
    expect(button(page, "Approve")).to_be_visible()
    expect(button(page, "Pause")).to_be_visible()
    pod.post("finish", reason="denied")
    expect(button(page, "Play")).to_be_visible()
    expect(timeline).to_contain_text("7 of 7")
    ok(fleet.http.post(f"/v1{pod.path}/settle", json={"finding": "done"}))
    expect(page.get_by_role("region", name="Row")).to_contain_text(" found it in the application.")
