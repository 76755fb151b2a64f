"""A pod's sandbox or desktop container, which gives one new desktop after another."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Self

from agent_pod.agent.desktop_client.client import START_S, DesktopClient
from agent_pod.agent.desktop_client.connection import DesktopConnection
from agent_pod.agent.desktop_client.forecast import SettingsForecast
from agent_pod.desktop_protocol.browser_interface import BrowserDesktop
from agent_pod.desktop_protocol.interface import DesktopError
from agent_pod.desktop_protocol.requirements import sandbox_remedy
from agent_pod.desktop_protocol.wire import SOCKET_NAME, WireReply, read_frame

_WIPE_S = 40
_ENDED = "The desktop's sandbox has ended."


async def await_container(folder: Path) -> "Sandbox":
    """Wait for the desktop container to connect in `folder`. Nothing else ever can."""
    path = folder / SOCKET_NAME
    try:
        path.unlink(missing_ok=True)
        with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
            path.chmod(0o660)
            listener.setblocking(False)
            async with asyncio.timeout(START_S):
                parent, _ = await asyncio.get_running_loop().sock_accept(listener)
        path.unlink()
    except OSError as error:
        raise DesktopError(
            f"No desktop has connected to {path} ({error.strerror or 'timed out'}); "
            "see the desktop container's log."
        ) from None
    return await Sandbox.over(parent)


class Sandbox:
    """Talks to the sandbox's first process, whose protocol is in `agent_pod.desktop.parent`."""

    def __init__(
        self,
        parent: socket.socket,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        end: Callable[[], Awaitable[str]] | None,
    ) -> None:
        self._parent = parent
        self._reader, self._writer = streams
        self._end = end
        self._is_clean = False
        self._forecast = SettingsForecast()
        self.why_not = ""
        """Why no desktop can follow the present one, once that is known."""

    @classmethod
    async def over(
        cls, parent: socket.socket, end: Callable[[], Awaitable[str]] | None = None
    ) -> Self:
        """`end` waits for the sandbox to exit, and gives its last words. Raises DesktopError."""
        sandbox = cls(parent, await asyncio.open_unix_connection(sock=parent), end)
        try:
            greeting = await sandbox._hear(START_S)
        except BaseException:
            await sandbox.close()
            raise
        if greeting.outcome == "dead":
            raise await sandbox._failure(greeting.reason)
        sandbox._is_clean, sandbox.why_not = True, greeting.reason
        return sandbox

    @property
    def reusable(self) -> bool:
        return not self.why_not

    async def new_desktop(self) -> BrowserDesktop:
        """Closing it wipes the sandbox. Raises DesktopError, and has then closed the sandbox."""
        return await self._start_desktop(self._await_wipe)

    async def only_desktop(self) -> BrowserDesktop:
        """Closing it closes the sandbox."""
        return await self._start_desktop(self.close)

    async def close(self) -> None:
        await self._last_words()

    async def _last_words(self) -> str:
        """Ends the sandbox."""
        self._is_clean, self.why_not = False, self.why_not or _ENDED
        self._writer.transport.abort()
        return await self._end() if self._end else ""

    async def _start_desktop(self, after_close: Callable[[], Awaitable[None]]) -> BrowserDesktop:
        if not self._is_clean:
            raise await self._failure(self.why_not or "The last desktop has not been wiped.")
        self._is_clean = False
        ours, theirs = socket.socketpair()
        connection = DesktopConnection(*await asyncio.open_unix_connection(sock=ours))
        # If the parent has gone, the connection says so.
        with theirs, contextlib.suppress(OSError):
            socket.send_fds(self._parent, [b"\0"], [theirs.fileno()])
        # Once, however often the desktop is closed, and to the end if its caller is cancelled.
        closing = functools.cache(lambda: asyncio.ensure_future(after_close()))
        desktop = DesktopClient(connection, self._forecast, lambda: asyncio.shield(closing()))
        try:
            await desktop.start()
        except DesktopError as error:
            raise await self._failure(str(error)) from None
        return desktop

    async def _await_wipe(self) -> None:
        # A sandbox that serves once exits, which ends this wait too.
        verdict = await self._hear(_WIPE_S)
        self.why_not = self.why_not or verdict.reason
        self._is_clean = self.reusable

    async def _hear(self, limit_s: float) -> WireReply:
        try:
            async with asyncio.timeout(limit_s):
                return (await read_frame(self._reader, WireReply))[0]
        except TimeoutError:
            return WireReply(outcome="dead", reason="The desktop's sandbox does not answer.")
        except (EOFError, OSError, ValueError):
            return WireReply(outcome="dead", reason=_ENDED)

    async def _failure(self, cause: str) -> DesktopError:
        said = await self._last_words()
        if said.startswith("bwrap:"):
            return DesktopError(sandbox_remedy(said))
        return DesktopError(f"{cause} {said}".strip())
