"""The task owner's commands: `setup`, `launch`, `reset`, `already_done`, `check`, `teardown`."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import PurePosixPath
from typing import TypeVar

from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.interfaces import CommandVerdict, LookAgainError, SignIn
from agent_pod.agent.secrets import SecretRefusedError, Secrets
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput, Desktop
from deskfleet.schema.command_variables import LOGIN, MACHINE
from deskfleet.schema.pod_protocol import Claim
from deskfleet.schema.record import EventKind
from deskfleet.schema.secret_names import PLACEHOLDER, TOTP

T = TypeVar("T")

_SCRIPT_BYTES = 256 * 1024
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


def words_reached(command: str, scripts: Mapping[str, str]) -> set[str]:
    """Of a command, and of each script that it or such a script names. `scripts` is by stem."""
    texts, unread = [command], dict(scripts)
    for text in texts:
        texts += [unread.pop(stem) for stem in list(unread) if stem in text]
    return set(re.findall(r"\w+", "\n".join(texts)))


class TaskCommands:
    """Data reaches a command through variables, and never through its text."""

    def __init__(
        self,
        claim: Claim,
        desktop: Desktop,
        attempt: RunningAttempt,
        secrets: Secrets,
        sign_in: SignIn | None = None,
    ) -> None:
        self._sign_in = sign_in or SignIn()
        self._scripts: dict[str, str] = {}
        self._has_signed_in = False
        """The last command used a secret of the login."""
        self._claim = claim
        self._desktop = desktop
        self._attempt = attempt
        self._secrets = secrets

    def note_file(self, path: str, content: bytes) -> None:
        """A command that runs it uses the secrets that it names."""
        if self._sign_in.guarded and len(content) <= _SCRIPT_BYTES:
            self._scripts[PurePosixPath(path).stem] = content.decode(errors="replace")

    def signs_in(self, command: str) -> bool:
        """Whether running it would count as a sign-in of the task's login."""
        return not words_reached(command, self._scripts).isdisjoint(self._sign_in.guarded)

    async def note_verdict(self, verdict: CommandVerdict) -> None:
        """Of the last command."""
        if self._has_signed_in:
            await self._sign_in.after_command(verdict)

    async def run(
        self,
        kind: EventKind,
        command: str,
        timeout_s: float,
        given: str | None = None,
        *,
        quiet: bool = False,
    ) -> CommandOutput:
        """Run it and, unless `quiet`, keep its output as an event.

        `given` is what it finds in its output file. Raises ActionError if it cannot be started.
        """
        # Each use of the login's secrets has to be seen, so a command gets only those it names.
        unnamed = set(self._sign_in.guarded) - words_reached(command, self._scripts)
        given_secrets = {n: v for n, v in self._secrets.variables.items() if n not in unnamed}
        command, env = await self._bind(command, given_secrets)
        await self._attempt.lease.held()
        # A teardown decides nothing, and each of its lines should have its chance.
        strict = kind is not EventKind.TEARDOWN
        env = given_secrets | env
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
        if not quiet:
            self._attempt.note_event(kind, text.rstrip())
        return output

    async def launch(self, command: str) -> None:
        """The application stays in the model's hands, so it gets only the secrets it names."""
        bound = await self._bind(command)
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

    async def _bind(self, command: str, also: Iterable[str] = ()) -> tuple[str, dict[str, str]]:
        sign_in = self._sign_in
        try:
            self._secrets.for_shell(command)
            names = dict.fromkeys([*PLACEHOLDER.findall(command), *also])
            self._has_signed_in = any(n.removeprefix(TOTP) in sign_in.guarded for n in names)
            await sign_in.before_using(list(names), "owner")
            command, named = self._secrets.for_shell(command)
        except (SecretRefusedError, LookAgainError) as error:
            self._attempt.note_event(EventKind.SECRET_REFUSED, str(error))
            raise ActionError(str(error)) from None
        login = {LOGIN: sign_in.user} if sign_in.user else {}
        if address := self._claim.task.remote_address:
            login[MACHINE] = address.host_and_port
        return command, login | self._claim.task.env | named
