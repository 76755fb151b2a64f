"""The servers of a run, each in a cgroup that counts its CPU and knows its processes.

Run as a program, this waits for the benchmark to end, however it does, and ends what is left.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import psycopg

from benchmarks.cpu_group import CpuGroup
from benchmarks.overnight.application import OrderOffice
from benchmarks.overnight.state import SERVERS, remove_half_made
from benchmarks.usage import resident_mb
from deskfleet.client import Client, FleetError
from deskfleet.schema.api import LivePage
from deskfleet.standin import StandIn
from tests.support.account_scenarios import own_environment
from tests.support.controller_process import Controller
from tests.support.services import Postgres, RabbitMQ, Server, listens
from tests.support.third_party import PASSWORD

_DESKFLEET = [sys.executable, "-m", "deskfleet"]


def _groups(name):
    return {server: CpuGroup(name=f"overnight-{name}-{server}") for server in SERVERS}


class ClerkServer(Server):
    def start(self):
        self.spawn([sys.executable, "-m", "benchmarks.overnight.clerk", str(self.port)])
        self.wait_for(lambda: listens(self.port))

    def billed_usd(self):
        url = f"http://127.0.0.1:{self.port}/standin/served"
        return httpx2.get(url, trust_env=False, timeout=120).json()["cost_usd"]


class Site(ExitStack):
    def __init__(self, folder, state, pods):
        super().__init__()
        self.folder, self._state, self._pods = folder, state, pods
        self._groups = _groups(state.name)

    def start(self, lock):
        """The guard keeps `lock` until it has finished, so no later run starts beside leftovers."""
        kept = own_environment() | {"PYTHONPATH": str(Path(__file__).parents[2])}
        os.environ.clear()
        os.environ.update(kept)
        guard = [sys.executable, "-m", __name__, self._state.name]
        self.enter_context(
            subprocess.Popen(guard, stdin=subprocess.PIPE, pass_fds=[lock], start_new_session=True)
        )
        for group in self._groups.values():
            group.remove()
            group.create()
            self.callback(group.remove)
        remove_half_made(self.folder, self._state)

        self.postgres = self._serve("postgres", Postgres)
        rabbitmq = self._serve("rabbitmq", RabbitMQ)
        self.application = self._serve("application", OrderOffice)
        self.clerk = self._serve("stand-in", lambda **place: ClerkServer("", **place))
        self.job = self.application.job(secrets=["PASSWORD", "SEED"])
        (self.folder / "files").mkdir(exist_ok=True)
        (self.folder / "files/job.json").write_text(json.dumps(self.job, indent=2))
        self.controller = Controller(
            self.folder / "fleet",
            StandIn(port=self.clerk.port).env,
            [*_DESKFLEET, "serve"],
            port=self._state.ports["fleet"],
            database=self.postgres.url(),
            broker=rabbitmq.url,
            max_pods=self._pods,
            secret_password=PASSWORD,
            secret_seed=self.application.otpauth_url(),
        )
        self.start_controller()
        self.client = self.enter_context(
            Client(self.controller.url, self.controller.token, patience_s=0)
        )

    def _serve(self, name, kind):
        if listens(port := self._state.ports[name]):
            raise SystemExit(f"Another program has port {port}, which this run needs.")
        with self._groups[name].entered():
            return self.enter_context(kind(folder=self.folder / name, port=port))

    def start_controller(self):
        with self._groups["fleet"].entered():
            self.controller.start()

    def start_application(self):
        with self._groups["application"].entered():
            self.application.start()

    def submit(self, file):
        """Gives the command's process. What it prints is kept beside the file."""
        fleet = {"DESKFLEET_URL": self.controller.url, "DESKFLEET_TOKEN": self.controller.token}
        with self._groups["fleet"].entered(), file.with_suffix(".log").open("a") as log:
            return subprocess.Popen(
                [*_DESKFLEET, "submit", file.name, "--defaults=job.json"],
                cwd=file.parent,
                env=os.environ | fleet,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def ask(self, question):
        """None if the fleet gives no answer."""
        with suppress(FleetError, httpx2.TransportError):
            return question(self.client)
        return None

    def running(self):
        answer = self.ask(lambda _: self.controller.http.get("/v1/running"))
        is_answered = answer is not None and answer.is_success
        return LivePage.model_validate_json(answer.text).results if is_answered else []

    def kill_pod(self, name):
        """False if it has gone already."""
        with suppress(FileNotFoundError, ProcessLookupError):
            pid = int((self.controller.folder / "pods" / name).read_text().split()[0])
            if pid in self._groups["fleet"].processes():
                os.kill(pid, signal.SIGKILL)
                return True
        return False

    def cpu_s(self):
        """Since this start."""
        used = {name: group.cpu_s() for name, group in self._groups.items()}
        return used | {"benchmark": time.process_time()}

    def controller_mb(self):
        process = self.controller.process
        return resident_mb(process.pid) if process.poll() is None else 0

    def database_bytes(self):
        with psycopg.connect(self.postgres.url()) as connection:
            return connection.execute("SELECT pg_database_size('postgres')").fetchone()[0]

    def file_store_bytes(self):
        files = (self.controller.folder / "files").rglob("*")
        return sum(each.stat().st_size for each in files if each.is_file())


if __name__ == "__main__":
    sys.stdin.read()
    for group in _groups(sys.argv[1]).values():
        group.remove()
