"""Follows a tab to its next page, through redirects by the server or by a page."""

import asyncio
import contextlib
import re
from typing import Any

from agent_pod.concurrency import first_of
from agent_pod.desktop.browser.devtools import DevToolsError, Json, headers_of
from agent_pod.desktop.browser.loading import load_problems
from agent_pod.desktop.browser.loading.events import Loading
from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.desktop.processes import until
from agent_pod.desktop_protocol.interface import PageLoad

NOTHING_SHOWN = "net::ERR_ABORTED"
_ANSWER_S = 60
_PARSE_S = 10
_REFRESH_S = 2
"""A page that is to be replaced within this time is only a redirect."""
_DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


async def drawn(tabs: Tabs, tab: Tab) -> None:
    """The caller limits the time."""
    # It fails if the page is replaced meanwhile.
    with contextlib.suppress(DevToolsError):
        await tabs.devtools.call(
            "Runtime.evaluate", tab.session, expression=_DRAWN, awaitPromise=True
        )


class Opening:
    def __init__(self, tabs: Tabs, loading: Loading, tab: Tab, url: str) -> None:
        self.page = PageLoad(url=url)
        self.error = ""
        self.headers: dict[str, str] = {}
        self.has_ended = False
        """The tab has got another page or place in it, or has given up."""
        self._tabs = tabs
        self._loading = loading
        self._tab = tab
        self._frame = tab.target
        self._has_begun = False
        self._request = ""
        self._is_redirecting = False

    @property
    def challenges(self) -> set[str]:
        """The kinds of sign-in that the answer asks for."""
        asked = self.headers.get("www-authenticate", "") if self.page.status == 401 else ""
        return {word.lower() for word in re.findall(r"(?:^|[\n,]) *(\w+)(?![\w=])", asked)}

    async def run(self, method: str, **params: Any) -> str | None:
        """Begins with that call. Gives what kept the browser from its server, if anything."""
        tab, page = self._tab, self.page
        try:
            async with asyncio.timeout(_ANSWER_S):
                with self._tabs.devtools.listening(self._on_event):
                    # With a dialog, the page waits for the model, and answers nothing until then.
                    interrupted = until(lambda: tab.dialog or tab not in self._tabs.open)
                    await first_of(self._load(method, params), interrupted)
        except TimeoutError:
            if page.status is None:
                page.silent = True
                return f"no answer within {_ANSWER_S} s"
        except DevToolsError as error:
            return str(error)
        page.silent = self.error in load_problems.SILENCES
        return load_problems.fault(self.error, self.headers, page.url)

    async def _load(self, method: str, params: Json) -> None:
        call, session = self._tabs.devtools.call, self._tab.session
        outcome = await call(method, session, **params)
        self.error = self.error or outcome.get("errorText", "")
        # Only `Page.navigate` waits for the server, and it alone names the frame.
        self.has_ended |= "frameId" in outcome
        self.page.is_download |= outcome.get("isDownload", False)
        await until(lambda: self.has_ended)
        # Scripts and images that are still on their way are left to the wait for the screen.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PARSE_S):
                while not load_problems.fault(self.error, self.headers, self.page.url):
                    await until(self._has_arrived)
                    await drawn(self._tabs, self._tab)
                    if self._has_arrived():
                        break
        # Takes the keyboard from the address bar.
        with contextlib.suppress(DevToolsError):
            await call("Page.bringToFront", session)

    def _has_arrived(self) -> bool:
        return not (self._is_redirecting or self._loading.is_replacing(self._tab))

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        if session not in self._tab.sessions:
            return
        is_in_frame = params.get("frameId", params.get("frame", {}).get("id")) == self._frame
        is_ours = params.get("requestId") == self._request
        match method:
            case "Page.frameStartedNavigating" if not self._has_begun:
                # A step through the history may move only a frame.
                if is_in_frame or params["navigationType"].startswith("history"):
                    self._frame, self._has_begun = params["frameId"], True
            case "Network.requestWillBeSent" if is_in_frame and params.get("type") == "Document":
                self._request, self.error, self.headers = params["requestId"], "", {}
                self.page.url, self.page.status = params["request"]["url"], None
            case "Network.responseReceived" if is_ours:
                self.headers = headers_of(params["response"])
                if not load_problems.fault("", self.headers, self.page.url):
                    self.page.status = params["response"]["status"]
            case "Network.loadingFailed" if is_ours:
                self.error, self.has_ended = params["errorText"], True
            case "Page.downloadWillBegin" if is_in_frame:
                self.page.is_download = True
            case "Page.frameScheduledNavigation" if is_in_frame:
                self._is_redirecting = params["delay"] <= _REFRESH_S
            case "Page.frameClearedScheduledNavigation" if is_in_frame:
                self._is_redirecting = False
            case "Page.frameNavigated" if is_in_frame:
                self._is_redirecting, self.has_ended = False, True
            case "Page.navigatedWithinDocument" if is_in_frame and not self._request:
                self.has_ended = True
