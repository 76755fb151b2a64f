"""One attempt, from its claim to its ending."""

import asyncio
import traceback
from collections.abc import Awaitable
from dataclasses import replace
from typing import NoReturn

import structlog
from anthropic import AsyncAnthropic

from agent_pod.attempt import RunningAttempt
from agent_pod.checking import Checker
from agent_pod.clock import Lifespan, TaskClock, sleep_until
from agent_pod.collecting import Collector
from agent_pod.commands import Commands
from agent_pod.desktop.interface import ActionError, Desktop, DesktopError
from agent_pod.intake import Grant
from agent_pod.journal import Journal
from agent_pod.judging import Findings, judged
from agent_pod.lease import Lease
from agent_pod.link import DismissedError, Link
from agent_pod.loop.run import run_loop
from agent_pod.preparing import SetupError, prepare
from agent_pod.proxy import Proxy, reach
from agent_pod.racing import alongside, first_of
from agent_pod.takeover import Takeover, send_frames
from agent_pod.tools.secrets import Secrets
from agent_pod.tools.toolbox import ToolboxError, open_toolbox
from deskfleet.schema.pod_protocol import Ending, ErrorKind
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason

log = structlog.get_logger()

TEARDOWN_S = 30
_COLLECT_S = 30
_ANSWER_S = 5
_ABANDONED_S = 60


class Run:
    def __init__(
        self, grant: Grant, link: Link, desktop: Desktop, proxy: Proxy, client: AsyncAnthropic
    ) -> None:
        claim = self._claim = grant.claim
        self._task = claim.task
        self._desktop = desktop
        self._proxy = proxy
        self._client = client
        self._link = link.for_attempt(claim)
        self._lease = Lease(self._link, claim.lease_s, grant.asked_at, proxy)
        self._clock = TaskClock()
        self._secrets = Secrets(claim.secrets)
        journal = Journal(self._secrets.mask)
        self._takeover = Takeover(self._lease, desktop, journal)
        self._attempt = RunningAttempt(
            self._link, self._lease, journal, self._takeover, self._clock
        )
        self._attempt.denials += claim.denials
        self._commands = Commands(claim, desktop, self._attempt, self._secrets)
        self._checker = Checker(claim.task, desktop, self._attempt, self._commands)

    async def to_its_end(self, life: Lifespan) -> Ending:
        """Raises DismissedError if the lease is lost: then nothing more is done or reported."""
        self._proxy.open(reach.allowed_hosts(self._task), self._note_refused_host)
        async with (
            alongside(self._lease.keep()) as lease_lost,
            alongside(self._attempt.uploads.keep_sending()) as upload_dismissed,
            alongside(self._attempt.stop_clock_while_held_up()),
        ):
            ending = await first_of(lease_lost(), upload_dismissed(), self._work_and_wrap_up(life))
            # Renewals go on, but only the answer to this request says how it ended.
            await self._attempt.finish(ending)
        return ending

    async def abandoned(self, draining: asyncio.Event) -> NoReturn:
        """A fleet that is being removed takes its controller with it: waiting is no use."""
        await draining.wait()
        await self._lease.lapsed_for(_ABANDONED_S)
        raise DismissedError("The pod is draining, and its controller has gone.")

    async def _work_and_wrap_up(self, life: Lifespan) -> Ending:
        ending = await self._first_ending(life)
        if ending.screenshot is None:
            await self._try(self._photograph(ending), _ANSWER_S)
        collector = Collector(self._desktop, self._attempt, self._secrets)
        if (patterns := self._task.collect) and (
            problem := await self._try(collector.collect(patterns), _COLLECT_S)
        ):
            cause = "" if problem == ending.message else f" {problem}"
            collector.leave_out(f"Some of {', '.join(patterns)} may be missing.{cause}")
        if command := self._task.teardown:
            tearing_down = self._commands.run(EventKind.TEARDOWN, command, TEARDOWN_S)
            if problem := await self._try(tearing_down, TEARDOWN_S + _ANSWER_S):
                self._attempt.note_event(EventKind.TEARDOWN, f"Not done: {problem}")
        await self._attempt.uploads.down_to(0)
        ending.files = collector.taken
        findings = Findings(
            verdict=self._checker.verdict,
            denials=self._attempt.denials,
            left_out=collector.left_out,
            unmatched=collector.unmatched,
            secret_advice=self._attempt.advice,
            host_advice=reach.advice_on_hosts(self._task, self._proxy.refused),
            chose_hosts=self._task.allow_hosts is not None,
        )
        return judged(ending, findings, self._secrets)

    async def _first_ending(self, life: Lifespan) -> Ending:
        try:
            return await first_of(
                self._work(),
                self._stopped(),
                self._timed_out(),
                self._outlived(life),
                self._desktop_died(),
                self._takeover.serve(),
                send_frames(self._link, self._lease, self._desktop),
            )
        except (SetupError, ToolboxError) as error:
            return Ending(reason=Reason.SETUP_FAILED, message=str(error))
        except DesktopError as error:
            self._attempt.note_error(ErrorKind.DESKTOP_DIED)
            return Ending(reason=Reason.DESKTOP_FAILED, message=str(error))
        except DismissedError:
            raise
        except Exception as error:
            log.error("the pod failed", exception=self._secrets.mask(traceback.format_exc()))
            message = f"The pod failed: {type(error).__name__}: {error}"
            return Ending(reason=Reason.POD_FAILED, message=message)

    async def _work(self) -> Ending:
        claim, desktop, attempt = self._claim, self._desktop, self._attempt
        briefing = await prepare(claim, desktop, self._commands, self._link, self._clock)
        briefing = replace(briefing, review=self._checker.review)
        async with open_toolbox(
            claim.task,
            desktop,
            attempt,
            self._secrets,
            self._proxy.narrowed,
            claim.mcp_servers,
            computer_tool=claim.model.computer_tool,
        ) as toolbox:
            return await run_loop(self._client, claim.task, claim.model, briefing, attempt, toolbox)

    async def _stopped(self) -> Ending:
        await self._lease.until(lambda: self._lease.directives.stop)
        if self._lease.directives.stop == "cancel":
            return Ending(reason=Reason.CANCELLED, message="The task was cancelled.")
        return Ending(reason=Reason.INTERRUPTED, message="The task was interrupted while it ran.")

    async def _timed_out(self) -> Ending:
        await self._clock.sleep(self._task.timeout_s)
        message = f"The task ran past its timeout_s of {self._task.timeout_s:g} s."
        return Ending(reason=Reason.TIMEOUT, message=message)

    async def _outlived(self, life: Lifespan) -> Ending:
        await sleep_until(life.last_work)
        message = "The task ran until the end of its pod's longest life, which includes waits."
        return Ending(reason=Reason.TIMEOUT, message=message)

    async def _desktop_died(self) -> NoReturn:
        raise DesktopError(await self._desktop.died())

    async def _photograph(self, ending: Ending) -> None:
        ending.screenshot = self._attempt.note_picture((await self._desktop.screenshot()).png)

    async def _try(self, work: Awaitable[object], limit_s: float) -> str | None:
        """What went wrong. A dead or hostile desktop must not keep a task from its result."""

        async def give_up() -> NoReturn:
            await self._clock.sleep(limit_s)
            raise DesktopError(f"The desktop did not answer within {limit_s:g} s.")

        try:
            await first_of(work, give_up())
        except (ActionError, DesktopError) as error:
            return str(error)
        return None

    def _note_refused_host(self, host: str) -> None:
        self._attempt.note_event(EventKind.HOST_REFUSED, host)
        self._attempt.note_error(ErrorKind.HOST_REFUSED)
