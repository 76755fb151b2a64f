"""Each guard of the pipeline, against each member of the browser toolset."""

import hashlib

import pytest
from pydantic import ValidationError

from agent_pod.agent.step_meter import StepMeter
from agent_pod.agent.tools.base import ToolCall
from agent_pod.desktop_protocol.browser_interface import READ_CHARS, Aim
from agent_pod.desktop_protocol.interface import (
    ActionError,
    Control,
    InputStoppedError,
    Notice,
    NoticeKind,
)
from deskfleet.schema.actions import CLICKS
from deskfleet.schema.task import OPTIONAL_BROWSER_MEMBERS, Task
from tests.support.pipeline_harness import VALUE, Harness

SITE = "http://127.0.0.1:8000"
REF, POINT = {"type": "ref", "ref": "ref_1"}, {"type": "coordinate", "x": 5, "y": 6}
FILES = [
    {"path": "scan.pdf", "text": "x"},
    {"path": "judge.txt", "text": "x", "visible": False},
]


def browser(name, **given):
    return ToolCall("browser", name, given)


def bench(*, scripts=False, **fields):
    more = [f"browser:{each}" for each in OPTIONAL_BROWSER_MEMBERS[not scripts :]]
    fields = {"tools": ["browser", *more], "start_url": SITE, "files": FILES} | fields
    harness = Harness(**fields | ({"secrets": []} if scripts else {}))
    pay = Aim(
        controls=[Control(names=["Pay"], address=SITE)], label='button "Pay"', box=[1, 2, 3, 4]
    )
    harness.desktop.browser.aims = dict.fromkeys(("ref_1", (5, 6), None), pay)
    return harness


PRESSING = [
    *(browser(name, target=target) for name in CLICKS for target in (REF, POINT)),
    browser("left_mouse_down", target=POINT),
    browser("left_mouse_up", target=POINT),
    browser("left_click_drag", target=POINT, **{"from": POINT}),
    browser("key", text="Tab Enter"),
    browser("hold_key", text="space", duration=0.5),
    browser("type", text="\n"),
    browser("form_input", target=REF, value=True),
    browser("file_upload", target=REF, paths=["scan.pdf"]),
]
CHANGING = [
    *PRESSING,
    browser("hover", target=REF),
    browser("mouse_move", target=POINT),
    browser("scroll", target=POINT, scroll_direction="down"),
    browser("navigate", url=SITE),
    browser("navigate", url="reload"),
    browser("close_tab", tab_id="tab_1"),
    browser("javascript_exec", text="1"),
]
READING = [
    browser("read_page"),
    browser("find", query="pay"),
    browser("get_page_text"),
    browser("read_console"),
    browser("read_network"),
]
LOOKING = [
    *READING,
    browser("screenshot"),
    browser("zoom", region=[0, 0, 9, 9]),
    browser("scroll_to", target=REF),
    browser("wait", duration=0.01),
    browser("new_tab"),
    browser("list_tabs"),
    browser("switch_tab", tab_id="tab_1"),
]


def each(calls):
    return pytest.mark.parametrize("call", calls, ids=lambda call: call.name)


def test_these_are_all_of_the_sdks_members():
    from anthropic.types import BrowserToolsetConfigsParam

    assert {call.name for call in CHANGING + LOOKING} == set(
        BrowserToolsetConfigsParam.__annotations__
    )


@each(CHANGING)
async def test_a_change_sets_acted_and_waits_for_a_person_and_for_the_desktop(call):
    free, held, taken = (bench(scripts=True, approval=a) for a in ("never", "always", "never"))
    taken.person_acted = True

    assert not (await free.run(call)).is_error and free.acted and free.done
    assert "Denied" in (await held.run(call)).text and not (held.acted or held.done)
    assert "A person has used" in (await taken.run(call)).text and not taken.done


@each(LOOKING)
async def test_looking_is_not_acting(call):
    harness = bench(approval="always")
    result = await harness.run(call)
    assert not (result.is_error or harness.acted or harness.asked)
    assert result.browser_state["tabs"]


@each(PRESSING)
async def test_a_pattern_is_searched_in_the_real_controls_label(call):
    harness, other = bench(approve_when=["^Pay$"]), bench(approve_when=["^Delete$"])
    await harness.run(call)
    assert '"Pay"' in harness.asked[0]
    assert [each[2].text for each in harness.done] == (["Tab"] if call.name == "key" else [])
    assert not (await other.run(call)).is_error and not other.asked


@pytest.mark.parametrize(
    "call",
    [
        browser("navigate", url=f"{SITE}/%64elete?id=1"),
        browser("form_input", target=REF, value="delete"),
        browser("key", text="cmd+s"),
        browser("javascript_exec", text="1"),
    ],
)
async def test_a_pattern_holds_an_address_a_value_a_shortcut_and_any_script(call):
    harness = bench(scripts=True, approve_when=["delete", "Save"])
    assert (await harness.run(call)).is_error and harness.asked and not harness.done


async def test_an_approved_reference_that_has_become_another_control_is_not_clicked():
    harness = bench(verdict="approved", approve_when=["Pay"])
    other = Aim(controls=[Control(names=["Pay all"])])
    harness.meanwhile = lambda: harness.desktop.browser.aims.update(ref_1=other)
    result = await harness.run(browser("left_click", target=REF))
    assert "changed while the person was deciding" in result.text and not harness.done


async def test_a_stale_reference_leaves_the_row_free_to_run_again():
    harness = bench()
    result = await harness.run(browser("left_click", target={"type": "ref", "ref": "ref_9"}))
    assert (result.is_error, result.browser_state, harness.acted) == (True, None, False)


@each([browser("left_click", target=REF), browser("key", text="Enter")])
async def test_nothing_is_aimed_before_the_desktop_is_free_and_a_stop_says_what_was_done(call):
    harness = bench(approve_when=["Delete"])

    async def stopped(action):
        raise InputStoppedError("A tab has closed.")

    harness.desktop.browser.aim, harness.person_acted = stopped, True
    assert "A person has used" in (await harness.run(call)).text
    assert (await harness.run(call)).text == "A tab has closed. Nothing of this call was done."
    assert (harness.errors, harness.acted) == (["tool.input_stopped"], False)


@pytest.mark.parametrize("name", ["type", "form_input"])
@pytest.mark.parametrize("address", [SITE, "http://127.0.0.1:9000", "", None])
async def test_a_secret_goes_only_to_its_host(name, address):
    harness, given = bench(), "a {{secret:KEY}}"
    aim = Aim(controls=[] if address is None else [Control(address=address)])
    harness.desktop.browser.aims = {"ref_1": aim, None: aim}
    fields = {"text": given} if name == "type" else {"target": REF, "value": given}
    result = await harness.run(browser(name, **fields))

    sent = "".join(action.value or action.text for *_, action in harness.done)
    assert (sent == f"a {VALUE}", VALUE in sent, not result.is_error) == (address == SITE,) * 3
    assert VALUE not in harness.steps[-1].model_dump_json()


@each(
    [
        browser("navigate", url=SITE + "/?q={{secret:KEY}}"),
        browser("find", query="{{secret:KEY}}"),
        browser("key", text="{{secret:KEY}}"),
        browser("form_input", target=REF, value="x", tab_id="{{secret:KEY}}"),
    ]
)
async def test_a_secret_goes_nowhere_else(call):
    harness = bench()
    assert "A secret can be used only" in (await harness.run(call)).text and not harness.done


@each([*READING, browser("left_click", target=REF), browser("list_tabs")])
async def test_no_secret_comes_back(call):
    harness = bench()
    page = harness.desktop.browser
    page.page = page.tabs[0].title = page.tabs[0].url = page.aims["ref_1"].label = f"a {VALUE}"
    said = repr(await harness.run(call)) + harness.steps[-1].model_dump_json()
    assert VALUE not in said and "{{secret:KEY}}" in said


@each([*READING, browser("left_click", target=REF), browser("list_tabs"), browser("new_tab")])
async def test_a_typed_secret_does_not_come_back_in_the_pages_own_spelling(call):
    harness, shown = bench(verdict="approved", approve_when=["Pay from"]), "MADE UP VALUE"
    page = harness.desktop.browser
    await harness.run(browser("form_input", target=REF, value="{{secret:KEY}}"))

    async def refuse():
        raise ActionError(f"A dialog says {shown}.")

    page.open_tab, page.tabs[0].url = refuse, f"{SITE}/?a=MADE+UP%20VALUE"
    page.page = page.tabs[0].title = page.aims["ref_1"].label = shown
    page.aims["ref_1"].controls[0].names = [f"Pay from {shown}?"]
    harness.desktop.notices.append(Notice(kind=NoticeKind.DIALOG, detail=shown))
    said = repr([await harness.run(call), harness.asked, harness.steps[-1]])
    assert "MADE" not in said and "{{secret:KEY}}" in said


async def test_a_read_stays_within_its_limit():
    harness = bench()
    harness.desktop.browser.page = f"{VALUE}\n" * (READ_CHARS // (len(VALUE) + 1))
    text = (await harness.run(browser("read_page"))).text
    assert len(text) == READ_CHARS and text.endswith("too long.]")


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (browser("javascript_exec", text="1"), "javascript_exec is off for this task"),
        (browser("cursor_position"), "There is no 'cursor_position'"),
        (browser("left_click", coordinate=[1, 2]), "does not take coordinate"),
        (browser("left_click"), "needs target"),
        (browser("left_click", target=[1, 2]), "target"),
        (browser("left_click", target=REF | {"x": 1}), "target.ref.x"),
        (browser("form_input", target=POINT, value="a"), "needs a reference"),
        (browser("form_input", target=REF, value=["a"]), "value"),
        (browser("form_input", target=REF, value=float("inf")), "value"),
        (browser("scroll", target=REF, scroll_direction="up"), "needs a coordinate"),
        (browser("scroll", target=POINT, scroll_direction="up", scroll_amount=11), "10"),
        (browser("wait", duration=31), "30"),
        (browser("key", text="a", repeat=101), "100"),
        (browser("read_page", depth=0), "depth"),
        (browser("switch_tab", tab_id="a\nb"), "tab_id"),
        (browser("navigate", url="file:///etc/passwd"), "http"),
        *(
            (browser("file_upload", target=REF, paths=paths), "Give paths from: scan.pdf.")
            for paths in ([], ["judge.txt"], ["Downloads/a"], ["../scan.pdf"], ["/etc/scan.pdf"])
        ),
    ],
)
async def test_a_bad_call_is_an_error_that_names_the_cause(call, says):
    harness = bench()
    result = await harness.run(call)
    assert result.is_error and says in result.text and not (harness.done or harness.acted)


@pytest.mark.parametrize(
    ("given", "filled"),
    [(5, "5"), (5.0, "5"), (0.1, "0.1"), (1e21, "1" + "0" * 21), (False, False), ("", "")],
)
async def test_a_number_is_filled_in_as_a_person_would_type_it(given, filled):
    harness = bench()
    await harness.run(browser("form_input", target=REF, value=given))
    assert repr(harness.done[0][2].value) == repr(filled)


@pytest.mark.parametrize(
    ("fields", "members"),
    [
        ({"files": []}, []),
        ({"files": FILES[1:]}, []),
        ({}, ["file_upload"]),
        ({"files": [], "tools": ["browser", "browser:read_network"]}, ["read_network"]),
    ],
)
def test_optional_members_are_off_unless_the_task_needs_them(fields, members):
    wire = bench(**{"tools": ["browser"]} | fields).pipeline.tools["browser"].definition().wire
    assert wire.get("configs", {}) == {member: {"enabled": True} for member in members}


@pytest.mark.parametrize(
    ("tools", "says"),
    [
        (["browser:read_console"], "needs `browser`"),
        (["browser", "browser:zoom"], "use browser:javascript_exec"),
        (["browser", "browser:javascript_exec"], "cannot go with `secrets`"),
    ],
)
def test_a_task_is_refused_members_that_it_cannot_have(tools, says):
    with pytest.raises(ValidationError, match=says):
        Task(instruction="Do it.", secrets=["KEY"], tools=tools)


async def test_a_target_gets_a_screenshot_of_its_own_only_if_the_last_does_not_show_it():
    harness, click = bench(), browser("left_click", target=REF)
    await harness.pipeline.look(StepMeter())
    await harness.run(click)
    harness.desktop.browser.aims["ref_1"].is_on_screenshot = False
    before_it = await harness.desktop.zoom((0, 0, 1280, 800))
    await harness.run(click)

    first, second = (
        step.actions[0].target for step in harness.steps if step.complete and step.index
    )
    assert (first.label, first.box, first.screenshot) == ('button "Pay"', (1, 2, 3, 4), None)
    assert second.screenshot == hashlib.sha256(before_it.png).hexdigest()


async def test_a_notice_waits_for_a_result_that_may_hold_text():
    harness = bench()
    harness.desktop.notices.append(Notice(kind=NoticeKind.TAB_CLOSED))
    assert (await harness.run(browser("list_tabs"))).text == ""
    assert "closed" in (await harness.pipeline.look(StepMeter())).text
