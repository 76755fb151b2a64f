"""Pods that take their work from a real RabbitMQ."""

import asyncio
from types import SimpleNamespace

import aio_pika
import pytest

from deskfleet.standin import Script, click
from tests.support.controller_process import Controller
from tests.support.form_desktop import FormDesktop
from tests.support.pods import PodsInProcess
from tests.support.services import wait_until
from tests.support.submitted_task import BlockedReply, SubmittedTask
from tests.support.tcp_relay import Relay


@pytest.fixture(scope="module")
def controller(tmp_path_factory, rabbitmq):
    with Controller(tmp_path_factory.mktemp("fleet"), broker=rabbitmq.url) as running:
        yield running


@pytest.fixture(scope="module")
def queue(controller, rabbitmq):
    token = controller.http.post("/v1/pods", json={}).json()["token"]
    with controller.client(token) as pod:
        name = pod.post("/pod/wait", json={"ready": False, "hold_s": 0}).json()["queue"]

    def on_channel(work):
        async def connected():
            async with await aio_pika.connect(rabbitmq.url) as connection:
                return await work(await connection.channel())

        return asyncio.run(connected())

    def counts(suffix=""):
        declared = on_channel(lambda channel: channel.get_queue(name + suffix))
        return declared.declaration_result.message_count, declared.declaration_result.consumer_count

    return SimpleNamespace(
        counts=counts,
        delete=lambda: on_channel(lambda channel: channel.queue_delete(name)),
        publish=lambda body: on_channel(
            lambda channel: channel.default_exchange.publish(aio_pika.Message(body), name)
        ),
    )


def idle_pods(controller):
    return controller.http.get("/v1/fleet").json()["pods"]["idle"]


def test_malformed_messages_are_parked_and_a_refused_claim_keeps_the_pod(
    controller, model, rabbitmq, queue
):
    with PodsInProcess(controller, model, total=1, broker=rabbitmq.url):
        wait_until(lambda: idle_pods(controller), "the pod to consume")
        for body in (b"{not json", b'{"task": "x"}', b"\xff\xfe", b'{"task": 987654}'):
            queue.publish(body)
        assert SubmittedTask(controller).result().status == "succeeded"
    wait_until(lambda: queue.counts(".parked")[0] == 3, "three parked messages")


def test_busy_pods_hold_no_message_and_do_not_consume(controller, model, rabbitmq, queue):
    async def when_all_have_started(_):
        while not all_started:
            await asyncio.sleep(0.02)
        return click(1, 1)

    all_started = False
    model.policy = Script([when_all_have_started, "Done."])
    with PodsInProcess(controller, model, count=3, total=3, broker=rabbitmq.url) as pods:
        jobs = [SubmittedTask(controller) for _ in range(3)]
        wait_until(lambda: model.served.count == 3, "each pod to have a task")
        wait_until(lambda: queue.counts() == (0, 0), "an empty queue without consumers")
        all_started = True
        assert [job.result().attempts for job in jobs] == [1, 1, 1]
    assert [len(desktop.actions) for desktop in pods.desktops] == [1, 1, 1]


def test_a_pod_consumes_again_after_each_task(controller, model, rabbitmq, queue):
    with PodsInProcess(controller, model, total=1, broker=rabbitmq.url, pod_tasks=3) as pods:
        jobs = [SubmittedTask(controller) for _ in range(3)]
        assert [job.result().attempts for job in jobs] == [1, 1, 1]
        wait_until(lambda: pods.exits == [None], "the pod to leave")
    wait_until(lambda: queue.counts()[1] == 0, "no consumer to be left")


def test_a_pod_is_ready_only_while_it_consumes(controller, model, rabbitmq, queue, tmp_path):
    ready = tmp_path / "ready"

    def wait_until_ready(expected):
        state = (expected, int(expected))
        wait_until(lambda: (ready.exists(), idle_pods(controller)) == state, f"ready={expected}")

    with Relay(rabbitmq.port) as relay:
        broker = f"amqp://guest:guest@127.0.0.1:{relay.port}/"
        settings = {"broker": broker, "desktop_dir": tmp_path, "ready_file": ready}
        with PodsInProcess(controller, model, total=1, **settings):
            wait_until_ready(True)
            relay.cut()
            relay.reset()
            wait_until_ready(False)
            relay.restore()
            wait_until_ready(True)

            # The controller would declare the queue again.
            controller.kill()
            queue.delete()
            wait_until(lambda: not ready.exists(), "the pod to notice")
            controller.start()
            wait_until_ready(True)
            assert SubmittedTask(controller).result().status == "succeeded"


def test_a_broker_that_loses_its_data_loses_no_task(controller, model, rabbitmq, forms):
    model.policy = Script([click(1, 1), last := BlockedReply("Done.")])
    with PodsInProcess(controller, model, 2, total=2, desktop=FormDesktop, broker=rabbitmq.url):
        running = SubmittedTask(controller, **forms.task("running"))
        last.wait()
        wait_until(lambda: idle_pods(controller), "the other pod to consume")
        rabbitmq.kill()
        try:
            rabbitmq.lose_data()
            queued = SubmittedTask(controller, **forms.task("queued"))
            last.let_go = True
            assert running.result().status == "succeeded"
        finally:
            rabbitmq.start()
        assert (queued.result().status, queued.result().attempts) == ("succeeded", 1)
    assert forms.submitted == {"running": 1, "queued": 1}


def test_a_small_urgent_batch_overtakes_a_large_one(controller, model, rabbitmq, forms):
    def submit(name, count, **fields):
        tasks = [forms.task(f"{name}-{number}", **fields) for number in range(count)]
        controller.http.post("/v1/batches", json={"name": name, "tasks": tasks}).raise_for_status()

    model.policy = Script([first := BlockedReply(click(1, 1)), "Done."])
    with PodsInProcess(
        controller, model, total=4, desktop=FormDesktop, broker=rabbitmq.url
    ) as pods:
        submit("large", 300)
        first.wait()
        submit("urgent", 2, priority=1)
        first.let_go = True
        wait_until(lambda: len(pods.exits) == 4, "four tasks")
        controller.http.post("/v1/batches/large/cancel").raise_for_status()
    assert list(forms.submitted) == ["large-0", "urgent-0", "urgent-1", "large-1"]


def test_a_pod_without_the_brokers_address_says_so(controller, model):
    with PodsInProcess(controller, model, total=1) as pods:
        wait_until(lambda: pods.exits, "the pod to leave")
    assert "set DESKFLEET_BROKER" in pods.exits[0]
