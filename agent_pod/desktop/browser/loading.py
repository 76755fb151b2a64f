"""What the browser is loading, kept from DevTools events alone, so asking costs nothing."""

import time
from dataclasses import dataclass

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.tabs import Tab, Tabs


@dataclass
class _Navigation:
    tab: Tab
    loader: str


class Loading:
    def __init__(self, tabs: Tabs) -> None:
        self._tabs = tabs
        self._navigations: dict[str, _Navigation] = {}
        self._awaited: set[str] = set()
        self._acting = False
        self.answered: float | None = None
        tabs.on_session.append(self._watch)
        tabs.devtools.listeners.append(self._on_event)

    def is_replacing(self, tab: Tab) -> bool:
        """A navigation of the page, or of a frame, has begun and its document is not yet parsed."""
        return any(each.tab is tab for each in self._navigations.values())

    def is_overdue(self) -> bool:
        """The wait gave up on something that the last action started, and it is still open."""
        return not self._acting and bool(self._awaited)

    def is_awaited(self) -> bool:
        return bool(self._awaited) and not any(tab.dialog for tab in self._tabs.open)

    def begin_action(self) -> None:
        self._acting, self._awaited, self.answered = True, set(), None

    def end_action(self) -> None:
        self._acting = False

    def _watch(self, _: Tab, session: str) -> None:
        send = self._tabs.devtools.send
        send("Network.enable", session, maxTotalBufferSize=1024, maxResourceBufferSize=1024)
        send("Page.setLifecycleEventsEnabled", session, enabled=True)

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        match method:
            case "Page.frameStartedNavigating" if tab := self._tabs.of_session(session):
                if "samedocument" not in params["navigationType"].lower():
                    self._navigations[params["frameId"]] = _Navigation(tab, params["loaderId"])
            case "Page.lifecycleEvent" if params["name"] == "DOMContentLoaded":
                found = self._navigations.get(params["frameId"])
                if found and found.loader == params["loaderId"]:
                    del self._navigations[params["frameId"]]
            case "Page.frameStoppedLoading" | "Page.frameDetached":
                self._navigations.pop(params["frameId"], None)
            case "Network.requestWillBeSent" if self._acting:
                if params.get("type") in ("Document", "Script", "Stylesheet", "XHR", "Fetch"):
                    self._awaited.add(params["requestId"])
            case "Network.responseReceived" | "Network.loadingFailed":
                if params["requestId"] in self._awaited:
                    self._awaited.remove(params["requestId"])
                    self.answered = time.monotonic()
