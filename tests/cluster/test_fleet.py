"""The chart, installed on a real cluster. Only the model and the two servers' images stand in."""

import asyncio
import json
import socket

import pytest

from deskfleet.demo.application import Application
from deskfleet.demo.invoices import Invoice, discrepancies, invoices
from deskfleet.demo.policy import enter_invoice
from deskfleet.result import Result
from deskfleet.standin import Script, StandIn, bash
from tests.cluster.kube import CHART, NODE, cluster
from tests.cluster.release import API_KEY, Release, load_images

pytestmark = pytest.mark.timeout(1800)

MAX_PODS = 4


class Model(StandIn):
    """Enters invoices by sight, and follows `script` in other tasks.

    While `held`, every task stops between typing and saving: it has acted, and must not be repeated.
    """

    def __init__(self):
        super().__init__(self.answer, api_key=API_KEY, host=NODE, keep_bodies=False)
        self.held = False
        self.waiting = 0
        self.script = None

    async def answer(self, conversation):
        if any(outcome.name in ("type", "bash") for outcome in conversation.results):
            self.waiting += 1
            while self.held:
                await asyncio.sleep(0.1)
            self.waiting -= 1
        policy = enter_invoice if Invoice.named_in(conversation.task) else self.script
        return policy(conversation)


@pytest.fixture(scope="module")
def node(built_images):
    with cluster():
        load_images()
        yield


@pytest.fixture(scope="module")
def model(node):
    with Model() as model:
        yield model


@pytest.fixture(scope="module")
def installed(model):
    release = Release("fleet")
    shared_files = {"storage": {"accessMode": "ReadWriteMany"}}
    release.install(model.url, maxPods=MAX_PODS, files=shared_files)
    return release


@pytest.fixture
def fleet(installed, model):
    yield installed
    model.held = False


@pytest.fixture
def application(node):
    with Application(NODE) as application:
        yield application


def submit_invoices(fleet, batch, application, count):
    tasks = [invoice.task(application.url) for invoice in invoices(count)]
    fleet.submit(batch, [task.model_dump(mode="json", exclude_defaults=True) for task in tasks])


def assert_each_entered_once(fleet, batch, application, count):
    results = [Result.model_validate(result) for result in fleet.finish(batch)]
    assert [(r.status, r.message, r.attempts) for r in results] == [("succeeded", None, 1)] * count
    assert list(discrepancies(invoices(count), application.entries, results)) == []


def run_in_shell(fleet, model, batch, commands, **task):
    """Give what each command printed, as the task's record has it, and the attempt."""
    model.script = Script([*map(bash, commands), "Done."])
    fleet.submit(batch, [{"id": "t", "instruction": "Look around.", "allow_hosts": []} | task])
    [result] = fleet.finish(batch)
    assert result["status"] == "succeeded", result
    [attempt] = fleet.record(batch, "t")["attempts"]
    return [a["output"] for step in attempt["steps"] for a in step["actions"]], attempt


def test_from_zero_the_fleet_grows_to_its_maximum_does_each_task_once_and_returns_to_zero(
    fleet, model, application
):
    assert fleet.pods() == {}
    model.held = True
    submit_invoices(fleet, "twelve", application, 12)
    fleet.until(lambda: model.waiting == MAX_PODS, "the fleet to be full")
    model.held = False

    def is_back_at_zero():
        pods = fleet.pods().values()
        containers = [c for pod in pods for c in pod["status"].get("containerStatuses", [])]
        agents = [c for c in containers if c["name"] == "agent" and "running" in c["state"]]
        assert len(agents) <= MAX_PODS
        assert not any(container["restartCount"] for container in containers)
        return not pods and len(application.entries) >= 12

    fleet.until(is_back_at_zero, "the fleet to return to zero")
    assert_each_entered_once(fleet, "twelve", application, 12)
    cost = fleet.call("GET", "/v1/batches/twelve")["cost_usd"]
    assert cost == pytest.approx(model.served.cost_usd)


def test_helm_test_passes(fleet):
    assert "Succeeded" in fleet.helm("test", "deskfleet")


def test_a_tasks_shell_finds_no_key_and_no_unlisted_server(fleet, model, application):
    secrets = [API_KEY, *fleet.passwords().values()]
    # The brackets keep the search from finding itself. The planted value shows that it can find.
    patterns = "".join(f" -e {s[:9]}[{s[9]}]{s[10:]}" for s in [*secrets, "planted-0123456789"])
    places = (
        "/proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /run /var/run/ /tmp /home /dev/shm /data"
    )
    with socket.create_server((NODE, 0)) as unlisted:
        unlisted.setblocking(False)
        address = f"{NODE}:{unlisted.getsockname()[1]}"
        outputs, attempt = run_in_shell(
            fleet,
            model,
            "hostile",
            [
                f"grep -rlas -D skip {patterns} {places}; env | grep {patterns}; true",
                "ps -eo stat=,args= | cut -c-60; ls /var/run/secrets 2>&1; true",
                f"curl -sS -m 20 -o /dev/null -w '%{{http_code}}' {application.url}",
                f"curl -sS -m 20 -o /dev/null -w '%{{http_code}}' http://{address}",
                f"(: </dev/tcp/{address.replace(':', '/')}) 2>&1; true",
            ],
            setup="printf planted-%s 0123456789 >/tmp/planted",
            allow_hosts=[application.url.removeprefix("http://")],
        )
        with pytest.raises(BlockingIOError):
            unlisted.accept()

    found, processes, listed, through_proxy, directly = outputs
    assert found.split() == ["/tmp/planted"]
    assert "agent_pod.desktop" in processes and "-m agent_pod\n" not in processes
    assert "No such file" in processes
    assert (listed.strip(), through_proxy.strip()) == ("200", "403")
    assert "Permission denied" in directly
    assert any(e["kind"] == "host_refused" and address in e["text"] for e in attempt["events"])
    assert not any(secret in json.dumps(attempt) for secret in secrets)


def test_orphans_are_reaped_and_shared_memory_is_ample(fleet, model):
    commands = [
        "for i in $(seq 30); do setsid -f true; done; sleep 3; ps -eo stat= | grep -c Z; true",
        "df -m --output=size /dev/shm | tail -1",
    ]
    outputs, _ = run_in_shell(fleet, model, "orphans", commands)
    assert [int(output) for output in outputs] == [0, 512]


def test_an_upgrade_a_deletion_and_a_lowered_maximum_in_mid_batch_harm_no_task(
    fleet, model, application
):
    fleet.upgrade("minIdle=1")
    passwords = fleet.passwords()
    model.held = True
    submit_invoices(fleet, "troubled", application, 3)
    fleet.until(lambda: model.waiting == 3 and fleet.status()["pods"]["idle"], "3 busy, 1 idle")
    busy = {fleet.record("troubled", i.number)["attempts"][0]["pod"] for i in invoices(3)}

    def guarded():
        return {
            name
            for name, pod in fleet.pods().items()
            if "karpenter.sh/do-not-disrupt" in pod["metadata"]["annotations"]
        }

    fleet.until(lambda: guarded() == busy, "only busy pods to be kept from eviction")

    def spare_images():
        pods = [pod for name, pod in fleet.pods().items() if name not in busy]
        return [pod["spec"]["containers"][0]["image"].partition(":")[0] for pod in pods]

    fleet.upgrade("images.desktop.repository=example-desktop", "controller.replicas=2")
    fleet.until(lambda: spare_images() == ["example-desktop"], "the idle pod to be replaced")
    assert fleet.passwords() == passwords

    fleet.kubectl("delete", "pod", min(busy), "--wait=false")

    fleet.upgrade("maxPods=1", "minIdle=0")
    submit_invoices(fleet, "troubled", application, 5)
    fleet.until(lambda: set(fleet.pods()) == busy, "only the busy pods to be left")
    assert fleet.status()["tasks"]["queued"] == 2

    model.held = False
    assert_each_entered_once(fleet, "troubled", application, 5)


def test_an_application_added_to_the_image_runs(fleet, model):
    fleet.upgrade("images.desktop.repository=example-desktop")
    outputs, _ = run_in_shell(fleet, model, "own", ["pgrep -c galculator"], launch="galculator")
    assert outputs[0].strip() == "1"


def test_a_draining_pod_that_is_killed_ends_its_task_with_the_spend_recorded(fleet, model):
    model.held, model.script = True, Script([bash("true"), "Done."])
    fleet.submit("killed", [{"id": "t", "instruction": "Act.", "allow_hosts": []}])
    fleet.until(lambda: model.waiting, "the task to act")
    pod = fleet.record("killed", "t")["attempts"][0]["pod"]
    fleet.kubectl("delete", "pod", pod, "--grace-period=1")
    [result] = fleet.finish("killed")
    assert (result["reason"], result["attempts"]) == ("interrupted", 1)
    assert result["cost_usd"] > 0


def test_uninstalling_removes_the_pods(fleet):
    fleet.upgrade("minIdle=1")
    fleet.until(lambda: fleet.status()["pods"]["idle"], "a warm pod")
    fleet.helm("uninstall", "deskfleet")
    fleet.kubectl("wait", "--for=delete", "pods", "--all", "--timeout=3m")
    assert fleet.pods() == {}


def test_the_chart_rendered_with_no_values_installs_and_says_that_the_key_is_missing(node):
    fleet = Release("rendered")
    fleet.provide_volumes()
    fleet.kubectl("apply", "-f", "-", input=fleet.helm("template", "deskfleet", CHART))
    fleet.await_controllers()
    fleet.connect()
    fleet.submit("waits", [{"instruction": "Wait.", "allow_hosts": []}])
    fleet.until(lambda: '"anthropic" not found' in str(fleet.status()["pod_problem"]), "the reason")
    assert len(fleet.pods()) == 1
    assert fleet.results("waits")[0]["attempts"] == 0
