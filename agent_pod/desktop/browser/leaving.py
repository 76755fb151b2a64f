"""Ending the model's pages as a person would by closing them, so that they save what they hold.

Each page loses the keyboard, is hidden, and gets `beforeunload`, `pagehide` and `unload`. But it
stays in its tab. A page that has really gone reports no requests, so nobody could wait for them. It
would also take with it the sign-in that the check needs, and the form that the model may have to
put right.
"""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Sequence

from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError, Json
from agent_pod.desktop.browser.last_requests import ANSWER_S, LastRequests
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.processes import until_idle
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop_protocol.interface import LeftPages

_PAGE_S = 5.0
_POLL_S = 0.01
_SIGN_OUT = re.compile(r"(?<![a-z])(log[-_ ]?(out|off)|sign[-_ ]?out|(end|kill)[-_ ]?session)\b")


def signs_out(url: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", url.split("/", 3)[-1]).lower()
    return bool(_SIGN_OUT.search(words)) and "save" not in words


class Leaving:
    def __init__(self, browser: Browser, display: Display) -> None:
        self._browser = browser
        self._display = display
        self._call = browser.tabs.devtools.call
        self._requests = LastRequests(browser.tabs, browser.loading.requests.is_long_poll)
        self._stuck: set[Tab] = set()

    async def leave(self, *, stay_signed_in: bool) -> LeftPages:
        tabs = [tab for tab in self._browser.tabs.open if tab.page.startswith(("http", "file"))]
        self._stuck = set()
        self._requests.begin()
        try:
            await self._finish_edits(tabs)
            async with self._signed_in(tabs) if stay_signed_in else contextlib.nullcontext():
                warns = await self._unload(tabs, show_again=stay_signed_in)
        finally:
            self._requests.awaits_reads = False
            failed = self._requests.end()
        stuck = [tab.page for tab in tabs if tab in self._stuck]
        return LeftPages(warns_of_changes=warns, failed_requests=failed, stuck_pages=stuck)

    async def _finish_edits(self, tabs: Sequence[Tab]) -> None:
        timers = self._browser.timers
        try:
            if await self._ask(tabs, "isInField"):
                await timers.start()
                await self._ask(tabs, "leaveField")
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_PAGE_S):
                        await timers.until_fired()
        finally:
            timers.stop_soon(0)
        if (left_s := timers.slow_until - time.monotonic()) > 0:
            await asyncio.sleep(left_s)
            await self._catch_up(tabs)
        await self._requests.answered(time.monotonic() + ANSWER_S)

    async def _unload(self, tabs: Sequence[Tab], *, show_again: bool) -> bool:
        """True if a page would have asked whether to leave."""
        self._requests.awaits_reads = True
        warns = await self._ask(tabs, "beforeUnload")
        active, windows = self._display.active_window(), await self._windows_of(tabs)
        try:
            await self._set_state(windows, "minimized")
            await self._until_hidden([tab for each in windows.values() for tab in each])
            await self._ask(tabs, "unload")
            await self._catch_up(tabs)
            self._requests.awaits_reads = False
            await self._requests.answered(time.monotonic() + ANSWER_S)
        finally:
            if show_again and windows:
                await self._set_state(windows, "normal")
                await self._display.activate(active)
                await self._ask(tabs, "returnToField")
        return warns

    @contextlib.asynccontextmanager
    async def _signed_in(self, tabs: Sequence[Tab]) -> AsyncIterator[None]:
        """Some applications sign the user out as their page closes."""
        before = await self._cookies()
        with self._browser.interception.refusing(signs_out):
            yield
        await self._ask(tabs, "keepSignIn")
        after = await self._cookies()
        if lost := [cookie for key, cookie in before.items() if key not in after]:
            with contextlib.suppress(DevToolsError):
                await self._call("Storage.setCookies", cookies=lost)

    async def _cookies(self) -> dict[tuple[str, ...], Json]:
        with contextlib.suppress(DevToolsError):
            found = (await self._call("Storage.getCookies"))["cookies"]
            return {(c["name"], c["domain"], c["path"]): c for c in found if c["value"]}
        return {}

    async def _windows_of(self, tabs: Sequence[Tab]) -> dict[int, list[Tab]]:
        """Not one with a dialog, which hiding would answer."""
        windows: dict[int, list[Tab]] = {}
        for tab in tabs:
            with contextlib.suppress(DevToolsError):
                found = await self._call("Browser.getWindowForTarget", targetId=tab.target)
                windows.setdefault(found["windowId"], []).append(tab)
                if found["bounds"]["windowState"] == "fullscreen":
                    await self._set_state({found["windowId"]: []}, "normal")
        return {key: shown for key, shown in windows.items() if not any(t.dialog for t in shown)}

    async def _set_state(self, windows: dict[int, list[Tab]], state: str) -> None:
        for window in windows:
            with contextlib.suppress(DevToolsError):
                bounds = {"windowState": state}
                await self._call("Browser.setWindowBounds", windowId=window, bounds=bounds)

    async def _until_hidden(self, tabs: Sequence[Tab]) -> None:
        deadline = time.monotonic() + _PAGE_S
        while await self._ask(tabs, "isShown") and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)

    async def _catch_up(self, tabs: Sequence[Tab]) -> None:
        """A page's answer comes after the news of all that it has sent."""
        await until_idle()
        await self._ask(tabs, "isShown")

    async def _ask(self, tabs: Sequence[Tab], function: str) -> bool:
        """Runs it in every frame. True if any said so."""
        return any(await asyncio.gather(*(self._ask_tab(tab, function) for tab in tabs)))

    async def _ask_tab(self, tab: Tab, function: str) -> bool:
        if tab in self._stuck:
            return False
        asking = asyncio.create_task(self._browser.dom.ask_frames(tab, f"leaving.{function}"))
        deadline = time.monotonic() + _PAGE_S
        try:
            # A question is not ours to answer, and the page does nothing until it is answered.
            while time.monotonic() < deadline and not (tab.dialog and tab.dialog.kind != "alert"):
                if tab.dialog:
                    self._browser.tabs.devtools.send(
                        "Page.handleJavaScriptDialog", tab.session, accept=True
                    )
                if (await asyncio.wait([asking], timeout=_POLL_S * 5))[0]:
                    return asking.result()
        finally:
            asking.cancel()
        self._stuck.add(tab)
        return False
