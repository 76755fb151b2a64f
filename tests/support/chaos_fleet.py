"""A whole fleet on real PostgreSQL and RabbitMQ, and the faults that can be injected into it."""

import ctypes
import itertools
import os
import re
import resource
import signal
import subprocess
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import httpx2

from deskfleet.schema.api import HoldKind, HoldScope
from deskfleet.schema.pod_protocol import DEFAULT_POD_TASKS
from deskfleet.schema.task import DEFAULT_MODEL
from deskfleet.standin import StandIn, click, computer, tool, type_text
from tests.support.controller_process import Controller
from tests.support.pods import ForkedPods, operator_client
from tests.support.searchable_forms import SearchableForms
from tests.support.services import Postgres, RabbitMQ, wait_until
from tests.support.stepped_clock import SteppedClock
from tests.support.tcp_relay import Relay

MODELS = (DEFAULT_MODEL, "claude-opus-5-5")
"""The second is the one that gets forbidden."""
HOLD_OF = {
    "refuse_connections": (HoldKind.HOST_DOWN, HoldScope.HOST),
    "answer_503": (HoldKind.HOST_DOWN, HoldScope.HOST),
    "refuse_key": (HoldKind.BAD_KEY, HoldScope.FLEET),
    "forbid_model": (HoldKind.FORBIDDEN, HoldScope.MODEL),
    "break_file_store": (HoldKind.FILE_STORE, HoldScope.FLEET),
}
"""The outages of what the fleet depends on, and the hold that each must cause."""
CLOCK_STEPS = ("step_clock_forward", "step_clock_back")

_LANES = 4
_NOTICED_WITHIN_S = 90
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def _submit_form(conversation):
    """Tries again, as a person would, only if the application plainly did not take the form."""
    submit = [type_text("42"), click(600, 400)]
    if not conversation.turn:
        return submit
    errors = " ".join(result.text for result in conversation.results if result.is_error)
    if re.search(r"answered HTTP/1.1 50[23]", errors):
        return [computer("wait", duration=2), *submit]
    return tool("give_up", reason=errors) if errors else "The form is submitted."


def _crash_of(controller):
    status = controller.process.poll()
    return [] if status is None else [f"{controller.log.stem} ({status})"]


@contextmanager
def _changed(target, **attributes):
    before = {name: getattr(target, name) for name in attributes}
    vars(target).update(attributes)
    try:
        yield
    finally:
        vars(target).update(before)


@contextmanager
def _replaced_by_a_file(folder):
    """Swapped in one step, so that no writer makes the folder anew. Modes would not stop root."""

    def swap():
        names = _AT_FDCWD, bytes(folder), _AT_FDCWD, bytes(aside)
        if ctypes.CDLL(None, use_errno=True).renameat2(*names, _RENAME_EXCHANGE):
            raise OSError(os.strerror(ctypes.get_errno()))

    (aside := folder.with_suffix(".aside")).touch()
    swap()
    try:
        yield
    finally:
        swap()


class ChaosFleet(ExitStack):
    """Each fault is a method that takes a seeded `random.Random`, and returns once it is over.

    It returns False if it found nothing to hit. Faults may overlap, on threads.
    """

    def __init__(self, folder, pods, lease_s, fenced, lookup):
        super().__init__()
        self._lookup = lookup
        self._folder, self._pod_count, self._lease_s, self._fenced = folder, pods, lease_s, fenced
        self._target_locks = {}
        # With every pod frozen, none would be left to take their tasks.
        self._may_freeze = threading.Semaphore(max(pods - 1, 1))
        self._fault = threading.local()
        self._on_next_row = deque()
        self._controller_crashes = []
        self._shown, self._ended = set(), set()
        self.is_over = False
        """Every row has its result, so a fault would test nothing."""
        self.holds = set()
        """Every hold that the fleet has shown, as its kind, its scope and when it began."""

    @property
    def crashes(self):
        """Pods and controllers that died though nobody killed them, with their exit statuses."""
        down = [crash for each in self.controllers for crash in _crash_of(each)]
        pods = [f"{name} ({status})" for name, status in self.pods.exits.items() if status > 0]
        return self._controller_crashes + down + pods

    def see(self, holds, results):
        """Whoever follows the work shows it here, since an outage lasts until its hold shows."""
        self.holds |= {(hold.kind, hold.scope, hold.since) for hold in holds}
        self._shown = {(hold.kind, hold.scope) for hold in holds}
        self._ended |= {result.key for result in results}

    def strike(self, kind, random):
        """When the fault began, which may be after a wait for its target. None if it missed."""
        self._fault.began, self._fault.kind = None, kind
        return None if getattr(self, kind)(random) is False else self._fault.began

    def start(self, *, broker=True):
        """Without a broker, the controllers hand out the work themselves."""
        enter = self.enter_context
        self.forms = enter(SearchableForms(self._lookup))
        self.model = enter(StandIn(self._answer, latency_s=0.3, keep_bodies=False))
        self.clock = enter(SteppedClock())
        self.postgres = enter(Postgres(env=self.clock.env))
        self.rabbitmq = enter(RabbitMQ()) if broker else None
        shared = {
            "database": self.postgres.new_database(),
            "broker": self.rabbitmq.url if broker else None,
            "lease_s": self._lease_s,
        }
        self.controllers = [
            enter(Controller(self._folder, self.clock.env, **shared)) for _ in range(2)
        ]
        ports = [controller.settings["port"] for controller in self.controllers]
        front = enter(Relay(*ports))
        self.entrance = SimpleNamespace(
            url=f"http://127.0.0.1:{front.port}", token=self.controllers[0].token
        )
        # Pods are spread over lanes, so that a cut takes some of them and leaves the others.
        self._lanes = [enter(Relay(*ports)) for _ in range(_LANES)]
        env = {**self.clock.env, "DESKFLEET_POD_TASKS": str(DEFAULT_POD_TASKS)}
        if broker:
            self._lanes.append(lane := enter(Relay(self.rabbitmq.port)))
            env["DESKFLEET_BROKER"] = f"amqp://guest:guest@127.0.0.1:{lane.port}/"
        started = itertools.count()
        desktop = "SearchingDesktop" if self._fenced else "unfenced_desktop"
        pods = ForkedPods(
            self.entrance,
            self.model,
            self._pod_count,
            desktop=f"tests.support.searchable_forms:{desktop}",
            env=env,
            pod_url=lambda: f"http://127.0.0.1:{self._lanes[next(started) % _LANES].port}",
        )
        self.pods = enter(pods)

    def _answer(self, conversation):
        if not conversation.turn and self._on_next_row:
            self._on_next_row.popleft()(re.findall(r"form-\d+", conversation.task)[0])
        return _submit_form(conversation)

    def kill_pod(self, random):
        with self._busy_pod(random) as name:
            return self.pods.signal(name, signal.SIGKILL)

    def kill_pod_after_entry(self, _):
        """The application has taken the form, and the pod never hears so."""
        return self._kill_next_to_submit(arrives=True)

    def kill_pod_before_entry(self, _):
        """It has clicked, and its form is lost with it. The fleet cannot tell the two apart."""
        return self._kill_next_to_submit(arrives=False)

    def _kill_next_to_submit(self, *, arrives):
        killed = threading.Event()

        def kill(name):
            if self.pods.signal(name, signal.SIGKILL):
                killed.set()
            return arrives or not killed.is_set()

        self.forms.on_next_form.append(kill)
        with self._alone():
            return self._comes_true(killed.is_set)

    def freeze_pod(self, random):
        with self._busy_pod(random) as name:
            if not self.pods.signal(name, signal.SIGSTOP):
                return False
            self._last(random)
            return self.pods.signal(name, signal.SIGCONT)

    def freeze_pod_until_replaced(self, _):
        """The case that fencing is for, however slow the machine. A pod has found its row not
        done, and is frozen while the model answers. It wakes once another has entered the row.
        """
        frozen = []

        def freeze(form):
            name = [pod for pod, opened in list(self.forms.opened_by.items()) if opened == form][-1]
            if self.pods.signal(name, signal.SIGSTOP):
                frozen.append((name, form))

        with self._may_freeze, self._alone():
            self._on_next_row.append(freeze)
            wait_until(lambda: frozen or self.is_over, "a pod to ask the model", 240, every=0.1)
            if not frozen:
                return False
            [(name, form)] = frozen
            wait_until(
                lambda: self.forms.submitted[form] or form in self._ended,
                "the frozen pod to lose its row",
                240,
                every=0.1,
            )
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

    def refuse_connections(self, random):
        return self._outage(self.forms.refusing_connections(), random)

    def answer_503(self, random):
        return self._outage(_changed(self.forms, unavailable=True), random)

    def refuse_key(self, random):
        return self._outage(_changed(self.model, problem="bad_key"), random)

    def forbid_model(self, random):
        return self._outage(_changed(self.model, model_problems={MODELS[1]: "forbidden"}), random)

    def break_file_store(self, random):
        return self._outage(_replaced_by_a_file(self._folder / "files"), random)

    def step_clock_forward(self, random):
        return self._step_clock(random.choice((600, 3600)))

    def step_clock_back(self, random):
        return self._step_clock(-random.choice((600, 3600)))

    def _step_clock(self, seconds):
        def is_felt():
            with suppress(httpx2.HTTPError):
                answer = http.get("/v1/fleet/history?minutes=1&points=1").raise_for_status()
                this_minute = datetime.fromisoformat(answer.json()[-1]["start"]).timestamp()
                return abs(this_minute - time.time() - self.clock.error_s) < 120
            return False

        with self._alone(self.clock), operator_client(self.entrance) as http:
            self.clock.step(seconds)
            return self._comes_true(is_felt)

    def _outage(self, broken, random):
        """One at a time, since a fleet that is held for one would not meet another."""

        def is_held():
            return HOLD_OF[self._fault.kind] in self._shown

        with self._alone("the outside"):
            if not self._comes_true(lambda: not is_held()):
                return False
            with broken:
                if not self._comes_true(is_held):
                    return False
                self._last(random)
                return True

    def _comes_true(self, condition):
        deadline = time.monotonic() + _NOTICED_WITHIN_S
        while not self.is_over and time.monotonic() < deadline:
            if condition():
                return True
            time.sleep(0.1)
        return False

    def _restart(self, servers, pause_s):
        with self._alone(*servers):
            for server in servers:
                if isinstance(server, Controller):
                    self._controller_crashes += _crash_of(server)
                server.kill()
                self.clock.tidy_after(server.process.pid)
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
