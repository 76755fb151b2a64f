"""Keeps a secret to the hosts that it is meant for, and out of pictures of the screen."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager

from agent_pod.desktop.interface import Control, Desktop
from agent_pod.proxy import reach
from agent_pod.proxy.policy import Target
from agent_pod.tools.secrets import SecretRefusedError, Secrets
from deskfleet.schema.task import Task

Narrow = Callable[[Callable[[Target], bool]], AbstractContextManager[None]]
"""Within its block, the proxy opens a connection only where the function says yes."""


class WrongHostError(SecretRefusedError):
    """The text gives the line that would allow it."""


def refusal_to_type(task: Task, name: str, focus: Control) -> SecretRefusedError | None:
    if not focus.in_browser:
        return None
    if target := reach.target_of_url(focus.address):
        allowed = reach.may_get_secret(task, name, target)
        return None if allowed else WrongHostError(reach.advice_on_secret(task, name, target))
    if focus.address.startswith("file:") and (task.start_url or "").startswith("file:"):
        return None
    why = focus.unread or "the keyboard is not in a page of any site"
    return SecretRefusedError(
        f"The secret {name} was not typed, for it is not known which host would get it: {why}."
    )


class SecretGuard:
    def __init__(self, task: Task, desktop: Desktop, secrets: Secrets, narrow: Narrow) -> None:
        self._task = task
        self._desktop = desktop
        self._secrets = secrets
        self._narrow = narrow

    @asynccontextmanager
    async def typing(self, name: str) -> AsyncIterator[None]:
        """Raises SecretRefusedError."""
        focus = await self._desktop.focused_control()
        if refusal := refusal_to_type(self._task, name, focus):
            raise refusal
        await self._desktop.conceal(self._secrets.lines_of([name]))
        yield
        # Only a page is sure to say where it shows the text.
        unsure = not focus.hides_text and (focus.in_dialog or not focus.in_browser)
        await self._desktop.conceal_typed(by_pixels=unsure)

    @asynccontextmanager
    async def running(self, names: list[str]) -> AsyncIterator[list[WrongHostError]]:
        """A command reaches only its secrets' hosts, if they have any. Gives what was refused."""
        task = self._task
        bound = [name for name in names if reach.has_own_hosts(task, name)]
        refusals: list[WrongHostError] = []

        def may_reach(target: Target) -> bool:
            barred = [name for name in bound if not reach.may_get_secret(task, name, target)]
            refusals.extend(WrongHostError(reach.advice_on_secret(task, n, target)) for n in barred)
            return not barred

        if names:
            await self._desktop.conceal(self._secrets.lines_of(names))
        with self._narrow(may_reach):
            yield refusals
