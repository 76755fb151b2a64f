"""A pod without a task: it tells the controller so, and claims what it is offered."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from agent_pod.agent.controller_client import ControllerClient, TokenRevokedError
from agent_pod.concurrency import Changes, first_of
from agent_pod.event_loop import real_time
from deskfleet.errors import DeskfleetError
from deskfleet.schema.pod_protocol import (
    Claim,
    ClaimAnswer,
    ClaimRequest,
    Heartbeat,
    Offer,
    TaskRef,
)

log = structlog.get_logger()

_CLAIM_GRACE_S = 5


class IntakeError(DeskfleetError):
    """This pod will never get a task. The text says what to fix."""


@dataclass(frozen=True)
class GrantedClaim:
    claim: Claim
    asked_at: float
    """The first lease counts from here."""


class Intake:
    """Gets one task. `following` gives the intake for the next."""

    def __init__(
        self, controller: ControllerClient, broker: str | None, on_ready: Callable[[bool], None]
    ) -> None:
        self._controller = controller
        self._broker = broker
        self._on_ready = on_ready
        self._changes = Changes()
        self._queue: str | None = None
        self._heard = False
        self._after: int | None = None
        self._quiet_s = 0.0
        self._warm = False
        self._ready = False
        self._claiming = False
        self._leaving = False
        self.granted_claim: GrantedClaim | None = None

    async def run(self) -> None:
        """Run while the desktop warms, too. Returns once the pod has a task or is to leave."""
        await first_of(self._announce(), self._consume())

    def following(self) -> "Intake":
        """For when the granted task's result is stored."""
        assert self.granted_claim
        claim = self.granted_claim.claim
        intake = Intake(self._controller, self._broker, self._on_ready)
        intake._queue, intake._heard, intake._after = self._queue, True, claim.attempt
        # The result counts as a heartbeat, and most desktops are warm before the next is due.
        intake._quiet_s = claim.lease_s / 3
        return intake

    def begin(self) -> None:
        """The desktop is warm."""
        self._warm = True
        self._changes.announce()

    async def granted(self) -> None:
        await self._changes.until(lambda: self.granted_claim)

    async def close(self) -> None:
        """Start no new claim. One that is under way may finish, or its task would count as lost."""
        self._leaving = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLAIM_GRACE_S):
                await self._changes.until(lambda: not self._claiming)

    async def _announce(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._quiet_s):
                await self._changes.until(lambda: self._ready if self._queue else self._warm)
        while not self.granted_claim:
            if self._heard and not self._queue:
                self._set_ready(self._warm)
            heartbeat = Heartbeat(ready=self._ready, after=self._after)
            if not self._heard:
                # The first answer says where work comes from, so it is not held.
                heartbeat.hold_s = 0
            try:
                offer = await first_of(self._ask(heartbeat), self._outdated(self._state))
            except TokenRevokedError:
                if not self._heard:
                    raise IntakeError(
                        "The controller does not know this pod's token; check DESKFLEET_POD_TOKEN."
                    ) from None
                offer = Offer(retire=True)
            if offer is None:
                continue
            self._heard = True
            self._queue = self._queue or offer.queue
            self._changes.announce()
            if offer.retire:
                await self.close()
                break
            if offer.task_ref and (await self._claim(offer.task_ref)).retire:
                break
        if self.granted_claim and self._queue:
            # The consumer still has its message to acknowledge.
            await asyncio.Future()

    async def _ask(self, heartbeat: Heartbeat) -> Offer | None:
        return Offer.model_validate_json(await self._controller.post("/wait", heartbeat))

    @property
    def _state(self) -> tuple[bool, bool, bool]:
        return self._warm, self._ready, self.granted_claim is not None

    async def _outdated(self, said: tuple[bool, bool, bool]) -> Offer | None:
        await self._changes.until(lambda: self._state != said)
        return None

    async def _consume(self) -> None:
        await self._changes.until(lambda: self._queue)
        if not (self._broker and self._queue):
            raise IntakeError("The fleet hands out work through RabbitMQ; set DESKFLEET_BROKER.")
        # Imported late: most fleets on one machine have no broker.
        from agent_pod.agent.intake.rabbitmq import Consumer

        await self._changes.until(lambda: self._warm)
        if problem := await Consumer(self._broker, self._queue, self._claim, self._set_ready).run():
            raise IntakeError(problem)

    async def _claim(self, task_ref: TaskRef) -> ClaimAnswer:
        if self._leaving:
            return ClaimAnswer(retire=True)
        self._claiming = True
        asked_at = real_time()
        request = ClaimRequest(task=task_ref.task, after=self._after)
        try:
            answer = ClaimAnswer.model_validate_json(await self._controller.post("/claim", request))
        except TokenRevokedError:
            answer = ClaimAnswer(retire=True)
        finally:
            self._claiming = False
            self._changes.announce()
        if answer.claim:
            self.granted_claim = GrantedClaim(answer.claim, asked_at)
        else:
            log.info("claim refused", refusal=answer.refusal)
        return answer

    def _set_ready(self, ready: bool) -> None:
        self._ready = ready
        self._on_ready(ready)
        self._changes.announce()
