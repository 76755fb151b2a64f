"""What the chart renders. These tests need Helm, but no cluster."""

import ipaddress
import json
import re

import pytest
import yaml

from agent_pod.agent.proxy.own_networks import OwnNetworkSettings
from agent_pod.agent.settings import PodSettings
from controller.config.pools import PoolLimits, Pools
from controller.config.settings import LimitSettings, PoolSettings, Settings
from tests.cluster.kube import CHART, tool
from tests.cluster.release import DEFAULTS, EVERY_OPTION, PRODUCTION
from tests.support.manual import blocks, page

OPENSHIFT = ("--api-versions", "security.openshift.io/v1")
GKE = ("--kube-version", "v1.33.5-gke.1080000")
PROVIDER_GUIDES = {
    "anthropic": "how-to/use-anthropic-federation.md",
    "bedrock": "how-to/use-bedrock.md",
    "vertex": "how-to/use-vertex.md",
    "foundry": "how-to/use-foundry.md",
}


def text(values=None, release="deskfleet", on=()):
    return tool("helm", "template", release, CHART, *on, "-f-", input=json.dumps(values or {}))


def render(values=None, release="deskfleet", on=()):
    found = filter(None, yaml.safe_load_all(text(values, release, on)))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def pod_specs(objects):
    for (kind, _), each in objects.items():
        if kind in ("Deployment", "ReplicaSet", "StatefulSet", "Job"):
            yield each["spec"]["template"]["spec"]
        elif kind == "CronJob":
            yield each["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        elif kind in ("Pod", "PodTemplate"):
            yield each.get("template", each)["spec"]


def containers(spec):
    return {c["name"]: c for c in spec.get("initContainers", []) + spec["containers"]}


def task_pod(objects):
    return objects["PodTemplate", "deskfleet-pod"]["template"]["spec"]


def controller(objects):
    return containers(objects["Deployment", "deskfleet"]["spec"]["template"]["spec"])["controller"]


def plain_variables(container):
    return {each["name"]: each["value"] for each in container["env"] if "value" in each}


def test_rendering_twice_gives_the_same_text_and_no_secret():
    assert text() == text()
    assert "Secret" not in {kind for kind, _ in render()}


def test_every_object_of_the_values_refuses_an_unknown_key():
    free_form = ("labels", "annotations", "nodeSelector", "affinity", "requests", "models", "pools")

    def with_slips(values, path):
        """Gives the values with a slip in each object, and notes where."""
        places.append(path)
        nested = {
            key: with_slips(value, f"{path}/{key}")
            for key, value in values.items()
            if isinstance(value, dict)
            and not key.lower().endswith(tuple(map(str.lower, free_form)))
            and not path.endswith("resources")
        }
        return nested | {"slip": 1}

    places = []
    with pytest.raises(AssertionError) as refusal:
        text(with_slips(DEFAULTS, ""))
    refused = re.findall(r"at '(.*)': additional properties 'slip'", str(refusal.value))
    assert sorted(refused) == sorted(places)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"maxPods": -1}, "/maxPods"),
        ({"maxPods": "ten"}, "/maxPods"),
        ({"pools": {"Java": {}}}, "Java"),
        ({"pools": {"java": {"resources": {}}}}, "/pools/java"),
        ({"pools": {"java": {"pods": {"desktop": {"disk": "big"}}}}}, "/java/pods/desktop/disk"),
        ({"pools": {"java": {"pods": {"desktop": {"landlock": False}}}}}, "desktop/landlock"),
        ({"apiKey": "sk-made-up"}, "/apiKey"),
        ({"limits": {"rateShare": 50}}, "/limits/rateShare"),
        ({"files": {"s3": {"url": "bucket"}}}, "/files/s3/url"),
        ({"networkPolicy": {"privateRanges": ["10.0.0.1"]}}, "/networkPolicy/privateRanges/0"),
        ({"controller": {"replicas": 2}}, "Several controllers must share their files"),
        ({"ingress": {"enabled": True}}, "An Ingress needs ingress.host"),
    ],
)
def test_a_bad_value_is_named(values, complaint):
    with pytest.raises(AssertionError, match=complaint):
        text(values)


def test_production_values_run_several_controllers_and_no_server_or_volume():
    objects = render(PRODUCTION)
    kinds = ("Deployment", "StatefulSet", "PersistentVolumeClaim")
    assert [key for key in objects if key[0] in kinds] == [("Deployment", "deskfleet")]
    deployment = objects["Deployment", "deskfleet"]["spec"]
    assert deployment["replicas"] == 3
    assert deployment["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_every_image_is_pinned_and_can_be_replaced():
    def images(values):
        return {c["image"] for s in pod_specs(render(values)) for c in containers(s).values()}

    assert all(re.fullmatch(r"[a-z-]+:\d+\.\d+.*", image) for image in images({}))
    own = {"image": "own.example/server:1"}
    moved = images({"images": {"registry": "own.example"}, "database": own, "broker": own})
    assert all(image.startswith("own.example/") for image in moved)


def test_every_pod_has_the_pull_secrets_and_every_container_a_memory_limit():
    specs = list(pod_specs(render({"images": {"pullSecrets": ["pull"]}})))
    assert len(specs) == 9
    for spec in specs:
        assert spec["imagePullSecrets"] == [{"name": "pull"}]
        assert all(c["resources"]["limits"]["memory"] for c in containers(spec).values())


def test_the_desktop_is_given_no_secret_whatever_is_switched_on():
    spec = task_pod(render(EVERY_OPTION))
    assert spec["automountServiceAccountToken"] is False
    assert not spec.get("shareProcessNamespace")
    assert "secret" not in json.dumps([containers(spec)["desktop"], spec["volumes"]]).lower()


def test_a_pool_is_the_default_pod_but_for_its_own_values_under_the_same_policy(monkeypatch):
    objects = render(EVERY_OPTION)
    usual = objects["PodTemplate", "deskfleet-pod"]["template"]
    usual["metadata"]["labels"]["deskfleet/desktop"] = "java"
    usual["spec"]["nodeSelector"] = {"size": "large"}
    desktop = containers(usual["spec"])["desktop"]
    desktop["image"] = desktop["image"].rpartition("/")[0] + "/desktop-java:3"
    desktop["resources"]["limits"]["memory"] = "6Gi"
    assert objects["PodTemplate", "deskfleet-pod-java"]["template"] == usual
    assert containers(objects["Pod", "deskfleet-test-desktop-java"]["spec"])["desktop"] == desktop

    selector = objects["NetworkPolicy", "deskfleet-pod"]["spec"]["podSelector"]["matchLabels"]
    assert selector.items() <= usual["metadata"]["labels"].items()
    readable = objects["Role", "deskfleet"]["rules"][-1]["resourceNames"]
    assert readable == ["deskfleet-pod", "deskfleet-pod-java"]
    monkeypatch.setenv("DESKFLEET_POOLS", plain_variables(controller(objects))["DESKFLEET_POOLS"])
    assert Pools.of(PoolSettings())["java"] == PoolLimits(2, 1, 30, 600)


def test_only_the_agent_is_given_the_api_key():
    given = [
        name
        for spec in pod_specs(render())
        for name, container in containers(spec).items()
        if '"name": "anthropic"' in json.dumps(container)
    ]
    assert given == ["agent"]


@pytest.mark.parametrize("secret", ["", "own"])
def test_only_the_controller_is_given_the_session_keys_and_its_secret_may_lack_them(secret):
    objects = render(EVERY_OPTION | {"passwords": {"secretName": secret}})
    name = secret or "deskfleet-passwords"
    variables = {each["name"]: each.get("valueFrom") for each in controller(objects)["env"]}
    source = {"name": name, "key": "session-keys", "optional": True}
    assert variables["DESKFLEET_SESSION_KEYS"] == {"secretKeyRef": source}
    # With these two, replicas that lack it derive one key, and do not each make their own.
    assert variables["DESKFLEET_TOKEN"] and "DESKFLEET_DATABASE" in variables
    assert json.dumps(list(objects.values())).count("session-keys") == 1
    for spec in pod_specs(objects):
        whole = [spec.get("volumes"), *(c.get("envFrom") for c in containers(spec).values())]
        assert f'"{name}"' not in json.dumps(whole)


@pytest.mark.parametrize("life_s", [60, 7200, 1_000_000])
def test_a_pods_grace_period_and_deadline_exceed_its_life(life_s):
    spec = task_pod(render({"pods": {"lifeSeconds": life_s}}))
    assert plain_variables(containers(spec)["agent"])["DESKFLEET_POD_LIFE_S"] == str(life_s)
    assert min(spec["terminationGracePeriodSeconds"], spec["activeDeadlineSeconds"]) > life_s
    deadline_s = int(plain_variables(containers(spec)["agent"])["DESKFLEET_POD_DEADLINE_S"])
    assert life_s < deadline_s < spec["activeDeadlineSeconds"]


@pytest.mark.parametrize(
    ("values", "of_pod", "of_controller"),
    [
        ({}, "100", "100"),
        ({"pods": {"maxTasks": 1}}, "1", "1"),
        ({"pods": {"maxTasks": 1}, "pools": {"own": {"pods": {"maxTasks": 5}}}}, "1", "5"),
    ],
)
def test_pods_and_the_controller_know_how_many_tasks_a_pod_serves(values, of_pod, of_controller):
    objects = render(values)
    assert plain_variables(containers(task_pod(objects))["agent"])["DESKFLEET_POD_TASKS"] == of_pod
    assert plain_variables(controller(objects))["DESKFLEET_POD_TASKS"] == of_controller


def test_the_agent_is_given_the_workspace():
    spec = task_pod(render({"apiKey": {"workspaceId": "wrkspc_01"}}))
    assert plain_variables(containers(spec)["agent"])["ANTHROPIC_WORKSPACE_ID"] == "wrkspc_01"


@pytest.mark.parametrize(
    ("pods", "on", "expected"),
    [({}, (), None), ({}, GKE, "3600"), ({"drainSeconds": 600}, GKE, "600")],
)
def test_a_pod_knows_how_long_a_drain_waits(pods, on, expected):
    agent = containers(task_pod(render({"pods": pods}, on=on)))["agent"]
    assert plain_variables(agent).get("DESKFLEET_POD_DRAIN_S") == expected


def test_on_openshift_no_pod_names_an_id_and_task_pods_reach_its_resolvers():
    objects = render(on=OPENSHIFT)
    assert not re.search("runAsUser|runAsGroup|fsGroup:", text(on=OPENSHIFT))
    assert all(spec["securityContext"]["runAsNonRoot"] for spec in pod_specs(objects))
    assert all(spec["securityContext"]["runAsUser"] for spec in pod_specs(render()))
    rules = objects["NetworkPolicy", "deskfleet-pod"]["spec"]["egress"]
    [rule] = [rule for rule in rules if {"port": 5353, "protocol": "UDP"} in rule["ports"]]
    assert "openshift-dns" in json.dumps(rule["to"])


def test_gvisor_is_told_that_the_containers_share_their_sockets():
    template = render(EVERY_OPTION)["PodTemplate", "deskfleet-pod"]["template"]
    assert template["metadata"]["annotations"]["dev.gvisor.spec.mount.sockets.share"] == "pod"
    assert "sockets" in [volume["name"] for volume in template["spec"]["volumes"]]


def test_helm_test_starts_a_tasks_own_pod_but_for_the_agents_command_and_variables():
    objects = render(EVERY_OPTION)
    real, tested = task_pod(objects), objects["Pod", "deskfleet-test-desktop"]["spec"]

    def differences(one, other):
        return {key for key in one | other if one.get(key) != other.get(key)}

    times = {"activeDeadlineSeconds", "terminationGracePeriodSeconds"}
    assert differences(real, tested) == {"containers", *times}
    real, tested = containers(real), containers(tested)
    assert tested["desktop"] == real["desktop"]
    assert differences(real["agent"], tested["agent"]) == {"args", "env", "readinessProbe"}


def test_each_variable_is_one_that_its_program_reads():
    def names(*classes):
        return {f"DESKFLEET_{field.upper()}" for each in classes for field in each.model_fields}

    def given(container):
        return {v["name"] for v in container["env"] if v["name"].startswith("DESKFLEET_")}

    objects = render(EVERY_OPTION)
    network = {"DESKFLEET_UPSTREAM_PROXY", "DESKFLEET_NO_PROXY", "DESKFLEET_CA_BUNDLE"}
    common = network | {"DESKFLEET_PROVIDER"}
    # The address is for commands that an operator runs in the controller's container.
    known = names(Settings, PoolSettings, LimitSettings) | common | {"DESKFLEET_URL"}
    assert given(controller(objects)) <= known
    agent = containers(task_pod(objects))["agent"]
    assert given(agent) <= names(PodSettings, OwnNetworkSettings) | common | {"DESKFLEET_POD_KEY"}


def test_zero_and_large_numbers_reach_the_controller_as_written():
    values = {"maxPods": 0, "limits": {"inputTokensPerMinute": 20_000_000}}
    variables = plain_variables(controller(render(values)))
    assert variables["DESKFLEET_MAX_PODS"] == "0"
    assert variables["DESKFLEET_INPUT_TOKENS_PER_MINUTE"] == "20000000"
    assert "DESKFLEET_DAILY_BUDGET_USD" not in variables


def test_pods_may_reach_only_the_private_ranges_that_are_listed():
    policy = render(PRODUCTION)["NetworkPolicy", "deskfleet-pod"]["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"] and "ingress" not in policy
    outward = policy["egress"][-1]
    ranges = [to["ipBlock"] for to in outward["to"]]

    def allowed(address):
        def within(cidr):
            return ipaddress.ip_address(address) in ipaddress.ip_network(cidr)

        return any(within(r["cidr"]) and not any(map(within, r.get("except", []))) for r in ranges)

    open_to_pods = ["203.0.113.9", "10.20.0.7"]
    closed = [
        "34.118.224.10",
        "2001:db8::1",
        "10.20.1.7",
        "172.20.0.1",
        "192.168.1.1",
        "169.254.0.1",
        "100.64.0.1",
        "fd00::1",
    ]
    assert list(filter(allowed, open_to_pods + closed)) == open_to_pods


def test_long_release_names_stay_apart_and_fit_a_pods_name():
    names = [{name for _, name in render(release="x" * 52 + end)} for end in "ab"]
    assert not names[0] & names[1]
    assert max(map(len, names[0])) <= 63


def test_the_manuals_values_render():
    for example in blocks("how-to/deploy-on-kubernetes.md", "yaml"):
        assert text(yaml.safe_load(example)) != text()


def test_the_manuals_external_secret_becomes_the_controllers_folder_of_secrets():
    _, external, values, _ = map(yaml.safe_load, blocks("how-to/use-secrets.md", "yaml"))
    objects = render(values)
    volumes = objects["Deployment", "deskfleet"]["spec"]["template"]["spec"]["volumes"]
    target = external["spec"]["target"]["name"]
    assert {"name": "secrets", "secret": {"secretName": target}} in volumes
    # A mount with a subPath would never be updated.
    folder = plain_variables(controller(objects))["DESKFLEET_SECRETS_DIR"]
    mount = {"name": "secrets", "mountPath": folder, "readOnly": True}
    assert mount in controller(objects)["volumeMounts"]


def test_the_manuals_values_for_vault_give_its_injector_what_it_needs_in_the_controller_alone():
    values = yaml.safe_load(blocks("how-to/use-secrets.md", "yaml")[-1])
    objects = render(values)
    pod = objects["Deployment", "deskfleet"]["spec"]["template"]
    assert values["controller"]["annotations"].items() <= pod["metadata"]["annotations"].items()
    folders = [v for v in controller(objects)["env"] if v["name"] == "DESKFLEET_SECRETS_DIR"]
    assert [each["value"] for each in folders] == ["/vault/secrets"]
    assert pod["spec"]["serviceAccountName"] == "deskfleet"
    for each in (pod["spec"], objects["ServiceAccount", "deskfleet"]):
        assert each.get("automountServiceAccountToken", True)
    assert objects["NetworkPolicy", "deskfleet"]["spec"]["policyTypes"] == ["Ingress"]
    named = [key for key, each in objects.items() if "vault" in json.dumps(each)]
    assert named == [("Deployment", "deskfleet")]


def test_the_manual_names_only_values_that_exist():
    pages = ("reference/chart.md", "how-to/deploy-on-kubernetes.md", "how-to/use-secrets.md")
    manual = "".join(map(page, [*pages, *PROVIDER_GUIDES.values()]))
    named = re.findall(rf"`((?:{'|'.join(DEFAULTS)})(?:\.\w+)+)`", manual)
    assert len(named) > 20
    for name in named:
        values = DEFAULTS
        for key in name.split("."):
            assert key in values, name
            values = values[key]
