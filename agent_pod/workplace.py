"""What a pod sets up before it has a task: a folder, a proxy, a desktop and a model client."""

import asyncio
import importlib
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self

from agent_pod.clock import Lifespan
from agent_pod.desktop.interface import Desktop, DesktopError, Traffic
from agent_pod.intake import Grant
from agent_pod.link import Link
from agent_pod.proxy import Proxy
from agent_pod.racing import alongside, first_of
from agent_pod.settings import PodSettings
from deskfleet.schema.pod_protocol import Ending

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

StartDesktop = Callable[[Path, Traffic], Awaitable[Desktop]]
MakeClient = Callable[[], "AsyncAnthropic"]


class StartError(Exception):
    """The text says what to mend."""


class Workplace:
    """Leaving it takes down whatever had been set up, at whatever point warming was stopped."""

    _proxy: Proxy
    _desktop: Desktop
    _client: "AsyncAnthropic"

    def __init__(
        self,
        settings: PodSettings,
        start_desktop: StartDesktop | None,
        make_client: MakeClient | None,
    ) -> None:
        self._settings = settings
        self._start_desktop = start_desktop or self._start_real_desktop
        self._make_client = make_client
        self._parts = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.show_ready(False)
        await self._parts.aclose()

    async def warm_up(self) -> None:
        try:
            folder = self._settings.desktop_dir or Path(
                self._parts.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-pod-"))
            )
            self._proxy = Proxy()
            self._parts.push_async_callback(self._proxy.close)
            await self._proxy.serve(folder / "proxy.sock")
        except (OSError, ValueError) as error:
            raise StartError(f"The pod cannot start its proxy: {error}") from None
        async with alongside(asyncio.to_thread(self._load_client)) as loaded:
            self._desktop = await self._start_desktop(folder, self._proxy.traffic)
            self._parts.push_async_callback(self._desktop.close)
            self._client = await loaded()
        self._parts.push_async_callback(self._client.close)

    async def until_broken(self) -> NoReturn:
        raise DesktopError(await self._desktop.died())

    async def run(
        self, grant: Grant, link: Link, life: Lifespan, draining: asyncio.Event
    ) -> Ending:
        from agent_pod.running import Run

        run = Run(grant, link, self._desktop, self._proxy, self._client)
        return await first_of(run.to_its_end(life), run.abandoned(draining))

    def show_ready(self, ready: bool) -> None:
        """For a Kubernetes readiness probe: a pod has no open port."""
        if not self._settings.desktop_dir:
            return
        if ready:
            self._settings.ready_file.touch()
        else:
            self._settings.ready_file.unlink(missing_ok=True)

    def _load_client(self) -> "AsyncAnthropic":
        """The SDK takes seconds to import, so this runs on a thread while the desktop warms."""
        importlib.import_module("agent_pod.running")
        from anthropic import AnthropicError

        from agent_pod.loop.client import make_client, require_credentials

        try:
            client = (self._make_client or make_client)()
            require_credentials(client)
        except AnthropicError as error:
            raise StartError(str(error)) from None
        return client

    async def _start_real_desktop(self, folder: Path, traffic: Traffic) -> Desktop:
        if self._settings.desktop_dir:
            from agent_pod.desktop.client import connect

            return await connect(folder, traffic)
        from agent_pod.desktop.sandbox import start_sandboxed

        return await start_sandboxed(folder, traffic, self._settings.ca_bundle)
