"""Addresses, tabs and the optional members, in one real browser."""

import json
import random
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from aiohttp import web

from agent_pod.agent.tools.base import InvalidCallError
from agent_pod.agent.tools.browser.addresses import checked_address
from agent_pod.desktop_protocol.interface import (
    ActionError,
    DownloadState,
    InputStoppedError,
    NoticeKind,
    TaskSettings,
)
from tests.support.desktop import eventually, open_workbench
from tests.support.services import free_port

pytestmark = pytest.mark.asyncio(loop_scope="module")

FORM = "<title>Form</title><form id=f method=post><input id=who name=who value=Ada></form>"
UNSAVED = "onbeforeunload = event => event.preventDefault()"


class Shop:
    """`/show?html=`, `/moved?to=`, a `/file`, and `/save`, which counts its POSTs."""

    def __init__(self):
        self.port, self.saved = free_port(), []
        self.origin = f"http://127.0.0.1:{self.port}"

    async def answer(self, request):
        query = request.query
        if request.method == "POST":
            self.saved.append(await request.text())
        if "to" in query:
            raise web.HTTPSeeOther(query["to"])
        headers = {"Cache-Control": "no-store"}
        if request.path == "/file":
            headers["Content-Disposition"] = "attachment; filename=report.csv"
        html = query.get("html", FORM if request.path == "/form" else "<title>Same</title>")
        status = int(query.get("status", 200))
        return web.Response(text=html, status=status, content_type="text/html", headers=headers)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def opened():
    shop, down = Shop(), f"127.0.0.1:{free_port()}"
    runner = web.ServerRunner(web.Server(shop.answer, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", shop.port).start()
    async with open_workbench(more_hosts=[f"127.0.0.1:{shop.port}", down]) as bench:
        bench.shop, bench.down, bench.browser = shop, down, bench.desktop.browser
        yield bench
    await runner.cleanup()


@pytest_asyncio.fixture(loop_scope="module")
async def bench(opened):
    """With one tab, all of whose news the model has seen."""
    await opened.desktop.screenshot()
    for tab in (await opened.browser.state()).tabs[1:]:
        await opened.browser.close_tab(tab.id)
    opened.shop.saved.clear()
    opened.desktop.take_notices()
    return opened


async def go(bench, path):
    return await bench.browser.navigate(None, bench.shop.origin + path)


async def run(bench, script, limit_s=60):
    return await bench.browser.evaluate(None, script, limit_s)


async def tabs(bench):
    return [tab.id for tab in (await bench.browser.state()).tabs]


async def active(bench):
    (tab,) = [tab for tab in (await bench.browser.state()).tabs if tab.is_active]
    return tab


async def becomes_active(bench, is_wanted):
    async def look():
        return is_wanted(tab := await active(bench)) and tab

    tab = await eventually(look)
    await bench.desktop.screenshot()
    return tab


async def press(bench, keys):
    await bench.desktop.screenshot()
    await bench.do("key", text=keys)
    await bench.desktop.screenshot()


async def answer_dialog(bench, key):
    """The browser takes no key for a dialog that has only just opened."""

    async def is_answered():
        await press(bench, key)
        return not (await bench.desktop.focused_control()).in_dialog

    await eventually(is_answered)


async def test_a_load_gives_its_last_address_and_its_status(bench):
    origin = bench.shop.origin
    for path, end, status in [
        ("/moved?to=/form", "/form", 200),
        ("/form#who", "/form#who", None),
        ("/show?html=<script>location.replace('/next')</script>", "/next", 200),
        ("/show?status=404&html=", "/show?status=404&html=", 404),
    ]:
        page = await go(bench, path)

        assert (page.url, page.status, page.problem) == (origin + end, status, None)


async def test_a_load_that_fails_says_why(bench):
    refused = f"127.0.0.1:{free_port()}"
    for url, reason in [
        (f"http://{refused}/", f"{refused}, which the task may not reach"),
        (f"{bench.shop.origin}/moved?to=https://{refused}/", f"{refused}, which the task may not"),
        (f"http://{bench.down}/", f"{bench.down} cannot be reached"),
        (f"https://127.0.0.1:{bench.shop.port}/", "TLS with"),
        (f"{bench.shop.origin}/show?status=204&html=", "nothing to show"),
    ]:
        assert reason in (await bench.browser.navigate(None, url)).problem
    for url in ("file:///etc/passwd", "javascript:1", "chrome://version", " http://x"):
        with pytest.raises(ActionError, match="Only http"):
            await bench.browser.navigate(None, url)


async def test_chromium_reads_a_checked_address_as_it_was_checked(bench):
    chance, checked = random.Random(3), set()
    pieces = [*"/:@?#.%a1é\u00df\u3002\uff0f", "http://", "a.test", "[::1]", "0x", "1.2.3.4", "%2e"]
    while len(checked) < 1000:
        with suppress(InvalidCallError):
            checked.add(checked_address("".join(chance.choices(pieces, k=chance.randint(1, 6)))))
    urls = sorted(checked)

    script = f"{json.dumps(urls)}.map(url => new URL(url)).map(url => url.protocol + url.host)"
    assert json.loads(await run(bench, script)) == [
        f"{parts.scheme}:{parts.netloc}" for parts in map(urlsplit, urls)
    ]


async def test_an_address_that_is_a_download_leaves_the_page(bench):
    await go(bench, "/form")
    page = await go(bench, "/moved?to=/file")

    async def arrived():
        downloads = (await bench.browser.state()).downloads
        return [each for each in downloads if each.state is DownloadState.COMPLETED]

    (download,) = await eventually(arrived)
    assert (page.is_download, page.problem, (await active(bench)).title) == (True, None, "Form")
    assert (download.url, download.path) == (f"{bench.shop.origin}/file", "Downloads/report.csv")


async def test_history_words_move_and_reload(bench):
    await bench.browser.open_tab()
    with pytest.raises(ActionError, match="no page to go back to"):
        await bench.browser.navigate(None, "back")
    assert (await bench.browser.navigate(None, "reload")).problem is None
    for path in ("/one", "/two", "/two#part"):
        await go(bench, path)

    for word, end in [("back", "/two"), ("back", "/one"), ("forward", "/two"), ("reload", "/two")]:
        page = await bench.browser.navigate(None, word)
        assert (page.url, page.problem) == (bench.shop.origin + end, None)
    assert page.status == 200


async def test_back_may_move_only_a_frame(bench):
    await go(bench, "/show?html=<iframe src=/form></iframe>")
    await run(bench, "frames[0].f.action = '/save'; frames[0].f.submit()")

    assert (await bench.browser.navigate(None, "back")).problem is None
    assert await run(bench, "frames[0].document.title") == "Form"
    assert "send the form again" in (await bench.browser.navigate(None, "forward")).problem
    assert bench.shop.saved == ["who=Ada"]


async def test_nothing_sends_a_form_again(bench):
    await go(bench, "/form")
    await run(bench, "f.action = '/save'; f.target = '_blank'; f.submit()")
    await becomes_active(bench, lambda tab: tab.title == "Same")

    with pytest.raises(ActionError, match="send the form again"):
        await bench.browser.navigate(None, "reload")
    await go(bench, "/other")
    assert "send the form again" in (await bench.browser.navigate(None, "back")).problem
    with pytest.raises(ActionError, match="send the form again"):
        await bench.browser.navigate(None, "reload")
    assert (await go(bench, "/save")).status == 200
    assert bench.shop.saved == ["who=Ada"]


async def test_the_page_after_a_forms_redirect_may_be_reloaded(bench):
    await go(bench, "/form")
    await run(bench, "f.action = '/save?to=/done'; f.submit()")

    assert (await bench.browser.navigate(None, "reload")).status == 200
    assert bench.shop.saved == ["who=Ada"]


async def test_a_page_saves_its_field_before_it_is_left(bench):
    await bench.browser.open_tab()
    await go(bench, "/form")
    save = "() => setTimeout(fetch, 200, '/save', {method: 'POST', body: who.value})"
    await run(bench, f"who.onchange = {save}; who.select()")
    await bench.do("type", text="Grace")

    await bench.browser.close_tab((await active(bench)).id)

    assert bench.shop.saved == ["Grace"]


async def test_a_page_with_unsaved_changes_asks_and_the_model_answers(bench):
    first, tab = (await active(bench)).id, await bench.browser.open_tab()
    await go(bench, "/form")
    await run(bench, UNSAVED)

    with pytest.raises(ActionError, match="asks whether to leave"):
        await go(bench, "/other")
    with pytest.raises(InputStoppedError, match="dialog that you have not seen"):
        await bench.browser.close_tab(tab)
    await bench.desktop.screenshot()
    for leaves in (bench.browser.open_tab, lambda: bench.browser.switch_tab(first)):
        with pytest.raises(ActionError, match="would dismiss"):
            await leaves()
    await answer_dialog(bench, "Escape")
    for _ in range(2):
        with pytest.raises(ActionError, match="asks whether to leave"):
            await bench.browser.close_tab(tab)
        await bench.desktop.screenshot()
    assert (await active(bench)).title == "Form"
    await answer_dialog(bench, "Return")
    await becomes_active(bench, lambda tab: tab.id == first)


async def test_the_active_tab_follows_the_page_and_the_keyboard(bench):
    """Every tab here has the same address and title."""
    await go(bench, "/same")
    first = (await active(bench)).id
    await run(bench, "void open('/same')")
    second = (await becomes_active(bench, lambda tab: tab.id != first)).id
    await press(bench, "ctrl+1")
    await becomes_active(bench, lambda tab: tab.id == first)
    await press(bench, "ctrl+n")
    third = (await becomes_active(bench, lambda tab: tab.id != first)).id
    await go(bench, "/same")
    await run(bench, "void open('/same', '', 'width=400,height=300')")
    pop_up = (await becomes_active(bench, lambda tab: tab.id != third)).id

    for tab in (third, first, pop_up):
        await bench.browser.switch_tab(tab)
        assert (await active(bench)).id == tab
        assert await run(bench, "document.hasFocus()") == "true"
    await run(bench, "void setTimeout(close)")
    await becomes_active(bench, lambda tab: tab.id == first)
    assert await tabs(bench) == [first, second, third]


async def test_steps_of_one_reply_do_not_stop_the_next(bench):
    bench.desktop.note_reply(running=True)
    await go(bench, "/form")
    await run(bench, "who.select()")
    tab = await bench.browser.open_tab()
    assert await run(bench, "document.hasFocus()") == "true"
    await bench.browser.close_tab(tab)
    await bench.do("type", text="Grace")
    bench.desktop.note_reply(running=False)

    assert await run(bench, "who.value") == "Grace"
    assert NoticeKind.TAB_CLOSED not in [each.kind for each in bench.desktop.take_notices()]


async def test_the_last_tab_gives_way_to_a_blank_one(bench):
    (last,) = await tabs(bench)
    await bench.browser.close_tab(last)

    left = await active(bench)
    assert (await tabs(bench), left.url) == ([left.id], "about:blank")
    with pytest.raises(ActionError, match=f"The open tabs are: {left.id}"):
        await bench.browser.switch_tab(last)


async def test_with_no_tab_navigate_opens_one(bench):
    await press(bench, "ctrl+w")

    async def is_empty():
        return not await tabs(bench)

    await eventually(is_empty)
    await bench.desktop.screenshot()
    assert (await go(bench, "/form")).status == 200
    assert await run(bench, "document.hasFocus()") == "true"


async def test_the_browsers_own_pages_can_only_be_left(bench):
    await go(bench, "/form")
    await press(bench, "ctrl+u")
    await becomes_active(bench, lambda tab: tab.url.startswith("view-source:"))

    with pytest.raises(ActionError, match="browser's own pages"):
        await run(bench, "1")
    await go(bench, "/other")
    with pytest.raises(ActionError, match="does not lead to a web page"):
        await bench.browser.navigate(None, "back")


async def test_a_crashed_page_can_be_reloaded_or_closed(bench):
    first, tab = (await active(bench)).id, await bench.browser.open_tab()
    await go(bench, "/form")

    async def crash():
        await press(bench, "ctrl+l")
        with suppress(InputStoppedError):
            await bench.do("type", text="chrome://kill\n")
        await eventually(is_told)
        await bench.desktop.screenshot()

    async def is_told():
        await bench.browser.state()
        return NoticeKind.TAB_CRASHED in [each.kind for each in bench.desktop.take_notices()]

    await crash()
    assert (await bench.browser.navigate(None, "reload")).status == 200
    await crash()
    await bench.browser.close_tab(tab)
    assert await tabs(bench) == [first]


async def test_a_script_gives_its_last_value(bench):
    await go(bench, "/form")
    for script, text in [
        ("var n = 1; n + 1", "2"),
        ("undefined", "undefined"),
        ("Promise.resolve({a: [1n, new Set('b')]})", '{"a":["1",["b"]]}'),
        ("(await fetch('/x')).status", "200"),
        ("var o = {}, p = [1]; o.o = o; o.p = o.q = p; o", '{"o":"[circular]","q":[1],"p":[1]}'),
        ("who", json.dumps('<input id="who" name="who" value="Ada">')),
        ("'\\ud800'", "?"),
        ("'x'.repeat(60000)", f"{'x' * 49900}[... 10,100 more characters]"),
    ]:
        assert await run(bench, script) == text
    for script in ("missing()", "Promise.reject(Error('missing'))"):
        with pytest.raises(ActionError, match=r"The script threw .*missing"):
            await run(bench, script)


async def test_a_dialog_stalls_nothing_and_cannot_hold_its_tab(bench):
    first, tab = (await active(bench)).id, await bench.browser.open_tab()
    await go(bench, "/form")
    with pytest.raises(ActionError, match="opened a dialog"):
        await run(bench, "for (;;) confirm('Sure?')")
    await bench.desktop.screenshot()

    with pytest.raises(ActionError, match="shows a dialog"):
        await go(bench, "/other")
    with pytest.raises(ActionError, match="may hold unsaved changes"):
        await bench.browser.close_tab(tab)
    await bench.browser.close_tab(tab)
    assert await tabs(bench) == [first]


async def test_an_endless_script_is_stopped(bench):
    await go(bench, "/form")

    with pytest.raises(ActionError, match="was stopped"):
        await run(bench, "for (;;);", limit_s=1)
    assert await run(bench, "1") == "1"


async def test_a_page_that_hangs_is_listed_and_is_left_at_the_second_try(bench):
    await go(bench, "/form")
    await run(bench, "void setTimeout(() => { for (;;); })")

    assert (await active(bench)).title == "Form"
    with pytest.raises(ActionError, match="does not answer"):
        await go(bench, "/other")
    assert (await go(bench, "/other")).status == 200


async def test_the_logs_are_off_until_asked_for_and_then_hold_no_token(bench):
    browser, origin = bench.browser, bench.shop.origin
    for read in (browser.console, browser.network):
        with pytest.raises(ActionError, match="does not record"):
            await read(None)
    settings = TaskSettings(records_console=True, records_network=True)
    await bench.desktop.configure((1280, 800), (1280, 800), 0, settings)
    first, _ = (await active(bench)).id, await browser.open_tab()
    await go(bench, "/moved?to=/form")
    await run(bench, "console.warn('a\\nb', {token: 'abc', n: 1}); void setTimeout(() => lost)")
    await run(bench, "fetch('/save?row=7&sig=abc&status=404', {method: 'POST'})")

    logged = (await browser.console(None)).splitlines()
    assert logged[0] == 'warning: "a\\nb {token: [removed], n: 1}"'
    assert logged[1].startswith('uncaught: "ReferenceError: lost is not defined')
    assert "404" in logged[2] and "sig=[removed]" in logged[2]
    lines = (await browser.network(None)).splitlines()
    assert [line.rsplit(" ", 2)[0] for line in lines if "favicon" not in line] == [
        f"GET {origin}/moved?to=/form 303 text/plain",
        f"GET {origin}/form 200 text/html",
        f"POST {origin}/save?row=7&sig=[removed]&status=404 404 text/html",
    ]
    assert await browser.console(None) == await browser.network(first)
    assert await browser.network(None) == "Nothing since the last read."
    await run(bench, "for (let n = 0; n < 600; n++) console.log(n)")
    assert (await browser.console(None)).startswith(
        '(100 earlier entries are left out.)\nlog: "100"'
    )


async def test_tabs_are_bounded(bench):
    async def is_full():
        return len(await tabs(bench)) >= 20

    await run(bench, "for (let n = 1; n < 20; n++) setTimeout(() => open())")
    await eventually(is_full)

    with pytest.raises(ActionError, match="Close one first"):
        await bench.browser.open_tab()
