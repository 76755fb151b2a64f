"""A pod's life: warm a desktop, claim one task, run it, leave."""

import asyncio
from contextlib import suppress

import structlog

from agent_pod.clock import Lifespan, now, sleep_until
from agent_pod.desktop.interface import DesktopError
from agent_pod.intake import Intake, IntakeError
from agent_pod.link import DismissedError, Link, OutageError, RefusedError, open_link
from agent_pod.racing import alongside, first_of
from agent_pod.settings import PodSettings
from agent_pod.workplace import MakeClient, StartDesktop, StartError, Workplace
from deskfleet.schema.pod_protocol import Exit

log = structlog.get_logger()

_FAREWELL_S = 2


async def live(
    settings: PodSettings,
    draining: asyncio.Event,
    start_desktop: StartDesktop | None = None,
    make_client: MakeClient | None = None,
) -> str | None:
    """Gives the reason if the pod could not work. Cancelling it stops the pod at once."""
    structlog.contextvars.bind_contextvars(pod=settings.pod_name)
    life = Lifespan.starting(now(), settings.pod_life_s)
    workplace = Workplace(settings, start_desktop, make_client)
    reported, failure = False, None
    async with open_link(settings) as link:
        try:
            reported = bool(
                await first_of(
                    _work(settings, link, workplace, life, draining), sleep_until(life.end)
                )
            )
        except DismissedError as error:
            log.warning("the lease was lost", cause=str(error))
        except (StartError, DesktopError, IntakeError, RefusedError) as error:
            failure = str(error)
        finally:
            if not reported:
                await _say_farewell(link, failure)
    return failure


async def _work(
    settings: PodSettings, link: Link, workplace: Workplace, life: Lifespan, draining: asyncio.Event
) -> bool | None:
    intake = Intake(link, settings.broker, workplace.show_ready)

    async def warm_up_and_wait() -> None:
        await workplace.warm_up()
        intake.begin()
        await first_of(intake.granted(), workplace.until_broken())

    async with workplace, alongside(intake.run()) as dismissed:
        await first_of(
            warm_up_and_wait(), dismissed(), draining.wait(), sleep_until(life.last_claim)
        )
        await intake.close()
        if not intake.grant:
            return False
        claim = intake.grant.claim
        structlog.contextvars.bind_contextvars(
            batch=claim.batch, task=claim.task.id, attempt=claim.number
        )
        log.info("claimed")
        ending = await workplace.run(intake.grant, link, life, draining)
        log.info("finished", reason=ending.reason)
        return True


async def _say_farewell(link: Link, failure: str | None) -> None:
    """Said once: a controller that misses it notices the silence."""
    with suppress(OutageError, DismissedError, RefusedError):
        await link.post_once("/exit", Exit(failure=failure), _FAREWELL_S)
