"""Browser actions in the timeline, the inbox and `show`. The tests speak for the pod."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.command import deskfleet
from tests.support.console import visit
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok, task
from tests.support.scripted_pods import Pod

REF = {"target": {"type": "ref", "ref": "ref_7"}}
IN_VIEWPORT = {"type": "coordinate", "x": 5, "y": 6}
SAVE = 'button "<img src=x>Save\u202e"'
SAVE_SHOWN = 'button "<img src=x>Save\\u202e"'
FIELD, BUTTON = [100, 200, 400, 230], [700, 500, 780, 540]
TREE = "\n".join(f'link "Row {n}" [ref_{n}]' for n in range(2000))


def action(name, given, output="", **target):
    record = {"tool": "browser", "name": name, "input": given, "state": "done", "output": output}
    return record | {"target": target or None}


def stored(pod, colour):
    Image.new("RGB", (1000, 625), colour).save(png := io.BytesIO(), "PNG")
    return pod.store(png.getvalue())


@pytest.fixture
def fleet(tmp_path):
    with Controller(tmp_path, lease_s=3000) as fleet:
        ok(fleet.http.post("/v1/batches", json={"name": "b", "tasks": [task()]}))
        pod = Pod(fleet)
        top, foot, after, asked = (stored(pod, each) for each in ("red", "lime", "blue", "yellow"))
        drag = {"from": IN_VIEWPORT, "target": IN_VIEWPORT}
        actions = [
            action("form_input", REF | {"value": "N1"}, label='textbox "Zip"', box=FIELD),
            action("zoom", {"region": [0, 0, 50, 50]}),
            action("left_click", REF, label=SAVE, box=BUTTON, points=[[740, 520]], screenshot=foot),
            action("left_click_drag", drag, points=[[50, 150], [300, 400]], screenshot=foot),
            action("read_page", {}, TREE),
            action("hover", REF, label="textbox", box=FIELD),
        ]
        steps = [{"index": 0, "screenshot": top}, {"index": 1, "actions": actions}]
        pod.post("report", steps=[{"screenshot": after, "complete": True} | each for each in steps])
        text = 'left_click {"target": {"type": "ref", "ref": "ref_7"}} on "Save" (approve_when: a)'
        pod.post("ask", index=0, kind="approval", text=text, action=actions[2], screenshot=asked)
        yield fleet


def drawn(page, colour):
    """Once the screenshot of that colour shows: each mark's number and place, in its pixels."""
    screen = page.locator("desk-screen")
    screen.scroll_into_view_if_needed()
    expect(screen).to_have_attribute("data-state", "ready")
    painted = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 1, 1).data]"
    assert screen.locator("canvas").evaluate(painted) == [*colour, 255]
    whole, found = screen.bounding_box(), {}
    for mark in screen.locator(".box, .mark, .region").all():
        x, y, width, height = (mark.bounding_box()[side] for side in ("x", "y", "width", "height"))
        x, y = x - whole["x"], y - whole["y"]
        is_point = mark.get_attribute("class") == "mark"
        place = [x + width / 2, y + height / 2] if is_point else [x, y, x + width, y + height]
        found[mark.inner_text()] = pytest.approx([n * 1000 / whole["width"] for n in place], abs=1)
    return found


def test_each_action_is_written_by_its_label_and_marked_on_its_own_screenshot(page, fleet):
    visit(page, fleet, "/batches/b/tasks/1")
    timeline = page.get_by_role("region", name="Timeline")
    expect(timeline.locator(".calls code")).to_have_text(
        ['textbox "Zip" = "N1"', "0, 0, 50, 50", SAVE_SHOWN, "from 5, 6 at 5, 6", "", "textbox"]
    )
    assert drawn(page, (255, 0, 0)) == {"1, 6": FIELD}
    fourth = timeline.get_by_role("button", name="Show the screen of action 4")
    fourth.click()
    for _ in ("when it is chosen", "by its link"):
        expect(fourth).to_have_attribute("aria-pressed", "true")
        assert drawn(page, (0, 255, 0)) == {"3": BUTTON, "4": [300, 400]}
        expect(timeline.locator(".drag")).to_have_count(1)
        expect(timeline.locator(".what")).to_have_count(3)
        page.reload()

    expect(timeline.locator(".calls pre")).to_be_hidden()
    timeline.get_by_text(f"2,000 lines, {len(TREE):,} characters").click()
    expect(timeline.get_by_text('link "Row 1999"')).to_be_visible()

    page.keyboard.press("ArrowRight")
    expect(timeline.locator(".detail code")).to_have_text(SAVE_SHOWN)
    assert drawn(page, (255, 255, 0)) == {"1": BUTTON}
    assert timeline.locator("img").count() == 0


def test_a_replayed_row_opens_on_its_filled_form_and_shows_no_other_steps_screen(page, fleet):
    ok(fleet.http.post("/v1/batches", json={"name": "replayed", "tasks": [task()]}))
    pod = Pod(fleet)
    signed_in, form, end = (stored(pod, colour) for colour in ("red", "lime", "blue"))
    link = {"actions": [action("left_click", REF, label='link "New"')], "routine": 1}
    fill = action("form_input", REF | {"value": "N1"}, label='textbox "Zip"')
    save = action("left_click", REF, label=SAVE, box=BUTTON, screenshot=form)
    steps = [
        link,
        {"actions": [fill, save], "routine": 1},
        {"screenshot": signed_in},
        link,
        link,
        {"screenshot": end, "routine": 1},
    ]
    pod.post("report", steps=[{"index": n, "complete": True} | s for n, s in enumerate(steps, 1)])

    visit(page, fleet, "/batches/replayed/tasks/1")
    assert drawn(page, (0, 255, 0)) == {"2": BUTTON}
    expect(page.get_by_text("2 of 7")).to_be_visible()
    page.goto(f"{page.url}?at=1.5")
    screen = page.locator("desk-screen")
    expect(screen).to_have_attribute("data-state", "missing")
    assert "A replayed row" in screen.evaluate("it => getComputedStyle(it, '::after').content")
    page.keyboard.press("ArrowRight")
    assert drawn(page, (0, 0, 255)) == {}


def test_an_approval_shows_its_control_boxed(page, fleet):
    visit(page, fleet, "/approvals")
    expect(page.locator(".asked")).to_have_text('Click on "Save" (approve_when: a)')
    expect(page.locator(".question pre")).to_have_text(f"left_click {SAVE_SHOWN}")
    assert drawn(page, (255, 255, 0)) == {"1": BUTTON}


def test_show_says_the_label_of_a_step_and_of_a_decided_approval(fleet, monkeypatch):
    monkeypatch.setenv("DESKFLEET_URL", fleet.url)
    monkeypatch.setenv("DESKFLEET_TOKEN", fleet.token)
    ok(fleet.http.post("/v1/batches/b/tasks/1/approve", json={"attempt": 1, "index": 0}))
    steps, decided = deskfleet("show", "b", "1").out.split("approved by")
    assert f"> left_click {SAVE_SHOWN}\n" in steps
    assert f"  left_click {SAVE_SHOWN}\n" in decided
