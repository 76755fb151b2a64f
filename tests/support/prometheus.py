"""A real Prometheus on a free loopback port, from Debian's package."""

import json
import time
from contextlib import suppress

import httpx2

from tests.support.services import Server


class Prometheus(Server):
    """`job` overrides the one scrape configuration, which is named `deskfleet`."""

    def __init__(self, job, rule_files=()):
        super().__init__("prometheus-")
        self.at = None
        """The time that `instant` asks about, if not the present."""
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(file) for file in rule_files],
            "scrape_configs": [{"job_name": "deskfleet"} | job],
        }
        (self.folder / "prometheus.yaml").write_text(json.dumps(config))

    def start(self):
        self.began = time.time()
        flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=data"]
        self.spawn(["prometheus", *flags, f"--web.listen-address=127.0.0.1:{self.port}"])
        self.wait_for(self._is_ready)

    def get(self, path, **parameters):
        answer = self._request(f"/api/v1/{path}", parameters)
        assert answer.status_code == 200, f"{parameters}: {answer.text}"
        return answer.json()["data"]

    def instant(self, query):
        """Each series' labels and its value."""
        found = self.get("query", query=query, time=self.at or time.time())["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def since_start(self, query):
        """Each series' labels and each of its values."""
        found = self.get("query_range", query=query, start=self.began, end=time.time(), step=1)
        return [(each["metric"], float(v)) for each in found["result"] for _, v in each["values"]]

    def _is_ready(self):
        with suppress(httpx2.TransportError):
            return self._request("/-/ready", {}).status_code == 200

    def _request(self, path, parameters):
        url = f"http://127.0.0.1:{self.port}{path}"
        return httpx2.get(url, params=parameters, timeout=60, trust_env=False)
