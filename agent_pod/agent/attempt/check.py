"""Whether the job was really done: the task's `check`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.attempt.task_commands import TaskCommands, failure_detail, how_it_ended
from agent_pod.agent.interfaces import Driver
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput, Desktop
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason
from deskfleet.schema.task import Task

CHECK_S = 120
_CANNOT_EXECUTE = 126
"""From here up, a shell reports a program that it could not run or that a signal ended."""


@dataclass(frozen=True)
class CheckResult:
    reason: Reason | None = None
    message: str | None = None
    output: str = ""


def check_result(output: CommandOutput) -> CheckResult:
    if output.status == 0:
        return CheckResult()
    ran = output.status is not None and 0 < output.status < _CANNOT_EXECUTE
    return CheckResult(
        Reason.CHECK_FAILED if ran else Reason.CHECK_ERROR,
        f"The check {how_it_ended(output)}{failure_detail(output)}",
        output.text.strip(),
    )


async def drive(driver: Driver, review: Callable[[], Awaitable[str | None]]) -> Ending:
    """Run the driver until it fails, or until the review of its work has no complaint."""
    ending = await driver.run()
    while ending.reason is None and (complaint := await review()):
        ending = await driver.run(complaint)
    return ending


class Checker:
    def __init__(
        self, task: Task, desktop: Desktop, attempt: RunningAttempt, commands: TaskCommands
    ) -> None:
        self._check = task.check
        self._retries = task.check_retries
        self._desktop = desktop
        self._attempt = attempt
        self._commands = commands
        self.result: CheckResult | None = None

    async def review(self) -> str | None:
        """The driver says that it is done. Text sends it back to fix its work."""
        await self._attempt.has_the_desktop()
        if not self._check:
            return None
        self.result = await self._commands.through_outages(
            partial(self._run, self._check), lambda result: result.reason is None
        )
        if self.result.reason is not Reason.CHECK_FAILED or not self._retries:
            return None
        self._retries -= 1
        printed = f" It printed:\n{self.result.output}" if self.result.output else ""
        return (
            "A check of your work found that the task is not done. Your shell was restarted. "
            f"Look again, fix what is wrong, and do not repeat what already took effect.{printed}"
        )

    async def _run(self, check: str) -> CheckResult:
        try:
            # The model's jobs could otherwise answer the check in the application's place.
            await self._desktop.restart_bash()
            return check_result(await self._commands.run(EventKind.CHECK, check, CHECK_S))
        except ActionError as error:
            message = f"The check could not be run: {error}"
            self._attempt.note_event(EventKind.CHECK, message)
            return CheckResult(Reason.CHECK_ERROR, message)
