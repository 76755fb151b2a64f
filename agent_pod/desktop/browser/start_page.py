"""Opens a task's first page, and tells a fault from a screen that the model can work with.

A sign-in prompt, a download, an empty answer or an error page of the application is no fault.
"""

import asyncio
import contextlib
import re

from agent_pod.concurrency import first_of
from agent_pod.desktop.browser.devtools import DevToolsError, Json, headers_of
from agent_pod.desktop.browser.loading import load_problems
from agent_pod.desktop.browser.loading.events import Loading
from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.desktop.notices import Notices
from agent_pod.desktop.processes import until
from agent_pod.desktop_protocol.interface import NoticeKind, PageLoad

_ANSWER_S = 60
_PARSE_S = 10
_REFRESH_S = 2
"""A page that is to be replaced within this time is only a redirect."""
_NOTHING_SHOWN = "net::ERR_ABORTED"
_DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


async def open_page(tabs: Tabs, loading: Loading, notices: Notices, url: str) -> PageLoad:
    opening = _Opening(tabs, loading, url)
    page, problem = opening.page, None
    try:
        async with asyncio.timeout(_ANSWER_S):
            await opening.run()
    except TimeoutError:
        if page.status is None:
            problem, page.silent = f"no answer within {_ANSWER_S} s", True
    except DevToolsError as error:
        problem = str(error)
    outcome = opening.error, opening.headers, page.url
    page.silent |= opening.error in load_problems.SILENCES
    if problem := problem or load_problems.fault(*outcome):
        page.problem = f"{url} could not be loaded: {problem}."
    elif opening.challenges == {"negotiate"}:
        page.status = None  # Or it would pass for a refusal of the task's login.
        notices.add(NoticeKind.NO_START_PAGE, "it offers only Kerberos, which is not supported")
    elif reason := load_problems.explain(*outcome):
        if opening.error == _NOTHING_SHOWN:
            reason = "it gave a download, or no content"
        elif opening.challenges:
            reason = "it asks for a user name and a password"
        status = f" (HTTP {page.status})" if page.status else ""
        notices.add(NoticeKind.NO_START_PAGE, reason + status)
    return page


class _Opening:
    """Follows the tab's top frame through its redirects, be they the server's or the page's."""

    _tab: Tab

    def __init__(self, tabs: Tabs, loading: Loading, url: str) -> None:
        self.page = PageLoad(url=url)
        self.error = ""
        self.headers: dict[str, str] = {}
        self._tabs = tabs
        self._loading = loading
        self._request = ""
        self._is_redirecting = False

    @property
    def challenges(self) -> set[str]:
        """The kinds of sign-in that the answer asks for."""
        asked = self.headers.get("www-authenticate", "") if self.page.status == 401 else ""
        return {word.lower() for word in re.findall(r"(?:^|[\n,]) *(\w+)(?![\w=])", asked)}

    async def run(self) -> None:
        await until(lambda: self._tabs.open)
        tab = self._tab = self._tabs.open[0]
        with self._tabs.devtools.listening(self._on_event):
            # With a dialog, the page waits for the model, and answers nothing until then.
            await first_of(self._load(), until(lambda: tab.dialog))

    async def _load(self) -> None:
        call, session = self._tabs.devtools.call, self._tab.session
        outcome = await call("Page.navigate", session, url=self.page.url)
        self.error = self.error or outcome.get("errorText", "")
        # Scripts and images that are still on their way are left to the wait for the screen.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PARSE_S):
                while not load_problems.fault(self.error, self.headers, self.page.url):
                    await until(self._has_arrived)
                    # It fails if the page is replaced meanwhile.
                    with contextlib.suppress(DevToolsError):
                        await call(
                            "Runtime.evaluate", session, expression=_DRAWN, awaitPromise=True
                        )
                    if self._has_arrived():
                        break
        # Takes the keyboard from the address bar.
        with contextlib.suppress(DevToolsError):
            await call("Page.bringToFront", session)

    def _has_arrived(self) -> bool:
        return not (self._is_redirecting or self._loading.is_replacing(self._tab))

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        if session != self._tab.session:
            return
        is_top = params.get("frameId") == self._tab.target
        is_ours = params.get("requestId") == self._request
        match method:
            case "Network.requestWillBeSent" if is_top and params.get("type") == "Document":
                self._request, self.error, self.headers = params["requestId"], "", {}
                self.page.url, self.page.status = params["request"]["url"], None
            case "Network.responseReceived" if is_ours:
                self.headers = headers_of(params["response"])
                if not load_problems.fault("", self.headers, self.page.url):
                    self.page.status = params["response"]["status"]
            case "Network.loadingFailed" if is_ours:
                self.error = params["errorText"]
            case "Page.frameScheduledNavigation" if is_top:
                self._is_redirecting = params["delay"] <= _REFRESH_S
            case "Page.frameClearedScheduledNavigation" | "Page.frameNavigated":
                self._is_redirecting = False
