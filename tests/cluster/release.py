"""An installed chart, as its operator and its users see it."""

import base64
import json

import httpx2
import yaml

from tests.cluster import images
from tests.cluster.kube import CHART, Namespace, load
from tests.support.services import wait_until

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
PRODUCTION = yaml.safe_load((CHART / "values-production.yaml").read_text())
EVERY_OPTION = yaml.safe_load((images.ROOT / "tests/cluster/every-option.yaml").read_text())
API_KEY = "made-up-key-5f1c09b7e2"
FINAL = ("succeeded", "failed", "cancelled")


def load_images():
    """Under the chart's default names, so that it installs with no values."""
    load(
        {
            f"deskfleet:{VERSION}": images.FLEET,
            f"deskfleet-desktop:{VERSION}": images.DESKTOP,
            f"example-desktop:{VERSION}": images.EXAMPLE,
            DEFAULTS["database"]["image"]: images.SERVERS,
            DEFAULTS["broker"]["image"]: images.SERVERS,
        }
    )


def rehearsal(model_url):
    """Values for the stand-in, with requests small enough for four pods on two cores."""
    small = {"resources": {"requests": {"cpu": "50m"}}}
    agent = small | {"env": [{"name": "ANTHROPIC_BASE_URL", "value": model_url}]}
    return {"controller": small, "pods": {"idleSeconds": 2, "agent": agent, "desktop": small}}


class Release(Namespace):
    def __init__(self, name, chart=CHART):
        super().__init__(name)
        self._chart = chart

    def add_secret(self, name, values):
        self.apply("Secret", {"name": name}, stringData=values)

    def install(self, *values):
        """Later values are laid over earlier ones."""
        self.provide_volumes()
        self.add_secret("anthropic", {"api-key": API_KEY})
        self._deploy(["install"], values)
        self.connect()

    def upgrade(self, *values):
        self._deploy(["upgrade", "--reuse-values"], values)

    def _deploy(self, command, values):
        documents = "\n---\n".join(map(json.dumps, values))
        self.helm(*command, "deskfleet", self._chart, "-f-", input=documents)
        self.await_controllers()

    def await_controllers(self):
        self.kubectl("rollout", "status", "deployment/deskfleet", "--timeout=6m")

    def passwords(self) -> dict[str, str]:
        data = self.get("secret", "deskfleet-passwords")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def connect(self):
        self.url = f"http://{self.get('service', 'deskfleet')['spec']['clusterIP']}:8420"
        self.token = self.passwords()["token"]

    def call(self, method, path, body=None):
        """Asks again while controllers are being replaced, as any client should."""

        def answered():
            headers = {"Authorization": f"Bearer {self.token}"}
            try:
                response = httpx2.request(method, self.url + path, json=body, headers=headers)
            except httpx2.TransportError:
                return None
            return response if response.status_code != 503 else None

        response = wait_until(answered, f"an answer to {path}", 180, every=0.5)
        assert response.is_success, response.text
        return response.json()

    def submit(self, batch, tasks):
        self.call("POST", "/v1/batches", {"name": batch, "tasks": tasks})

    def status(self):
        return self.call("GET", "/v1/fleet")

    def results(self, batch):
        return self.call("GET", f"/v1/batches/{batch}/tasks")["results"]

    def record(self, batch, task):
        return self.call("GET", f"/v1/batches/{batch}/tasks/{task}/record")

    def finish(self, batch):
        def ended():
            results = self.results(batch)
            return all(result["status"] in FINAL for result in results) and results

        return self.until(ended, f"batch {batch} to end")

    def until(self, condition, what):
        try:
            return wait_until(condition, what, seconds=420, every=0.5)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.status()}\n{self.describe()}") from None
