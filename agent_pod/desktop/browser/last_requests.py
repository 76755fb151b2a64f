"""The requests that must reach their servers before a task may end."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.tabs import Tabs
from agent_pod.desktop.processes import until_idle

ANSWER_S = 30.0
_EARLIER_S = 15.0
"""For one that was open already, which may be a long poll that nobody has recognised."""
_REMEMBERED = 200
_POLL_S = 0.01
_READS = ("GET", "HEAD", "OPTIONS")
_CARRY_DATA = ("XHR", "Fetch", "Ping", "Image", "Document")


@dataclass
class _Sent:
    url: str
    tab: str
    loader: str
    until: float
    may_save: bool
    """It writes to the page's own host, so it is no other party's analytics."""


class LastRequests:
    def __init__(self, tabs: Tabs, is_long_poll: Callable[[str], bool]) -> None:
        self.awaits_reads = False
        """Old applications save by asking for an image."""
        self._tabs = tabs
        self._is_long_poll = is_long_poll
        self._open: dict[str, _Sent] = {}
        self._failed: list[str] | None = None
        tabs.devtools.listeners.append(self._on_event)

    def begin(self) -> None:
        self._failed = []

    def end(self) -> list[str]:
        """The addresses of the writes since `begin` that failed, or have had no answer."""
        failed, self._failed = self._failed or [], None
        return failed

    async def answered(self, deadline: float) -> None:
        """Also whatever the page sends on an answer, such as a save that needed a token first."""
        while self._awaited() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
            if not self._awaited():
                await until_idle()
        for key in self._awaited():
            self._ended(key, failed=True)

    def _awaited(self) -> list[str]:
        now = time.monotonic()
        return [
            key
            for key, each in self._open.items()
            if now < each.until and not self._is_long_poll(key)
        ]

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        match method:
            case "Network.requestWillBeSent":
                self._sent(params, session)
            case "Network.responseReceived":
                self._ended(params["requestId"], failed=params["response"]["status"] >= 400)
            case "Network.loadingFailed":
                self._ended(params["requestId"], failed=not params.get("canceled"))
            case "Page.frameNavigated":
                self._forget(params["frame"]["id"], params["frame"]["loaderId"])
            case "Target.detachedFromTarget":
                self._forget(params.get("targetId", ""))

    def _sent(self, params: Json, session: str | None) -> None:
        tab, request = self._tabs.of_session(session), params["request"]
        writes, url = request["method"] not in _READS, request["url"]
        if not tab or tab.is_private or not url.startswith("http"):
            return
        if params.get("type") in _CARRY_DATA and (writes or self.awaits_reads):
            until = time.monotonic() + (_EARLIER_S if self._failed is None else 2 * ANSWER_S)
            may_save = writes and urlsplit(url).hostname == urlsplit(params["documentURL"]).hostname
            sent = _Sent(url.partition("?")[0], tab.target, params["loaderId"], until, may_save)
            self._open = dict(list(self._open.items())[-_REMEMBERED:]) | {params["requestId"]: sent}

    def _ended(self, key: str, *, failed: bool) -> None:
        sent = self._open.pop(key, None)
        if sent and sent.may_save and failed and self._failed is not None:
            self._failed.append(sent.url)

    def _forget(self, tab: str, but_for_loader: str = "") -> None:
        """The requests of a page that has gone end without an event."""
        self._open = {
            key: each
            for key, each in self._open.items()
            if each.tab != tab or each.loader == but_for_loader
        }
