"""The browser toolset's screenshots, its mouse by point and by reference, and dialogs."""

import html
import re

import pytest
import pytest_asyncio

from agent_pod.desktop.toolset.viewport import NOT_THE_PAGE
from agent_pod.desktop_protocol.browser_interface import PageAction, TreeQuery
from agent_pod.desktop_protocol.interface import (
    ActionError,
    InputStoppedError,
    NoticeKind,
    StaleScreenError,
)
from deskfleet.schema.actions import Action
from tests.support.desktop import colour_at, eventually, open_workbench
from tests.support.page_reads import ref_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

SIZE, GREEN, RED = (1280, 713), (0, 255, 0), (255, 0, 0)
# Every click is drawn, so that the wait after it is short. A frame tells the top page.
LOGGING = """<style>html { background: #0f0 }</style>
<i id=count style="position:fixed; right:20px; bottom:0; pointer-events:none"></i><script>
var log = [];
var note = said => top == self ? count.innerText = log.push(said) : top.postMessage(said, "*");
onmessage = event => note(event.data);
document.onclick = event => { if (event.target.id) note(event.target.id) };
</script>"""


class Pointing:
    def __init__(self, bench):
        self.bench, self.desktop, self.ask = bench, bench.desktop, bench.ask
        self.browser = bench.desktop.browser

    async def show(self, page):
        await self.bench.show(LOGGING + page)
        self.desktop.take_notices()
        await self.look()
        return await self.read()

    async def read(self):
        self.tree = await self.browser.read(None, TreeQuery(filter="all"))
        return self.tree

    async def look(self):
        """As the agent does after each reply."""
        view = await self.browser.view(None)
        await self.desktop.screenshot()
        assert view.size == SIZE
        return view.png

    def action(self, target, name="left_click", **fields):
        if isinstance(target, str):
            return PageAction(name=name, ref=ref_of(self.tree, target), **fields)
        return PageAction(name=name, point=target, **fields)

    async def aim(self, *given, **fields):
        return await self.browser.aim(self.action(*given, **fields))

    async def do(self, *given, **fields):
        return await self.browser.act(self.action(*given, **fields))

    async def refusal(self, *given, **fields):
        with pytest.raises(ActionError) as refused:
            await self.do(*given, **fields)
        return str(refused.value)

    async def logged(self, *expected):
        await self.bench.becomes("log", list(expected))

    def closed(self):
        notices = self.desktop.take_notices()
        return [each.detail for each in notices if each.kind is NoticeKind.BROWSER_UI_CLOSED]

    async def dialog(self):
        """Its text, once the model has seen it."""

        async def is_open():
            return "kind=" in await self.read()

        await eventually(is_open)
        await self.look()
        return self.tree


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page():
    async with open_workbench() as bench:
        yield Pointing(bench)


def box(name, left, top, more="", tag="button"):
    place = f"position:absolute; left:{left}px; top:{top}px; width:100px; height:40px"
    return f'<{tag} id={name} style="{place}" {more}>{name}</{tag}>'


async def test_points_are_pixels_of_the_view_at_any_scale(page):
    await page.show("""<div style="position:fixed; inset:0; border:2px solid red"></div><script>
        onmousedown = onmouseup = onwheel = e =>
          note([e.type, e.x, e.y, e.button, e.detail, e.ctrlKey && e.shiftKey].join(" "))
        </script>""")
    view = await page.look()
    assert [colour_at(view, at) for at in ((0, 0), (2, 2), (1279, 712))] == [RED, GREEN, RED]
    zoomed = await page.browser.zoom(None, (0, 0, 20, 10))
    assert [colour_at(zoomed.png, at) for at in ((60, 300), (250, 300))] == [RED, GREEN]
    assert (await page.aim((30, 40))).points == [[30, 127]]
    await page.do((0, 0), text="ctrl+shift")
    await page.do((300, 40), "left_click_drag", start=(30, 40))
    await page.do((50, 200), "left_mouse_down")
    await page.do((90, 200), "left_mouse_up")
    await page.do((70, 80), "scroll", scroll_direction="down", scroll_amount=1)
    await page.logged(
        *("mousedown 0 0 0 1 true", "mouseup 0 0 0 1 true"),
        *("mousedown 30 40 0 1 false", "mouseup 300 40 0 1 false"),
        *("mousedown 50 200 0 1 false", "mouseup 90 200 0 1 false", "wheel 70 80 0 0 false"),
    )
    assert "outside" in await page.refusal((5, 713))
    assert "modifiers can only be" in await page.refusal((5, 5), text="ctrl+shift+i")

    await page.desktop.configure((1280, 800), (640, 400), 0)
    try:
        assert (await page.browser.view(None)).size == (640, 356)
        await page.do((100, 300), "double_click")
        await page.bench.becomes("log.at(-1)", "mouseup 201 601 0 2 false")
    finally:
        await page.desktop.configure((1280, 800), (1280, 800), 0)


async def test_a_point_is_stale_once_it_looks_different_but_a_reference_is_not(page):
    await page.show(box("Save", 0, 0))
    await page.ask("Save.style.background = 'red'")
    await eventually(page.desktop.changed_since_screenshot)
    with pytest.raises(StaleScreenError, match=r"at \[50, 20\]"):
        await page.do((50, 20))
    await page.do('button "Save"')
    await page.logged("Save")


async def test_references_are_reached_wherever_they_lie(page):
    inner = page.bench.site.add(
        LOGGING + "<div style='height:900px'></div><button id=framed>Framed</button>"
    )
    await page.show(f"""
        <header style="position:fixed; inset:0 0 auto; height:420px; background:gray; z-index:1"
          >Header</header>
        <div style="height:430px"></div>
        <p style="width:200px; font:20px/60px monospace">aaaaaaaaaaaaa
          <a id=wrapped href="#" onclick="return false">to be</a> bbbbbbbbbbbbb</p>
        <label><input id=tick type=checkbox style="position:absolute; left:-9999px">Agree
          <a id=terms href="#">to all of the many terms</a></label>
        <div style="height:100px; width:300px; overflow:auto"><div style="height:900px"></div>
          <button id=nested style="margin-left:900px; rotate:40deg">Nested</button></div>
        <span id=host>Slotted</span>
        <div style="height:1500px"></div>
        <iframe src="http://localhost:{page.bench.site.port}{inner}"
          style="scale:.8; border:9px solid"></iframe>
        <div id=huge role=button style="height:3000px">Huge</div>
        <script>
          const root = host.attachShadow({{mode: "closed"}});
          root.innerHTML = "<button><slot></slot></button>";
          root.firstChild.onclick = event => {{ event.stopPropagation(); note("slotted") }};
        </script>""")
    await page.ask("true", page=-2)
    await page.read()
    assert (await page.aim('link "to be"')).is_on_screenshot
    assert await page.ask("scrollY") == 0
    aim = await page.aim('button "Framed"')
    assert (aim.label, aim.controls[0].names) == ('button "Framed"', ["Framed"])
    assert aim.controls[0].address.startswith("http://localhost") and not aim.is_on_screenshot

    page.desktop.note_reply(running=True)
    for label in ("Huge", "Framed", "Nested", "Slotted"):
        await page.do(f'button "{label}"')
    await page.do("checkbox")
    await page.do('link "to be"')
    page.desktop.note_reply(running=False)
    await page.logged("huge", "framed", "nested", "slotted", "tick", "wrapped")


async def test_controls_that_something_else_draws_are_read_and_clicked(page):
    tree = await page.show("""<label for=land>Land</label>
    <div style="border:1px solid;position:relative;width:200px"><span><input id=land role=combobox
      style="opacity:0;width:4px"></span><b id=face style="position:absolute;inset:0">Peru</b></div>
    <p style="position:relative">By name<select aria-label=Order
      style="opacity:0;position:absolute;inset:0"><option>By name</select></p>
    <label for=firm>Firm</label><select id=firm hidden></select><span role=combobox>
      <span role=textbox><b style="cursor:pointer">x</b>Acme</span></span>
    <img usemap=#map width=300 height=40 src="data:image/svg+xml,<svg
      xmlns='http://www.w3.org/2000/svg'/>"><map name=map>
      <area id=east shape=circle coords=280,20,9 href=#top alt=East></map>
    <table><tr><td>30<td id=day style="cursor:pointer">31</table>""")
    for line in ('"Land" = "Peru"', '"Order" = "By name"', '"Firm" = "Acme"'):
        assert f"combobox {line}" in re.sub(r" \[ref_\d+\]", "", tree)
    for label in ('combobox "Land"', 'link "East"', 'cell "31"'):
        await page.do(label)
    await page.logged("face", "east", "day")


async def test_what_a_click_would_not_reach_is_refused_by_name(page):
    frame = html.escape(box("Inner", 0, 0))
    await page.show(f"""{box("Under", 0, 0)}{box("Off", 0, 100, "disabled")}{box("Shy", 0, 200)}
        {box("Gone", 0, 300)}{box("Trap", 0, 200, "hidden")}
        <iframe style="position:absolute; left:200px" srcdoc="{frame}"></iframe>
        <div style="position:absolute; width:600px; height:60px; background:white">Cookies?</div>
        <script>Shy.onmouseenter = () => Trap.hidden = false</script>""")
    await page.ask("Gone.style.display = 'none'")
    for label in ("Under", "Inner"):
        said = await page.refusal(f'button "{label}"')
        assert f'(button "{label}") is covered by text "Cookies?"' in said
    assert "is disabled" in await page.refusal('button "Off"')
    assert "hidden" in await page.refusal('button "Gone"')
    await page.aim('button "Shy"')
    assert await page.ask("Trap.hidden")
    assert 'is covered by button "Trap"' in await page.refusal('button "Shy"')
    await page.do('button "Off"', "mouse_move")
    await page.bench.becomes("[Off.matches(':hover'), log]", [True, []])


ICON_IN_THE_MIDDLE = """<style>.fa-trash::before { content: "\\d7" } td { width: 99px }
    tr, li { cursor: pointer; width: 300px; text-align: center }</style>
    <table><tr><td>Acme<td><i class=fa-trash></i><td>Open</table>
    <ul><li>Bolt <i class=fa-trash title=Delete></i> Bolt</ul><script>
    for (const each of document.querySelectorAll("tr, li, i"))
      each.addEventListener("click", () => note(each.localName))</script>"""


async def test_a_click_on_a_row_or_an_item_misses_a_scripts_button_within_it(page):
    await page.show(ICON_IN_THE_MIDDLE)
    await page.do("row")
    await page.do('button "Bolt')
    await page.logged("tr", "li")


async def test_an_icon_with_no_name_does_not_pass_for_the_row_around_it(page):
    await page.show(ICON_IN_THE_MIDDLE)
    aims = [await page.aim(each) for each in ('button "\xd7"', 'button "Delete"', "row")]
    assert [aim.controls[0].unread for aim in aims] == ["it has no name", "", ""]


async def test_a_moving_control_is_clicked_where_it_stops(page):
    await page.show(box("Slide", 0, 0) + box("Far", 0, 3000))
    await page.ask(
        """Slide.animate({left: ["0px", "900px"]}, {duration: 500, fill: "forwards"}), 1"""
    )
    assert (await page.aim('button "Slide"')).box[0] == 900
    await page.do('button "Far"', "scroll_to")
    assert await page.ask("[Far.getBoundingClientRect().bottom <= innerHeight, log]") == [True, []]


async def test_the_last_screenshot_serves_a_whole_form_but_not_what_replaces_it(page):
    await page.show("""<p><label><span id=first>City</span><br><input id=city></label>
        <label>Code <input id=code></label><p><label>Street <input id=street></label>""")
    for label in ("City", "Code", "City", "Street"):
        assert (await page.aim(f'textbox "{label}"')).is_on_screenshot, label
        await page.do(f'textbox "{label}"')
        await page.do(None, "type", text="text")
    await page.look()
    await page.ask("first.innerText = 'Name'")
    await eventually(page.desktop.changed_since_screenshot)
    await page.read()
    assert not (await page.aim('textbox "Name"')).is_on_screenshot


async def test_a_select_list_shows_and_takes_clicks(page):
    await page.show(f"""<select id=size aria-label=Size style="font-size:20px; width:200px">
        <option>S<option style="background:red">M</select>{box("Next", 0, 30)}""")
    await page.do("combobox")
    assert colour_at(await page.look(), (150, 70)) == RED
    assert (await page.aim((150, 70))).controls[0].choices == ["S", "M"]
    await page.do((150, 70))
    await page.bench.becomes("size.value", "M")
    await page.do("combobox")
    await page.do('button "Next"')
    await page.bench.becomes("log.at(-1)", "Next")


async def test_the_browsers_own_menu_and_dialogs_are_closed(page):
    await page.show(
        box("Plain", 0, 0)
        + box("Own", 0, 100, """oncontextmenu="note('menu'); return false" """)
        + box("Print", 0, 200, """onclick="print(); note('printed')" """)
        + box(
            "Login", 0, 300, """onclick="fetch('/answer?status=401').then(r => note(r.status))" """
        )
        + "<script>onkeydown = event => note(event.key)</script>"
    )

    async def told():
        await page.look()
        return page.closed()

    await page.do('button "Own"', "right_click")
    await page.do('button "Plain"', "right_click")
    assert page.closed() == ["Menu"]
    for label, closed in (("Print", "Print"), ("Login", "Sign in")):
        await page.do(f'button "{label}"')
        assert await eventually(told) == [closed]
        assert colour_at(await page.look(), (400, 100)) == GREEN
    await page.logged("menu", "printed", "Print", "Login", 401)


async def test_a_dialog_is_read_and_answered_by_reference_key_or_point(page):
    await page.show(box("Ask", 0, 0, """onclick="note(confirm('Delete it?'))" """))
    ask = page.action('button "Ask"')
    page.desktop.note_reply(running=True)
    await page.browser.act(ask)
    with pytest.raises(InputStoppedError, match="not seen"):
        await page.do(None, "key", text="Enter")
    page.desktop.note_reply(running=False)
    text = await page.dialog()
    assert text.startswith('dialog "Delete it?" kind=confirm')
    assert text == await page.browser.find(None, "ok") == await page.browser.text(None)
    for other in (ask, page.action((50, 600)), page.action(None, "type", text="x")):
        with pytest.raises(ActionError, match=r"a dialog is open.* left_click on ref_\d+"):
            await page.browser.act(other)
    aim = await page.aim('button "OK"')
    assert aim.controls[0].names == ["OK", "Delete it?"] and aim.is_on_screenshot
    old = page.action('button "OK"')
    await page.do('button "Cancel"')

    x, y = aim.points[0]
    for answer in (
        page.action((x, y - 87)),
        *(page.action(None, "key", text=k) for k in ("Enter", "Escape")),
    ):
        await page.browser.act(ask)
        await page.dialog()
        with pytest.raises(ActionError, match="stale"):
            await page.browser.act(old)
        await page.browser.act(answer)
    await page.bench.becomes("log.filter(each => each != 'Ask')", [False, True, True, False])


async def test_a_prompt_is_filled_and_a_page_is_left(page):
    after = page.bench.site.add("<h1>After</h1>")
    await page.show(
        box("Ask", 0, 0, """onclick="note(prompt('Name?', 'Ann'))" """)
        + box("Go", 0, 100, f"href={after}", "a")
        + "<script>onbeforeunload = event => event.preventDefault()</script>"
    )
    ask, go = page.action('button "Ask"'), page.action('link "Go"')
    for value in (None, "Zoë"):
        await page.browser.act(ask)
        assert re.search(r'textbox "Answer" \[ref_\d+\] = "Ann"', await page.dialog())
        if value:
            (control,) = (await page.aim("textbox", "form_input", value=value)).controls
            assert control.takes_text and control.address.startswith(page.bench.origins["HTTP"])
            await page.do("textbox", "form_input", value=value)
        await page.do('button "OK"')
    await page.logged("Ann", "Ask", "Zoë", "Ask")
    await page.browser.act(go)
    assert "kind=beforeunload" in await page.dialog()
    assert colour_at(await page.look(), (640, 60)) == (255, 255, 255)
    assert (await page.aim('button "Leave"')).box
    await page.do('button "Leave"')
    assert 'heading "After"' in await page.read()


async def test_the_view_keeps_its_size_and_shows_only_the_page(page):
    small = page.bench.site.add(LOGGING + box("Small", 0, 0))
    await page.show(
        box(
            "Open",
            0,
            0,
            f"""onclick="window.popup = open('{small}', '', 'width=300,height=200')" """,
        )
        + box("Link", 0, 100, "href=/answer", "a")
        + "<p style='position:absolute; margin:0; left:500px; font-size:40px'>open-sesame</p>"
    )
    (first,) = (await page.browser.state()).tabs
    await page.desktop.conceal(["open-sesame"])
    assert colour_at(await page.look(), (520, 3)) == (0, 0, 0)

    await page.bench.shell("xterm -bg red -geometry 200x60+0+0 > /dev/null 2>&1 &")

    async def is_covered():
        return colour_at((await page.desktop.screenshot()).png, (300, 300)) == RED

    await eventually(is_covered)
    assert colour_at(await page.look(), (300, 213)) == GREEN

    await page.do('link "Link"', "middle_click")
    await page.do('button "Open"')
    await page.ask("true", page=-2)
    view = await page.look()
    assert [colour_at(view, at) for at in ((200, 0), (299, 150))] == [GREEN, GREEN]
    assert [colour_at(view, at) for at in ((300, 0), (0, 200))] == [NOT_THE_PAGE] * 2
    assert "not on the page" in await page.refusal((400, 100))
    await page.do((50, 20))
    assert await page.ask("log", page=-2) == ["Small"]
    assert len((await page.browser.state()).tabs) == 3
    assert colour_at((await page.browser.view(first.id)).png, (400, 400)) == GREEN

    async def has_no_tab():
        await page.desktop.act(Action(name="key", text="ctrl+shift+w"), check_target=False)
        return not (await page.browser.state()).tabs

    await eventually(has_no_tab)
    assert colour_at(await page.look(), (0, 0)) == NOT_THE_PAGE
