"""Making a warm desktop ready for its task."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from agent_pod.agent.attempt import credentials
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.attempt.task_commands import TaskCommands, failure_detail, how_it_ended
from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.controller_client import RequestRefusedError
from agent_pod.agent.interfaces import SignIn
from agent_pod.agent.loop.prompts import Example
from agent_pod.agent.outages import Outage
from agent_pod.agent.proxy.task_hosts import allowed_hosts
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import (
    ActionError,
    Desktop,
    PageError,
    PageLoad,
    TaskSettings,
)
from agent_pod.event_loop import awake_time
from deskfleet import limits
from deskfleet.errors import DeskfleetError
from deskfleet.schema.owner_scripts import withheld_files
from deskfleet.schema.pod_protocol import Claim
from deskfleet.schema.record import EventKind
from deskfleet.schema.task import Content

# Enough for a blip. A longer outage is the controller's to wait out, with no pod held.
_PAGE_DELAYS_S = (0.5, 1.0)
_PAGE_TRIES_S = 30


class TaskSetupError(DeskfleetError):
    """The text is the task's result message."""

    def __init__(self, message: str, outage: Outage | None = None) -> None:
        super().__init__(message)
        self.outage = outage


async def prepare(
    claim: Claim,
    desktop: Desktop,
    attempt: RunningAttempt,
    commands: TaskCommands,
    hosts: HostWatch,
    secrets: Secrets,
    sign_in: SignIn,
) -> list[Example]:
    """Gives the task's examples, each with its note."""
    task = claim.task
    screen = (task.screen.width, task.screen.height)
    size = claim.model.screenshot_size(screen)

    async def fetch(content: Content) -> bytes:
        return await attempt.files.fetch(str(content.digest))

    async def copy(content: Content, path: str) -> None:
        commands.note_file(path, fetched := await fetch(content))
        await desktop.write_file(path, fetched)

    async def set_up(command: str) -> None:
        # The task's own clock is what limits this command.
        output = await commands.run(EventKind.SETUP, command, limits.TIMEOUT_S)
        if output.status != 0:
            raise ActionError(f"it {how_it_ended(output)}{failure_detail(output)}")

    async def launch(command: str) -> None:
        """A client whose host is down may still open a window, to say so."""
        mark = hosts.mark()
        with hosts.exchanges() as tried:
            await commands.launch(command)
        reached_none = tried and all(each.outage and not each.status for each in tried)
        if reached_none and (outage := await hosts.behind_command(mark, "", tried[-1].target)):
            raise ActionError(str(outage))

    async def fetch_examples() -> None:
        contents = await asyncio.gather(*map(fetch, task.examples))
        examples.extend(zip(contents, (each.note for each in task.examples), strict=True))

    async def do(failure: str, work: Callable[[], Awaitable[None]]) -> None:
        mark = hosts.mark()
        problem = await commands.through_outages(lambda: _problem_with(work), lambda p: p is None)
        if problem is not None:
            outage = await hosts.behind_command(mark, problem)
            if outage and not outage.is_sign_in:
                await commands.note_verdict("not_tried")
            raise TaskSetupError(f"{failure}: {problem}", outage)

    try:
        withheld = withheld_files(task)
        settings = TaskSettings(
            timezone=task.timezone,
            locale=task.locale,
            identity=credentials.identity_of(task, claim.secrets),
            login=credentials.login_of(task, secrets),
            allow_hosts=allowed_hosts(task),
            records_console="browser:read_console" in task.tools,
            records_network="browser:read_network" in task.tools,
        )
    except ValueError as error:
        raise TaskSetupError(str(error)) from None
    examples: list[Example] = []
    configure = partial(desktop.configure, screen, size, task.settle_ms, settings)
    await do("The desktop was not set up", configure)
    await do("An example was not fetched", fetch_examples)
    for file in task.files:
        await do(f"The file {file.path} was not copied", partial(copy, file, file.path))
    await sign_in.before_setup()
    if task.setup:
        await do("The setup command failed", partial(set_up, task.setup))
    if task.start_url:
        if names := credentials.secrets_of_login(task):
            await desktop.conceal(secrets.lines_of(names))
        url = credentials.without_login(task.start_url)
        await _open_start_page(url, desktop, attempt.clock, commands, hosts)
    if task.launch:
        await do("The application did not start", partial(launch, task.launch))
    await do(
        "The check's files were not hidden from the model", partial(desktop.hand_over, withheld)
    )
    return examples


async def _open_start_page(
    url: str, desktop: Desktop, clock: TaskClock, commands: TaskCommands, hosts: HostWatch
) -> None:
    async def load() -> PageLoad:
        try:
            return await desktop.open_url(url)
        except PageError as error:
            return error.page
        except ActionError as error:
            return PageLoad(url=url, problem=str(error))

    delays, began = list(_PAGE_DELAYS_S), awake_time()
    while True:
        mark, reading = hosts.mark(), clock.reading
        page = await commands.through_outages(load, lambda page: not page.problem)
        outage = hosts.behind_page(page, mark)
        if not outage and not page.problem:
            return
        if not outage or outage.is_sign_in or not delays or awake_time() - began > _PAGE_TRIES_S:
            why = outage or hosts.refusal_behind(page) or page.problem
            raise TaskSetupError(f"The start page did not open: {why}", outage)
        clock.turn_back(reading, str(outage))
        with clock.stopped(str(outage)):
            await asyncio.sleep(delays.pop(0))


async def _problem_with(work: Callable[[], Awaitable[None]]) -> str | None:
    try:
        await work()
    except (ActionError, RequestRefusedError) as error:
        return str(error)
    return None
