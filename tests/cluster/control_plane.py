"""Controllers on this machine that scale a cluster with no node, under the chart's own role."""

import json
import time
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime

import yaml

from tests.cluster.kube import CHART, KUBECONFIG, Namespace
from tests.support.controller_process import Controller


@dataclass(frozen=True)
class Call:
    at: float
    verb: str
    resource: str
    status: int
    token: str
    """Which token made it, and so which controller."""


class ControlPlane(Namespace):
    def __init__(self, name, folder):
        super().__init__(name)
        self.folder = folder
        self.apply_chart()
        self.kubectl("wait", "--for=create", "serviceaccount/default")

    def apply_chart(self, *settings):
        parts = [f"-s=templates/{part}.yaml" for part in ("controller/rbac", "pods/template")]
        flags = [f"--set={setting}" for setting in settings]
        self.kubectl(
            "apply", "-f-", input=self.helm("template", "deskfleet", CHART, *parts, *flags)
        )

    def controller(self, **settings) -> Controller:
        config = yaml.safe_load(KUBECONFIG.read_text())
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", "deskfleet")}
        path = self.folder / f"kubeconfig-{time.monotonic_ns()}"
        path.write_text(json.dumps(config))
        own = {"pool": "kubernetes", "namespace": self.name, "pod_template": "deskfleet-pod"}
        return Controller(self.folder, env={"KUBECONFIG": str(path)}, **own, **settings)

    def calls(self, verb=None) -> list[Call]:
        """What the controllers asked, by the API server's own audit log."""
        lines = (KUBECONFIG.parent / "log/audit.json").read_text().split("\n")[:-1]
        found = [
            Call(
                datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
                event["verb"],
                event["objectRef"]["resource"],
                event["responseStatus"]["code"],
                event["user"]["extra"]["authentication.kubernetes.io/credential-id"][0],
            )
            for event in map(json.loads, lines)
            if event["user"]["username"] == f"system:serviceaccount:{self.name}:deskfleet"
            and event["stage"]
            == ("ResponseStarted" if event["verb"] == "watch" else "ResponseComplete")
        ]
        return sorted((c for c in found if verb in (None, c.verb)), key=lambda call: call.at)


def most_within(calls, seconds) -> int:
    times = [call.at for call in calls]
    return max(bisect_left(times, at + seconds) - index for index, at in enumerate(times))


def submit(controller, count):
    tasks = [{"instruction": "Wait.", "allow_hosts": []}] * count
    controller.http.post("/v1/batches", json={"name": "b", "tasks": tasks}).raise_for_status()
