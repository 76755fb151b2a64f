"""A whole fleet on real PostgreSQL and RabbitMQ, and the faults that can be injected into it."""

import itertools
import resource
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from deskfleet.standin import Script, StandIn, click, type_text
from tests.support.controller_process import Controller
from tests.support.form_desktop import Forms
from tests.support.pods import ForkedPods
from tests.support.services import Postgres, RabbitMQ, wait_until
from tests.support.tcp_relay import Relay

BATCH = "chaos"
_LANES = 4
_SCRIPT = [[type_text("42"), click(600, 400)], "The form is submitted."]


class ChaosFleet(ExitStack):
    """Each fault is a method that takes a seeded `random.Random`, and returns once it is over.

    It returns False if it found nothing to hit. Faults may overlap, on threads.
    """

    def __init__(self, folder, pods, lease_s, fenced):
        super().__init__()
        self._folder, self._pod_count, self._lease_s, self._fenced = folder, pods, lease_s, fenced
        self._target_locks = {}
        self._fault = threading.local()
        self._controller_crashes = 0

    @property
    def crashes(self):
        """Pods and controllers that died though nobody killed them."""
        down = sum(each.process.poll() is not None for each in self.controllers)
        return self._controller_crashes + down + sum(s > 0 for s in self.pods.exits.values())

    def strike(self, kind, random):
        """When the fault began, which may be after a wait for its target. None if it missed."""
        self._fault.began = None
        return None if getattr(self, kind)(random) is False else self._fault.began

    def start(self, *, broker=True):
        """Without a broker, the controllers hand out the work themselves."""
        enter = self.enter_context
        self.forms = enter(Forms())
        self.model = enter(StandIn(Script(_SCRIPT), latency_s=0.3, keep_bodies=False))
        self.postgres = enter(Postgres())
        self.rabbitmq = enter(RabbitMQ()) if broker else None
        shared = {
            "database": self.postgres.new_database(),
            "broker": self.rabbitmq.url if broker else None,
            "lease_s": self._lease_s,
            "max_consecutive_failures": 0,
        }
        self.controllers = [enter(Controller(self._folder, **shared)) for _ in range(2)]
        ports = [controller.settings["port"] for controller in self.controllers]
        front = enter(Relay(*ports))
        self.entrance = SimpleNamespace(
            url=f"http://127.0.0.1:{front.port}", token=self.controllers[0].token
        )
        # Pods are spread over lanes, so that a cut takes some of them and leaves the others.
        self._lanes = [enter(Relay(*ports)) for _ in range(_LANES)]
        env = {}
        if broker:
            self._lanes.append(lane := enter(Relay(self.rabbitmq.port)))
            env["DESKFLEET_BROKER"] = f"amqp://guest:guest@127.0.0.1:{lane.port}/"
        started = itertools.count()
        desktop = "FormDesktop" if self._fenced else "unfenced_desktop"
        pods = ForkedPods(
            self.entrance,
            self.model,
            self._pod_count,
            desktop=f"tests.support.form_desktop:{desktop}",
            env=env,
            pod_url=lambda: f"http://127.0.0.1:{self._lanes[next(started) % _LANES].port}",
        )
        self.pods = enter(pods)

    def kill_pod(self, random):
        with self._busy_pod(random) as name:
            return self.pods.signal(name, signal.SIGKILL)

    def freeze_pod(self, random):
        with self._busy_pod(random) as name:
            if not self.pods.signal(name, signal.SIGSTOP):
                return False
            self._last(random)
            return self.pods.signal(name, signal.SIGCONT)

    def freeze_pod_until_replaced(self, _):
        """The case that fencing is for, however slow the machine: a pod wakes to find its task
        in other hands. It is frozen just after opening its form, and so most likely before it acts.
        """
        opened_by, before = self.forms.opened_by, len(self.forms.opened_by)
        try:
            wait_until(lambda: len(opened_by) > before, "a form to be opened", 5, every=0.005)
        except TimeoutError:
            return False
        name = self.forms.visitors[-1]
        task = f"/v1/batches/{BATCH}/tasks/{opened_by[name]}"

        def moved_on():
            result = self.controllers[0].http.get(task).json()
            return result["status"] != "running" or result["attempts"] > 1

        with self._alone(name):
            if not self.pods.signal(name, signal.SIGSTOP):
                return False
            wait_until(moved_on, "the frozen pod to lose its task", 240, every=0.25)
            return self.pods.signal(name, signal.SIGCONT)

    def cut_network(self, random):
        lane = random.choice(self._lanes)
        with self._alone(lane):
            lane.cut()
            self._last(random)
            if random.random() < 0.5:
                lane.reset()
            lane.restore()

    def kill_controller(self, random):
        self._restart([random.choice(self.controllers)], random.uniform(0, self._lease_s))

    def kill_both_controllers(self, random):
        self._restart(self.controllers, self._lease_s * random.uniform(1, 2))

    def restart_database(self, random):
        self._restart([self.postgres], random.uniform(0, 2 * self._lease_s))

    def restart_broker(self, random):
        self._restart([self.rabbitmq], 0)

    def lose_broker_data(self, random):
        with self._alone(self.rabbitmq):
            self.rabbitmq.kill()
            self.rabbitmq.lose_data()
            self.rabbitmq.start()

    def fill_disk(self, random):
        """The kernel fails every write of the controllers to a file. It needs no privilege."""

        def limit_files(size):
            hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            for controller in self.controllers:
                if controller.process.poll() is None:
                    resource.prlimit(controller.process.pid, resource.RLIMIT_FSIZE, (size, hard))

        with self._alone(*self.controllers):
            limit_files(0)
            self._last(random)
            limit_files(resource.getrlimit(resource.RLIMIT_FSIZE)[0])

    def fill_database_disk(self, random):
        """PostgreSQL cannot write its log of commits and stops, until someone makes room."""
        with self._alone(self.postgres):
            pid = self.postgres.process.pid
            workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            for each in (pid, *workers):
                # A worker may have ended since.
                limit = ["prlimit", f"--pid={each}", "--fsize=0"]
                subprocess.run(limit, check=each == pid, capture_output=True, **self.postgres.user)
            self._last(random)
            self.postgres.kill()
            self.postgres.start()

    def _restart(self, servers, pause_s):
        with self._alone(*servers):
            for server in servers:
                if isinstance(server, Controller) and server.process.poll() is not None:
                    self._controller_crashes += 1
                server.kill()
            time.sleep(pause_s)
            for server in servers:
                self._start(server)

    def _start(self, server):
        if not isinstance(server, Controller):
            return server.start()
        # A controller refuses to start without its database.
        with self._alone(self.postgres):
            return server.start()

    def _last(self, random):
        """Some faults end within a lease, and most outlast it."""
        time.sleep(self._lease_s * random.uniform(0.5, 3))

    @contextmanager
    def _busy_pod(self, random):
        time.sleep(random.uniform(0, 0.3))
        alive = self.pods.names()
        busy = [name for name in list(self.forms.visitors) if name in alive]
        name = random.choice(busy[-3:] or alive or [None])
        with self._alone(name):
            yield name

    @contextmanager
    def _alone(self, *targets):
        """One fault at a time for each target."""
        with ExitStack() as stack:
            for target in targets:
                stack.enter_context(self._target_locks.setdefault(target, threading.Lock()))
            self._fault.began = self._fault.began or time.monotonic()
            yield
