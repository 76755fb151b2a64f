"""Decides when a `run` ends early: on Ctrl-C, on a hold, or when no pod can start."""

import signal
import time
from typing import Any, Self

from deskfleet.cli.batch.follow import Stop
from deskfleet.cli.output.terminal import counted, say
from deskfleet.client import Client
from deskfleet.schema.api import Batch, Hold, HoldKind, TaskRecord
from deskfleet.schema.result import Status

_ACCOUNT_PROBLEMS = (HoldKind.BAD_KEY, HoldKind.NO_CREDIT, HoldKind.SPEND_CAP, HoldKind.FORBIDDEN)
_CARRY_ON = "Run the same command to carry on"
# Long enough for a call that was already under way to show in the record.
_ACCOUNT_GRACE_S = 3
_LONGEST_ACCOUNT_WAIT_S = 120
_LONGEST_INTERRUPT_S = 60


def hold_stop(hold: Hold, fleet_hold: Hold | None, where: str) -> Stop:
    how = ""
    if hold.kind == HoldKind.BATCH_BUDGET:
        how = ", with a higher --max-cost-usd"
    elif hold.kind == HoldKind.RESTORED:
        how = f", after the steps that `deskfleet restored list{where}` gives"
    elif fleet_hold and fleet_hold.kind == HoldKind.MANUAL:
        how = f", after `deskfleet resume{where}`"
    return Stop(
        f"Stopped ({hold.kind}): {hold.message}\nUnstarted tasks are kept. {_CARRY_ON}{how}.",
        2 if hold.kind == HoldKind.BAD_KEY else 1,
    )


def under_way(batch: Batch) -> int:
    return batch.unfinished - batch.counts.get(Status.QUEUED, 0)


def needs_the_model(record: TaskRecord) -> bool:
    """False while a task is acting or being checked, and so may yet finish by itself."""
    steps = record.attempts[-1].steps if record.attempts else []
    return not steps or (steps[-1].complete and bool(steps[-1].actions or steps[-1].index == 0))


class Stopping:
    """Takes over Ctrl-C and SIGTERM. Handlers only count; the work is done between polls."""

    def __init__(self, client: Client, where: str) -> None:
        """`where` holds the flags by which another command reaches this store."""
        self._client = client
        self._where = where
        self._presses = 0
        self._stop: Stop | None = None
        self._interrupted_at: float | None = None
        self._account_problem_at: float | None = None
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._handlers[number] = signal.signal(number, self._count)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _count(self, number: int, _: object) -> None:
        self._presses = self._presses + 1 if number == signal.SIGINT else max(self._presses, 2)
        if self._presses > 2:
            raise KeyboardInterrupt

    def __call__(self, batch: Batch) -> Stop | None:
        running = under_way(batch)
        if self._stop is None:
            if self._presses:
                self._drain(Stop(f"Stopped. {_CARRY_ON}."))
                say(
                    f"Starting nothing new, and waiting for {counted(running, 'running task')}. "
                    "Press Ctrl-C again to interrupt.",
                    "yellow",
                )
            elif stop := self._obstacle(batch, running):
                self._drain(stop)
                self._interrupt(batch)
            # A task may have been claimed since `batch` was read, so look once more.
            return None
        if self._interrupted_at is None:
            if self._presses > 1 or self._held_by_account(batch):
                self._interrupt(batch)
        elif time.monotonic() - self._interrupted_at > _LONGEST_INTERRUPT_S:
            return self._stop
        return None if running else self._stop

    def _obstacle(self, batch: Batch, running: int) -> Stop | None:
        if batch.hold and (not running or self._held_by_account(batch)):
            return hold_stop(batch.hold, self._client.fleet().hold, self._where)
        if not running:
            fleet = self._client.fleet()
            if fleet.pod_problem and not (fleet.pods.get("idle") or fleet.pods.get("busy")):
                return Stop(f"Pods cannot start: {fleet.pod_problem}", 2)
        return None

    def _held_by_account(self, batch: Batch) -> bool:
        if batch.hold is None or batch.hold.kind not in _ACCOUNT_PROBLEMS:
            self._account_problem_at = None
            return False
        self._account_problem_at = self._account_problem_at or time.monotonic()
        waited = time.monotonic() - self._account_problem_at
        if waited < _ACCOUNT_GRACE_S:
            return False
        return waited > _LONGEST_ACCOUNT_WAIT_S or all(
            needs_the_model(self._client.record(batch.name, result.id))
            for result in self._client.tasks(batch.name, status=Status.RUNNING)
        )

    def _drain(self, stop: Stop) -> None:
        self._stop = stop
        self._client.drain()

    def _interrupt(self, batch: Batch) -> None:
        self._interrupted_at = time.monotonic()
        if under_way(batch):
            say(f"Interrupting {counted(self._client.interrupt(batch.name).count, 'task')}.")
