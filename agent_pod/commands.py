"""The task owner's own commands: `setup`, `launch`, `check` and `teardown`."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agent_pod.attempt import RunningAttempt
from agent_pod.desktop.interface import ActionError, CommandOutput, Desktop
from agent_pod.tools.secrets import Secrets, UnknownSecretError
from deskfleet.protocol import Claim
from deskfleet.record import EventKind

T = TypeVar("T")

_LAST_WORDS = 300


def how_it_ended(output: CommandOutput) -> str:
    return "ran out of time" if output.status is None else f"exited with status {output.status}"


def last_words(output: CommandOutput) -> str:
    """The end of a sentence about a failed command."""
    lines = output.text.strip().splitlines()
    return f": {lines[-1][:_LAST_WORDS]}" if lines else "."


class Commands:
    """Data reaches a command through variables, and never through its text."""

    def __init__(
        self, claim: Claim, desktop: Desktop, attempt: RunningAttempt, secrets: Secrets
    ) -> None:
        self._claim = claim
        self._desktop = desktop
        self._attempt = attempt
        self._secrets = secrets

    async def run(self, kind: EventKind, command: str, timeout_s: float) -> CommandOutput:
        """Run it and keep its output as an event. Raises ActionError if it cannot be started."""
        command, env = self._bind(command)
        await self._attempt.lease.held()
        output = await self._desktop.run(command, self._claim.secrets | env, timeout_s)
        output = CommandOutput(text=self._secrets.mask(output.text), status=output.status)
        text = f"The {kind} command {how_it_ended(output)}.\n{output.text}"
        self._attempt.note_event(kind, text.rstrip())
        return output

    async def launch(self, command: str) -> None:
        """The application stays in the model's hands, so it gets only the secrets it names."""
        await self._desktop.launch(*self._bind(command))

    async def through_outages(self, work: Callable[[], Awaitable[T]], ok: Callable[[T], bool]) -> T:
        """Repeat work that failed while the proxy was paused: that failure was not its own."""
        lease = self._attempt.lease
        while True:
            await lease.held()
            lapses = lease.lapses
            outcome = await work()
            if ok(outcome) or lease.lapses == lapses:
                return outcome

    def _bind(self, command: str) -> tuple[str, dict[str, str]]:
        try:
            command, named = self._secrets.for_shell(command)
        except UnknownSecretError as error:
            self._attempt.note_event(EventKind.SECRET_REFUSED, str(error))
            raise ActionError(str(error)) from None
        return command, self._claim.task.env | named
