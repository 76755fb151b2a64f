"""A real browser behind the real proxy, at the servers of an old intranet."""

import asyncio
import base64
import json
import ssl
import subprocess
import tempfile
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import pytest_asyncio

from agent_pod.agent.attempt import credentials
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.desktop_client.bubblewrap import start_sandboxed
from agent_pod.agent.pipeline.secret_guard import refusal_to_type
from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.proxy.task_hosts import target_of_url
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import NoticeKind, PageError, TaskSettings
from deskfleet.schema.actions import Action
from deskfleet.schema.task import Task
from tests.support.desktop import eventually
from tests.support.intranet import (
    LOGIN,
    PASSWORD,
    Intranet,
    make_certificate,
    ntlm_accounts,
    serving_with,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

SIZE = (1280, 800)
REPORTS = "<script>fetch('report?shown')</script>"
NO_AUTHORITY = "-addext basicConstraints=critical,CA:FALSE"
LOOPBACK = f"{NO_AUTHORITY} -addext subjectAltName=IP:127.0.0.1"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("certificates"), {}
    for name, options in {
        "ca": "-subj /CN=Authority",
        "site": f"-subj /CN=site -CA ca.pem -CAkey ca.key {LOOPBACK}",
        "client": f"-subj /CN=ada -CA ca.pem -CAkey ca.key {NO_AUTHORITY}",
        "own": f"-subj /CN=own {LOOPBACK}",
        "old": f"-subj /CN=localhost {NO_AUTHORITY}",
        "old_authority": "-subj /O=Old/CN=localhost",
        "unknown_ca": "-subj /CN=Unknown",
        "orphan": f"-subj /CN=orphan -CA unknown_ca.pem -CAkey unknown_ca.key {LOOPBACK}",
        "stranger": f"-subj /CN=own {LOOPBACK}",
        "old_stranger": f"-subj /CN=localhost {NO_AUTHORITY}",
        "child": f"-subj /CN=child -CA own.pem -CAkey own.key {LOOPBACK}",
    }.items():
        made[name] = make_certificate(folder, name, options)
    trusted = ("ca", "own", "old", "old_authority", "orphan")
    (bundle := folder / "bundle.pem").write_text("".join(made[n].read_text() for n in trusted))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NTLM_USER_FILE", ntlm_accounts(folder))
        patch.setenv("DESKFLEET_CA_BUNDLE", str(bundle))
        yield SimpleNamespace(bundle=bundle, **made)


class Visitor:
    """A desktop that may reach the servers that it is given."""

    def __init__(self, desktop, proxy, servers, certificates):
        self.desktop, self.proxy, self.refused = desktop, proxy, []
        self._servers, self._certificates, self._hosts = servers, certificates, []

    def server(self, tls=None, name="127.0.0.1"):
        tls = serving_with(self._certificates.site) if tls is True else tls
        server = self._servers.enter_context(Intranet(tls, name))
        self._hosts.append(server.host)
        self.proxy.open(self._hosts, self.refused.append)
        return server

    async def take_on(self, task, **secrets):
        settings = TaskSettings(
            timezone=task.timezone,
            locale=task.locale,
            identity=credentials.identity_of(task, secrets),
            login=credentials.login_of(task, Secrets(secrets)),
        )
        await self.desktop.configure(SIZE, SIZE, 0, settings)

    async def open(self, url):
        self.desktop.take_notices()
        try:
            return await self.desktop.open_url(url)
        except PageError as error:
            return error.page

    async def sees(self, server, path, words="shown"):
        server.pages.setdefault(path, REPORTS)
        server.reports.clear()
        assert (await self.open(server.url + path)).problem is None
        await reported(server, words)

    async def shell(self, command):
        return (await self.desktop.bash(command, 60)).text.strip()

    async def prompt(self):
        return (focus := await self.desktop.focused_control()).in_dialog and focus

    def told(self, kind):
        return [each.detail for each in self.desktop.take_notices() if each.kind is kind]


async def reported(server, words):
    await eventually(lambda: asyncio.sleep(0, words in server.reports))


@asynccontextmanager
async def visiting(certificates):
    async with AsyncExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-")))
        proxy = Proxy()
        await proxy.serve(folder / "proxy.sock")
        parts.push_async_callback(proxy.close)
        desktop = await start_sandboxed(folder, certificates.bundle)
        parts.push_async_callback(desktop.close)
        yield Visitor(desktop, proxy, parts.enter_context(ExitStack()), certificates)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def visitor(certificates):
    async with visiting(certificates) as shared:
        yield shared


def task(**fields):
    return Task(instruction="Look.", **fields)


def signing_in(server, path, **fields):
    url = server.url.replace("://", f"://{LOGIN}:{{{{secret:PW}}}}@") + path
    return task(start_url=url, secrets=["PW"], **fields)


async def test_a_login_answers_every_kind_of_challenge_at_its_own_hosts_only(certificates):
    async with visiting(certificates) as visitor:
        kinds = [(s, tls) for s in ("basic", "digest", "ntlm", "negotiate") for tls in (None, True)]
        servers, other = [visitor.server(tls) for _, tls in kinds], visitor.server()
        unvisited = [visitor.server(), visitor.server()]
        hosts = {"PW": [each.host for each in servers[1:] + unvisited]}
        await visitor.take_on(signing_in(servers[0], "/", secret_hosts=hosts), PW=PASSWORD)
        for (scheme, _), server in zip(kinds, servers, strict=True):
            server.pages[f"/{scheme}/"] = """<script>Promise.all([1, 2, 3].map(body =>
                fetch('save', {method: 'POST', body}).then(answer => answer.status)))
                .then(statuses => fetch(`report?${statuses},${document.URL.includes('@')}`))
                </script>"""
            await visitor.sees(server, f"/{scheme}/", "200,200,200,false")
            assert all(server.sign_ins)
        for server, scheme in zip(unvisited, ("basic", "ntlm"), strict=True):
            read = await visitor.desktop.run(f"deskfleet-page {server.url}/{scheme}/", {}, 60)
            assert (read.status, read.text.strip()) == (0, "A page"), (scheme, server.sign_ins)
        assert (await visitor.open(f"{other.url}/basic/")).status == 401
        assert other.sign_ins == []


@pytest.mark.parametrize("scheme", ["basic", "ntlm"])
async def test_a_wrong_password_is_tried_once_and_named(certificates, scheme):
    async with visiting(certificates) as visitor:
        server = visitor.server()
        given = signing_in(server, f"/{scheme}/")
        await visitor.take_on(given, PW="wrong")
        if scheme == "basic":
            server.pages["/"] = "".join(f"<iframe src=/basic/{n}></iframe>" for n in range(4))
            await visitor.open(f"{server.url}/")
            assert visitor.told(NoticeKind.LOGIN_REFUSED) == [server.url]
        hosts = HostWatch(given, visitor.proxy, TaskClock())
        for _ in range(2):
            page = await visitor.open(credentials.without_login(given.start_url))
            said = str(hosts.behind_page(page, -1))
            assert said == f"{server.host} refused the credentials (HTTP 401)."
        assert server.sign_ins == [False]


@pytest.mark.parametrize(("scheme", "tls"), [("basic", True), ("ntlm", None)])
async def test_the_model_can_type_a_secret_into_the_browsers_prompt(visitor, scheme, tls):
    server, desktop = visitor.server(tls), visitor.desktop
    server.pages[f"/{scheme}/"] = REPORTS
    page = await visitor.open(url := f"{server.url}/{scheme}/")
    assert (page.problem, page.status) == (None, 401)
    await eventually(visitor.prompt)
    await desktop.act(Action(name="type", text=LOGIN))
    await desktop.act(Action(name="key", text="Tab"))
    focus = await visitor.prompt()
    assert focus.hides_text and refusal_to_type(task(start_url=url), "PW", focus) is None
    assert server.host in str(refusal_to_type(task(start_url="http://a.test/"), "PW", focus))
    await desktop.act(Action(name="type", text=PASSWORD))
    await desktop.act(Action(name="key", text="Return"))
    await reported(server, "shown")


async def test_a_frames_prompt_is_taken_for_its_own_hosts_and_is_not_waited_for(visitor):
    server, other = visitor.server(), visitor.server()
    server.pages["/"] = "<script>fetch('/basic/')</script>"
    await visitor.open(server.url)
    assert not (await visitor.desktop.screenshot()).still_loading
    server.pages["/framed"] = f"<iframe src={other.url}/basic/></iframe>"
    await visitor.open(f"{server.url}/framed")
    refusal = refusal_to_type(task(start_url=server.url), "PW", await eventually(visitor.prompt))
    assert f"may not go to {other.host}" in str(refusal)


PAGE = REPORTS.encode()
HTML = b"Content-Type: text/html\r\n"
OK = b"HTTP/1.1 200 OK\r\n" + HTML
SLOPPY = {
    "space in a name": OK + b"Made By: Payroll 2\r\n\r\n" + PAGE,
    "no colon": OK + b"nonsense\r\n\r\n" + PAGE,
    "bare line feeds": b"HTTP/1.1 200 OK\nContent-Type: text/html\n\n" + PAGE,
    "folded line": OK + b"X-Long: one\r\n\ttwo\r\n\r\n" + PAGE,
    "odd bytes": OK + b"X-N\xe4me: \xff\x01\x0b\r\n\r\n" + PAGE,
    "no reason": b"HTTP/1.0 200\r\n" + HTML + b"\r\n" + PAGE,
    "no number": b"http/1.1\r\n" + HTML + b"\r\n" + PAGE,
    "stray bytes first": b"\r\n\r\n" + OK + b"\r\n" + PAGE,
    "length twice": OK + b"Content-Length: %d\r\n" % len(PAGE) * 2 + b"\r\n" + PAGE,
    "length too short": OK + b"Content-Length: %d\r\n\r\n" % len(PAGE) + PAGE + b"more",
    "length too long": OK + b"Content-Length: 9999\r\n\r\n" + PAGE,
    "length no number": OK + b"Content-Length: lots\r\n\r\n" + PAGE,
    "unknown coding": OK + b"Transfer-Encoding: identity\r\n\r\n" + PAGE,
    "huge header": OK + b"X-Big: " + b"x" * 200_000 + b"\r\n\r\n" + PAGE,
    "loose chunks": OK + b"Transfer-Encoding: chunked\r\n\r\n%x  \n%b\n0\n\n" % (len(PAGE), PAGE),
    "interim answer": b"HTTP/1.1 100 Go on\nNot A Name: x\n\n" + OK + b"\r\n" + PAGE,
}


async def test_sloppy_answers_are_shown(visitor):
    server = visitor.server()
    for number, answer in enumerate(SLOPPY.values()):
        server.pages[f"/{number}"] = answer
        await visitor.sees(server, f"/{number}")


async def test_odd_addresses_arrive(visitor):
    server = visitor.server()
    await visitor.open(f"{server.url}/a[1]|^/report?{{}}|\\^`%zz")
    await visitor.shell(f"curl -s '{server.url}/report?Zoë'")
    assert server.reports == ["{}|\\^`%zz", "Zo%C3%AB"]


EMPTY = b"HTTP/1.1 %d No\r\n%bContent-Length: 0\r\n\r\n"
NO_PAGES = {
    "204": (EMPTY % (204, b""), "no content (HTTP 204)"),
    "401": (EMPTY % (401, b""), "(HTTP 401)"),
    "403": (EMPTY % (403, b""), "(HTTP 403)"),
    "404": (EMPTY % (404, b""), "(HTTP 404)"),
    "prompt": (EMPTY % (401, b"WWW-Authenticate: Negotiate, NTLM\r\n"), "asks for a user name"),
    "kerberos": (EMPTY % (401, b"WWW-Authenticate: Negotiate\r\n"), "only Kerberos"),
    "loop": (EMPTY % (302, b"Location: /\r\n"), "TOO_MANY_REDIRECTS"),
    "download": (OK + b"Content-Disposition: attachment; filename=a.csv\r\n\r\n1", "a download"),
    "dialog": (OK + b"\r\n<script>alert('Welcome')</script>", ""),
}


@pytest.mark.parametrize("kind", NO_PAGES)
async def test_a_start_that_is_no_ordinary_page_is_left_to_the_model(visitor, kind):
    server = visitor.server()
    server.pages["/"], words = NO_PAGES[kind]
    assert (await visitor.open(f"{server.url}/")).problem is None
    assert words in "".join(visitor.told(NoticeKind.NO_START_PAGE))
    await visitor.desktop.screenshot()
    await visitor.desktop.act(Action(name="key", text="Escape"))


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "redirect",
    [
        b"HTTP/1.1 302 Found\r\nLocation: %b\r\n\r\n",
        OK + b"\r\n<meta http-equiv=refresh content='1; url=%b'>",
        OK + b"\r\n<script>location.replace('%b')</script>",
        OK + b"\r\n<body onload='document.forms[0].submit()'><form method=post action=%b>",
    ],
    ids=["header", "refresh", "script", "form"],
)
async def test_a_redirect_to_an_unlisted_host_names_that_host(visitor, scheme, redirect):
    server = visitor.server()
    server.pages["/"] = redirect % f"{scheme}://sign-in.test:8443/".encode()
    page = await visitor.open(url := f"{server.url}/")
    assert "it needs sign-in.test:8443, which the task may not reach" in page.problem
    said = HostWatch(task(start_url=url), visitor.proxy, TaskClock()).refusal_behind(page)
    assert said == "it leads to sign-in.test:8443, which the task may not reach."


@pytest.mark.parametrize(
    ("name", "host", "refusal"),
    [
        ("own", "127.0.0.1", None),
        ("old", "localhost", None),
        ("old_authority", "localhost", None),
        ("orphan", "127.0.0.1", None),
        ("own", "localhost", "is for another name"),
        ("old", "127.0.0.1", "is for another name"),
        ("stranger", "127.0.0.1", "is not trusted"),
        ("old_stranger", "localhost", "is not trusted"),
        ("child", "127.0.0.1", "the certificate of"),
    ],
)
async def test_a_servers_own_certificate_in_the_bundle_is_trusted_and_no_other(
    visitor, certificates, name, host, refusal
):
    server = visitor.server(serving_with(getattr(certificates, name)), host)
    if refusal:
        assert refusal in (await visitor.open(f"{server.url}/")).problem
    else:
        await visitor.sees(server, "/")
    await visitor.shell(f"curl -s {server.url}/report?curl")
    await visitor.proxy.probe(target_of_url(server.url), "https", "/report?probe")
    assert server.reports == ([] if refusal else ["shown", "curl", "probe"])


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
async def test_old_tls_fails_by_name(visitor, certificates):
    old = serving_with(certificates.site)
    old.set_ciphers("DEFAULT:@SECLEVEL=0")
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1
    assert "TLS 1.2" in (await visitor.open(visitor.server(old).url)).problem


async def test_a_server_that_wants_a_client_certificate_is_left_to_the_model(visitor, certificates):
    server = visitor.server(serving_with(certificates.site, clients_of=certificates.ca))
    assert (await visitor.open(server.url)).problem is None
    assert "asks for a client certificate" in visitor.told(NoticeKind.NO_START_PAGE)[0]


async def test_a_client_certificate_goes_to_its_own_hosts_unasked(certificates):
    export = "openssl pkcs12 -export -in client.pem -inkey client.key -passout pass:made-up"
    file = subprocess.check_output(export.split(), cwd=certificates.client.parent)
    async with visiting(certificates) as visitor:
        strict = serving_with(certificates.site, clients_of=certificates.ca)
        start, listed, other = (visitor.server(strict) for _ in range(3))
        given = task(
            start_url=start.url,
            secrets=["CERT", "PW"],
            secret_hosts={"CERT": [listed.host]},
            client_certificate={"secret": "CERT", "password": "PW"},
        )
        await visitor.take_on(given, CERT=base64.encodebytes(file).decode(), PW="made-up")
        for server in (start, listed):
            await visitor.sees(server, "/")
            assert set(server.visitors) == {"ada"}
        read = await visitor.desktop.run(f"deskfleet-page {start.url}/row", {}, 60)
        assert read.text.strip() == "A page"
        assert (await visitor.open(other.url)).problem is None
        assert other.host in visitor.told(NoticeKind.CERTIFICATE_WITHHELD)[0]
        assert other.visitors == []


WHEN = """JSON.stringify([new Date('2026-03-04T09:00').toISOString(), navigator.language,
    (1234.5).toLocaleString(), new Date(0).toLocaleDateString()])"""


async def test_the_time_zone_and_locale_hold_in_pages_frames_workers_and_shells(certificates):
    async with visiting(certificates) as visitor:
        server, other, desktop = visitor.server(), visitor.server(name="localhost"), visitor.desktop
        await visitor.take_on(task(timezone="Australia/Sydney", locale="de-DE"))
        report = f"fetch('{server.url}/report?' + {WHEN}, {{mode: 'no-cors'}})"
        other.pages["/"], server.pages["/worker.js"] = f"<script>{report}</script>", report
        server.pages["/"] = f"""<form action=report><input type=date name=day autofocus>
            <input type=number step=any name=sum><button>Save</button></form>
            <iframe src={other.url}/></iframe><script>{report}; new Worker('worker.js');
            new SharedWorker('worker.js'); navigator.serviceWorker.register('worker.js')</script>"""
        await visitor.open(server.url)
        await eventually(lambda: asyncio.sleep(0, len(server.reports) == 5))
        expected = ["2026-03-03T22:00:00.000Z", "de-DE", "1.234,5", "1.1.1970"]
        assert [json.loads(unquote(each)) for each in server.reports] == [expected] * 5
        assert server.languages == {"de-DE,de;q=0.9"}

        for name, text in (("type", "04032026"), ("key", "Tab"), ("key", "Tab"), ("type", "1,5")):
            await desktop.act(Action(name=name, text=text))
        await desktop.act(Action(name="key", text="Return"))
        await reported(server, "day=2026-03-04&sum=1.5")
        await desktop.act(Action(name="key", text="ctrl+l"))
        assert "Address and search bar" in (await desktop.focused_control()).names

        command = "date -d @0 '+%x %H:%M'; ls /none"
        said = "01.01.1970 10:00\nls: cannot access '/none': No such file or directory"
        assert await visitor.shell(command) == said
        assert (await desktop.run(command, {}, 60)).text.strip() == said
        await desktop.launch(f"({command}) >launched 2>&1; exec xterm", {})
        assert await visitor.shell("cat launched") == said
        assert visitor.refused == []
