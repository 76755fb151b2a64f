"""One pod and several tasks: what each gets anew, and when the pod leaves."""

import asyncio
import gc
import json
import socket
from pathlib import Path

import pytest

from agent_pod.agent.attempt.run import AttemptRun
from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import DesktopError
from deskfleet.standin import Script, click
from tests.support.fake_desktop import FakeDesktop
from tests.support.form_desktop import FormDesktop
from tests.support.pods import ForkedPods, PodsInProcess
from tests.support.services import wait_until
from tests.support.submitted_task import BlockedReply, SubmittedTask


def one_pod(controller, model, **settings):
    return PodsInProcess(controller, model, total=1, **{"pod_tasks": 100} | settings)


def fleet_pods(controller):
    return controller.http.get("/v1/fleet").json()["pods"]


def until_idle(controller):
    wait_until(lambda: fleet_pods(controller)["idle"], "the pod to be idle")


def until_gone(controller, pods):
    wait_until(lambda: pods.exits, "the pod to leave")
    assert pods.exits == [None]
    assert not any(fleet_pods(controller).values())


def test_a_pod_serves_its_number_of_tasks_each_on_a_new_desktop(controller, model):
    model.policy = Script([click(1, 1), "Done."])
    with one_pod(controller, model, pod_tasks=3) as pods:
        jobs = [SubmittedTask(controller) for _ in range(3)]
        assert [job.result().status for job in jobs] == ["succeeded"] * 3
        until_gone(controller, pods)
    assert [(len(each.actions), each.closed) for each in pods.desktops] == [(1, True)] * 3


def test_the_next_task_has_neither_the_hosts_nor_the_secrets_of_the_last(controller, model, forms):
    def through_proxy(desktop):
        with socket.socket(socket.AF_UNIX) as proxy:
            proxy.connect(str(desktop.proxy_socket))
            proxy.sendall(f"GET {forms.url}/a HTTP/1.1\r\nHost: forms\r\n\r\n".encode())
            return int(proxy.recv(100).split()[1])

    model.policy = Script([reply := BlockedReply("Done.")])
    with one_pod(controller, model) as pods:
        first = SubmittedTask(controller, **forms.task("a"), secrets=["PASSWORD"], setup="true")
        reply.wait()
        assert through_proxy(pods.desktops[0]) == 200
        reply.let_go = True
        first.result()
        until_idle(controller)
        assert through_proxy(pods.desktops[1]) == 403

        model.policy = Script([reply := BlockedReply("Done.")])
        second = SubmittedTask(controller, setup="true")
        reply.wait()
        assert through_proxy(pods.desktops[1]) == 403
        reply.let_go = True
        assert second.result().status == "succeeded"
    assert ["pwned" in str(each.calls) for each in pods.desktops[:2]] == [True, False]


def test_nothing_builds_up_in_the_agent(controller, model, forms):
    def after_a_task(form):
        task = forms.task(form, secrets=["PASSWORD"], check="true", teardown="true")
        assert SubmittedTask(controller, **task).result().status == "succeeded"
        until_idle(controller)
        return held()

    def held():
        kinds = (AttemptRun, Secrets, Proxy)
        objects = [type(each) for each in gc.get_objects() if type(each) in kinds]
        return [*map(objects.count, kinds), len(asyncio.all_tasks(pods._loop))]

    model.policy = Script([click(1, 1), "Done."])
    with one_pod(controller, model, desktop=FormDesktop) as pods:
        until_idle(controller)
        gc.collect()
        before = held()
        after_a_task("first")
        descriptors = len(list(Path("/proc/self/fd").iterdir()))
        for number in range(8):
            after_a_task(f"form-{number}")
        wait_until(lambda: held() == before, "the last task's objects to go")
        # A few come and go with the pools of connections.
        assert len(list(Path("/proc/self/fd").iterdir())) < descriptors + 8


def test_each_line_of_the_log_names_its_own_task_or_none(controller, model):
    env = {"DESKFLEET_POD_TASKS": "3"}
    with ForkedPods(controller, model, total=1, env=env, desktop=f"{__name__}:only_two") as pods:
        for name in "ab":
            SubmittedTask(controller, id=name).result()
        wait_until(lambda: pods.exits, "the pod to leave")
        lines = [json.loads(line) for line in pods.log.read_text().splitlines()]
    assert [line.get("task") for line in lines] == ["a", "a", "b", "b", None]
    assert "could not be wiped" in lines[-1]["cause"]
    assert list(pods.exits.values()) == [0]
    assert not any(fleet_pods(controller).values())
    assert (
        'deskfleet_errors_total{kind="start_failed",source="pod"} 0.0'
        in controller.http.get("/metrics").text
    )


_made = []


def only_two():
    if len(_made) == 2:
        raise DesktopError("The sandbox could not be wiped.")
    _made.append(FakeDesktop())
    return _made[-1]


@pytest.mark.parametrize("event", ["its desktop dies", "it is cancelled", "the pod is drained"])
def test_a_pod_takes_no_further_task_if_during_one(controller, model, event):
    model.policy = Script([click(1, 1), reply := BlockedReply("Done.")])
    with one_pod(controller, model) as pods:
        job = SubmittedTask(controller)
        reply.wait()
        if event == "its desktop dies":
            pods.call(pods.desktops[0].kill)
        elif event == "it is cancelled":
            job.post("/cancel")
        else:
            pods.drain()
            reply.let_go = True
        job.result()
        until_gone(controller, pods)
        reply.let_go = True
    assert len(pods.desktops) == 1


def test_a_pod_whose_key_was_refused_leaves_the_task_to_a_new_one(controller, model):
    model.policy, model.problem = Script(["Done."]), "bad_key"
    with one_pod(controller, model) as pods:
        job = SubmittedTask(controller)
        until_gone(controller, pods)
    assert [each.reason for each in job.record().attempts] == ["model_error"]
    model.problem = None
    with one_pod(controller, model):
        assert job.result().status == "succeeded"


def test_a_pod_stays_after_a_task_that_merely_failed(controller, model):
    with one_pod(controller, model) as pods:
        model.policy = Script([click(1, 1)] * 3)
        assert SubmittedTask(controller, max_steps=1).result().status == "failed"
        until_idle(controller)
        pods.drain()
        until_gone(controller, pods)
