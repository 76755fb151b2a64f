"""Decides when a command stops following its batch early: on Ctrl-C, on a hold, or with no pods.

In `run`, the first Ctrl-C drains the fleet: running tasks finish and none starts. The second one,
or SIGTERM, interrupts the running tasks. The third ends the command.
"""

import shlex
import signal
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Self

from deskfleet.cli.batch import stopping_holds
from deskfleet.cli.batch.follow import EarlyStop
from deskfleet.cli.batch.idle_rows import count_in_progress
from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.holds import HoldKey, by_key, is_of_one_login, name_hold
from deskfleet.cli.output.terminal import counted, say
from deskfleet.client import Client
from deskfleet.schema.api import Batch, Hold, HoldKind, HoldScope
from deskfleet.schema.result import Status

_TO_CONTINUE = "Run the same command to continue"
# Long enough for a call that was already in progress to show in the record.
_STUCK_GRACE_S = 3
_MAX_STUCK_S = 120
_MAX_INTERRUPT_S = 60


def _stop_for_hold(hold: Hold, holds: list[Hold], fleet_flags: str) -> EarlyStop:
    kinds = {each.kind for each in holds}
    steps = []
    if HoldKind.BATCH_BUDGET in kinds:
        steps.append(", with a higher --max-cost-usd")
    if HoldKind.RESTORED in kinds:
        steps.append(f", after the steps that `deskfleet restored list{fleet_flags}` gives")
    # The hold of a whole account stands for those of its logins, which follow it.
    held = next((each for each in holds if is_of_one_login(each) and each.kind == hold.kind), hold)
    resume_machine = f"deskfleet resume --machine {shlex.quote(held.name or '')}{fleet_flags}"
    if any((each.kind, each.scope) == (HoldKind.MANUAL, HoldScope.FLEET) for each in holds):
        steps.append(f", after `deskfleet resume{fleet_flags}`")
    elif hold.kind == HoldKind.LEFTOVERS:
        steps.append(f", after clearing the screen and `{resume_machine}`")
    elif hold.kind == HoldKind.PASSWORD_REFUSED:
        steps.append(f", with the right secret or after `{resume_machine}`")
    for each in holds:
        if each.kind == HoldKind.LOCKOUT and not is_of_one_login(each):
            command = command_line("accounts show", [each.name or ""], fleet_flags)
            steps.append(f", after one of the steps that `{command}` gives")
    return EarlyStop(
        f"{_stopped_by(hold)}\nUnstarted tasks are kept. {_TO_CONTINUE}{''.join(steps)}.",
        2 if hold.kind == HoldKind.BAD_KEY else 1,
    )


def stop_on_own_holds() -> Callable[[Batch], EarlyStop | None]:
    """For `submit --wait`."""
    chooser = stopping_holds.HoldChooser()

    def check(batch: Batch) -> EarlyStop | None:
        own = [hold for hold in batch.holds if hold.kind in stopping_holds.SUBMITTERS_OWN]
        hold = chooser.to_stop_for(batch, own, datetime.now(UTC))
        return EarlyStop(_stopped_by(hold)) if hold and not count_in_progress(batch) else None

    return check


def will_continue(batch: Batch) -> bool:
    """Whether a served fleet will start its queued tasks with nobody's help."""
    if batch.hold and batch.hold.kind in (HoldKind.LOCKOUT, *stopping_holds.OF_MACHINES):
        return False
    needs_help = (*stopping_holds.SUBMITTERS_OWN, HoldKind.MANUAL)
    return not any(h.kind in needs_help and h.scope == HoldScope.BATCH for h in batch.holds)


def _stopped_by(hold: Hold) -> str:
    return f"Stopped {name_hold(hold)}: {hold.message}"


class StopHandler:
    """Handles Ctrl-C and SIGTERM. The signal handlers only count; `check` does the work."""

    def __init__(self, client: Client, batch: Batch, fleet_flags: str) -> None:
        self._client = client
        self._cost_before_usd = batch.cost_usd
        self._fleet_flags = fleet_flags
        self._presses = 0
        self._stop: EarlyStop | None = None
        self._interrupted_at: float | None = None
        self._chooser = stopping_holds.HoldChooser()
        self._held_since: dict[HoldKey, float] = {}
        self._stuck_at: float | None = None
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
        running, ending = count_in_progress(batch), self._holds_that_end_the_run(batch)
        if self._stop is None:
            if self._presses:
                self._drain(EarlyStop(f"Stopped. {_TO_CONTINUE}."))
                say(
                    f"Starting nothing new, and waiting for {counted(running, 'running task')}. "
                    "Press Ctrl-C again to interrupt.",
                    "yellow",
                )
            elif stop := self._reason_to_stop(batch, running, ending):
                self._drain(stop)
                self._interrupt(batch)
            # A task may have been claimed since `batch` was read, so look once more.
            return None
        if self._interrupted_at is None:
            if self._presses > 1 or self._all_are_stuck(batch, ending):
                self._interrupt(batch)
        elif time.monotonic() - self._interrupted_at > _MAX_INTERRUPT_S:
            return self._stop
        return None if running else self._stop

    def _reason_to_stop(self, batch: Batch, running: int, ending: list[Hold]) -> EarlyStop | None:
        hold = self._chooser.to_stop_for(batch, ending, datetime.now(UTC))
        if hold and (not running or self._all_are_stuck(batch, ending)):
            return _stop_for_hold(hold, batch.holds, self._fleet_flags)
        if not running and (problem := stopping_holds.pod_problem(batch, self._client.fleet())):
            return EarlyStop(problem, 2)
        return None

    def _holds_that_end_the_run(self, batch: Batch) -> list[Hold]:
        now, holds = time.monotonic(), by_key(batch.holds)
        self._held_since = {key: self._held_since.get(key, now) for key in holds}
        has_called = batch.cost_usd > self._cost_before_usd
        return [
            holds[key]
            for key, since in self._held_since.items()
            if stopping_holds.ends_a_run(holds[key], held_s=now - since, has_called=has_called)
        ]

    def _all_are_stuck(self, batch: Batch, ending: list[Hold]) -> bool:
        """Whether every running task only waits for one of these holds."""
        if not (holds := stopping_holds.stopping_running_tasks(ending)):
            self._stuck_at = None
            return False
        self._stuck_at = self._stuck_at or time.monotonic()
        waited = time.monotonic() - self._stuck_at
        if waited < _STUCK_GRACE_S:
            return False
        records = (
            self._client.record(batch.name, result.id)
            for status in (Status.WAITING, Status.RUNNING)
            for result in self._client.tasks(batch.name, status=status)
        )
        return all(
            stopping_holds.is_covered(record, holds)
            and (
                record.result.status == Status.WAITING
                or waited > _MAX_STUCK_S
                or stopping_holds.needs_the_model(record)
            )
            for record in records
        )

    def _drain(self, stop: EarlyStop) -> None:
        self._stop = stop
        self._client.drain()

    def _interrupt(self, batch: Batch) -> None:
        self._interrupted_at = time.monotonic()
        if count_in_progress(batch):
            say(f"Interrupting {counted(self._client.interrupt(batch.name).count, 'task')}.")
