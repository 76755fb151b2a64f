"""Whether the job was really done: the task's `check`."""

from dataclasses import dataclass
from functools import partial

from agent_pod.attempt import RunningAttempt
from agent_pod.commands import Commands, how_it_ended, last_words
from agent_pod.desktop.interface import ActionError, CommandOutput, Desktop
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason
from deskfleet.schema.task import Task

CHECK_S = 120
_CANNOT_EXECUTE = 126
"""From here up, a shell reports a program that it could not run or that a signal ended."""


@dataclass(frozen=True)
class Verdict:
    reason: Reason | None = None
    message: str | None = None
    output: str = ""


def verdict_on(output: CommandOutput) -> Verdict:
    if output.status == 0:
        return Verdict()
    ran = output.status is not None and 0 < output.status < _CANNOT_EXECUTE
    return Verdict(
        Reason.CHECK_FAILED if ran else Reason.CHECK_ERROR,
        f"The check {how_it_ended(output)}{last_words(output)}",
        output.text.strip(),
    )


class Checker:
    def __init__(
        self, task: Task, desktop: Desktop, attempt: RunningAttempt, commands: Commands
    ) -> None:
        self._check = task.check
        self._retries = task.check_retries
        self._desktop = desktop
        self._attempt = attempt
        self._commands = commands
        self.verdict: Verdict | None = None

    async def review(self) -> str | None:
        """The model says that it is done. Text sends it back to mend its work."""
        await self._attempt.has_the_desktop()
        if not self._check:
            return None
        self.verdict = await self._commands.through_outages(
            partial(self._run, self._check), lambda verdict: verdict.reason is None
        )
        if self.verdict.reason is not Reason.CHECK_FAILED or not self._retries:
            return None
        self._retries -= 1
        printed = f" It printed:\n{self.verdict.output}" if self.verdict.output else ""
        return (
            "A check of your work found that the task is not done. Your shell was restarted. "
            f"Look again, mend what is wrong, and do not repeat what already took effect.{printed}"
        )

    async def _run(self, check: str) -> Verdict:
        try:
            # The model's jobs could otherwise answer the check in the application's place.
            await self._desktop.restart_bash()
            return verdict_on(await self._commands.run(EventKind.CHECK, check, CHECK_S))
        except ActionError as error:
            message = f"The check could not be run: {error}"
            self._attempt.note_event(EventKind.CHECK, message)
            return Verdict(Reason.CHECK_ERROR, message)
