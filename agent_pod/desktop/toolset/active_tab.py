"""Which tabs are open, which of them a call means, and bringing it to the front."""

import asyncio
import contextlib
from collections.abc import Iterator

from agent_pod.concurrency import first_of
from agent_pod.desktop.acting.guard import InputGuard, Reach
from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.devtools import DevToolsError, Json
from agent_pod.desktop.browser.front_tab import ShownTabs, topmost
from agent_pod.desktop.browser.loading.opening import drawn
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.processes import until
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop_protocol.browser_interface import BrowserState, OpenTab
from agent_pod.desktop_protocol.interface import MAX_DOWNLOADS, ActionError
from deskfleet.bounded_text import cut

_OWN_PAGES = ("chrome:", "chrome-untrusted:", "chrome-extension:", "devtools:", "view-source:")
_TEXT_CHARS = 4000
_LISTED = 100
_FRONT_S = 10
_DRAWN_S = 2
_POLL_S = 0.02


@contextlib.contextmanager
def reaching_browser() -> Iterator[None]:
    try:
        yield
    except DevToolsError as error:
        raise ActionError(
            f"The browser did not do that: {error}. List the tabs, and look again."
        ) from None


class ActiveTab:
    """The active tab is the one in front for whoever watches, whatever put it there."""

    def __init__(self, display: Display, browser: Browser, guard: InputGuard) -> None:
        self._display = display
        self._browser = browser
        self._guard = guard
        self._tabs = browser.tabs
        self._call = browser.tabs.devtools.call
        self._shown = ShownTabs(browser.tabs)

    async def state(self) -> BrowserState:
        active, infos = None, {}
        with contextlib.suppress(DevToolsError):
            active, _ = await self._front()
            found = await self._call("Target.getTargets")
            infos = {info["targetId"]: info for info in found["targetInfos"]}
        newest = self._tabs.open[1 - _LISTED :]
        tabs = [
            OpenTab(
                id=tab.id,
                title=cut(infos[tab.target]["title"], _TEXT_CHARS),
                url=cut(infos[tab.target]["url"], _TEXT_CHARS),
                is_active=tab is active,
            )
            for tab in self._tabs.open
            if tab.target in infos and (tab is active or tab in newest)
        ]
        downloads = list(self._browser.downloads.by_id.values())[-MAX_DOWNLOADS:]
        return BrowserState(tabs=tabs, downloads=downloads)

    async def get(self, tab_id: str | None) -> Tab:
        """One that may be read and given input. Raises ActionError."""
        tab = await self.whatever_it_shows(tab_id)
        if (await self.address(tab)).startswith(_OWN_PAGES) or tab.page.startswith(_OWN_PAGES):
            raise ActionError(
                f"{tab.id} shows one of the browser's own pages, which this toolset does not "
                "reach. Navigate to a web page, or close the tab."
            )
        return tab

    async def in_front(self, tab_id: str | None) -> Tab:
        """Returns once it is drawn, and its page has the keyboard. Raises ActionError."""
        tab = await self.get(tab_id)
        await self.bring_to_front(tab)
        return tab

    async def whatever_it_shows(self, tab_id: str | None) -> Tab:
        """Raises ActionError."""
        if tab_id is None:
            with reaching_browser():
                tab, _ = await self._front()
        else:
            tab = next((each for each in self._tabs.open if each.id == tab_id), None)
        if tab:
            return tab
        if not self._tabs.open:
            raise ActionError("No tab is open. Navigate to an address, which opens one.")
        listed = ", ".join(each.id for each in self._tabs.open[-_LISTED:])
        raise ActionError(f"No open tab has that id. The open tabs are: {listed}.")

    async def address(self, tab: Tab) -> str:
        """As the address bar has it. Raises ActionError."""
        with reaching_browser():
            found: Json = await self._call("Target.getTargetInfo", targetId=tab.target)
        return str(found["targetInfo"]["url"])

    async def bring_to_front(self, tab: Tab) -> None:
        """Raises ActionError."""
        with reaching_browser():
            if not await self._is_in_front(tab):
                await self.keep_dialog(unless_in=tab)
                self._guard.note_place()
                self._guard.note_step(Reach.OPENS)
                await self._switch_to(tab)
                self._guard.note_place()
            elif not tab.dialog:
                # Takes the keyboard from the address bar.
                await self._call("Page.bringToFront", tab.session)

    async def keep_dialog(self, *, unless_in: Tab | None = None) -> None:
        """The browser dismisses a dialog when its tab leaves the front. Raises ActionError."""
        with reaching_browser():
            front, _ = await self._front()
        if front and front.dialog and front is not unless_in:
            raise ActionError(
                f"{front.id} shows a dialog, which leaving it would dismiss. "
                "Read that tab, and answer the dialog first."
            )

    async def _switch_to(self, tab: Tab) -> None:
        await self._call("Page.bringToFront", tab.session)
        try:
            async with asyncio.timeout(_FRONT_S):
                while not await self._is_in_front(tab):
                    await asyncio.sleep(_POLL_S)
                    await self._call("Page.bringToFront", tab.session)
        except TimeoutError:
            raise ActionError(f"{tab.id} did not come to the front. Try again.") from None
        with contextlib.suppress(TimeoutError, DevToolsError):
            async with asyncio.timeout(_DRAWN_S):
                await first_of(drawn(self._tabs, tab), until(lambda: tab.dialog or tab.has_crashed))

    async def _is_in_front(self, tab: Tab) -> bool:
        front, window = await self._front()
        return front is tab and window in (self._display.active_window(), None)

    async def _front(self) -> tuple[Tab | None, int | None]:
        """With its X window, if that is known. A window that is opening or moving is not."""
        shown, display, owns = await self._shown.now(), self._display, self._browser.owns
        window = display.window(active := display.active_window())
        if [each.box for each in shown] == [window.box] and owns(window):
            return shown[0].tab, active  # The usual case, with far fewer questions to X.
        layers = [each for each in display.stack() if each.is_managed and owns(each.window)]
        if found := topmost(shown, {each.id: each.window for each in layers}):
            return found
        likely = [each.tab for each in shown] or self._tabs.open
        return next((tab for tab in reversed(self._tabs.open) if tab in likely), None), None
