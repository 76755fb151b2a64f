"""The browser toolset's keys reach the page, and nothing around it."""

import asyncio

import pytest
import pytest_asyncio

from agent_pod.desktop_protocol.browser_interface import PageAction
from agent_pod.desktop_protocol.interface import ActionError, InputStoppedError
from tests.support.desktop import open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")

PAGE = """<form onsubmit="saved.push(a.value); return false"><label>Name <input id=a></label>
    <button id=save>Save</button></form><textarea id=b aria-label=Notes></textarea>
    <p id=typing><p id=keys><p id=forms><!-- A page's ids are globals in our scripts too. -->
    <script>saved = []; downs = []; ups = []; a.focus()
    addEventListener('keydown', e => downs.push([e.key, e.code, e.keyCode, e.ctrlKey]))
    addEventListener('keyup', e => ups.push(e.key))</script>"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


async def do(bench, name, text, **more):
    return await bench.desktop.browser.act(PageAction(name=name, text=text, **more))


async def focus_of(bench):
    return (await bench.desktop.browser.aim(PageAction(name="type", text="x"))).controls[0]


async def test_text_and_editing_keys_work_as_on_a_keyboard(bench):
    await bench.show(PAGE)
    focus = await focus_of(bench)
    assert (focus.names, focus.by_enter) == (["Name"], ["Save"])
    assert focus.address == bench.origins["HTTP"] and focus.in_browser
    await do(bench, "type", "Zoë 12\t\tone\ntwo")
    assert await bench.ask("[a.value, b.value]") == ["Zoë 12", "one\ntwo"]
    await do(bench, "key", "ctrl+a ctrl+x shift+Tab shift+Tab End")
    await do(bench, "key", "Backspace", repeat=2)
    await do(bench, "key", "ctrl+v Home Delete ctrl+z ArrowRight shift+1 Return")
    assert await bench.ask("[saved, b.value]") == [["Z!oë one two"], ""]
    await bench.ask("downs = []")
    await do(bench, "key", "F2 PageDown ctrl+k")
    assert await bench.ask("downs") == [
        ["F2", "F2", 113, False],
        ["PageDown", "PageDown", 34, False],
        ["Control", "ControlLeft", 17, True],
        ["k", "KeyK", 75, True],
    ]


async def test_shortcuts_of_the_browser_and_the_desktop_reach_only_the_page(bench):
    await bench.show(PAGE)
    await do(bench, "key", "ctrl+alt+t")
    advice = {"ctrl+l": "navigate", "F5": "reload", "alt+Left": "back", "ctrl+t": "new_tab"}
    advice |= dict.fromkeys(("F12", "ctrl+u", "ctrl+o", "ctrl+s", "ctrl+p"), "Use ")
    advice |= dict.fromkeys(("ctrl+w", "alt+F4"), "close_tab")
    for keys, member in advice.items():
        with pytest.raises(InputStoppedError, match=member) as stop:
            await do(bench, "key", keys)
        assert stop.value.done == 1  # The page has had it, and may have acted on it.
    for keys in ("Menu", "shift+F10"):
        with pytest.raises(ActionError, match="right_click"):
            await do(bench, "key", keys)
    heard = await bench.ask("downs.map(([key]) => key).filter(key => !/Control|Alt/.test(key))")
    assert " ".join(heard) == "t l F5 ArrowLeft t F12 u o s p w F4"
    await bench.ask("onkeydown = e => { if (e.ctrlKey) e.preventDefault() }; 0")
    await do(bench, "key", "ctrl+s")
    await bench.do("type", text="still here")  # Over X, so no other window or box has the keyboard.
    assert await bench.ask("a.value") == "still here"


async def test_text_goes_to_the_page_when_the_browser_has_taken_the_keyboard(bench):
    await bench.show(PAGE)
    await bench.do("key", text="ctrl+l")
    await do(bench, "type", "Ann")
    with pytest.raises(InputStoppedError, match="No field has the keyboard"):
        await do(bench, "type", "\t\t\tlost\n")
    await do(bench, "type", "\tBob")
    assert await bench.ask("[a.value, saved]") == ["Bob", []]


async def test_keys_stop_at_a_dialog_that_one_of_them_opens(bench):
    await bench.show("<input id=a autofocus onchange=\"answer = confirm('Sure?')\"><input id=b>")
    with pytest.raises(InputStoppedError, match="dialog") as stop:
        await do(bench, "type", "a\t b\n")
    assert stop.value.done == 2
    await bench.desktop.screenshot()
    await bench.do("key", text="Escape")
    assert await bench.ask("[a.value, b.value, answer]") == ["a", "", False]


async def test_a_held_key_repeats_and_is_let_go_when_cancelled(bench):
    await bench.show(PAGE)
    holding = asyncio.create_task(do(bench, "hold_key", "shift+x", duration=30))
    await bench.becomes("a.value.startsWith('XXX') && ups", [])
    holding.cancel()
    await bench.becomes("ups", ["X", "Shift"])
    await do(bench, "hold_key", "Left", duration=0.05)
    assert await bench.ask("ups") == ["X", "Shift", "ArrowLeft"]


async def test_a_chooser_is_cancelled_unless_the_computer_tool_opened_it(bench):
    await bench.show("<input type=file autofocus oncancel='cancels++'><script>cancels = 0</script>")
    bench.desktop.take_notices()
    await do(bench, "key", "Enter")
    await bench.becomes("cancels", 1)
    await bench.desktop.screenshot()
    await bench.do("key", text="Return")
    await bench.do("key", text="Escape")
    await bench.becomes("cancels", 2)
    await bench.desktop.screenshot()
    kinds = [notice.kind for notice in bench.desktop.take_notices()]
    assert kinds == ["chooser_cancelled", "file_chooser", "no_file_chosen"]
