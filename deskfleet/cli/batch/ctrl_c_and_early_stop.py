"""Decides when a command stops following its batch early: on Ctrl-C, on a hold, or with no pods.

In `run`, the first Ctrl-C drains the fleet: running tasks finish and none starts. The second one,
or SIGTERM, interrupts the running tasks. The third ends the command.
"""

import signal
import time
from typing import Any, Self

from deskfleet.cli.batch.follow import EarlyStop
from deskfleet.cli.output.terminal import counted, say
from deskfleet.client import Client
from deskfleet.schema.api import Batch, Hold, HoldKind, TaskRecord
from deskfleet.schema.result import Status

_ACCOUNT_PROBLEMS = (HoldKind.BAD_KEY, HoldKind.NO_CREDIT, HoldKind.SPEND_CAP, HoldKind.FORBIDDEN)
_TO_CONTINUE = "Run the same command to continue"
# Long enough for a call that was already in progress to show in the record.
_ACCOUNT_GRACE_S = 3
_MAX_ACCOUNT_WAIT_S = 120
_MAX_INTERRUPT_S = 60


def _stop_for_hold(hold: Hold, fleet_hold: Hold | None, fleet_flags: str) -> EarlyStop:
    how = ""
    if hold.kind == HoldKind.BATCH_BUDGET:
        how = ", with a higher --max-cost-usd"
    elif hold.kind == HoldKind.RESTORED:
        how = f", after the steps that `deskfleet restored list{fleet_flags}` gives"
    elif fleet_hold and fleet_hold.kind == HoldKind.MANUAL:
        how = f", after `deskfleet resume{fleet_flags}`"
    return EarlyStop(
        f"Stopped ({hold.kind}): {hold.message}\nUnstarted tasks are kept. {_TO_CONTINUE}{how}.",
        2 if hold.kind == HoldKind.BAD_KEY else 1,
    )


def stop_on_batch_hold(batch: Batch) -> EarlyStop | None:
    """For `submit --wait`. It waits through the fleet's holds, which an operator will lift."""
    own = (HoldKind.BATCH_BUDGET, HoldKind.FAILURES)
    if batch.hold and batch.hold.kind in own and not _count_in_progress(batch):
        return EarlyStop(f"Stopped ({batch.hold.kind}): {batch.hold.message}")
    return None


def _count_in_progress(batch: Batch) -> int:
    return batch.unfinished - batch.counts.get(Status.QUEUED, 0)


def _needs_the_model(record: TaskRecord) -> bool:
    """False while a task is acting or being checked, and so may yet finish by itself."""
    steps = record.attempts[-1].steps if record.attempts else []
    return not steps or (steps[-1].complete and bool(steps[-1].actions or steps[-1].index == 0))


class StopHandler:
    """Handles Ctrl-C and SIGTERM. The signal handlers only count; `check` does the work."""

    def __init__(self, client: Client, fleet_flags: str) -> None:
        self._client = client
        self._fleet_flags = fleet_flags
        self._presses = 0
        self._stop: EarlyStop | None = None
        self._interrupted_at: float | None = None
        self._account_problem_at: float | None = None
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._handlers[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, _: object) -> None:
        self._presses = self._presses + 1 if number == signal.SIGINT else max(self._presses, 2)
        if self._presses > 2:
            raise KeyboardInterrupt

    def check(self, batch: Batch) -> EarlyStop | None:
        """Called after each poll. Returns a value once the run should end."""
        running = _count_in_progress(batch)
        if self._stop is None:
            if self._presses:
                self._drain(EarlyStop(f"Stopped. {_TO_CONTINUE}."))
                say(
                    f"Starting nothing new, and waiting for {counted(running, 'running task')}. "
                    "Press Ctrl-C again to interrupt.",
                    "yellow",
                )
            elif stop := self._reason_to_stop(batch, running):
                self._drain(stop)
                self._interrupt(batch)
            # A task may have been claimed since `batch` was read, so look once more.
            return None
        if self._interrupted_at is None:
            if self._presses > 1 or self._held_by_account(batch):
                self._interrupt(batch)
        elif time.monotonic() - self._interrupted_at > _MAX_INTERRUPT_S:
            return self._stop
        return None if running else self._stop

    def _reason_to_stop(self, batch: Batch, running: int) -> EarlyStop | None:
        if batch.hold and (not running or self._held_by_account(batch)):
            return _stop_for_hold(batch.hold, self._client.fleet().hold, self._fleet_flags)
        if not running:
            fleet = self._client.fleet()
            if fleet.pod_problem and not (fleet.pods.get("idle") or fleet.pods.get("busy")):
                return EarlyStop(f"Pods cannot start: {fleet.pod_problem}", 2)
        return None

    def _held_by_account(self, batch: Batch) -> bool:
        if batch.hold is None or batch.hold.kind not in _ACCOUNT_PROBLEMS:
            self._account_problem_at = None
            return False
        self._account_problem_at = self._account_problem_at or time.monotonic()
        waited = time.monotonic() - self._account_problem_at
        if waited < _ACCOUNT_GRACE_S:
            return False
        return waited > _MAX_ACCOUNT_WAIT_S or all(
            _needs_the_model(self._client.record(batch.name, result.id))
            for result in self._client.tasks(batch.name, status=Status.RUNNING)
        )

    def _drain(self, stop: EarlyStop) -> None:
        self._stop = stop
        self._client.drain()

    def _interrupt(self, batch: Batch) -> None:
        self._interrupted_at = time.monotonic()
        if _count_in_progress(batch):
            say(f"Interrupting {counted(self._client.interrupt(batch.name).count, 'task')}.")
