"""Whether the job was really done: the task's `check`, and then its `read_back`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agent_pod.agent.attempt.check_output import NewOutput, output_text, read_new_output
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.attempt.task_commands import TaskCommands, failure_detail, how_it_ended
from agent_pod.agent.controller_client import backoff_delays
from agent_pod.agent.interfaces import Driver
from agent_pod.agent.outages import Outage
from agent_pod.agent.output_rules import InvalidOutputError
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput, Desktop, PageLoad
from deskfleet.schema.pod_protocol import Ending, Fault
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason
from deskfleet.schema.task import Task

Renew = Callable[[], Awaitable[bool]]
"""Signs in again if the session has ended, and says whether it did."""
CHECK_S = 120
_FIRST_DELAY_S = 1
_LONGEST_DELAY_S = 30
_UNCONFIRMED_OUTAGES = 8
"""How often the check may find a host down that answers a probe. It takes about two minutes."""
_SIGN_INS = 3
_CANNOT_EXECUTE = 126
"""From here up, a shell reports a program that it could not run or that a signal ended."""


@dataclass(frozen=True)
class CheckResult:
    reason: Reason | None = None
    message: str | None = None
    output: str = ""
    outage: Outage | None = None
    unread_page: PageLoad | None = None
    new_output: NewOutput | None = None
    """What a check that passed left in place of the model's."""
    invalid_output: str | None = None
    """Why that cannot be given, as a sentence."""
    fault: Fault | None = None
    """What stopped the read-back from outside its task."""
    was_disturbed: bool = False
    """A person used the desktop during the read-back."""


Check = Callable[[], Awaitable[CheckResult]]


def check_result(output: CommandOutput, schema: dict[str, Any] | None = None) -> CheckResult:
    if page := output.unread_page:
        # The status is of no use: it may be that of grep, which found nothing, or its opposite.
        message = f"The check could not tell{failure_detail(output)}"
        return CheckResult(Reason.CHECK_ERROR, message, output.text.strip(), unread_page=page)
    if output.status == 0:
        return _passed(output, schema)
    ran = output.status is not None and 0 < output.status < _CANNOT_EXECUTE
    return CheckResult(
        Reason.CHECK_FAILED if ran else Reason.CHECK_ERROR,
        f"The check {how_it_ended(output)}{failure_detail(output)}",
        output.text.strip(),
    )


def _passed(output: CommandOutput, schema: dict[str, Any] | None) -> CheckResult:
    problem = output.output_problem
    if output.new_output is not None:
        try:
            return CheckResult(new_output=read_new_output(output.new_output, schema))
        except InvalidOutputError as error:
            problem = f"{str(error).rstrip('.')}."
    if problem:
        return CheckResult(invalid_output=f"The output that the check left is invalid: {problem}")
    return CheckResult()


async def drive(driver: Driver, review: Callable[[Ending], Awaitable[str | None]]) -> Ending:
    """Run the driver until it fails, or until the review of its work has no complaint."""
    ending = await driver.run()
    while ending.reason is None and (complaint := await review(ending)):
        ending = await driver.run(complaint)
    return ending


class Checker:
    def __init__(
        self,
        task: Task,
        desktop: Desktop,
        attempt: RunningAttempt,
        commands: TaskCommands,
        hosts: HostWatch,
    ) -> None:
        self._check = task.check
        self._schema = task.output_schema
        self._retries = task.check_retries
        self._desktop = desktop
        self._attempt = attempt
        self._commands = commands
        self._hosts = hosts
        self._is_checked = task.is_checked
        self.read_back: Check | None = None
        self.result: CheckResult | None = None

    async def review(self, ending: Ending, renew: Renew) -> str | None:
        """The driver says that it is done. Text sends it back to fix its work."""
        await self._attempt.has_the_desktop()
        if not self._is_checked:
            return None
        result = await self.run(output_text(ending, self._schema), renew)
        if not result or result.reason is not Reason.CHECK_FAILED:
            return None
        if result.outage or not self._retries:
            return None
        self._retries -= 1
        printed = f" It printed:\n{result.output}" if result.output else ""
        printed += "\nThe screen may not be as you left it." if self.read_back else ""
        return (
            "A check of your work found that the task is not done. Your shell was restarted. "
            f"Look again, fix what is wrong, and do not repeat what already took effect.{printed}"
        )

    @property
    def signs_in(self) -> bool:
        return self._commands.signs_in(self._check or "")

    async def passes_now(self) -> bool:
        """Before the work. It is no verdict on the task, and leaves no event of its own."""
        try:
            ended = await self._commands.run(
                EventKind.CHECK, self._check or "", CHECK_S, "", quiet=True
            )
        except ActionError:
            return False
        return ended.status == 0 and not ended.unread_page

    async def run(self, output: str = "", renew: Renew | None = None) -> CheckResult | None:
        """Only for a task that is checked. There is no `output` unless the driver finished.

        A rehearsal's read-back gives no result, since the stand-in reads nothing.
        """
        self.result, result = None, CheckResult()
        if self._check:
            result = await self._run_signed_in(partial(self._run, self._check, output), renew)
            if result.reason is None:
                await self._commands.note_verdict("proved")
        # The command costs nothing, so it goes first.
        if self.read_back and result.reason is None:
            if not self._attempt.is_rehearsal:
                read = await self._run_signed_in(self.read_back, renew)
                result = read if read.reason else result
            if self._attempt.is_rehearsal:
                return None
        self.result = result
        return result

    async def _run_signed_in(self, check: Check, renew: Renew | None) -> CheckResult:
        """A sign-in that an outage cut off was not refused, so it is tried again afterwards."""
        result = await self._run_once_hosts_answer(check)
        for _ in range(_SIGN_INS):
            if not (result.reason and renew) or result.outage:
                break
            mark = self._hosts.mark()
            is_renewed = await self._commands.through_outages(renew, bool)
            outage = await self._hosts.behind_command(mark, "")
            was_cut_off = outage is not None and not outage.is_sign_in
            if is_renewed or was_cut_off:
                result = await self._run_once_hosts_answer(check)
            if not was_cut_off:
                break
        return result

    async def _run_once_hosts_answer(self, check: Check) -> CheckResult:
        """Work that has been done cannot go back to the queue, so its check waits for the host."""
        clock, hosts = self._attempt.clock, self._hosts
        delays = backoff_delays(_LONGEST_DELAY_S, _FIRST_DELAY_S)
        outage, unconfirmed = None, 0
        while True:
            mark, reading = hosts.mark(), clock.reading
            with clock.stopped(str(outage)) if outage else nullcontext():
                result = await self._commands.through_outages(check, lambda each: not each.reason)
            if result.reason is None:
                if outage:
                    await self._attempt.report_host_wait(outage, is_over=True)
                return result
            outage = hosts.behind_page(result.unread_page, mark) if result.unread_page else None
            outage = outage or await hosts.behind_command(mark, result.output)
            outage = outage or await hosts.of_start_host(mark)
            if outage and not outage.is_sign_in:
                await self._commands.note_verdict("not_tried")
            waits = self._attempt.acted and unconfirmed < _UNCONFIRMED_OUTAGES
            if not (outage and waits and hosts.may_come_back(outage)):
                return replace(result, outage=outage)
            clock.turn_back(reading, str(outage))
            self._attempt.note_event(EventKind.CHECK, f"{outage} The check waits until it answers.")
            await self._attempt.report_host_wait(outage)
            unconfirmed += not await hosts.wait_out(outage, delays)

    async def _run(self, check: str, output: str) -> CheckResult:
        try:
            # The model's jobs could otherwise answer the check in the application's place.
            await self._desktop.restart_bash()
            ended = await self._commands.run(EventKind.CHECK, check, CHECK_S, output)
            return await asyncio.to_thread(check_result, ended, self._schema)
        except ActionError as error:
            message = f"The check could not be run: {error}"
            self._attempt.note_event(EventKind.CHECK, message)
            return CheckResult(Reason.CHECK_ERROR, message)
