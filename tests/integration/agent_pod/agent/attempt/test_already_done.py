"""What `already_done` is taken to say, with a real desktop, shell, curl and proxy."""

import json
from contextlib import asynccontextmanager
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
import yaml

from agent_pod.agent.attempt import already_done
from agent_pod.agent.attempt.already_done import AlreadyDone
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.attempt.task_commands import TaskCommands
from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.desktop_client.bubblewrap import start_sandboxed
from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.secrets import Secrets
from deskfleet.schema.task import Task
from deskfleet.taskfiles.reader import ReadOptions, read_tasks
from tests.support.application import Application
from tests.support.certificate_authority import CertificateAuthority
from tests.support.manual import blocks
from tests.support.page_server import PageServer
from tests.support.services import free_port

SAY = " && echo yes || echo no"
PLAIN = 'curl -fsS "$URL" | grep -q 007' + SAY
QUIET = 'curl -fs "$URL" | grep -q 007' + SAY
CARELESS = 'curl -s "$URL" | grep -q 007' + SAY
SCRIPT = 'sh -c \'curl -fsS "$URL" | grep -q 007' + SAY + "'"


@asynccontextmanager
async def asking(folder, start_url, hosts, ca_bundle=None):
    proxy = Proxy()
    await proxy.serve(folder / "proxy.sock")
    proxy.open(hosts, lambda _: None)
    desktop = await start_sandboxed(folder, ca_bundle)
    lease = SimpleNamespace(held=AsyncMock(), lapses=0)
    attempt = SimpleNamespace(lease=lease, note_event=lambda *_: None)

    async def ask(command, **env):
        task = Task(instruction="Enter it.", start_url=start_url, env=env)
        claim = SimpleNamespace(task=task, secrets={})
        commands = TaskCommands(claim, desktop, attempt, Secrets({}))
        return await AlreadyDone(command, commands, HostWatch(task, proxy, TaskClock())).ask()

    ask.desktop, ask.proxy = desktop, proxy
    try:
        yield ask
    finally:
        await desktop.close()
        await proxy.close()


@pytest.fixture(autouse=True)
def _ask_once(monkeypatch):
    monkeypatch.setattr(already_done, "_BLIP_DELAYS_S", ())


async def test_only_a_plain_yes_or_no_counts(tmp_path):
    expected = {
        "echo yes": True,
        "printf ' YES \\r\\n\\n'": True,
        "echo No": False,
        "echo 'warning: old version' >&2; echo no": False,
        "set -ux; test -f entry" + SAY: False,
        "seq 200000 | grep -q 007" + SAY: True,
        "seq 200000 | head -3 | grep 2 | grep -q 007" + SAY: False,
        "if ! echo 1 | grep -q 007; then\n  echo no\nelse\n  echo yes\nfi": False,
        "true | false || [[ ${PIPESTATUS[1]}$? == 11 ]]" + SAY: True,
        "echo no >&2": None,
        "echo no; echo yes": None,
        "echo not found": None,
        "echo yes; exit 1": None,
        "false\necho no": None,
        "if then": None,
        "no-such-program | grep -q 007" + SAY: None,
        "sh -c 'exit 2' | grep -q 007" + SAY: None,
        "look() { sh -c 'exit 2' | grep -q 007" + SAY + "; }; (look)": None,
        "python3 -c 'import no_such_module' | grep -q 007" + SAY: None,
    }
    async with asking(tmp_path, None, []) as ask:
        assert {command: (await ask(command)).is_done for command in expected} == expected
        assert "printed 'maybe', and must print only" in (await ask("echo maybe")).problem
        assert "status 3: no database" in (await ask("echo no database >&2; exit 3")).problem


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_failed_request_is_never_read_as_no(tmp_path, monkeypatch, scheme):
    authority = CertificateAuthority(tmp_path)
    monkeypatch.setenv("DESKFLEET_CA_BUNDLE", str(authority.bundle))
    closed = f"127.0.0.1:{free_port()}"
    (folder := tmp_path / "pod").mkdir()
    with Application(authority.server if scheme == "https" else None) as app:
        async with asking(folder, app.url, [app.host, closed], authority.bundle) as ask:

            async def told(command, status=200, url=f"{app.url}/search"):
                app.answer = status
                answer = await ask(command, URL=url)
                return answer.is_done, answer.outage and answer.outage.host

            assert await told(PLAIN.replace("007", "page")) == (True, None)
            for command in (PLAIN, QUIET, CARELESS, SCRIPT, PLAIN.replace("-fsS", "-f")):
                assert await told(command) == (False, None), command
            for command in (PLAIN, CARELESS, SCRIPT):
                assert await told(command, 404) == (False, None), command
                assert await told(command, 503) == (None, app.host), command
            for command in (PLAIN, QUIET, SCRIPT):
                for status in (500, 401):
                    assert await told(command, status) == (None, None), (command, status)
            assert await told(CARELESS, "reset") == (None, app.host)
            assert await told(CARELESS, url=f"{scheme}://{closed}") == (None, closed)
            assert await told(CARELESS, url=f"{scheme}://127.0.0.1:{free_port()}") == (None, None)
            if scheme == "http":
                # The proxy's own error pages name the host, in which a short key may be found.
                short_key = CARELESS.replace("007", "127")
                assert await told(short_key, "reset") == (None, app.host)
                assert await told(short_key, url=f"http://127.0.0.1:{free_port()}") == (None, None)
                assert await told(CARELESS, 500) == (None, None)
                app.answers = {"/search": "/sign-in"}
                assert await told(PLAIN) == (None, None)
                assert await told(PLAIN.replace("-fsS", "-fsSL")) == (False, None)

            app.answer, app.answers = 200, {}
            with ask.proxy.exchanges() as exchanges:
                await ask.desktop.open_url(app.url)
            assert exchanges == [], "the browser's requests are not the command's"


async def test_the_guides_example_tells_a_whole_entry_from_none_and_from_a_wrong_one(tmp_path):
    def holding(*amounts):
        return json.dumps({"invoices": [{"amount": amount} for amount in amounts]})

    expected = {
        holding(): (False, 1),
        holding("12.50"): (True, 0),
        holding("99.00"): (True, 1),
        holding("12.50", "12.50"): (True, 1),
        "<h1>Sign in</h1>": (None, 1),
    }
    with PageServer() as site:
        example = blocks("how-to/check-results.md", "yaml")[6]
        job = yaml.safe_load(example.replace("https://erp.example.com", site.url))
        sheet = b"invoice,amount\nA&B 1,12.50\n"
        (task,) = read_tasks(sheet, "rows.csv", ReadOptions(defaults=job)).tasks
        async with asking(tmp_path, site.url, [site.address]) as ask:
            for page, outcome in expected.items():
                site.pages["/api/invoices"] = page
                answer = await ask(task.already_done, **task.env)
                check = await ask.desktop.run(task.check, task.env, 30, strict=True)
                assert (answer.is_done, check.status) == outcome, page
    assert set(site.requests) == {"GET /api/invoices?number=A%26B%201"}
