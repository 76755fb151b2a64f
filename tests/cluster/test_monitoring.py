"""The chart's monitoring objects, as Helm renders them. No cluster runs."""

import json
import subprocess
from collections import defaultdict

import pytest
import yaml

from dashboards.files import HERE, RULES
from tests.cluster.kube import CHART, tool
from tests.support.controller_process import Controller
from tests.support.manual import blocks
from tests.support.prometheus import Prometheus
from tests.support.services import free_port, wait_until


def render(**monitoring):
    """The objects of each kind."""
    values = json.dumps({"monitoring": monitoring})
    text = tool("helm", "template", "blue", CHART, "--namespace=desks", "-f", "-", input=values)
    objects = defaultdict(list)
    for each in filter(None, yaml.safe_load_all(text)):
        objects[each["kind"]].append(each)
    return objects


def dashboards(objects):
    return [each for each in objects["ConfigMap"] if "dashboard" in each["metadata"]["name"]]


@pytest.fixture(scope="module")
def monitored():
    return render(**yaml.safe_load(blocks("how-to/monitor-a-fleet.md", "yaml")[1])["monitoring"])


def test_nothing_needs_the_prometheus_operator_by_default():
    objects = render()
    assert not {"ServiceMonitor", "PrometheusRule"} & objects.keys()
    assert dashboards(objects) == []


def test_objects_carry_the_labels_that_the_stack_selects_on(monitored):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert monitored[kind][0]["metadata"]["labels"]["release"] == "monitoring"
    assert {each["metadata"]["labels"]["grafana_dashboard"] for each in dashboards(monitored)} == {
        "1"
    }


def test_the_dashboards_are_the_generated_files(monitored):
    files = {name: text for each in dashboards(monitored) for name, text in each["data"].items()}
    assert {name: json.loads(text) for name, text in files.items()} == {
        f"deskfleet-{path.name}": json.loads(path.read_text())
        for path in HERE.glob("grafana/*.json")
    }


def test_the_rules_pass_their_tests_as_this_releases_own(tmp_path):
    (rule,) = render(prometheusRule={"enabled": True})["PrometheusRule"]
    (tmp_path / RULES.name).write_text(yaml.safe_dump(rule["spec"]))
    tests = RULES.with_name("rules_test.yaml").read_text()
    tests = tests.replace('job="deskfleet"', 'job="blue-deskfleet", namespace="desks"')
    tests = tests.replace("job: deskfleet", "job: blue-deskfleet, namespace: desks")
    (tmp_path / "tests.yaml").write_text(tests)
    subprocess.run(["promtool", "test", "rules", tmp_path / "tests.yaml"], check=True)


def test_the_operators_values_reach_the_rules(monitored):
    (group,) = monitored["PrometheusRule"][0]["spec"]["groups"]
    alerts = {rule["alert"]: rule for rule in group["rules"] if "alert" in rule}
    assert "DeskfleetLeftPaused" not in alerts
    spending = alerts["DeskfleetSpendingFast"]
    assert spending["expr"].endswith("} > 250")
    link = "https://wiki.example.com/deskfleet/runbook#deskfleetspendingfast"
    assert spending["annotations"]["runbook_url"] == link


def test_an_unknown_alert_cannot_be_disabled():
    with pytest.raises(Exception, match="there is no alert named Nonsense"):
        render(prometheusRule={"enabled": True, "disabled": ["Nonsense"]})


def test_the_service_monitor_makes_all_controllers_one_target(monitored, tmp_path):
    (monitor,) = monitored["ServiceMonitor"]
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    (service,) = [s for s in monitored["Service"] if wanted <= s["metadata"]["labels"].items()]
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    assert endpoint["port"] == port["name"]
    address = f"{service['metadata']['name']}.desks.svc:{port['port']}"

    own_port = free_port()
    with Controller(tmp_path, metrics_port=own_port):
        # As the Prometheus operator would write them, with a local controller as the Service.
        written = json.dumps(endpoint["relabelings"]).replace("targetLabel", "target_label")
        assert address in written
        relabelings = json.loads(written.replace(address, f"127.0.0.1:{own_port}"))
        shared = {"namespace": "desks", "container": "controller"}
        pods = [
            {
                "targets": [f"127.0.0.{n}:{own_port}"],
                "labels": shared | {"pod": pod},
            }
            for n, pod in ((2, "one"), (3, "two"))
        ]
        with Prometheus({"static_configs": pods, "relabel_configs": relabelings}) as prometheus:
            found = wait_until(lambda: prometheus.instant("deskfleet_steps_total"), "a scrape", 180)
            assert len(prometheus.get("targets")["activeTargets"]) == 1
    ((labels, _),) = found
    assert labels.keys() == {"__name__", "instance", "job", "namespace"}
    assert labels["job"] == "blue-deskfleet"
