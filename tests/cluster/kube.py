"""A throwaway Kubernetes cluster, with the calling thread inside its network.

Threads and programs started meanwhile are inside it too, where there is no route out.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.cluster.images import ROOT, run
from tests.cluster.networks import network_of

CHART = ROOT / "charts/deskfleet"
NODE = "10.244.0.1"

_SCRIPT = Path(__file__).with_name("testcluster")
_BASE = Path(os.environ.get("TMPDIR", "/tmp"), "testcluster")
_STATE = _BASE / f"state{os.environ.get('PYTEST_XDIST_WORKER', '')}"
KUBECONFIG = _STATE / "kubeconfig"


def tool(name, *arguments, **options) -> str:
    program = _BASE / "tools/bin" / name
    assert program.exists(), f"{name} is not installed: run scripts/test-cluster"
    env = {"PATH": os.environ["PATH"], "HOME": str(_BASE), "KUBECONFIG": str(KUBECONFIG)}
    return run(program, *arguments, env=env, **options)


def inside(*command, **options) -> str:
    """Run a program in the cluster's network, whichever thread asks."""
    return run(_SCRIPT, "run", *command, **options)


def shell(script, **variables) -> str:
    """Run an example from the manual."""
    path = [_BASE / "tools/bin", Path(sys.executable).parent, os.environ["PATH"]]
    env = {"PATH": ":".join(map(str, path)), "HOME": str(_BASE), "KUBECONFIG": str(KUBECONFIG)}
    return run("bash", "-ec", script, env=env | variables, cwd=ROOT)


@contextmanager
def cluster(*, node=True):
    with ExitStack() as stack:
        run(_SCRIPT, "up", *([] if node else ["--control-plane-only"]))
        stack.callback(run, _SCRIPT, "down")
        init = (_STATE / "init.pid").read_text().split()[0]
        stack.enter_context(network_of(init))
        yield


def load(images: dict[str, str]):
    """Give the node local images under other names, in one stream so that each layer goes once."""
    save = ["podman", "save", "--quiet", "--multi-image-archive", *dict.fromkeys(images.values())]
    with subprocess.Popen(save, stdout=subprocess.PIPE) as saving:
        run(_SCRIPT, "images", "import", "-", stdin=saving.stdout)
    for name, image in images.items():
        run(_SCRIPT, "images", "tag", f"{image}:latest", f"docker.io/library/{name}")


class Namespace:
    """One that enforces the `restricted` security level."""

    def __init__(self, name):
        self.name = name
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.apply("Namespace", {"name": name, "labels": labels})

    def kubectl(self, *arguments, **options) -> str:
        return tool("kubectl", "-n", self.name, *arguments, **options)

    def helm(self, *arguments, **options) -> str:
        return tool("helm", "-n", self.name, *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "-o", "json", *arguments))

    def apply(self, kind, metadata, **fields):
        body = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}
        self.kubectl("apply", "-f", "-", input=json.dumps(body))

    def pods(self, component="pod") -> dict:
        found = self.get("pods", "-l", f"app.kubernetes.io/component={component}")
        return {pod["metadata"]["name"]: pod for pod in found["items"]}

    def provide_volumes(self):
        """The cluster has no provisioner."""
        for claim in ("data-deskfleet-postgresql-0", "deskfleet-files"):
            folder = _STATE / f"{self.name}-{claim}"
            folder.mkdir()
            anywhere = {"key": "kubernetes.io/hostname", "operator": "Exists"}
            spec = {
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
                "claimRef": {"namespace": self.name, "name": claim},
                "local": {"path": str(folder)},
                "nodeAffinity": {
                    "required": {"nodeSelectorTerms": [{"matchExpressions": [anywhere]}]}
                },
            }
            self.apply("PersistentVolume", {"name": folder.name}, spec=spec)

    def describe(self) -> str:
        """For the report of a failed test."""
        logs = ("logs", "--all-containers", "--prefix", "--ignore-errors", "--tail=25")
        return "\n".join(
            self.kubectl(*arguments)
            for arguments in (
                ("get", "pods"),
                ("events", "--types=Warning"),
                (*logs, "-l", "app.kubernetes.io/component in (controller, pod)"),
            )
        )
