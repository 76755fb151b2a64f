"""The task owner's own commands: `setup`, `launch`, `already_done`, `check` and `teardown`."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.secrets import PLACEHOLDER, SecretRefusedError, Secrets
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput, Desktop
from deskfleet.schema.pod_protocol import Claim
from deskfleet.schema.record import EventKind

T = TypeVar("T")

_LAST_WORDS = 300
_PAGE_PROBLEM_CHARS = 600
_MAY_FAIL = " (Every command must succeed. End one that may fail with `|| true`.)"


def how_it_ended(output: CommandOutput) -> str:
    if output.status is None:
        return "ran out of time"
    where = f" in line {output.failed_line}" if output.failed_line else ""
    return f"exited with status {output.status}{where}"


def failure_detail(output: CommandOutput) -> str:
    """The end of a sentence about a failed command."""
    if output.unread_page:
        return f": deskfleet-page: {output.unread_page.problem}"
    lines = output.all_text.strip().splitlines()
    words = f": {lines[-1][:_LAST_WORDS]}" if lines else "."
    return words + _MAY_FAIL if output.failed_line else words


class TaskCommands:
    """Data reaches a command through variables, and never through its text."""

    def __init__(
        self, claim: Claim, desktop: Desktop, attempt: RunningAttempt, secrets: Secrets
    ) -> None:
        self._claim = claim
        self._desktop = desktop
        self._attempt = attempt
        self._secrets = secrets

    async def run(
        self, kind: EventKind, command: str, timeout_s: float, given: str | None = None
    ) -> CommandOutput:
        """Run it and keep its output as an event. Raises ActionError if it cannot be started.

        `given` is what it finds in its output file.
        """
        command, env = self._bind(command)
        await self._attempt.lease.held()
        # A teardown decides nothing, and each of its lines should have its chance.
        strict = kind is not EventKind.TEARDOWN
        env = self._claim.secrets | env
        query = kind is EventKind.ALREADY_DONE
        output = await self._desktop.run(
            command, env, timeout_s, strict=strict, query=query, output=given
        )
        mask = self._secrets.mask
        output = output.model_copy(
            update={"text": mask(output.text), "errors": mask(output.errors)}
        )
        for page in filter(None, (output.unread_page, *output.page_doubts)):
            page.problem = mask(page.problem or "")[:_PAGE_PROBLEM_CHARS]
        text = f"The {kind} command {how_it_ended(output)}.\n{output.all_text}"
        self._attempt.note_event(kind, text.rstrip())
        return output

    async def launch(self, command: str) -> None:
        """The application stays in the model's hands, so it gets only the secrets it names."""
        bound = self._bind(command)
        if names := PLACEHOLDER.findall(command):
            await self._desktop.conceal(self._secrets.lines_of(names))
        await self._desktop.launch(*bound)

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
        except SecretRefusedError as error:
            self._attempt.note_event(EventKind.SECRET_REFUSED, str(error))
            raise ActionError(str(error)) from None
        return command, self._claim.task.env | named
