"""The real pod code with a fake desktop, for a controller started with `max_pods=0`.

    with PodsInProcess(controller, model, count=4): ...     # many pods on one thread
    with ForkedPods(controller, model, count=4) as pods:    # processes, which can be killed
        pods.signal(pods.names()[0], signal.SIGKILL)

`controller` needs `.url` and `.token`, and `model` needs `.url` and `.api_key`. Both keep `count`
pods alive, until `total` have been started if that is given. Each pod exits after one task, so that
a test can follow it, unless `pod_tasks` or DESKFLEET_POD_TASKS says otherwise.
"""

import asyncio
import gc
import json
import logging
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx2
import structlog

from agent_pod.agent import main
from agent_pod.agent.lifecycle import live
from agent_pod.agent.model.providers.choice import make_client
from agent_pod.agent.settings import PodSettings
from tests.support.cloud_credentials import NO_CREDENTIAL_SEARCH
from tests.support.fake_desktop import FakeDesktop
from tests.support.fork_server import read_at_start
from tests.support.loop import client_for
from tests.support.rehearsal import rehearse_pod

REPOSITORY = Path(__file__).parents[2]


def operator_client(controller, kind=httpx2.Client):
    headers = {"Authorization": f"Bearer {controller.token}"}
    return kind(base_url=controller.url, headers=headers, timeout=30, trust_env=False)


class PodsInProcess:
    """`desktop` is called with no arguments for each desktop. Other keywords are PodSettings.

    Use `with`, which runs the pods on a thread, or await `run()` on a loop of your own.
    Tasks with `approve_when` need the main thread.
    """

    def __init__(self, controller, model, count=1, *, total=None, desktop=FakeDesktop, **settings):
        self._controller, self._model = controller, model
        self._count, self._left = count, total or float("inf")
        self._desktop, self._settings = desktop, {"pod_tasks": 1} | settings
        self.desktops = []
        self.exits = []
        """For each pod that has left, its failure or None."""
        if not structlog.is_configured():
            structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))

    async def run(self):
        self._draining = asyncio.Event()
        async with (
            operator_client(self._controller, httpx2.AsyncClient) as http,
            asyncio.TaskGroup() as group,
        ):
            for _ in range(self._count):
                group.create_task(self._keep_one(http))

    def call(self, function, *arguments):
        """Call it on the pods' thread, as `desktop.kill` needs."""
        self._loop.call_soon_threadsafe(function, *arguments)

    def drain(self):
        self.call(lambda: self._draining.set())

    async def _keep_one(self, http):
        while self._left > 0 and not self._draining.is_set():
            self._left -= 1
            pod = await self._enrol(http)
            settings = PodSettings(
                url=self._controller.url,
                pod_name=pod["name"],
                pod_token=pod["token"],
                **self._settings,
            )
            client = partial(client_for, self._model)
            life = live(settings, self._draining, self._start_desktop, client)
            self.exits.append(await asyncio.create_task(life))
            if self.exits[-1]:
                await asyncio.sleep(0.5)

    async def _enrol(self, http):
        while True:
            with suppress(httpx2.TransportError):
                answer = await http.post("/v1/pods", json={})
                if answer.status_code < 500:
                    return answer.raise_for_status().json()
            await asyncio.sleep(0.2)

    async def _start_desktop(self, folder):
        self.desktops.append(desktop := self._desktop())
        desktop.proxy_socket = folder / "proxy.sock"
        return desktop

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._running = self._loop.create_task(self.run())
        until_done = asyncio.wait([self._running])
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[until_done])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.call(self._running.cancel)
        self._thread.join()
        self._loop.run_until_complete(self._loop.shutdown_default_executor())
        self._loop.close()
        if not self._running.cancelled():
            self._running.result()


class ForkedPods:
    """Pods forked from a parent that has imported everything, so that one costs milliseconds.

    `desktop` names what makes a pod's desktop, as "module:function". `env` is added to each
    pod's variables, and `pod_url()` may give each pod another way to the controller.
    """

    def __init__(
        self,
        controller,
        model,
        count=1,
        *,
        total=None,
        desktop="tests.support.fake_desktop:FakeDesktop",
        env=None,
        pod_url=None,
    ):
        self._http = operator_client(controller)
        self._pod_url = pod_url or (lambda: controller.url)
        self._count, self._left = count, total or float("inf")
        self._desktop = desktop
        self._folder = tempfile.TemporaryDirectory(prefix="pods-")
        self.temp = Path(self._folder.name) / "tmp"
        self.temp.mkdir()
        self.log = Path(self._folder.name) / "log"
        self._env = {
            "PATH": os.environ["PATH"],
            "TMPDIR": str(self.temp),
            "DESKFLEET_POD_TASKS": "1",
            **read_at_start(os.environ),
            **NO_CREDENTIAL_SEARCH,
            **model.env,
            **(env or {}),
        }
        self._pids = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self.exits = {}
        """Exit status by pod name."""

    def names(self):
        with self._lock:
            return list(self._pids)

    def signal(self, name, number):
        """False if the pod has gone. One that has not is unreaped, so the number is still its."""
        with self._lock:
            if name in self._pids:
                os.kill(self._pids[name], number)
            return name in self._pids

    def __enter__(self):
        with self.log.open("ab") as log:
            self._parent = subprocess.Popen(
                [sys.executable, "-m", "tests.support.pods", self._desktop],
                cwd=REPOSITORY,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self._ask("reap")
        self._thread = threading.Thread(target=self._keep_filled)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        self._parent.communicate()
        self._http.close()
        self._folder.cleanup()

    def _keep_filled(self):
        while not self._closing.wait(0.03):
            with self._lock:
                for name, status in self._ask("reap").items():
                    self.exits[name] = status
                    del self._pids[name]
            with suppress(httpx2.HTTPError):
                for _ in range(min(self._count - len(self._pids), self._left)):
                    self._fork(self._http.post("/v1/pods", json={}).raise_for_status().json())

    def _fork(self, pod):
        env = {
            "DESKFLEET_URL": self._pod_url(),
            "DESKFLEET_POD_NAME": pod["name"],
            "DESKFLEET_POD_TOKEN": pod["token"],
        }
        with self._lock:
            self._pids[pod["name"]] = self._ask(env)
        self._left -= 1

    def _ask(self, request):
        print(json.dumps(request), file=self._parent.stdin, flush=True)
        answer = self._parent.stdout.readline()
        assert answer, self.log.read_text()
        return json.loads(answer)


def _be_the_parent(desktop_name):
    import agent_pod.agent.attempt.run
    import agent_pod.agent.intake.rabbitmq  # noqa: F401

    make_desktop = pkgutil.resolve_name(desktop_name)
    client = make_client()
    rehearse_pod()
    gc.freeze()
    children = {}
    for line in sys.stdin:
        if (request := json.loads(line)) == "reap":
            answer = {}
            while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                answer[children.pop(ended[0])] = os.waitstatus_to_exitcode(ended[1])
        elif answer := os.fork():
            children[answer] = request["DESKFLEET_POD_NAME"]
        else:
            _be_a_pod(request, make_desktop, client)
        print(json.dumps(answer), flush=True)
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _be_a_pod(env, make_desktop, client):
    async def start_desktop(folder):
        desktop = make_desktop()
        desktop.proxy_socket = folder / "proxy.sock"
        return desktop

    status = 1
    try:
        os.setsid()
        os.dup2(2, 1)
        os.environ.update(env)
        status = main.main(start_desktop, lambda: client)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    _be_the_parent(sys.argv[1])
