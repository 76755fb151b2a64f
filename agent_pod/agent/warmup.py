"""What a pod sets up: a sandbox and a model client once, a proxy and a desktop for each task."""

import asyncio
import contextvars
import functools
import importlib
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self

import structlog

from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.settings import PodSettings
from agent_pod.concurrency import alongside
from agent_pod.desktop_protocol.browser_interface import BrowserDesktop
from agent_pod.desktop_protocol.interface import DesktopError
from agent_pod.desktop_protocol.wire import PROXY_SOCKET_NAME
from deskfleet.errors import DeskfleetError
from deskfleet.startup import lasting_imports

if TYPE_CHECKING:
    from agent_pod.agent.desktop_client.sandbox import Sandbox
    from agent_pod.agent.model.providers.base import ModelApi

log = structlog.get_logger()

StartDesktop = Callable[[Path], Awaitable[BrowserDesktop]]
MakeClient = Callable[[], "ModelApi"]


class StartError(DeskfleetError):
    """The text says what to fix."""


class PodResources:
    """Leaving it takes down whatever had been set up, at whatever point warming was stopped."""

    proxy: Proxy
    desktop: BrowserDesktop
    client: "ModelApi"
    _folder: Path
    _warming: asyncio.Task[None]

    def __init__(
        self,
        settings: PodSettings,
        start_desktop: StartDesktop | None,
        make_client: MakeClient | None,
    ) -> None:
        self.settings = settings
        self._start_desktop = start_desktop or self._start_real_desktop
        self._make_client = make_client
        self._sandbox: Sandbox | None = None
        self._parts = AsyncExitStack()
        self._of_task = AsyncExitStack()
        self._context = contextvars.copy_context()

    async def __aenter__(self) -> Self:
        self._warming = asyncio.create_task(self._warm_up())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.show_ready(False)
        self._warming.cancel()
        await asyncio.gather(self._warming, return_exceptions=True)
        async with self._parts:
            await self._of_task.aclose()

    @property
    def can_renew(self) -> bool:
        return self._sandbox is None or self._sandbox.reusable

    def renew(self) -> None:
        """Begins to replace the proxy and the desktop, which their task no longer needs."""
        # Not in that task's context, which the next one's log would inherit.
        self._warming = asyncio.create_task(self._renew(), context=self._context.copy())

    async def warm(self) -> None:
        """Returns once all is ready for a task. Raises StartError or DesktopError."""
        await asyncio.shield(self._warming)

    async def until_broken(self) -> NoReturn:
        raise DesktopError(await self.desktop.died())

    def show_ready(self, ready: bool) -> None:
        """For a Kubernetes readiness probe: a pod has no open port."""
        if not self.settings.desktop_dir:
            return
        if ready:
            self.settings.ready_file.touch()
        else:
            self.settings.ready_file.unlink(missing_ok=True)

    async def _warm_up(self) -> None:
        try:
            self._folder = self.settings.desktop_dir or Path(
                self._parts.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-pod-"))
            )
        except OSError as error:
            raise StartError(f"The pod cannot make its temporary folder: {error}") from None
        async with alongside(asyncio.to_thread(self._load_client)) as loaded:
            await self._renew()
            self.client = await loaded()
        self._parts.push_async_callback(self.client.close)

    async def _renew(self) -> None:
        # Nothing of the last desktop is running by the time that the next proxy listens.
        await self._of_task.aclose()
        try:
            self.proxy = Proxy()
            self._of_task.push_async_callback(self.proxy.close)
            await self.proxy.serve(self._folder / PROXY_SOCKET_NAME)
        except (OSError, ValueError) as error:
            raise StartError(f"The pod cannot start its proxy: {error}") from None
        self.desktop = await self._start_desktop(self._folder)
        self._of_task.push_async_callback(self.desktop.close)

    def _load_client(self) -> "ModelApi":
        """The SDK takes seconds to import, so this runs on a thread while the desktop warms."""
        _import_attempt()
        from anthropic import AnthropicError

        from agent_pod.agent.model.providers.choice import make_client

        try:
            return (self._make_client or make_client)()
        except (AnthropicError, DeskfleetError) as error:
            raise StartError(str(error)) from None

    async def _start_real_desktop(self, folder: Path) -> BrowserDesktop:
        if self._sandbox is None:
            self._sandbox = await self._start_sandbox(folder)
            self._parts.push_async_callback(self._sandbox.close)
            if not self._sandbox.reusable and self.settings.pod_tasks > 1:
                log.warning("this pod serves one task only", cause=self._sandbox.why_not)
        return await self._sandbox.new_desktop()

    async def _start_sandbox(self, folder: Path) -> "Sandbox":
        if self.settings.desktop_dir:
            from agent_pod.agent.desktop_client.sandbox import await_container

            return await await_container(folder)
        from agent_pod.agent.desktop_client.bubblewrap import start_sandbox

        return await start_sandbox(folder, self.settings.ca_bundle)


@functools.cache
def _import_attempt() -> None:
    with lasting_imports():
        importlib.import_module("agent_pod.agent.attempt.run")
