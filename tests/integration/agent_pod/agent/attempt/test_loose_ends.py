"""Downloads and pages at the end of a task, with the real pod and controller."""

import threading
from contextlib import ExitStack

import pytest

from agent_pod.agent.attempt import loose_ends
from agent_pod.agent.desktop_client.bubblewrap import start_sandboxed
from agent_pod.desktop_protocol.interface import Download, LeftPages
from deskfleet.standin import Script, click, screenshot, type_text
from tests.support.desktop import colour_at
from tests.support.fake_desktop import FakeDesktop
from tests.support.office_site import BUTTON, CONTENT, OfficeSite, button
from tests.support.pods import PodsInProcess
from tests.support.services import wait_until
from tests.support.submitted_task import BlockedReply, SubmittedTask


class SandboxedPods(PodsInProcess):
    async def _start_desktop(self, folder):
        return await start_sandboxed(folder, None)


@pytest.fixture
def start(controller, model):
    """With no `desktop`, the pod starts a real one."""
    with ExitStack() as stack:

        def start(script, desktop=None, **task):
            model.policy = Script(script)
            job = SubmittedTask(controller, **task)
            pods = PodsInProcess if desktop else SandboxedPods
            running = stack.enter_context(pods(controller, model, total=1, desktop=lambda: desktop))
            stack.callback(wait_until, lambda: running.exits, "the pod to leave")
            return job

        yield start


@pytest.fixture
def site():
    with OfficeSite() as running:
        yield running


def with_download(state, name="ledger.csv"):
    desktop = FakeDesktop()
    desktop.downloads = [Download(id="1", url="http://erp.test/out?k=1", name=name, state=state)]
    return desktop


def was_left(desktop):
    return any(call[0] == "leave_pages" for call in desktop.calls)


def test_a_download_in_flight_is_checked_and_collected_whole(start, site):
    def done(conversation):
        told.append(conversation.results[-1].text)
        threading.Timer(2, setattr, (site, "holding", False)).start()
        return "Done."

    told = []
    script = "fetch('http://127.0.0.1:%d/'); location = '/files/ledger.csv?hold=body'"
    with OfficeSite() as forbidden:
        site.pages["/"] = button(script % forbidden.port)
        job = start(
            [click(*BUTTON), done],
            start_url=site.url,
            allow_hosts=[site.address],
            collect="Downloads/*",
            check=f"test $(wc -c < Downloads/ledger.csv) = {len(CONTENT)}",
        )
        result = job.result()
    assert (result.verified, result.files) == (True, ["Downloads/ledger.csv"])
    assert job.get(f"/files/{job.record().files[0].digest}").content == CONTENT
    assert 'The download of "ledger.csv" has begun.' in told[0]
    assert f'Requests to "{forbidden.address}" were refused' in told[0]


def test_a_download_that_a_page_counts_down_to_is_collected(start, site):
    countdown = "n = 3; setInterval(() => --n || (location = '/files/ledger.csv'), 1000)"
    site.pages["/"] = button(countdown)
    task = {"start_url": site.url, "allow_hosts": [site.address], "collect": "Downloads/*"}
    assert start([click(*BUTTON), "Done."], **task).result().files == ["Downloads/ledger.csv"]


def test_a_download_that_begins_as_the_pages_close_is_awaited(start):
    class Late(FakeDesktop):
        async def unfinished_downloads(self):
            self._note("unfinished_downloads")
            if was_left(self) and len(self.calls) < 30:
                return with_download("started").downloads
            self.files |= {"Downloads/ledger.csv": CONTENT} if was_left(self) else {}
            return []

    result = start([click(1, 1), "Done."], Late(), collect="**/*.csv").result()
    assert (result.status, result.files) == ("succeeded", ["Downloads/ledger.csv"])


def test_an_edit_is_saved_before_each_check_and_the_model_gets_its_page_back(start, site):
    site.pages["/"] = """<body style="background:#0f0"><input id=memo autofocus><script>
        onpagehide = () => {
            navigator.sendBeacon("/save?after=0.5", memo.value);
            if (memo.value.endsWith("back")) document.body.style.background = "#f00" }</script>"""

    class Saved(dict):
        def get(self, path, default):
            return ",".join(site.saved) if path == "/saved" else super().get(path, default)

    site.pages = Saved(site.pages)
    job = start(
        [type_text("Call"), "Done.", type_text(" back"), "Done."],
        start_url=site.url,
        allow_hosts=[site.address],
        check=f"curl -qs {site.url}/saved | grep 'Call back'",
        check_retries=1,
    )
    assert job.result().verified
    assert site.saved == ["Call", "Call back"]
    last = job.get(f"/files/{job.record().screenshot}").content
    assert colour_at(last, (900, 600)) == (0, 255, 0)


@pytest.mark.parametrize(
    ("state", "name", "said"),
    [
        ("failed", "ledger.csv", 'The download of "ledger.csv" failed.'),
        ("started", "ledger.csv", 'The download of "ledger.csv" did not finish.'),
        ("asked", "", 'The browser was still waiting for "http://erp.test/out".'),
    ],
)
def test_a_download_that_collect_names_fails_the_task(start, monkeypatch, state, name, said):
    monkeypatch.setattr(loose_ends, "STALLED_S", 0.2)
    job = start([click(1, 1), "Done."], with_download(state, name), collect="Downloads/*.csv")
    result = job.result()
    assert (result.status, result.reason) == ("failed", "collect_failed")
    assert said in result.message


def test_a_download_that_nothing_needs_is_only_named(start):
    job = start([click(1, 1), "Done."], with_download("started"), collect="Downloads/*.pdf")
    result = job.result()
    assert result.status == "succeeded"
    assert 'The download of "ledger.csv" did not finish.' in result.message


def test_a_page_that_keeps_refreshing_itself_holds_nothing_up(start):
    class Refreshing(FakeDesktop):
        async def unfinished_downloads(self):
            self._note("unfinished_downloads")
            return [Download(id=str(len(self.calls)), url="http://erp.test/", state="asked")]

    job = start([click(1, 1), "Done."], Refreshing(), collect="Downloads/*")
    assert job.result().status == "succeeded"


def test_a_download_is_awaited_after_a_failure_but_no_page_is_left(start):
    class Arriving(FakeDesktop):
        async def unfinished_downloads(self):
            if len(self.calls) < 20:
                self._note("unfinished_downloads")
                return with_download("started").downloads
            self.files["Downloads/ledger.csv"] = CONTENT
            return []

    desktop = Arriving()
    result = start([click(1, 1)], desktop, max_steps=1, collect="Downloads/*").result()
    assert (result.reason, result.files) == ("step_limit", ["Downloads/ledger.csv"])
    assert not was_left(desktop)


def test_a_cancelled_task_neither_waits_nor_saves(start):
    desktop, reply = with_download("started"), BlockedReply("Done.")
    job = start([click(1, 1), reply], desktop, collect="Downloads/*")
    reply.wait()
    job.post("/cancel")
    assert job.result().reason == "cancelled"
    assert not was_left(desktop)
    reply.let_go = True


def test_a_task_that_only_looked_leaves_no_page(start):
    desktop = FakeDesktop()
    result = start([screenshot(), "Done."], desktop).result()
    assert (result.status, result.acted, was_left(desktop)) == ("succeeded", False, False)


def test_a_task_that_was_denied_something_leaves_no_page(start):
    desktop = FakeDesktop()
    job = start([click(1, 1), type_text("pay"), "Done."], desktop, approval="always")
    for index, verdict in enumerate(("/approve", "/deny")):
        wait_until(lambda i=index: any(a.approvals[i:] for a in job.record().attempts), "a request")
        job.post(verdict, attempt=1, index=index)
    result = job.result()
    assert (result.reason, result.acted, was_left(desktop)) == ("denied", True, False)


def test_a_page_that_may_not_have_saved_is_named_in_the_result(start):
    desktop = FakeDesktop()
    desktop.left_pages = LeftPages(warns_of_changes=True, failed_requests=["http://erp.test/put"])
    job = start([click(1, 1), "Done."], desktop)
    remarks = [
        "A page warned of unsaved changes as it closed.",
        'A page\'s last request, to "http://erp.test/put", failed or got no answer.',
    ]
    assert (job.result().message, job.events("browser")) == (" ".join(remarks), remarks)


def test_collect_can_be_required(start):
    desktop = FakeDesktop()
    desktop.files["a.csv"] = b"1"
    job = start([click(1, 1), "Done."], desktop, collect=["*.csv", "*.pdf"], collect_required=True)
    result = job.result()
    assert (result.reason, result.files) == ("collect_failed", ["a.csv"])
    assert "No file matches '*.pdf'." in result.message
