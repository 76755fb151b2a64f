"""Each kind of fault alone, with its right outcome. `test_chaos` mixes them."""

import signal
import socket
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent_pod.desktop_protocol.interface import CommandOutput
from deskfleet.standin import Script, click, tool
from tests.support.controller_process import Controller
from tests.support.fake_desktop import FakeDesktop
from tests.support.form_desktop import FormDesktop
from tests.support.pods import ForkedPods, PodsInProcess
from tests.support.services import Postgres, wait_until
from tests.support.submitted_task import BlockedReply, SubmittedTask
from tests.support.tcp_relay import Relay

LEASE_S = 3
FORM_DESKTOP = "tests.support.form_desktop:FormDesktop"


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), lease_s=LEASE_S) as running:
        yield running


def test_an_outage_longer_than_a_lease_pauses_a_task_and_does_not_interrupt_it(
    controller, model, forms
):
    model.policy = Script([click(1, 1), second := BlockedReply(click(2, 2)), "Done."])
    with PodsInProcess(controller, model, total=1, desktop=FormDesktop) as pods:
        job = SubmittedTask(controller, **forms.task("a", timeout_s=2 * LEASE_S))
        second.wait()
        controller.kill()
        time.sleep(LEASE_S + 0.5)
        second.let_go = True
        # A page's own script would submit the form like this.
        with socket.socket(socket.AF_UNIX) as page:
            page.connect(str(pods.desktops[0].proxy_socket))
            page.sendall(f"POST {forms.url}/by-script HTTP/1.1\r\nHost: forms\r\n\r\n".encode())
            time.sleep(LEASE_S)
            assert forms.submitted == {"a": 1}
            controller.start()
            result = job.result()
    assert (result.status, result.attempts) == ("succeeded", 1)
    assert forms.submitted == {"a": 2, "by-script": 1}
    assert result.tokens == model.served.tokens


def test_a_denial_binds_the_attempt_after_a_lost_desktop(controller, model):
    model.policy = Script([tool("ask", text="Pay 10?"), after_denial := BlockedReply("Not paid.")])
    with PodsInProcess(controller, model, total=2) as pods:
        job = SubmittedTask(controller)
        job.reaches("waiting")
        job.post("/deny", attempt=1, index=0)
        after_denial.wait()
        model.policy = Script([click(1, 1), "Paid."])
        pods.call(pods.desktops[0].kill)
        job.reaches("waiting")
        after_denial.let_go = True
        job.post("/deny", attempt=2, index=0)
        result = job.result()
    assert (result.reason, result.attempts, result.acted) == ("denied", 2, False)
    assert "Pay 10?" in result.message


def test_approvals_and_checks_outlast_a_restart_of_the_controller(controller, model):
    model.policy = Script([click(1, 1), "Done."])
    starved = BlockedReply(CommandOutput(text="timed out", status=28))
    outputs = [starved, lambda: None]
    checking = FakeDesktop(on_command=lambda *_: outputs.pop(0)())
    with PodsInProcess(controller, model, total=2, count=2, desktop=lambda: checking):
        checked = SubmittedTask(controller, check="curl")
        starved.wait()
        waiting = SubmittedTask(controller, approval="always")
        waiting.reaches("waiting")
        controller.kill()
        time.sleep(LEASE_S + 0.5)
        starved.let_go = True
        controller.start()

        assert (checked.result().verified, checked.result().attempts) == (True, 1)
        assert waiting.now().status == "waiting"
        waiting.approve()
        assert (waiting.result().status, waiting.result().attempts) == ("succeeded", 1)


def assert_outage_is_survived(controller, model, forms, begin, end):
    """The store is away for longer than a lease, between a task's two clicks."""
    model.policy = Script([click(1, 1), second := BlockedReply(click(2, 2)), "Done."])
    later = {"name": "later", "tasks": [forms.task("later")]}
    with PodsInProcess(controller, model, total=1, desktop=FormDesktop):
        job = SubmittedTask(controller, **forms.task("a"))
        second.wait()
        begin()
        refusal = controller.http.post("/v1/batches", json=later)
        second.let_go = True
        time.sleep(LEASE_S + 0.5)
        end()
        wait_until(lambda: controller.http.post("/v1/batches", json=later).is_success, "the store")
        result = job.result()
    assert (result.status, result.attempts, forms.submitted) == ("succeeded", 1, {"a": 2})
    assert (result.tokens, result.unconfirmed_usd) == (model.served.tokens, 0)
    for step in job.record().attempts[0].steps:
        assert not step.screenshot or job.get(f"/files/{step.screenshot}").content[1:4] == b"PNG"
    assert refusal.status_code == 503
    return refusal.text


def test_a_restart_of_the_database_interrupts_no_task(tmp_path, model, forms):
    with (
        Postgres() as postgres,
        Controller(tmp_path, database=postgres.url(), lease_s=LEASE_S) as controller,
    ):
        refusal = assert_outage_is_survived(controller, model, forms, postgres.kill, postgres.start)
    assert "The database cannot be used" in refusal


def test_a_full_disk_interrupts_no_task(tmp_path, model, forms):
    """SQLite, the screenshots and the log share a small file system, which really fills."""
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=32m disk "$1" && exec "$0" -m controller 2>>"$1/log"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, disk]
    with Controller(tmp_path, command=command, data_dir=disk, lease_s=LEASE_S) as controller:
        inside = Path(f"/proc/{controller.process.pid}/root{disk}")

        def fill():
            # The log's last page has room left, which its own lines must not get.
            for name in ("ballast", "log"):
                with (
                    (inside / name).open("ab", buffering=0) as file,
                    pytest.raises(OSError, match="No space left"),
                ):
                    while True:
                        file.write(bytes(1 << 20))

        make_room = (inside / "ballast").unlink
        refusal = assert_outage_is_survived(controller, model, forms, fill, make_room)
    assert "disk is full" in refusal


def test_a_pod_that_is_cut_off_loses_its_task_and_does_nothing_more(controller, model, forms):
    model.policy = Script([click(1, 1), second := BlockedReply(click(2, 2)), "Done."])
    with Relay(controller.settings["port"]) as relay:
        far = SimpleNamespace(url=f"http://127.0.0.1:{relay.port}", token=controller.token)
        with PodsInProcess(far, model, total=1, desktop=FormDesktop) as pods:
            job = SubmittedTask(controller, **forms.task("a", teardown="bye"))
            second.wait()
            relay.cut()
            assert job.result().reason == "interrupted"
            second.let_go = True
            relay.restore()
            wait_until(lambda: pods.exits, "the pod to leave")
    assert forms.submitted == {"a": 1}
    assert not [call for call in pods.desktops[0].calls if call[0] == "run"]


@pytest.fixture
def forked(controller, model):
    with ForkedPods(controller, model, count=2, desktop=FORM_DESKTOP) as pods:
        yield pods


def test_killed_frozen_and_poisoned_pods(controller, model, forms, forked):
    # Frozen before it acts: another pod does the task, and the first does nothing on waking.
    model.policy = Script([first := BlockedReply(click(1, 1)), "Done."])
    job = SubmittedTask(controller, **forms.task("frozen"))
    first.wait()
    forked.signal(sleeper := forms.visitors[-1], signal.SIGSTOP)
    first.let_go = True
    assert (job.result().status, job.result().attempts) == ("succeeded", 2)
    forked.signal(sleeper, signal.SIGCONT)
    wait_until(lambda: sleeper in forked.exits, "the woken pod to leave")
    assert forked.exits[sleeper] == 0

    # Killed after it has acted: the task is not repeated, and shows what was done.
    model.policy = Script([click(1, 1), last := BlockedReply("Done.")])
    job = SubmittedTask(controller, **forms.task("killed"))
    last.wait()
    forked.signal(forms.visitors[-1], signal.SIGKILL)
    poison = SubmittedTask(controller, **forms.task("poison"))
    result, record = job.result(), job.record()
    assert (result.reason, result.acted, result.attempts) == ("interrupted", True, 1)
    assert record.attempts[0].steps[-1].actions[0].name == "left_click"
    assert job.get(f"/files/{record.screenshot}").content.startswith(b"\x89PNG")
    assert result.unconfirmed_usd > 0

    # A task that kills every pod it meets fails after a few.
    assert (poison.result().reason, poison.result().attempts) == ("pod_failed", 3)
    assert forms.submitted == {"frozen": 1, "killed": 1}
