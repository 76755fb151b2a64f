"""A pod as a program: its signals, its exit status, and what it leaves behind."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from deskfleet.standin import Script, click
from tests.support.pods import ForkedPods, PodsInProcess
from tests.support.services import free_port, wait_until
from tests.support.submitted_task import SubmittedTask


def idle_pods(controller):
    return controller.http.get("/v1/fleet").json()["pods"]["idle"]


def test_sigterm_sends_an_idle_pod_away_and_lets_a_busy_one_finish(controller, model):
    async def click_after_the_signal(_):
        while not signalled:
            await asyncio.sleep(0.02)
        return click(1, 1)

    signalled = False
    model.policy = Script([click_after_the_signal, "Done."])
    with ForkedPods(controller, model, count=2, total=2) as pods:
        job = SubmittedTask(controller)
        wait_until(lambda: model.served.count and idle_pods(controller), "a busy and an idle pod")
        for name in pods.names():
            pods.signal(name, signal.SIGTERM)
        wait_until(lambda: pods.exits, "the idle pod to leave")
        assert idle_pods(controller) == 0
        signalled = True

        assert (job.result().status, job.result().attempts) == ("succeeded", 1)
        wait_until(lambda: len(pods.exits) == 2, "the busy pod to leave")
        assert list(pods.exits.values()) == [0, 0]
        assert not list(pods.temp.iterdir())
        lines = [json.loads(line) for line in pods.log.read_text().splitlines()]
    [finished] = [line for line in lines if line["event"] == "finished"]
    assert (finished["batch"], finished["task"], finished["attempt"]) == (job.batch, "t", 1)


def test_an_idle_pod_leaves_while_most_of_its_life_is_still_ahead(controller, model):
    with PodsInProcess(controller, model, total=1, pod_life_s=5) as pods:
        wait_until(lambda: pods.exits, "the pod to leave")
    assert pods.exits == [None]
    assert idle_pods(controller) == 0


def test_a_pod_whose_desktop_dies_while_it_waits_says_so_and_leaves(controller, model, tmp_path):
    ready = tmp_path / "ready"
    with PodsInProcess(controller, model, total=1, desktop_dir=tmp_path, ready_file=ready) as pods:
        wait_until(ready.exists, "the pod to be ready")
        pods.call(pods.desktops[0].kill, "The browser died.")
        wait_until(lambda: pods.exits, "the pod to leave")
    assert pods.exits == ["The browser died."]
    assert not ready.exists()


def test_proxy_variables_do_not_divert_the_link(controller, model, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    with PodsInProcess(controller, model, total=1):
        wait_until(lambda: idle_pods(controller), "the pod to report")


def real_pod(tmp_path, **env):
    given = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path), "HOME": str(tmp_path), **env}
    return subprocess.Popen(
        [sys.executable, "-m", "agent_pod"],
        env=given,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


@pytest.mark.parametrize(
    ("env", "sentence"),
    [
        ({}, "DESKFLEET_POD_TOKEN: Field required."),
        ({"DESKFLEET_POD_TOKEN": "wrong"}, "check DESKFLEET_POD_TOKEN."),
    ],
)
def test_a_pod_that_cannot_start_says_why(controller, model, tmp_path, env, sentence):
    with real_pod(tmp_path, DESKFLEET_URL=controller.url, **model.env, **env) as pod:
        assert pod.stderr.read().strip().endswith(sentence)
        assert pod.wait() == 2
    assert not list(tmp_path.iterdir())


def test_an_attached_pod_stops_in_mid_task_when_its_input_closes(controller, model, tmp_path):
    async def never(_):
        await asyncio.Future()

    model.policy = Script([click(1, 1), never])
    token = controller.http.post("/v1/pods", json={}).json()["token"]
    env = {"DESKFLEET_URL": controller.url, "DESKFLEET_POD_TOKEN": token, "DESKFLEET_ATTACHED": "1"}
    (temp := tmp_path / ("longer than a socket's address " * 4)).mkdir()
    with real_pod(temp, **model.env, **env) as pod:
        job = SubmittedTask(controller)
        wait_until(lambda: model.served.count == 2, "the second request", seconds=180)
        pod.stdin.close()
        # This returns only when every process that holds the pod's log has gone.
        pod.stderr.read()
        assert pod.wait() == 0
    assert job.result().reason == "interrupted"
    assert not list(temp.iterdir())
