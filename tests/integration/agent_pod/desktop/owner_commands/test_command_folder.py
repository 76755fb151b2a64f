"""`deskfleet-page` and the cookie file, in a real desktop behind the real proxy."""

import asyncio
import itertools
import os
import signal
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import pytest_asyncio
from aiohttp import web

from agent_pod.agent.desktop_client.bubblewrap import start_sandboxed
from agent_pod.agent.proxy.server import Proxy
from agent_pod.desktop_protocol.interface import ActionError, Edit
from tests.support.desktop import descendants, eventually
from tests.support.pdfs import pdf
from tests.support.services import free_port

pytestmark = pytest.mark.asyncio(loop_scope="module")

SIGN_IN = "<form><input name=user><input type=password><button>Go</button></form>"
SESSION = "s3ss10n-0123456789"


class Application:
    """Serves what a test gives it, as two sites."""

    def __init__(self):
        self.port, self.closed_port = free_port(), free_port()
        self.own, self.other = (f"http://127.0.0.{n}:{self.port}" for n in (1, 2))
        self.routes = {}
        self._numbers = itertools.count()

    def add(self, answer, path=None, *, after=0, **options):
        """`answer` is a handler, a page's HTML, or the bytes of something else."""

        async def fixed(_):
            await asyncio.sleep(after)
            if isinstance(answer, bytes):
                return web.Response(body=answer, **options)
            return web.Response(
                text=f"<!doctype html>{answer}", content_type="text/html", **options
            )

        path = path or f"/p{next(self._numbers)}"
        self.routes[path] = answer if callable(answer) else fixed
        return path

    def redirect(self, to):
        return self.add("", status=302, headers={"Location": to})

    async def handle(self, request):
        if request.path not in self.routes:
            raise web.HTTPNotFound
        return await self.routes[request.path](request)

    async def run(self, command, **env):
        return await self.desktop.run(command, {"APP": self.own, **env}, 100, strict=True)

    async def page(self, path, options=""):
        return await self.run(f'deskfleet-page "$APP$AT" {options}', AT=path)

    async def text(self, path, options=""):
        output = await self.page(path, options)
        assert output.status == 0, output.text
        return output.text


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def app():
    async with AsyncExitStack() as parts:
        app = Application()
        runner = web.ServerRunner(web.Server(app.handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        parts.push_async_callback(runner.cleanup)
        for host in ("127.0.0.1", "127.0.0.2"):
            await web.TCPSite(runner, host, app.port).start()
        folder, proxy = Path(parts.enter_context(tempfile.TemporaryDirectory())), Proxy()
        await proxy.serve(folder / "proxy.sock")
        parts.push_async_callback(proxy.close)
        hosts = [f"127.0.0.1:{app.port}", f"127.0.0.2:{app.port}", f"127.0.0.1:{app.closed_port}"]
        proxy.open(hosts, lambda _: None)
        app.desktop = await start_sandboxed(folder, None)
        parts.push_async_callback(app.desktop.close)
        signs_in = "<script>localStorage.a = 'lasting'; sessionStorage.b = 'of this tab'</script>"
        cookie = {"Set-Cookie": f"session={SESSION}; HttpOnly; Path=/"}
        await app.desktop.open_url(app.own + app.add(f"Welcome{signs_in}", headers=cookie))
        await app.desktop.hand_over([])
        await app.desktop.screenshot()
        app.add(cookies_sent, "/cookies")
        yield app


async def cookies_sent(request):
    return web.Response(text=request.headers.get("Cookie", "none"))


async def test_it_prints_what_is_shown_and_each_row_on_one_line(app):
    page = """<meta charset=utf-8><title>no</title><style>h1 {text-transform: uppercase}</style>
    <h1>Société <b>Gén</b>érale</h1>
    <p hidden>no</p><p style="visibility:hidden">no <i style="visibility:visible">but this</i></p>
    <p style="opacity:0"><b>no</b></p><div style="height:0;overflow:hidden"><p>no</p></div>
    <details><summary>More</summary>no</details><noscript>no</noscript>
    <table><tr><td>Menu</td><td><table>
      <tr><th>Name<th>Note<th>Address<th hidden>no
      <tr><td><a href=x>Acme</a>&nbsp;Ltd<td><td>1 High St<br>Leeds
      <tr hidden><td>no
    </table></table>
    <div role=row><div role=gridcell>A</div><div><div role=gridcell>B</div></div></div>
    <form><p><label>Name <input id=n value=old></label> <input type=hidden value=no>
    <p><select><option>no<option selected>Net 30</select><textarea>one\ntwo</textarea>
    <p><input type=checkbox checked>Active <input type=radio>Gold <input type=submit value=Save>
    <p><input type=password value=no autocomplete=new-password></form>
    <pre>a  b\nc</pre>
    <div style="margin-top:20000px;content-visibility:auto"><p>Far down</p></div>
    <script>n.value = "new"</script>"""
    assert (await app.text(app.add(page))).splitlines() == [
        "Société Générale",
        "but this",
        "More",
        "Menu",
        "Name\tNote\tAddress",
        "Acme Ltd\t\t1 High St Leeds",
        "A\tB",
        "Name [new]",
        "[Net 30] [one two]",
        "[x] Active ( ) Gold Save",
        "[]",
        "a  b",
        "c",
        "Far down",
    ]


async def test_it_reads_through_frames_and_shadow_roots(app):
    late = f"<script>fetch('{app.add(b'late', after=1)}').then(r => r.text())"
    inner = app.add(f"<body>{late}.then(text => document.body.append(text))</script>")
    shadows = app.add(
        f"""<div id=host><b slot=s>slotted</b><i>no</i></div>
        <iframe src="{app.other}{inner}"></iframe><iframe hidden srcdoc=no></iframe><p>after</p>
        <script>host.attachShadow({{mode: "closed"}}).innerHTML = "closed <slot name=s>"</script>"""
    )
    frames = f'<frameset cols="*,*"><frame src="{app.add("menu")}"><frame src="{shadows}">'
    assert await app.text(app.add(frames)) == "menu\nclosed slotted\nlate\nafter\n"


async def test_it_waits_for_an_application_that_uses_the_models_sign_in(app):
    slow = app.add(b"slow", after=1.5)
    page = f"""<body><h1>Suppliers</h1><script>setTimeout(async () => {{
        const parts = [await (await fetch("{slow}")).text(), localStorage.a, sessionStorage.b,
                       (await (await fetch("/cookies")).text()).length, location.hash];
        requestAnimationFrame(() => document.body.append(parts.join()));
    }}, 1000)</script>"""
    assert await app.text(app.add(page) + "#/list", "'q=A & B#é'") == (
        "Suppliers\nslow,lasting,of this tab,26,#/list?q=A%20%26%20B%23%C3%A9\n"
    )


async def test_it_waits_out_a_placeholder_but_not_a_poll_or_a_refused_tracker(app):
    page = f"""<meta charset=utf-8><p id=p>Loading…</p><script>let ticks = 0;
    setInterval(() => {{ if (++ticks == 15) p.textContent = "Done"; fetch("/cookies") }}, 100);
    fetch("{app.add(b"", "/longpolling", after=600)}"); fetch("http://127.0.0.3:{app.port}/");
    fetch("http://127.0.0.1:{app.closed_port}/")
    </script>"""
    assert await app.text(app.add(page)) == "Done\n"


async def test_it_follows_a_refresh_and_waits_for_a_worker(app):
    works = f"fetch('{app.add(b'late', after=1)}').then(r => r.text()).then(postMessage)"
    worker = app.add(works.encode(), content_type="text/javascript")
    script = f"new Worker('{worker}').onmessage = event => p.innerText = event.data"
    page = f"<p id=p>-</p><script>{script}</script>"
    refresh = f'<meta http-equiv=refresh content="1;url={app.add(page)}">One second'
    assert await app.text(app.add(refresh)) == "late\n"


async def test_a_page_is_never_from_the_cache(app):
    lasting = {"Cache-Control": "max-age=3600"}
    assert await app.text(app.add("old", "/cached", headers=lasting)) == "old\n"
    assert await app.text(app.add("new", "/cached", headers=lasting)) == "new\n"


async def test_a_page_that_signs_out_as_it_closes_does_not(app):
    page = app.add(
        "<body><script>document.write(localStorage.a); onpagehide = () => delete localStorage.a;"
        "document.onvisibilitychange = onpagehide</script>"
    )
    assert [await app.text(page), await app.text(page)] == ["lasting\n"] * 2


async def test_the_model_notices_nothing(app):
    file = app.add(b"x", headers={"Content-Disposition": "attachment; filename=a.csv"})
    page = f"""<a id=a href="data:,x" download=b.txt></a><iframe src="{file}"></iframe><script>
    alert("hello"); document.write(confirm("Delete it?")); open("{app.add("pop-up")}"); print();
    a.click(); onbeforeunload = () => "stay"</script>"""
    assert await app.text(app.add(page)) == "false\n"

    async def is_as_it_was():
        return not await app.desktop.changed_since_screenshot()

    await eventually(is_as_it_was)  # The tab takes a moment to shrink away.
    assert app.desktop.take_notices() == []
    assert (await app.desktop.bash("ls -A Downloads", 60)).text == ""


@pytest.mark.parametrize(
    ("body", "headers", "text"),
    [
        (b'{"a":  "<b>"}', {"Content-Type": "application/json"}, '{"a":  "<b>"}\n'),
        (
            b"a,\xe9\r\n",
            {"Content-Type": "text/csv; charset=cp1252", "Content-Disposition": "attachment"},
            "a,é\n",
        ),
        (pdf("Total 12"), {"Content-Type": "application/pdf"}, "[Page 1]\nTotal 12\n"),
    ],
    ids=["json", "csv", "pdf"],
)
async def test_what_is_no_page_is_printed_as_it_is(app, body, headers, text):
    assert await app.text(app.add(body, headers=headers)) == text
    assert (await app.desktop.bash("ls -A Downloads", 60)).text == ""


def calling(path):
    return f"No suppliers<script>fetch('{path}')</script>"


async def cut_short(request):
    answer = web.StreamResponse(headers={"Content-Type": "text/csv", "Content-Length": "9999"})
    await answer.prepare(request)
    await answer.write(b"a,row\n" * 500)
    request.transport.close()
    return answer


FAULTS = {
    "cut short": lambda app: app.own + app.add(cut_short),
    "HTTP 500": lambda app: app.own + app.add("Oops", status=500),
    "HTTP 401": lambda app: (
        app.own + app.add("Who?", status=401, headers={"WWW-Authenticate": "Basic realm=a"})
    ),
    "may not reach": lambda app: f"http://127.0.0.3:{app.port}/",
    "cannot be reached": lambda app: f"http://127.0.0.1:{app.closed_port}/",
    "TLS with": lambda app: f"https://127.0.0.1:{app.port}/",
    "asks to sign in": lambda app: app.own + app.add(SIGN_IN),
    "led to the sign-in page": lambda app: app.own + app.redirect(app.add("Email", "/sso/start")),
    "#/login": lambda app: app.own + app.add("Hello<script>location.hash = '/login'</script>"),
    "HTTP 503": lambda app: app.own + app.add(calling(app.add("", status=503))),
    "not text": lambda app: app.own + app.add(b"PK\3\4\0\0"),
    "must begin with http": lambda app: "file:///etc/passwd",
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_wrong_page_is_not_printed(app, fault):
    output = await app.desktop.run(
        'deskfleet-page "$U"', {"U": FAULTS[fault](app)}, 100, query=True
    )
    assert (output.status, output.text) == (126, "")
    assert fault in output.errors
    assert output.errors == f"deskfleet-page: {output.unread_page.problem}\n"


@pytest.mark.parametrize("page", ["Loading...", "Rows<script>for (;;);</script>", "request"])
async def test_a_page_that_does_not_finish_is_not_printed(app, page):
    page = calling(app.add(b"", after=600)) if page == "request" else page
    output = await app.run(f"deskfleet-page {app.other}{app.add(page)} --timeout 1.5")
    assert output.status == 126
    assert "did not finish within 1.5 s" in output.text


async def test_the_options_overrule_what_it_cannot_know(app):
    late = "<script>setTimeout(() => document.body.append('!'), 3100)</script>"
    page = app.add(calling(app.add(b"", "/held", after=600)) + late)
    assert await app.text(page, "--ignore /held --wait-for '!'") == "No suppliers!\n"
    assert await app.text(app.add(SIGN_IN), "--any-page") == "[] [] Go\n"


async def test_a_missing_page_is_an_answer(app):
    for path in ("/nowhere", app.add(b"", status=404, content_type="text/html")):
        output = await app.page(path)
        assert (output.status, output.unread_page, output.page_doubts) == (4, None, [])


async def test_a_page_that_may_show_too_little_is_printed_with_a_doubt(app):
    forbidden = calling(app.add("", status=403))
    output = await app.page(app.redirect(app.add(f"<a href=/x>Log in</a><p>{forbidden}")))
    assert (output.status, output.text) == (0, "Log in\nNo suppliers\n")
    for doubt, words in zip(output.page_doubts, ("another page", "offers", "403"), strict=True):
        assert words in doubt.problem


async def test_a_request_for_data_that_is_sent_to_another_page_is_a_doubt(app):
    (doubt,) = (await app.page(app.add(calling(app.redirect(app.add(SIGN_IN)))))).page_doubts
    assert "led to another page" in doubt.problem


async def test_has_row_says_no_only_of_a_list_that_it_could_read(app):
    empty = app.add("<p>Nothing found")
    assert await app.text(empty, "--has-row A-1") == "no\n"
    for path in (app.redirect(f"{empty}?x"), app.add("<ul><li>A-1<li>A-2")):
        assert (await app.page(path, "--has-row A-1")).status == 126


async def test_a_search_box_does_not_repeat_the_query_but_a_records_field_does(app):
    page = app.add(
        "<form><input name=q value=A-1></form><p><input placeholder=Search value=A-1></p>"
        "<form method=post><input name=q value=A-1></form>"
    )
    assert await app.text(page, "q=A-1") == "[]\n[]\n[A-1]\n"


async def test_a_status_of_loading_is_printed_with_a_doubt(app):
    output = await app.page(app.add("<dl><dt>Lorry 7<dd>Loading</dl>"))
    assert (output.status, output.text, len(output.page_doubts)) == (0, "Lorry 7\nLoading\n", 1)


async def test_a_message_names_no_session_from_an_address(app):
    output = await app.page(app.redirect(app.add("Email", f"/login;jsessionid={SESSION}")))
    assert "/login" in output.unread_page.problem and SESSION not in output.unread_page.problem


async def test_the_desktop_is_in_utc_whatever_the_machines_zone(app):
    assert (await app.run("echo $TZ; test ! -e /etc/localtime")).text == "UTC\n"


async def test_a_reader_that_leaves_early_fails_no_script(app):
    path = app.add(b"found\n" + b"more\n" * 200_000, content_type="text/plain")
    script = f"deskfleet-page $APP{path} | grep -q found"
    assert (await app.run('bash -o pipefail -c "$SCRIPT"', SCRIPT=script)).status == 0


async def test_curl_gets_the_session_which_is_masked_in_what_it_prints(app):
    output = await app.run(f"""
        curl -fsS -b "$DESKFLEET_COOKIES" $APP/cookies | grep -x session={SESSION}
        curl -fsS -b "$DESKFLEET_COOKIES" {app.other}/cookies""")
    assert (output.status, output.text) == (0, "session=[cookie]\nnone")


async def test_a_command_can_sign_the_browser_in(app):
    sign_in = app.add("", headers={"Set-Cookie": "token=t; HttpOnly; Path=/"})
    output = await app.run(f"""
        curl -fsS -o /dev/null -c "$DESKFLEET_COOKIES" {app.other}{sign_in}
        deskfleet-page {app.other}/cookies""")
    assert output.text == "token=t\n"


async def test_none_of_it_is_there_for_the_model(app):
    left = (await app.run('echo "$DESKFLEET_COOKIES" $(command -v deskfleet-page)')).text
    assert len(left.split()) == 2
    seen = await app.desktop.bash(f"ls {left.strip()} 2>/dev/null; type -P deskfleet-page", 60)
    assert seen.text == ""


async def test_the_editor_gives_a_pdfs_text(app):
    await app.desktop.write_file("invoice.pdf", pdf("Société: 12 boxes"))
    assert "Société: 12 boxes" in await app.desktop.edit(Edit(command="view", path="invoice.pdf"))


async def test_only_commands_that_need_the_browser_fail_once_it_has_gone(app):
    """Last, since it ends the browser."""
    os.kill(next(pid for pid, name in descendants().items() if name == "chromium"), signal.SIGTERM)
    await app.run("while pgrep -f remote-debugging-pip[e]; do sleep 0.1; done")
    assert (await app.run("echo fine")).text == "fine\n"
    assert "the browser has closed" in (await app.page("/cookies")).text
    with pytest.raises(ActionError, match="no DESKFLEET_COOKIES"):
        await app.run('cat "$DESKFLEET_COOKIES"')
