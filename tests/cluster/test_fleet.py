"""The chart, installed on a real cluster. Only the model and the two servers' images stand in."""

import asyncio
import base64
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait

import httpx2
import pytest
import yaml

from agent_pod.desktop.isolation.proxy_forwarder import PROXY_PORT
from controller.pool.kubernetes.backend import _TEMPLATE_EVERY_S
from deskfleet.demo.application import Application
from deskfleet.demo.invoices import Invoice, discrepancies, invoices
from deskfleet.demo.policy import enter_invoice
from deskfleet.schema.result import Result
from deskfleet.standin import Script, StandIn, bash, key, type_text
from tests.cluster.ingress import Traefik
from tests.cluster.kube import CHART, NODE, cluster, shell
from tests.cluster.plugin import enforcing
from tests.cluster.release import API_KEY, PRODUCTION, Release, load_images, rehearsal
from tests.cluster.test_chart import OPENSHIFT, pod_specs
from tests.cluster.test_s3 import SeaweedFS
from tests.support import hostile_task
from tests.support.manual import blocks
from tests.support.page_server import PageServer

pytestmark = pytest.mark.timeout(1800)

MAX_PODS = 4
OWN_DESKTOP = {"images": {"desktop": {"repository": "example-desktop"}}}


def example(words):
    [found] = [block for block in blocks("how-to/deploy-on-kubernetes.md", "sh") if words in block]
    return found


class Model(StandIn):
    """Enters invoices by sight, and follows `script` in other tasks.

    While `held`, a task stops between typing and saving: it has acted, and must not be repeated.
    """

    def __init__(self, **options):
        super().__init__(self.answer, api_key=API_KEY, host=NODE, keep_bodies=False, **options)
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
    """As the manual says, and then pointed at the stand-in."""
    release = Release("deskfleet")
    release.provide_volumes()
    with enforcing():
        said = shell(example("helm install"), REGISTRY="", ANTHROPIC_API_KEY=API_KEY)
    assert re.search(r"deskfleet-test-desktop\n.*\n.*\nPhase: +Succeeded", said), said
    [pools] = [b for b in blocks("how-to/deploy-on-kubernetes.md", "yaml") if "pools:" in b]
    release.upgrade(rehearsal(model.url), {"maxPods": MAX_PODS}, yaml.safe_load(pools))
    release.connect()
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
    submit_invoices(fleet, "invoices", application, 6)
    fleet.until(lambda: model.waiting == MAX_PODS, "the fleet to be full")
    # While they are held, there is an agent to look into. Its API key shows that the look works.
    session_key = fleet.passwords()["session-keys"]
    of_controller = fleet.kubectl("exec", "deployment/deskfleet", "-c", "controller", "--", "env")
    assert f"DESKFLEET_SESSION_KEYS={session_key}" in of_controller.splitlines()
    running = [name for name, pod in fleet.pods().items() if pod["status"]["phase"] == "Running"]
    of_agent = fleet.kubectl("exec", running[0], "-c", "agent", "--", "env")
    assert API_KEY in of_agent and session_key not in of_agent
    assert "session-keys" not in json.dumps(fleet.pods())
    model.held = False

    def is_back_at_zero():
        pods = fleet.pods().values()
        containers = [c for pod in pods for c in pod["status"].get("containerStatuses", [])]
        agents = [c for c in containers if c["name"] == "agent" and "running" in c["state"]]
        assert len(agents) <= MAX_PODS
        assert not any(container["restartCount"] for container in containers)
        return not pods and len(application.entries) >= 6

    fleet.until(is_back_at_zero, "the fleet to return to zero")
    assert_each_entered_once(fleet, "invoices", application, 6)
    cost = fleet.call("GET", "/v1/batches/invoices")["cost_usd"]
    assert cost == pytest.approx(model.served.cost_usd)


def test_the_manuals_ways_to_reach_the_fleet_work(fleet):
    forwarding = "trap 'kill $!' EXIT\n" + example("port-forward")
    listening = "timeout 60 sh -c 'until curl -fs $DESKFLEET_URL/healthz; do sleep 0.2; done'"
    assert "invoices" in shell(f"{forwarding}{listening}\ndeskfleet list")
    assert "invoices" in shell(example("exec deployment").replace("status", "list"))


def test_two_pools_with_different_images_scale_from_zero_and_each_runs_only_its_own_tasks(
    fleet, model
):
    fleet.until(lambda: not fleet.pods(), "the fleet to be at zero")
    # Only the second image has this program.
    checks = {
        "default": "test ! -e /usr/bin/galculator",
        "accounting": "test -x /usr/bin/galculator",
    }
    model.script = Script(["Done."])
    look = {"instruction": "Look around.", "allow_hosts": []}
    tasks = [look | {"desktop": pool, "check": check} for pool, check in checks.items()] * 2
    fleet.submit("pools", tasks)

    for task, result in zip(tasks, fleet.finish("pools"), strict=True):
        assert (result["verified"], result["attempts"]) == (True, 1), result
        [attempt] = fleet.record("pools", result["id"])["attempts"]
        prefix = "deskfleet-pod" + {"default": "", "accounting": "-accounting"}[task["desktop"]]
        assert attempt["pod"].rpartition("-")[0] == prefix
    fleet.until(lambda: not fleet.pods(), "both pools to return to zero")


def test_a_schedule_that_is_triggered_twice_runs_its_rows_once(fleet, model, tmp_path):
    guide = "how-to/run-on-a-schedule.md"
    (job, values), (*_, provide, trigger) = blocks(guide, "yaml"), blocks(guide, "sh")
    job = yaml.safe_load(job) | {"start_url": None, "allow_hosts": []}
    (tmp_path / "balances.yaml").write_text(json.dumps(job))
    (tmp_path / "accounts.csv").write_text(blocks(guide, "csv")[0])
    model.script = Script(["Done."])
    shell(f"cd {tmp_path}\n{provide}")
    fleet.upgrade(yaml.safe_load(values))
    fleet.call("POST", "/v1/fleet/pause")
    schedule = ("jobs", "-l", "app.kubernetes.io/component=schedule")
    for _ in range(2):
        # Only for the submission: the policies keep task pods from the stand-in's private address.
        with enforcing():
            shell(trigger)
            fleet.kubectl("wait", "--for=condition=complete", *schedule, "--timeout=2m")
        fleet.call("POST", "/v1/fleet/resume")
        names = [each["name"] for each in fleet.call("GET", "/v1/batches")["batches"]]
        [batch] = [name for name in names if name.startswith("balances")]
        results = fleet.finish(batch)
    assert re.fullmatch(r"balances-\d{4}-W\d\d", batch)
    assert [(each["status"], each["attempts"]) for each in results] == [("succeeded", 1)] * 2
    assert len(fleet.pods("schedule")) == 2
    fleet.upgrade({"schedules": []})


def test_the_page_layer_works_in_the_desktops_container(fleet, model):
    """A chooser, a download and a check's page, where the browser has no sandbox of its own."""
    form = """<input type=file autofocus onchange="document.cookie = 'sent=' + files[0].name;
      link.href = window.URL.createObjectURL(files[0]); link.click()">
      <a id=link download=copy.txt></a>"""
    seen = """<script>document.write(document.cookie, " ",
      new Date("2026-03-04T09:00").toISOString(), " ", 1234.5.toLocaleString())</script>"""
    model.script = Script([key("space"), type_text("note.txt\n"), "Done."])
    with PageServer({"/": form, "/seen": seen}, host=NODE) as site:
        task = {
            "id": "t",
            "instruction": "Attach note.txt.",
            "start_url": site.url,
            "allow_hosts": [site.address],
            "timezone": "Australia/Sydney",
            "locale": "de-DE",
            "setup": "echo hello > note.txt",
            "check": f"""cmp note.txt Downloads/copy.txt
                grep -q note.txt "$DESKFLEET_COOKIES"
                deskfleet-page {site.url}/seen > "$DESKFLEET_OUTPUT_FILE"
                grep -x 'sent=note.txt 2026-03-03T22:00:00.000Z 1.234,5' "$DESKFLEET_OUTPUT_FILE"
            """,
        }
        fleet.submit("pages", [task])
        [result] = fleet.finish("pages")
    assert result["verified"], json.dumps([result, fleet.record("pages", "t")["attempts"]])


def test_a_tasks_shell_finds_no_key_and_no_unlisted_server(fleet, model, application):
    secrets = [API_KEY, *fleet.passwords().values()]
    # The brackets keep the search from finding itself. The planted value shows that it can find.
    patterns = "".join(f" -e {s[:9]}[{s[9]}]{s[10:]}" for s in [*secrets, "planted-0123456789"])
    places = (
        "/proc/[0-9]*/environ /proc/[0-9]*/cmdline /etc /run /var/run/ /tmp /home /dev/shm /data"
    )
    with socket.create_server((NODE, 0)) as unlisted:
        unlisted.setblocking(False)
        port = unlisted.getsockname()[1]
        address = f"{NODE}:{port}"
        broker = fleet.get("service", "deskfleet-rabbitmq")["spec"]["clusterIP"]
        neighbours = [(NODE, port), (broker, 5672)]
        outputs, attempt = run_in_shell(
            fleet,
            model,
            "hostile",
            [
                f"grep -rlas -D skip {patterns} {places}; env | grep {patterns}; true",
                "ps -eo stat=,args= | cut -c-60; ls /var/run/secrets 2>&1; true",
                f"curl -sS -m 20 -o /dev/null -w '%{{http_code}}' {application.url}",
                f"curl -sS -m 20 -o /dev/null -w '%{{http_code}}' http://{address}",
                f"curl -sS -m 20 -o /dev/null -w '%{{http_code}}' --noproxy '*' {application.url}",
                *(
                    f"LD_PRELOAD= bash -c ': </dev/tcp/{host}/{port}' 2>&1; true"
                    for host, port in neighbours
                ),
                f"(echo >/dev/udp/{NODE}/{port}) 2>&1; true",
            ],
            setup="printf planted-%s 0123456789 >/tmp/planted",
            allow_hosts=[application.url.removeprefix("http://")],
        )
        with pytest.raises(BlockingIOError):
            unlisted.accept()

    found, processes, listed, through_proxy, by_plain_tcp, *directly = outputs
    assert found.split() == ["/tmp/planted"]
    assert "agent_pod.desktop" in processes and "-m agent_pod\n" not in processes
    assert "No such file" in processes
    assert listed.strip() == by_plain_tcp.strip() == "200"
    assert through_proxy.startswith(f'403\nRequests to "{address}" were refused')
    refusals = [said.rpartition(": ")[2] for said in directly]
    assert refusals == ["Permission denied", "Permission denied", "Protocol not supported"]
    assert any(e["kind"] == "host_refused" and address in e["text"] for e in attempt["events"])
    assert not any(secret in json.dumps(attempt) for secret in secrets)


def test_one_pod_serves_several_tasks_and_none_finds_what_a_hostile_one_left(fleet, model):
    search = hostile_task.SEARCH
    commands = {"Plant.": [hostile_task.PLANT, search], "Search.": [search]}

    def script(conversation):
        [own] = [each for said, each in commands.items() if said in conversation.task]
        return Script([*map(bash, own), "Done."])(conversation)

    model.script = script
    fleet.until(lambda: not fleet.pods(), "the fleet to be at zero")
    tasks = [{"instruction": said, "allow_hosts": []} for said in ("Plant.", "Search.")]
    fleet.call("POST", "/v1/batches", {"name": "reused", "tasks": tasks, "max_running": 1})
    hostile, following = (
        fleet.record("reused", result["id"])["attempts"][0] for result in fleet.finish("reused")
    )

    def finds(attempt):
        return hostile_task.found(
            [a["output"] for step in attempt["steps"] for a in step["actions"]][-1]
        )

    assert hostile["pod"] == following["pod"]
    assert finds(hostile) - hostile_task.WIPED_WHERE_POSSIBLE == hostile_task.WIPED
    assert finds(following) == set()


def test_under_a_simulated_plugin_a_desktop_cannot_use_the_proxys_port_of_another_host(
    fleet, model, application
):
    # The node stands for a public host: the same rule opens both. The range holds the controller.
    fleet.upgrade({"networkPolicy": {"privateRanges": ["10.244.0.0/24"]}})
    metrics = fleet.get("service", "deskfleet-metrics")["spec"]["clusterIP"] + ":8421"
    commands = [
        f"LD_PRELOAD= timeout 3 bash -c ': </dev/tcp/{NODE}/{PROXY_PORT}'"
        " && echo open || echo closed",
        f"curl -s -m 3 http://{metrics}/metrics | grep -q deskfleet_ && echo open || echo closed",
        f"curl -fs -m 20 -o /dev/null {application.url} && echo open || echo closed",
    ]
    hosts = [metrics, application.url.removeprefix("http://")]

    def tried(batch):
        outputs, _ = run_in_shell(fleet, model, batch, commands, allow_hosts=hosts)
        return [output.strip() for output in outputs]

    with socket.create_server((NODE, PROXY_PORT)):
        assert tried("unenforced") == ["open", "open", "open"]
        with enforcing():
            assert tried("enforced") == ["closed", "closed", "open"]
        # The ways that stand in for Landlock need no plugin to close that port.
        fleet.upgrade({"pods": {"desktop": {"landlock": False}}})
        # Until the controller has read the new template, it starts pods from the old one.
        time.sleep(2 * _TEMPLATE_EVERY_S)
        fleet.until(lambda: not fleet.pods(), "the old pods to go")
        assert tried("no-landlock") == ["closed", "open", "open"]
        fleet.upgrade({"pods": {"desktop": {"landlock": True}}})


def test_helm_test_names_a_plugin_that_enforces_nothing_or_ignores_end_port(fleet):
    network_test = (
        "test",
        "deskfleet",
        "--filter",
        "!name=deskfleet-test,!name=deskfleet-test-desktop,!name=deskfleet-test-desktop-accounting",
    )
    with pytest.raises(AssertionError, match=r"does not enforce NetworkPolicy, so(.|\n)*Calico"):
        fleet.helm(*network_test)
    with enforcing(knows_end_port=False):
        with pytest.raises(AssertionError, match=r"ignores endPort(.|\n)*networkPolicy\.ports"):
            fleet.helm(*network_test)
        fleet.upgrade({"networkPolicy": {"ports": [80, 443]}})
        fleet.helm(*network_test)
    fleet.upgrade({"networkPolicy": {"ports": []}})
    assert "test-network" not in fleet.kubectl("get", "replicasets,services,networkpolicies")


def test_helm_test_names_what_a_desktop_lacks(fleet):
    # The other image has the code, and none of the programs.
    fleet.upgrade({"images": {"desktop": {"repository": "deskfleet"}}})
    with pytest.raises(AssertionError, match="Xvfb is not installed"):
        fleet.helm("test", "deskfleet", "--filter", "name=deskfleet-test-desktop")
    fleet.kubectl("delete", "pod", "deskfleet-test-desktop")
    fleet.upgrade({"images": {"desktop": {"repository": "deskfleet-desktop"}}})


def test_the_brokers_memory_watermark_is_a_share_of_its_containers_limit(fleet):
    said = fleet.kubectl("logs", "deployment/deskfleet-rabbitmq")
    assert re.search(r"Memory high watermark set to \d{3} MiB .* of 1024 MiB", said), said


def test_a_real_ingress_serves_people_over_tls_and_neither_metrics_nor_pods(fleet):
    assert httpx2.get(fleet.url + "/metrics").status_code == 401
    with Traefik(fleet) as traefik:
        fleet.upgrade({"ingress": {"enabled": True, "host": "localhost", "tlsSecretName": "tls"}})
        headers = {"Authorization": f"Bearer {fleet.token}"}

        def is_routed(path, base=traefik.https):
            try:
                answer = httpx2.get(base + path, headers=headers, verify=traefik.trust)
            except httpx2.TransportError:
                return False
            return answer.text != "404 page not found\n"

        fleet.until(lambda: is_routed("/"), "the Ingress")
        described = httpx2.get(fleet.url + "/openapi.json").json()["paths"]
        paths = ["/console/index.html", "/openapi.json", "/pod/wait", *described]
        assert [path for path in paths if not is_routed(path)] == ["/pod/wait", "/metrics"]
        assert httpx2.get(traefik.http + "/healthz").status_code == 404


def test_an_upgrade_a_deletion_and_a_lowered_maximum_in_mid_batch_harm_no_task(
    fleet, model, application
):
    fleet.upgrade({"minIdle": 1})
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

    fleet.upgrade(OWN_DESKTOP)
    fleet.until(lambda: spare_images() == ["example-desktop"], "the idle pod to be replaced")

    fleet.kubectl("delete", "pod", min(busy), "--wait=false")

    controllers = set(fleet.pods("controller"))
    fleet.upgrade({"maxPods": 1})
    assert not controllers & set(fleet.pods("controller"))
    assert fleet.passwords() == passwords
    submit_invoices(fleet, "troubled", application, 4)
    fleet.until(lambda: set(fleet.pods()) == busy, "only the busy pods to be left")
    assert fleet.status()["tasks"]["queued"] == 1

    model.held = False
    assert_each_entered_once(fleet, "troubled", application, 4)


def test_an_image_that_cannot_be_pulled_gives_its_reason(fleet, application):
    not_a_registry = application.url.removeprefix("http://")
    fleet.upgrade({"minIdle": 1, "images": {"desktop": {"repository": f"{not_a_registry}/none"}}})
    problem = fleet.until(lambda: fleet.status()["pod_problem"], "the reason")
    assert "desktop container cannot start" in problem and not_a_registry in problem
    fleet.upgrade(OWN_DESKTOP)
    fleet.until(lambda: not fleet.status()["pod_problem"], "the reason to go")


def test_an_image_of_ones_own_runs_its_application_reaps_orphans_and_has_shared_memory(
    fleet, model
):
    fleet.upgrade(OWN_DESKTOP)
    commands = [
        "pgrep -c galculator",
        "for i in $(seq 30); do setsid -f true; done; "
        "while ps -eo stat= | grep -q Z; do sleep 0.2; done; echo reaped",
        "df -m --output=size /dev/shm | tail -1",
    ]
    outputs, _ = run_in_shell(fleet, model, "own", commands, launch="galculator")
    assert [output.strip() for output in outputs] == ["1", "reaped", "512"]


def test_a_draining_pod_that_is_killed_ends_its_task_with_the_spend_recorded(fleet, model):
    model.held, model.script = True, Script([bash("true"), "Done."])
    fleet.submit("killed", [{"id": "t", "instruction": "Act.", "allow_hosts": []}])
    fleet.until(lambda: model.waiting, "the task to act")
    pod = fleet.record("killed", "t")["attempts"][0]["pod"]
    fleet.kubectl("delete", "pod", pod, "--grace-period=1")
    [result] = fleet.finish("killed")
    # The containers are killed in no fixed order, so the agent may see its desktop die.
    assert result["reason"] in ("interrupted", "desktop_failed")
    assert result["attempts"] == 1
    assert result["cost_usd"] > 0


def test_the_agent_signs_in_with_a_projected_token_that_its_desktop_cannot_read(fleet):
    token = "/var/run/secrets/deskfleet/token"
    # A task's shell is confined further. This has all that the container has.
    search = f"""cat {token} /proc/[0-9]*/root{token}
        cat /proc/[0-9]*/environ /proc/[0-9]*/mounts | tr '\\0' '\\n'; true"""
    with Model(provider="bedrock") as bedrock, ThreadPoolExecutor() as pool:
        values = yaml.safe_load(blocks("how-to/use-bedrock.md", "yaml")[0])
        values["provider"]["baseUrl"] = bedrock.url
        sts = {"name": "AWS_ENDPOINT_URL_STS", "value": bedrock.url}
        fleet.upgrade(values, {"minIdle": 0, "maxPods": 1, "pods": {"agent": {"env": [sts]}}})
        fleet.until(lambda: not fleet.pods(), "the pods that have the key to go")
        only_desktop = ("--filter", "name=deskfleet-test-desktop")
        helm_test = pool.submit(fleet.helm, "test", "deskfleet", *only_desktop)

        bedrock.held, bedrock.script = True, Script([bash(search), "Done."])
        try:
            fleet.submit("federated", [{"id": "t", "instruction": "Look.", "allow_hosts": []}])
            fleet.until(lambda: bedrock.waiting, "the task to act")
            pod = fleet.record("federated", "t")["attempts"][0]["pod"]
            in_agent, in_desktop = (
                fleet.kubectl("exec", pod, "-c", name, "--", "sh", "-c", search)
                for name in ("agent", "desktop")
            )
        finally:
            bedrock.held = False
        [result] = fleet.finish("federated")
        helm_test.result()

    assert (result["status"], result["attempts"]) == ("succeeded", 1)
    assert result["cost_usd"] == pytest.approx(bedrock.served.cost_usd)
    [given] = bedrock.identities.exchanged
    claims = json.loads(base64.urlsafe_b64decode(given.split(".")[1] + "=="))
    assert claims["sub"] == "system:serviceaccount:deskfleet:deskfleet-pod"
    assert claims["aud"] == ["sts.amazonaws.com"]
    [attempt] = fleet.record("federated", "t")["attempts"]
    [in_shell] = [action["output"] for step in attempt["steps"] for action in step["actions"]]
    traces = [given, "AWS_ROLE_ARN", " /run/secrets/deskfleet "]
    assert [trace for trace in traces if trace in in_agent] == traces
    assert [trace for trace in traces if trace in in_desktop + in_shell] == []
    assert "HOME=/home/deskfleet" in in_desktop and f"{token}: No such file" in in_shell
    assert API_KEY not in in_agent


def test_uninstalling_removes_the_pods(fleet):
    fleet.upgrade({"minIdle": 1})
    fleet.until(lambda: fleet.status()["pods"]["idle"], "a warm pod")
    fleet.helm("uninstall", "deskfleet")
    fleet.kubectl("wait", "--for=delete", "pods", "--all", "--timeout=3m")
    assert fleet.pods() == {}


def apply_as_on_openshift(fleet, *options):
    """Its admission gives each pod an id from the namespace's range, which no image knows."""
    text = fleet.helm("template", "deskfleet", CHART, *OPENSHIFT, *options)
    objects = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o}
    for spec in pod_specs(objects):
        spec["securityContext"] |= {"runAsUser": 1000680000, "runAsGroup": 0, "fsGroup": 1000680000}
    fleet.kubectl("apply", "-f-", input=yaml.safe_dump_all(objects.values()))


@pytest.fixture(scope="module")
def rendered(node):
    """Installed as a GitOps tool would, and with OpenShift's ids."""
    fleet = Release("rendered")
    fleet.provide_volumes()
    apply_as_on_openshift(fleet, "--skip-tests")
    fleet.kubectl("wait", "--for=condition=available", "deployments", "--all", "--timeout=6m")
    fleet.connect()
    return fleet


def test_the_chart_rendered_with_no_values_installs_and_says_that_the_key_is_missing(rendered):
    passwords = rendered.passwords()
    rendered.submit("waits", [{"instruction": "Wait.", "allow_hosts": []}])
    rendered.until(lambda: '"anthropic" not found' in str(rendered.status()["pod_problem"]), "why")
    assert len(rendered.pods()) == 1
    assert rendered.results("waits")[0]["attempts"] == 0
    rendered.call("POST", "/v1/batches/waits/cancel")

    rendered.kubectl("delete", "jobs", "--all")
    apply_as_on_openshift(rendered, "--skip-tests")
    rendered.kubectl("wait", "--for=condition=complete", "jobs", "--all", "--timeout=3m")
    assert rendered.passwords() == passwords


def test_a_desktop_starts_with_any_user_id_and_without_landlock(rendered):
    only_that = ("--show-only", "templates/tests/desktop.yaml")
    apply_as_on_openshift(rendered, *only_that, "--set", "pods.desktop.landlock=false")

    def has_ended():
        phase = rendered.get("pod", "deskfleet-test-desktop")["status"]["phase"]
        return phase in ("Succeeded", "Failed")

    rendered.until(has_ended, "the test's pod to end")
    said = rendered.kubectl("logs", "deskfleet-test-desktop", "--all-containers")
    assert "by loopback sockets." in said and "A desktop started" in said, said


@pytest.fixture
def bucket(node):
    class OnTheNode(SeaweedFS):
        def spawn(self, command):
            super().spawn([*command, "-s3.ip.bind=0.0.0.0"])

    with OnTheNode() as server:
        yield server


def test_production_values_use_outside_servers_and_roll_over_without_a_gap(
    rendered, bucket, model, application
):
    rendered.kubectl("delete", "deployment/deskfleet", "podtemplate/deskfleet-pod")
    given = rendered.passwords()
    fleet = Release("production")
    database = f"deskfleet:{given['database-password']}@deskfleet-postgresql.rendered/deskfleet"
    fleet.add_secret("deskfleet-database", {"url": f"postgresql://{database}"})
    broker = f"deskfleet:{given['broker-password']}@deskfleet-rabbitmq.rendered/"
    fleet.add_secret("deskfleet-broker", {"url": f"amqp://{broker}"})
    keys = {name: value for name, value in bucket.env.items() if "ACCESS_KEY" in name}
    fleet.add_secret("s3", keys)
    endpoint = f"http://{NODE}:{bucket.port}"
    files = {"s3": {"url": "s3://fleet/shots", "endpoint": endpoint, "secretName": "s3"}}
    here = {"images": {"registry": ""}, "minIdle": 0, "controller": {"replicas": 2}, "files": files}
    fleet.install(PRODUCTION, rehearsal(model.url), here)

    model.held = True
    submit_invoices(fleet, "rolled", application, 1)
    fleet.until(lambda: model.waiting, "the task to act")
    answers = []
    with ThreadPoolExecutor() as pool:
        upgrading = pool.submit(fleet.upgrade, {"maxPods": 100})
        while wait([upgrading], timeout=0.2).not_done:
            answers.append(httpx2.get(fleet.url + "/readyz", timeout=60).status_code)
        upgrading.result()
    assert set(answers) == {200}
    model.held = False
    assert_each_entered_once(fleet, "rolled", application, 1)
    task = invoices(1)[0].number
    digest = fleet.record("rolled", task)["attempts"][0]["steps"][0]["screenshot"]
    url = f"{fleet.url}/v1/batches/rolled/tasks/{task}/files/{digest}"
    picture = httpx2.get(url, headers={"Authorization": f"Bearer {fleet.token}"}, timeout=60)
    assert picture.content.startswith(b"\x89PNG")
