"""One attempt, from its claim to its result: set up, look up, drive, check, collect, tear down."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import structlog

from agent_pod.agent.attempt.already_done import UNTRUSTED_NO, AlreadyDone
from agent_pod.agent.attempt.check import Checker, CheckResult, Renew, drive
from agent_pod.agent.attempt.codes import Codes
from agent_pod.agent.attempt.collect import Collector
from agent_pod.agent.attempt.drivers import Drivers
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.attempt.lease import Lease
from agent_pod.agent.attempt.loose_ends import DOWNLOADS_AFTER_FAILURE_S, LooseEnds
from agent_pod.agent.attempt.read_back import RecordReader
from agent_pod.agent.attempt.remote_link import RemoteLink
from agent_pod.agent.attempt.reset import MachineReset, ResetError
from agent_pod.agent.attempt.result import Observations, final_result
from agent_pod.agent.attempt.setup import TaskSetupError, prepare
from agent_pod.agent.attempt.sign_in import AccountSignIn
from agent_pod.agent.attempt.state import Denial, RunningAttempt
from agent_pod.agent.attempt.takeover import send_frames
from agent_pod.agent.attempt.task_commands import TaskCommands
from agent_pod.agent.clocks import Lifespan
from agent_pod.agent.controller_client import ControllerClient, TokenRevokedError
from agent_pod.agent.intake.claims import GrantedClaim
from agent_pod.agent.interfaces import SignInError
from agent_pod.agent.model.providers.base import ModelApi
from agent_pod.agent.outages import Outage
from agent_pod.agent.pipeline.approvals import UnattendedError
from agent_pod.agent.proxy import task_hosts
from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.remote.link import LinkLostError
from agent_pod.agent.secrets import Secrets
from agent_pod.agent.tools.mcp import McpServerError
from agent_pod.concurrency import alongside, first_of
from agent_pod.desktop_protocol.browser_interface import BrowserDesktop
from agent_pod.desktop_protocol.interface import ActionError, DesktopError
from deskfleet.schema.pod_protocol import Ending, ErrorKind, Fault, Lookup
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason

log = structlog.get_logger()

TEARDOWN_S = 30
_COLLECT_S = 30
_ANSWER_S = 5
_STOPPING_S = 10
"""What a command that follows the work still gets, once the pod has to stop."""
_SLOW_UPLOAD_S = 1
_ABANDONED_S = 60
_A_PERSONS_DOING = (Reason.CANCELLED, Reason.INTERRUPTED, Reason.DENIED)
_ENDS_THE_POD = (
    Reason.POD_FAILED,
    Reason.DESKTOP_FAILED,
    Reason.TIMEOUT,
    Reason.CANCELLED,
    Reason.INTERRUPTED,
)
"""Work that broke, or was cut off at any point, may have left something running in the agent."""


class AttemptRun:
    def __init__(
        self,
        granted_claim: GrantedClaim,
        controller: ControllerClient,
        desktop: BrowserDesktop,
        proxy: Proxy,
        client: ModelApi,
        lifespan: Lifespan,
    ) -> None:
        claim = self._claim = granted_claim.claim
        self._task = claim.task
        address = claim.task.remote_address
        self._link = RemoteLink(claim, address, desktop, proxy) if address else None
        desktop = self._desktop = self._link.desktop if self._link else desktop
        self._proxy = proxy
        self._secrets = Secrets(claim.secrets, claim.task)
        controller = controller.for_attempt(claim)
        self._lease = Lease(controller, claim.lease_s, granted_claim.asked_at, proxy)
        self._attempt = RunningAttempt(controller, self._lease, desktop, self._secrets)
        for denial in claim.denials:
            self._attempt.note_denial(denial, Denial.REFUSAL)
        signs_in_with = desktop, self._attempt, self._secrets
        # A remote machine has no browser session to keep, and no other task to share it with.
        login = None if claim.task.remote else claim.login
        self._account = AccountSignIn(claim.task, login, *signs_in_with) if login else None
        self._sign_in = self._account or Codes(claim.task, *signs_in_with)
        self._sign_in.user = claim.login.user if claim.login else None
        self._commands = TaskCommands(claim, desktop, self._attempt, self._secrets, self._sign_in)
        self._hosts = HostWatch(claim.task, proxy, self._attempt.clock)
        self._checker = Checker(claim.task, desktop, self._attempt, self._commands, self._hosts)
        self._loose_ends = LooseEnds(claim.task, desktop, self._attempt, self._secrets)
        self._already_done = (
            AlreadyDone(self._task.already_done, self._commands, self._hosts)
            if self._task.already_done
            else None
        )
        given = desktop, self._attempt, self._secrets, self._sign_in, proxy, self._checker
        self._drivers = Drivers(claim, client, *given, self._hosts)
        self._reset = MachineReset(self._drivers, self._commands, self._hosts)
        self._reader = RecordReader(self._drivers, self._reset)
        self._checker.read_back = self._reader.run if claim.task.read_back else None
        self._setup_outage: Outage | None = None
        self._found_done = False
        self._late_check: CheckResult | None = None
        self._proof: Lookup | None = None
        self._wrapped_up_badly = False
        self._lifespan = lifespan
        # One that has not acted can start again in another pod. One that has must outlast a hold.
        lifespan.granted_s = lambda: self._attempt.clock.outages_s if self._attempt.acted else 0

    async def run(self, prepare_for_another: Callable[[], bool] = lambda: False) -> Ending:
        """Raises TokenRevokedError if the lease is lost: then nothing more is done or reported.

        If the pod is fit for another task, `prepare_for_another` is called once the desktop and
        the proxy are no longer needed. It says whether the pod stays.
        """
        self._proxy.open(task_hosts.allowed_hosts(self._task), self._note_refused_host)
        async with (
            alongside(self._lease.keep()) as lease_lost,
            alongside(self._attempt.files.keep_sending()) as revoked,
            alongside(self._attempt.stop_clock_while_held_up()),
        ):
            ending = await first_of(lease_lost(), revoked(), self._work_and_wrap_up())
            ending.pod_stays = self._leaves_pod_fit(ending) and prepare_for_another()
            # Renewals go on, but only the answer to this request says how it ended.
            await self._attempt.finish(ending)
        return ending

    async def abandoned(self, draining: asyncio.Event) -> NoReturn:
        """A fleet that is being removed takes its controller with it: waiting is no use."""
        await draining.wait()
        self._lifespan.drain()
        await self._lease.lapsed_for(_ABANDONED_S)
        raise TokenRevokedError("The pod is draining, and its controller has gone.")

    def _leaves_pod_fit(self, ending: Ending) -> bool:
        # An MCP program runs beside the agent, where no files are wiped and no processes killed.
        has_program = any(server.command for server in self._claim.mcp_servers.values())
        # A pod keeps the API key and the company proxy's password that it started with.
        may_be_stale = ending.reason is Reason.MODEL_ERROR or (
            ending.fault is not None and ending.fault.source in ("model", "sign_in")
        )
        is_cut_off = ending.reason in _ENDS_THE_POD or self._wrapped_up_badly
        return not (is_cut_off or has_program or may_be_stale)

    async def _work_and_wrap_up(self) -> Ending:
        ending = await self._first_ending()
        async with alongside(self._stop_waiting_for_files()):
            # First for the tasks that wait, and again since a teardown may renew a token.
            await self._keep_session(ending)
            result = await self._wrap_up(ending)
            await self._keep_session(ending)
            if self._link:
                # Before the result, which frees the machine for the next task.
                await self._try(self._link.close(), _ANSWER_S)
            if self._account and result.reason:
                with suppress(DesktopError):
                    result = await self._account.blamed(result)
        if (outage := self._attempt.files.given_up) and not (ending.reason or self._attempt.acted):
            # Nothing is lost by doing it again, once its record can be whole.
            return Ending(reason=Reason.INTERRUPTED, message=outage, fault=Fault(source="wait"))
        return self._drivers.with_lesson(ending, result)

    async def _keep_session(self, ending: Ending) -> None:
        if self._account and not self._task.sign_in_by_hand:
            check = self._late_check or self._checker.result
            went_well = not (check.reason if check else ending.reason or self._attempt.denials)
            went_well &= not self._attempt.is_rehearsal
            keeping = self._account.keep(ended_well=went_well, has_outcome=bool(ending.outcome))
            await self._try(keeping, _COLLECT_S)

    async def _stop_waiting_for_files(self) -> None:
        await self._stopping()
        self._attempt.files.stop_waiting()

    async def _stopping(self) -> Ending:
        return await first_of(self._stopped(), self._outlived())

    async def _wrap_up(self, ending: Ending) -> Ending:
        """Before each part, the controller learns how the task ends if the pod is lost in it."""
        task, attempt = self._task, self._attempt
        collector = Collector(self._desktop, attempt, self._secrets)
        result = partial(self._result, ending, await self._outage_behind(ending), collector)

        async def report_provisional(uncollected: str | None = None, after_s: float = 0) -> None:
            await asyncio.sleep(after_s)
            provisional = result(uncollected, teardown_in_doubt=bool(task.teardown))
            # It may not be stored yet. The controller falls back on the last step's.
            provisional.screenshot = None
            await attempt.report_provisional(provisional)

        missing = f"Some of {', '.join(task.collect)} may be missing." if task.collect else None
        # With a fault, it was only the link to a remote machine that failed.
        has_desktop = ending.reason is not Reason.DESKTOP_FAILED or ending.fault
        if ending.reason and has_desktop and attempt.acted:
            if task.is_checked or task.collect:
                await report_provisional(missing)
                downloading = self._loose_ends.wait_for_downloads(DOWNLOADS_AFTER_FAILURE_S)
                until_stopped = first_of(downloading, self._stopping())
                await self._try(until_stopped, DOWNLOADS_AFTER_FAILURE_S + _ANSWER_S)
            if task.is_checked:
                self._reader.follows = ending.reason
                await self._check_after_failure()
        prove_for_s = self._claim.prove_for_s if self._may_prove(ending) else None
        has_more = bool(task.teardown) or prove_for_s is not None
        if task.collect or has_more or self._late_check:
            await report_provisional(missing)
        if ending.screenshot is None:
            await self._try(self._take_last_screenshot(ending), _ANSWER_S)
        uncollected = None
        if task.collect:
            if problem := await self._try(self._collect(collector), _COLLECT_S):
                uncollected = f"{missing}{'' if problem == ending.message else f' {problem}'}"
                attempt.note_event(EventKind.COLLECT_REFUSED, uncollected)
            collector.note_count()
            if has_more:
                await report_provisional(uncollected)
        if prove_for_s is not None:
            await self._prove(prove_for_s)
            if task.teardown:
                await report_provisional(uncollected)
        if task.teardown:
            tearing_down = self._commands.run(EventKind.TEARDOWN, task.teardown, TEARDOWN_S)
            if problem := await self._try(tearing_down, TEARDOWN_S + _ANSWER_S):
                attempt.note_event(EventKind.TEARDOWN, f"Not done: {problem}")
            await attempt.files.down_to(0)
        else:
            # Most tasks end at once, and are spared the request.
            async with alongside(report_provisional(uncollected, _SLOW_UPLOAD_S)):
                await attempt.files.down_to(0)
        return result(uncollected)

    async def _collect(self, collector: Collector) -> None:
        for sentence in await self._loose_ends.missing_files():
            collector.leave_out(sentence)
        await collector.collect(self._task.collect, required=self._task.collect_required)

    async def _check_after_failure(self) -> None:
        """The driver has been stopped, and no person's input is taken any more."""
        try:
            self._late_check = await first_of(self._checker.run(), self._out_of_time())
        except (DesktopError, SignInError) as error:
            message = f"The check was cut short: {error}"
            self._attempt.note_event(EventKind.CHECK, message)
            self._late_check = CheckResult(Reason.CHECK_ERROR, message)

    def _may_prove(self, ending: Ending) -> bool:
        """Whether `already_done` has to say `yes` by now, if it works."""
        check = self._late_check if ending.reason else self._checker.result
        if check is None or check.reason or self._already_done is None:
            return False
        return not (self._found_done or ending.outcome or self._attempt.is_rehearsal)

    async def _prove(self, for_s: float) -> None:
        assert self._already_done
        try:
            proving = self._already_done.prove(for_s, self._stopping)
            self._proof = await first_of(proving, self._out_of_time())
        except (DesktopError, SignInError) as error:
            self._attempt.note_event(EventKind.ALREADY_DONE, f"It was cut short: {error}")

    async def _out_of_time(self) -> NoReturn:
        await self._stopping()
        await asyncio.sleep(_STOPPING_S)
        raise DesktopError(f"The pod had to stop, and could wait only {_STOPPING_S:g} s.")

    def _result(
        self,
        ending: Ending,
        outage: Outage | None,
        collector: Collector,
        uncollected: str | None,
        *,
        teardown_in_doubt: bool = False,
    ) -> Ending:
        observed = Observations(
            check=self._checker.result,
            denials=self._attempt.denials,
            left_out=collector.left_out,
            left_out_count=collector.count,
            uncollected=uncollected,
            acted=self._attempt.acted,
            unmatched=collector.unmatched,
            doubts=self._loose_ends.remarks,
            teardown_in_doubt=teardown_in_doubt,
            secret_advice=self._attempt.advice,
            host_advice=task_hosts.advice_on_hosts(self._task, self._proxy.refused),
            chose_hosts=self._task.allow_hosts is not None,
            outage=outage,
            strongest_denial=self._attempt.strongest_denial,
            late_check=self._late_check,
            found_done=self._found_done,
            proof=self._proof,
            owes_output=self._task.output_schema is not None,
            reads_back=self._task.read_back is not None,
            rehearsal=self._attempt.is_rehearsal,
        )
        with_files = ending.model_copy(update={"files": collector.taken})
        return final_result(with_files, observed, self._secrets)

    async def _first_ending(self) -> Ending:
        try:
            return await first_of(
                self._work(),
                self._stopped(),
                self._timed_out(),
                self._outlived(),
                self._desktop_died(),
                self._attempt.takeover.serve(),
                send_frames(self._attempt.controller, self._lease, self._desktop),
            )
        except (TaskSetupError, McpServerError) as error:
            self._setup_outage = error.outage
            return Ending(reason=Reason.SETUP_FAILED, message=str(error))
        except (SignInError, ResetError) as error:
            return error.ending
        except UnattendedError:
            message = "That was the second request with no answer, so the task was ended."
            return Ending(reason=Reason.DENIED, message=message)
        except DesktopError as error:
            if self._link and isinstance(error, LinkLostError):
                return self._link.ending(error, self._attempt)
            self._attempt.note_error(ErrorKind.DESKTOP_DIED)
            return Ending(reason=Reason.DESKTOP_FAILED, message=str(error))
        except TokenRevokedError:
            raise
        except Exception as error:
            log.error("the pod failed", exception=self._secrets.mask(traceback.format_exc()))
            message = f"The pod failed: {type(error).__name__}: {error}"
            return Ending(reason=Reason.POD_FAILED, message=message)

    async def _outage_behind(self, ending: Ending) -> Outage | None:
        """Asked before the teardown, whose requests say nothing of why the task failed."""
        if ending.reason is None:
            return self._checker.result.outage if self._checker.result else None
        if ending.fault or ending.reason in _A_PERSONS_DOING:
            return None
        return self._setup_outage or await self._hosts.of_start_host()

    async def _work(self) -> Ending:
        claim, desktop, attempt = self._claim, self._desktop, self._attempt
        drivers = self._drivers
        drivers.examples = await prepare(
            claim, desktop, attempt, self._commands, self._hosts, self._secrets, self._sign_in
        )
        await self._reset.before_connecting()
        if self._link and (unconnected := await self._link.open(attempt, self._secrets)):
            return unconnected
        if self._account and self._task.sign_in_by_hand:
            return await self._account.by_hand()
        if self._account:
            await self._account.at_start_page()

        async def sign_in() -> Ending:
            return await (await drivers.for_sign_in()).run()

        async def renew() -> bool:
            return self._account is not None and await self._account.renew(sign_in)

        async with drivers.servers:
            await self._reset.before_the_work()
            if ending := await self._look_up(renew):
                return ending
            return await drive(await drivers.for_work(renew), partial(self._review, renew))

    async def _review(self, renew: Renew, ending: Ending) -> str | None:
        if look_again := await self._drivers.note_takeover():
            return look_again
        await self._drivers.note_done()
        await self._loose_ends.finish()
        complaint = await self._checker.review(ending, renew)
        complaint = await self._drivers.note_check() or complaint
        complaint = complaint or await self._drivers.note_takeover()
        return complaint and self._loose_ends.resume(complaint)

    async def _look_up(self, renew: Renew) -> Ending | None:
        """The ending that `already_done` leads to, or None if the work is to be done."""
        if self._already_done is None:
            return None
        answer = await self._already_done.ask()
        if answer.is_done is None and not answer.outage and await renew():
            answer = await self._already_done.ask()
        if answer.is_done is None:
            self._setup_outage = answer.outage
            message = f"This attempt did nothing, because already_done {answer.problem}"
            message += self._account.doubt if self._account else ""
            return Ending(reason=Reason.CHECK_ERROR, message=message)
        if answer.is_done:
            self._found_done = True
            await self._attempt.has_the_desktop()
            await self._checker.run(renew=renew)
            return Ending()
        if self._claim.trust_no:
            return None
        return Ending(reason=Reason.INTERRUPTED, message=UNTRUSTED_NO, lookup=Lookup.UNTRUSTED_NO)

    async def _stopped(self) -> Ending:
        await self._lease.until(lambda: self._lease.directives.stop)
        if self._lease.directives.stop == "cancel":
            return Ending(reason=Reason.CANCELLED, message="The task was cancelled.")
        return Ending(reason=Reason.INTERRUPTED, message="The task was interrupted while it ran.")

    async def _timed_out(self) -> Ending:
        await self._attempt.clock.sleep(self._task.timeout_s)
        message = f"The task ran past its timeout_s of {self._task.timeout_s:g} s."
        return Ending(reason=Reason.TIMEOUT, message=message)

    async def _outlived(self) -> Ending:
        await self._lifespan.last_work()
        if outage := self._attempt.clock.held_up_by():
            message = f"Its pod's longest life ran out because the task had to wait. {outage}"
            return Ending(reason=Reason.INTERRUPTED, message=message, fault=Fault(source="wait"))
        if self._lifespan.cut_short:
            message = (
                "Its pod was told to stop, as when a node is drained, and could wait no longer."
            )
            return Ending(reason=Reason.INTERRUPTED, message=message, fault=Fault(source="wait"))
        message = "The task ran until the end of its pod's longest life, which includes waits."
        return Ending(reason=Reason.TIMEOUT, message=message)

    async def _desktop_died(self) -> NoReturn:
        raise DesktopError(await self._desktop.died())

    async def _take_last_screenshot(self, ending: Ending) -> None:
        png = self._loose_ends.screenshot or (await self._desktop.screenshot()).png
        ending.screenshot = self._attempt.note_screenshot(png)

    async def _try(self, work: Awaitable[object], limit_s: float) -> str | None:
        """What went wrong. A dead or hostile desktop must not keep a task from its result."""

        async def give_up() -> NoReturn:
            await self._attempt.clock.sleep(limit_s)
            raise DesktopError(f"The desktop did not answer within {limit_s:g} s.")

        try:
            await first_of(work, give_up())
        except (ActionError, DesktopError, SignInError) as error:
            self._wrapped_up_badly |= isinstance(error, DesktopError)
            return str(error)
        return None

    def _note_refused_host(self, host: str) -> None:
        self._attempt.note_event(EventKind.HOST_REFUSED, host)
        self._attempt.note_error(ErrorKind.HOST_REFUSED)
