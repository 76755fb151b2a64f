"""What a real page says of its timers and animations. No test here depends on how long it takes."""

import asyncio
import os
import socket
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import pytest_asyncio

from agent_pod.desktop.browser.devtools import DevTools
from agent_pod.desktop.browser.dom import Dom
from agent_pod.desktop.browser.loading import activity
from agent_pod.desktop.browser.tabs import Tabs
from agent_pod.desktop.processes import Program, until
from agent_pod.desktop_protocol.requirements import CHROMIUM

pytestmark = pytest.mark.asyncio(loop_scope="module")

PAGE = "<p id=text>Text</p><div id=host></div><iframe id=inner></iframe>"
FADE = "animate({opacity: 0}, {delay: 1e6, duration: 1})"
WAKERS = {
    "a timer": "setTimeout(() => {}, 1e6)",
    "a frame": "requestAnimationFrame(() => {})",
    "an idle callback": "requestIdleCallback(() => {})",
    "a timer in an inner frame": "inner.contentWindow.setTimeout(() => {}, 1e6)",
    "an animation": f"text.{FADE}",
    "one in a component": f"host.attachShadow({{mode: 'open'}}).appendChild(text).{FADE}",
    "a plug-in": "host.append(document.createElement('embed'))",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tabs(tmp_path_factory):
    home = tmp_path_factory.mktemp("browser")
    flags = (
        f"--headless --no-sandbox --disable-gpu --proxy-server=127.0.0.1:1 --user-data-dir={home}"
    )
    script = f"exec {CHROMIUM} {flags} --remote-debugging-pipe about:blank 3<&0 4<&0 </dev/null"
    ours, theirs = socket.socketpair()
    with theirs:
        env = {"HOME": str(home), "PATH": os.defpath}
        program = await Program.start("", ["/bin/sh", "-c", script], env, stdin=theirs.fileno())
    devtools = DevTools(*await asyncio.open_unix_connection(sock=ours, limit=2**24))
    try:
        tabs = Tabs(devtools)
        await asyncio.wait_for(until(lambda: tabs.open), 120)
        await devtools.call(
            "Emulation.setFocusEmulationEnabled", tabs.open[0].session, enabled=True
        )
        yield tabs
    finally:
        devtools.close()
        await program.stop()


@pytest_asyncio.fixture(loop_scope="module")
async def page(tabs, monkeypatch):
    monkeypatch.setattr(activity, "_ANSWER_S", 60)
    [tab], call, dom = tabs.open, tabs.devtools.call, Dom(tabs.devtools)
    pages = activity.PageActivity(tabs, dom)

    async def run(script):
        assert "exceptionDetails" not in await call(
            "Runtime.evaluate", tab.session, expression=script, awaitPromise=True
        )

    async def load():
        went = await call("Page.navigate", tab.session, url=f"data:text/html,{quote(PAGE)}")
        await until(lambda: tab.document == went["loaderId"])
        await run("document.readyState == 'complete' || new Promise(done => onload = done)")

    await load()
    return SimpleNamespace(activity=pages, run=run, load=load, dom=dom, tab=tab)


@pytest.mark.parametrize("case", WAKERS)
async def test_a_page_has_finished_until_it_has_asked_to_go_on(page, case):
    await page.run("text.textContent = 'Saved'")
    assert await page.activity.finished_page()
    await page.run(f"void {WAKERS[case]}")
    assert not await page.activity.finished_page()


async def test_only_the_pages_own_timers_since_the_action_began_count(page):
    await page.run(WAKERS["a timer"])
    assert await page.activity.may_have_set_timer()
    page.activity.begin_action()
    async with page.dom.document(page.tab) as document:
        field = await page.dom.find(document, "places.within", None)
        await page.dom.ask(field, "forms.leave", True)  # It waits for a timer of ours.
    assert not await page.activity.may_have_set_timer()
    await page.run(WAKERS["a timer"])
    assert await page.activity.may_have_set_timer()


async def test_a_page_that_has_had_timers_is_dormant_once_it_is_seen_to_run_no_script(page):
    await page.run("var clock = setInterval(() => window.onTick?.(), 10)")
    watching = asyncio.create_task(page.activity.watch())
    while not watching.done():
        await page.run("new Promise(done => window.onTick = done)")
    assert not watching.result()
    assert not await page.activity.finished_page()
    await page.run("clearInterval(clock)")
    assert await page.activity.watch()
    assert await page.activity.finished_page()


async def test_a_dormant_page_that_is_then_seen_to_run_a_script_is_dormant_no_more(page):
    await page.run(WAKERS["a timer"])
    assert await page.activity.watch()
    assert await page.activity.finished_page()
    watching = asyncio.create_task(page.activity.watch())
    while not watching.done():
        await page.run("new Promise(done => { onmessage = () => done(); postMessage(1, '*') })")
    assert not await page.activity.finished_page()


async def test_a_new_document_is_asked_and_not_the_old_one(page):
    assert await page.activity.finished_page()
    await page.load()
    assert await page.activity.finished_page()


async def test_a_document_that_a_javascript_address_has_replaced_is_not_asked(page):
    assert await page.activity.finished_page()
    await page.run("new Promise(done => { inner.onload = done; inner.src = 'javascript:`New`' })")
    assert await page.activity.finished_page()


async def test_a_page_with_a_worker_cannot_tell(page):
    source = "URL.createObjectURL(new Blob(['postMessage(1)']))"
    await page.run(f"new Promise(done => (window.worker = new Worker({source})).onmessage = done)")
    assert await page.activity.may_have_set_timer()
    assert not await page.activity.finished_page()
