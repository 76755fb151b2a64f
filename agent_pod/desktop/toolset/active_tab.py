"""Which tab a call means, and bringing it to the front."""

from agent_pod.desktop.browser.chromium import Browser
from agent_pod.desktop.browser.tabs import Tab
from agent_pod.desktop.x11.display import Display
from agent_pod.desktop_protocol.interface import ActionError


class ActiveTab:
    def __init__(self, display: Display, browser: Browser) -> None:
        self._display = display
        self._browser = browser

    async def get(self, tab_id: str | None) -> Tab:
        """Raises ActionError."""
        tabs = self._browser.tabs.open
        if tab_id is None:
            tabs = await self._browser.pages.shown() or tabs
        for tab in reversed(tabs):
            if tab_id in (None, tab.id):
                return tab
        raise ActionError("There is no such tab.")

    async def in_front(self, tab_id: str | None) -> Tab:
        """Returns once it is drawn, and its page has the keyboard. Raises ActionError."""
        tab = await self.get(tab_id)
        await self._browser.tabs.devtools.call("Target.activateTarget", targetId=tab.target)
        return tab
