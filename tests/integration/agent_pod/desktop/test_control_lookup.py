"""What the desktop says that a click or a key would reach, and what its pictures leave out."""

import io

import pytest
import pytest_asyncio
from PIL import Image

from tests.support.desktop import colour_at, eventually, open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")

BLACK = (0, 0, 0)
WHOLE = "style='position:fixed;inset:0;width:100%;height:100%'"
COMPONENT = (
    "<div id=it style='width:200px;height:60px'></div><script>it.attachShadow({mode: 'closed'})"
    ".innerHTML = '<button style=width:100%;height:100%>Erase</button>'</script>"
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        # The same server under another name, which the browser takes for another site.
        bench.elsewhere = bench.origins["HTTP"].replace("127.0.0.1", "localhost")
        yield bench


async def at(bench, selector="#it"):
    return await bench.desktop.control_at(await bench.centre(selector))


@pytest.mark.parametrize(
    ("control", "names"),
    [
        ("<button id=it>Pay now</button>", ["Pay now"]),
        ("<input id=it type=submit value=Send>", ["Send"]),
        ("<button id=it aria-label=b7>Delete</button>", ["b7", "Delete"]),
        ("<button aria-label=Delete><svg id=it width=30 height=30></svg></button>", ["Delete"]),
        ("<a href=#>Accept <b id=it>the</b> terms</a>", ["Accept the terms"]),
        ("<div id=it onclick=0 style='width:80px'>Pay 5 €</div>", ["Pay 5 €"]),
        ("<div id=it style='width:300px'><span>Pay</span></div>", ["Pay"]),
        ("<label><input id=it type=checkbox>I agree</label>", ["I agree"]),
        ("<table><tr><td><input id=it type=checkbox><td>Order 7</table>", ["Order 7"]),
        (f'<iframe id=it srcdoc="<button {WHOLE}>Buy</button>"></iframe>', ["Buy"]),
        (COMPONENT, ["Erase"]),
        ("<div><button id=it style='position:fixed;top:50%;left:50%'>Pay</button></div>", ["Pay"]),
        (
            "<dialog open>Delete all?<button>No</button><button id=it>Yes</button></dialog>",
            ["Yes", "Delete all?"],
        ),
        (
            "<button id=it>Pay</button><script>Document.prototype.elementFromPoint = 0</script>",
            ["Pay"],
        ),
        ("<button>Pay</button><div id=it style='height:200px'></div>", []),
        ("<input id=it value=hunter2>", []),
    ],
)
async def test_the_control_at_a_point_is_named(bench, control, names):
    await bench.show(f"<title>Checkout</title><p>Before</p>{control}")
    found = await at(bench)
    assert (found.names, found.unread) == (names, "")


@pytest.mark.parametrize(
    "control",
    [
        "<button id=it><svg width=30 height=30></svg></button>",
        "<button id=it>×</button>",
        "<style>i::before { content: '\\f1f8' }</style><i id=it></i>",
        "<canvas id=it></canvas>",
    ],
)
async def test_a_control_with_no_name_is_not_taken_for_nothing(bench, control):
    await bench.show(control)
    assert (await at(bench)).unread


async def test_a_button_above_a_huge_table_is_named_as_soon_as_it_shows(bench):
    rows = "".join(f"<tr><td>{n}<td><a href=#>Row {n}</a>" for n in range(8000))
    page = bench.site.add(f"<button style='width:200px;height:80px'>Save</button><table>{rows}")
    await bench.desktop.open_url(bench.origins["HTTP"] + page)
    found = await bench.desktop.control_at((100, 130))
    assert found.names == ["Save"] or found.unread


async def test_a_control_is_named_where_it_is_after_scrolling_and_zooming(bench):
    await bench.show(
        "<button>Cancel</button><p style='height:3000px'></p><button id=it>Pay</button>"
    )
    await bench.do("key", text="End")
    await bench.do("mouse_move", coordinate=await bench.centre("#it"))
    assert (await bench.desktop.control_at(None)).names == ["Pay"]
    await bench.do("key", text="ctrl+plus", repeat=4)
    await bench.do("key", text="End")
    try:
        assert (await bench.desktop.control_at((55, 785))).names == ["Pay"]
    finally:
        await bench.do("key", text="ctrl+0")


async def test_a_frame_of_another_site_is_read_and_gives_its_own_address(bench):
    inner = bench.site.add(f"<form><input {WHOLE} aria-label=Card><button>Pay</button></form>")
    await bench.show(f"<p>Shop<iframe id=it src={bench.elsewhere}{inner}></iframe>")
    assert (await at(bench)).names == ["Card"]
    await bench.do("left_click", coordinate=await bench.centre("#it"))
    focus = await bench.desktop.focused_control()
    assert (focus.address, focus.by_enter) == (bench.elsewhere, ["Pay"])


async def test_a_pop_up_and_a_new_tab_are_read_in_place_of_the_page_behind(bench):
    other = bench.site.add(f"<title>Other</title><button {WHOLE}>Erase</button>")
    await bench.show(
        f"<button id=it {WHOLE} onclick=\"window.open('{other}', '', how)\">Open</button>"
    )
    for how in ("left=300,top=200,width=500,height=400", ""):
        await bench.ask(f"how = {how!r}")
        await bench.do("left_click", coordinate=(20, 700))
        assert (await bench.desktop.control_at((500, 450))).names == ["Erase"]
        assert (await bench.desktop.control_at((20, 700))).names == ["Open" if how else "Erase"]
        await bench.do("key", text="ctrl+w")


async def test_what_enter_would_press_is_named(bench):
    await bench.show(
        "<form><button>Search</button></form><form><input autofocus aria-label=Amount>"
        "<button type=button>Back</button><button>Pay</button></form><input>"
    )
    focus = await bench.desktop.focused_control()
    assert (focus.names, focus.by_enter, focus.takes_text) == (["Amount"], ["Pay"], True)
    await bench.do("key", text="Tab")
    assert await bench.focused_names() == ["Back"]
    await bench.do("key", text="Tab Tab")
    assert (await bench.desktop.focused_control()).unread_by_enter
    await bench.do("key", text="ctrl+l")
    focus = await bench.desktop.focused_control()
    assert (focus.in_browser, focus.takes_text, focus.address, focus.unread) == (True, True, "", "")
    await bench.do("key", text="Escape")


async def test_the_options_of_a_list_are_named_for_the_mouse_and_the_keyboard(bench):
    await bench.show("<select id=it><option>---<option>Delete selected</select>")
    x, y = await bench.centre("#it")
    assert not (await at(bench)).list_is_open
    await bench.do("left_click", coordinate=(x, y))
    option = await bench.desktop.control_at((x, y + 45))
    assert option.list_is_open and "Delete selected" in option.choices
    assert "Delete selected" in (await bench.desktop.focused_control()).choices
    await bench.do("key", text="Escape")


async def test_a_confirmation_gives_its_question(bench):
    await bench.show("<button id=it onclick='confirm(`Delete all?`)'>Tidy</button>")
    await bench.do("left_click", coordinate=await bench.centre("#it"))
    assert {"OK", "Delete all?"} <= set(await bench.focused_names())
    assert "Delete all?" in (await bench.desktop.control_at((800, 190))).names
    await bench.desktop.screenshot()
    await bench.do("key", text="Escape")
    assert await bench.focused_names() == ["Tidy"]


async def test_a_prompt_is_of_its_pages_host(bench):
    await bench.show("<button id=it onclick='prompt(`Code?`)'>Ask</button>")
    await bench.do("left_click", coordinate=await bench.centre("#it"))
    focus = await bench.desktop.focused_control()
    await bench.desktop.screenshot()
    await bench.do("key", text="Escape")
    assert focus.address.startswith(bench.origins["HTTP"]) and "Code?" in focus.by_enter


async def test_the_browsers_own_buttons_are_named(bench):
    await bench.show("")
    found = await bench.desktop.control_at((94, 63))
    assert (found.names[0], found.unread) == ("Reload", "")


async def test_a_secret_is_blacked_out_wherever_a_page_shows_it(bench):
    secret = "made-up pass"
    inner = bench.site.add(f"<input {WHOLE} value='{secret}'>")
    await bench.show(
        f"<input id=field value='my {secret}'>"
        f"<input id=dots type=password value='{secret}' size=90>"
        f"<p>Nothing for <span id=text>{secret}</span></p><input id=other value=plain>"
        f"<iframe id=frame src={bench.elsewhere}{inner}></iframe>"
    )
    await bench.desktop.conceal([secret])
    places = {name: await bench.centre(f"#{name}") for name in ("field", "text", "frame")}
    spared = [await bench.centre(f"#{name}") for name in ("dots", "other")]
    png = (await bench.desktop.screenshot()).png
    assert {colour_at(png, (x + n, y)) for x, y in places.values() for n in range(9)} == {BLACK}
    assert BLACK not in [colour_at(png, place) for place in [*spared, (640, 5)]]
    assert max(colour_at(await bench.desktop.preview(), places["frame"])) < 10
    x, y = places["frame"]
    zoomed = await bench.desktop.zoom((x - 9, y - 9, x + 9, y + 9))
    assert Image.open(io.BytesIO(zoomed.png)).getbbox() is None

    await bench.ask("history.replaceState(0, '', '?q=made-up+pass')")
    assert colour_at((await bench.desktop.screenshot()).png, (400, 63)) == BLACK


async def test_a_secret_is_blacked_out_in_a_pages_own_spelling_and_in_its_alert(bench):
    digits = "".join(f"<input id=box{n} size=1 value={n}>" for n in range(1, 8))
    await bench.show(
        f"<p><input id=field value='XY12 3400'>{digits}"
        "<p>Sent to <b id=start>xy12</b>-<i id=end>3400</i>. <u id=rest>\xa0\xa0 xy12 \xa0\xa0</u>"
        "<button id=it onclick='alert(field.value)'>Check</button>"
    )
    await bench.desktop.conceal(["xy123400", "123456"])
    names = ("field", "box1", "box6", "start", "end", "box7", "rest")
    places = [await bench.centre(f"#{name}") for name in names]
    png = (await bench.desktop.screenshot()).png
    black = [{colour_at(png, (x + n, y)) for n in range(9)} == {BLACK} for x, y in places]
    assert black == [True] * 5 + [False] * 2

    await bench.do("left_click", coordinate=await bench.centre("#it"))
    png = (await bench.desktop.screenshot()).png
    await bench.do("key", text="Escape")
    assert {colour_at(png, (x, 140)) for x in range(450, 600)} == {BLACK}
    assert colour_at(png, (800, 190)) != BLACK  # Its button.


async def test_a_native_dialog_gives_its_question_and_a_native_field_is_blacked_out(bench):
    await bench.show("")
    await bench.desktop.launch("mousepad", {})
    await bench.desktop.conceal(["native-pass"])
    assert colour_at((await bench.desktop.screenshot()).png, (30, 57)) != BLACK
    await bench.do("type", text="native-pass")
    png = (await bench.desktop.screenshot()).png
    assert (
        {colour_at(png, (x, 57)) for x in range(10, 80)} == {BLACK} != {colour_at(png, (300, 300))}
    )
    await bench.do("key", text="ctrl+q")
    focus = await bench.desktop.focused_control()
    assert any("save the changes" in name for name in focus.names), focus
    await bench.do("key", text="alt+d")


async def test_a_window_with_no_accessibility_tree_is_not_read_as_the_page_behind_it(bench):
    await bench.show(f"<button {WHOLE}>Harmless</button>")
    await bench.desktop.launch("xterm", {})
    assert "no accessibility tree" in (await bench.desktop.control_at((300, 400))).unread
    assert (await bench.desktop.focused_control()).unread

    await bench.desktop.conceal(["terminal-pass"])
    await bench.do("type", text="terminal-pass")
    await bench.desktop.conceal_typed(by_pixels=True)
    line = Image.open(io.BytesIO((await bench.desktop.screenshot()).png)).crop((0, 18, 300, 78))
    assert dict(map(reversed, line.convert("RGB").getcolors(9999)))[BLACK] > 80 * 16
    await bench.do("key", text="ctrl+u ctrl+d")
    await eventually(lambda: bench.shell("pgrep -x xterm >/dev/null || echo gone"))
