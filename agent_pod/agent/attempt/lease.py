"""An attempt's lease, on the pod's own clock.

The controller counts a lease from when a renewal arrives, and the pod from when it was sent. So
the pod always stops before the controller could give its task to another, whatever their clocks
read and however long an answer was under way.
"""

import asyncio
import math
from base64 import b64decode
from collections.abc import Callable
from typing import NoReturn, Protocol

import structlog

from agent_pod.agent.controller_client import ControllerClient
from agent_pod.concurrency import Changes
from agent_pod.event_loop import Alarm, real_time
from deskfleet.encryption import Key
from deskfleet.schema.actions import Action
from deskfleet.schema.pod_protocol import Directives, Renewal

log = structlog.get_logger()

_MIN_TIMEOUT_S = 2


class Egress(Protocol):
    """The desktop's way out."""

    def pause(self) -> None: ...

    def resume(self) -> None: ...


class Lease:
    def __init__(
        self, controller: ControllerClient, length_s: float, claimed_at: float, egress: Egress
    ) -> None:
        self._controller = controller
        self._length_s = length_s
        self._egress = egress
        self._until = claimed_at + length_s
        self._alarm: Alarm | None = None
        self._paused = False
        self._input_key = Key()
        self.lapses = 0
        self.directives = Directives(version=0)
        self.inputs: list[Action] = []
        """Every input of a person so far, each once."""
        self.changes = Changes()

    @property
    def holds(self) -> bool:
        """Read from the clock, since a frozen pod can wake before its alarm has rung."""
        return real_time() < self._until

    @property
    def code(self) -> str:
        """The answer to the last question for one."""
        return self._input_key.open(b64decode(self.directives.code or "")).decode()

    async def until(self, condition: Callable[[], object]) -> None:
        await self.changes.until(condition)

    async def held(self) -> None:
        await self.until(lambda: self.holds)

    async def lapsed_for(self, seconds: float) -> None:
        """Return once it has not held for that long without a break."""
        while True:
            await self.until(lambda: not self.holds)
            try:
                await asyncio.wait_for(self.held(), seconds)
            except TimeoutError:
                return

    async def keep(self) -> NoReturn:
        """Renew until cancelled. Raises TokenRevokedError once the lease is lost."""
        try:
            self._run_until(self._until)
            while True:
                await self._controller.retrying(self._renew)
        finally:
            self._until = -math.inf
            self._egress.pause()
            if self._alarm:
                self._alarm.close()

    async def _renew(self) -> None:
        sent_at = real_time()
        third = self._length_s / 3
        # The answer has to be back with a third of the old lease to spare.
        hold_s = max(0, min(third, self._until - sent_at - third))
        renewal = Renewal(
            version=self.directives.version,
            inputs_done=len(self.inputs),
            input_key=self._input_key.public,
            hold_s=hold_s,
        )
        timeout_s = hold_s + max(third, _MIN_TIMEOUT_S)
        answer = await self._controller.post_once("/renew", renewal, timeout_s)
        self.directives = Directives.model_validate_json(answer)
        for sealed in self.directives.inputs:
            self.inputs.append(Action.model_validate_json(self._input_key.open(b64decode(sealed))))
        self._run_until(sent_at + self._length_s)

    def _run_until(self, moment: float) -> None:
        self._until = moment
        if self._alarm:
            self._alarm.close()
        if self.holds:
            self._alarm = Alarm(moment, self._lapse)
            self._resume()
        else:
            self._lapse()
        self.changes.announce()

    def _lapse(self) -> None:
        self._until = -math.inf
        if not self._paused:
            self._paused = True
            self.lapses += 1
            self._egress.pause()
            log.warning("paused until the lease is renewed")
            self.changes.announce()

    def _resume(self) -> None:
        if self._paused:
            self._paused = False
            self._egress.resume()
            log.info("resumed")
