"""A pod's life: warm a desktop, claim a task and run it, again and again until it has to leave."""

import asyncio
import gc
from contextlib import suppress

import structlog
from structlog.contextvars import bind_contextvars, bound_contextvars

from agent_pod.agent.clocks import Lifespan
from agent_pod.agent.controller_client import (
    ControllerClient,
    ControllerUnavailableError,
    RequestRefusedError,
    TokenRevokedError,
    open_controller_client,
)
from agent_pod.agent.intake.claims import GrantedClaim, Intake, IntakeError
from agent_pod.agent.settings import PodSettings
from agent_pod.agent.warmup import MakeClient, PodResources, StartDesktop, StartError
from agent_pod.concurrency import alongside, first_of
from agent_pod.desktop_protocol.interface import DesktopError
from deskfleet.schema.pod_protocol import Exit

log = structlog.get_logger()

_EXIT_REPORT_S = 2


async def live(
    settings: PodSettings,
    draining: asyncio.Event,
    start_desktop: StartDesktop | None = None,
    make_client: MakeClient | None = None,
) -> str | None:
    """Gives the reason if the pod could not work. Cancelling it stops the pod at once."""
    bind_contextvars(pod=settings.pod_name)
    lifespan = Lifespan(settings.pod_life_s, settings.pod_deadline_s, settings.pod_drain_s)
    resources = PodResources(settings, start_desktop, make_client)
    failure = None
    async with open_controller_client(settings) as controller:
        pod = _Pod(controller, resources, lifespan, draining)
        try:
            await first_of(pod.serve(), lifespan.end())
        except TokenRevokedError as error:
            log.warning("the lease was lost", cause=str(error))
        except (StartError, DesktopError, IntakeError, RequestRefusedError) as error:
            if pod.served and not isinstance(error, RequestRefusedError):
                # It has shown that pods work. If they no longer do, its replacement says so.
                log.warning("leaving for a new pod to take over", cause=str(error))
            else:
                failure = str(error)
        finally:
            if not pod.is_retired:
                # Sent once: a controller that misses it notices the missing heartbeats.
                with suppress(ControllerUnavailableError, TokenRevokedError, RequestRefusedError):
                    await controller.post_once("/exit", Exit(failure=failure), _EXIT_REPORT_S)
    return failure


class _Pod:
    """Tasks share its clients of the controller and the model. All else is made for each."""

    def __init__(
        self,
        controller: ControllerClient,
        resources: PodResources,
        lifespan: Lifespan,
        draining: asyncio.Event,
    ) -> None:
        self._controller = controller
        self._resources = resources
        self._lifespan = lifespan
        self._draining = draining
        self.served = 0
        self.is_retired = False
        """The controller has its last result, and knows that it is the last."""

    async def serve(self) -> None:
        resources = self._resources
        intake = Intake(self._controller, resources.settings.broker, resources.show_ready)
        async with resources:
            while await self._serve_one(intake):
                intake = intake.following()
                self._lifespan.granted_s = lambda: 0
                # An attempt is full of cycles, which hold its secrets and its screenshots.
                gc.collect()

    async def _serve_one(self, intake: Intake) -> bool:
        """Whether the pod stays for another."""

        async def warm_up_and_claim() -> None:
            await self._resources.warm()
            intake.begin()
            await first_of(intake.granted(), self._resources.until_broken())

        async with alongside(intake.run()) as retired:
            # An idle pod also leaves when it is retired, is drained, or has grown too old.
            leaving = retired(), self._draining.wait(), self._lifespan.last_claim()
            await first_of(warm_up_and_claim(), *leaving)
            await intake.close()
            return await self._run(intake.granted_claim) if intake.granted_claim else False

    async def _run(self, granted: GrantedClaim) -> bool:
        # Slow to import, so warming up has done that on a thread.
        from agent_pod.agent.attempt.run import AttemptRun

        claim, resources = granted.claim, self._resources
        with bound_contextvars(batch=claim.batch, task=claim.task.id, attempt=claim.number):
            log.info("claimed")
            given = resources.desktop, resources.proxy, resources.client
            attempt = AttemptRun(granted, self._controller, *given, self._lifespan)
            running = attempt.run(self._prepare_for_another)
            ending = await first_of(running, attempt.abandoned(self._draining))
            log.info("finished", reason=ending.reason)
        self.served += 1
        self.is_retired = not ending.pod_stays
        return ending.pod_stays

    def _prepare_for_another(self) -> bool:
        """Begins the next desktop while the result is under way, unless the pod is to leave."""
        resources = self._resources
        is_last = self.served + 1 >= resources.settings.pod_tasks or not resources.can_renew
        if is_last or self._draining.is_set() or not self._lifespan.may_claim:
            return False
        resources.renew()
        return True
