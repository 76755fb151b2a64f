"""Reads the browser's cookies and site storage, puts them back, and says if it is signed in."""

import asyncio
import contextlib
import json
from collections import deque
from collections.abc import Sequence
from itertools import groupby

from agent_pod.desktop.browser.devtools import DevToolsError, Json
from agent_pod.desktop.browser.dom import Dom
from agent_pod.desktop.browser.page_reading.page_text import PagePart
from agent_pod.desktop.browser.page_reading.private_page import PrivatePages, snapshot
from agent_pod.desktop.browser.page_reading.sign_in_signs import (
    PageVisit,
    page_wanted,
    state_of_page,
    state_of_tabs,
)
from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.desktop.processes import until
from agent_pod.desktop_protocol.interface import ActionError, PageError, SignInState
from deskfleet.schema.session import BrowserSession, Cookie, StoredItem

_ANSWER_S = 3
_LOAD_S = 30
_REMEMBERED_PAGES = 20
_HISTORY_TRIES = 60
_LARGEST_ITEM = 32_768
"""Anything larger is a cache, and no sign-in."""
_STORE = "for (const [area, name, value] of %s) window[area].setItem(name, value)"
_LEAVE = "location.replace('about:blank')"
_HTML = [{"name": "Content-Type", "value": "text/html"}]
_UNREAD = (TimeoutError, DevToolsError, RecursionError)


class SiteSession:
    def __init__(self, tabs: Tabs, dom: Dom, private_pages: PrivatePages) -> None:
        self._tabs = tabs
        self._dom = dom
        self._private_pages = private_pages
        self._call = tabs.devtools.call
        self._requests: deque[PageVisit] = deque(maxlen=_REMEMBERED_PAGES)
        tabs.devtools.listeners.append(self._on_event)

    async def read(self) -> BrowserSession:
        """The storage is that of the pages that are open. Raises ActionError."""
        try:
            async with asyncio.timeout(_ANSWER_S):
                cookies = (await self._call("Storage.getCookies"))["cookies"]
        except _UNREAD:
            raise ActionError("The browser did not give its cookies.") from None
        found = await asyncio.gather(*map(self._items_of, self._web_tabs()))
        items = {item.place: item for items in reversed(found) for item in items}
        whole = (each for each in cookies if _is_text(each["name"] + each["value"]))
        return BrowserSession(cookies=[Cookie(**each) for each in whole], items=[*items.values()])

    async def restore(self, session: BrowserSession) -> None:
        """It leaves the first tab empty, so that the next page loads anew. Raises ActionError."""
        try:
            async with asyncio.timeout(_LOAD_S):
                await until(lambda: self._tabs.open)
                tab = self._tabs.open[0]
                # First, since a page may sign out or clear its storage as it closes.
                if tab.page.startswith("http"):
                    await self._show_empty(tab, "about:blank")
                by_origin = sorted(session.items, key=lambda item: item.origin)
                for origin, items in groupby(by_origin, key=lambda item: item.origin):
                    await self._show_empty(tab, origin, list(items))
                if session.items:
                    await self._leave_own_page(tab)
                    await self._clear_history(tab)
                await asyncio.gather(*map(self._set_cookie, session.cookies))
        except (TimeoutError, DevToolsError) as error:
            raise ActionError(str(error) or "the browser does not answer") from None

    async def state(self, start_url: str) -> SignInState:
        tabs, states = [t for t in self._tabs.open if t.page.startswith(("http", "file"))], []
        if any(tab.dialog for tab in tabs):
            return SignInState.UNKNOWN
        with contextlib.suppress(*_UNREAD):
            async with asyncio.timeout(_ANSWER_S):
                for tab in tabs:
                    page = await snapshot(self._tabs.devtools, tab, tab.session)
                    target = await self._call("Target.getTargetInfo", targetId=tab.target)
                    states.append(state_of_page(start_url, target["targetInfo"]["url"], page))
                return state_of_tabs(states)
        return SignInState.UNKNOWN

    async def state_of_start_page(self, start_url: str) -> SignInState:
        """As its server gives it now, in a tab that the model does not see."""
        with contextlib.suppress(PageError, *_UNREAD):
            async with asyncio.timeout(_LOAD_S), self._private_pages.new(()) as private:
                if isinstance(page := await private.open(start_url, None), PagePart):
                    return state_of_page(start_url, private.load.url, page)
        return SignInState.UNKNOWN

    def page_wanted(self, start_url: str) -> str:
        return page_wanted(start_url, self._requests)

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        frame = params.get("frameId") or params.get("frame", {}).get("id")
        if not any(frame == tab.target for tab in self._tabs.open[:1]):
            return
        if method == "Network.requestWillBeSent" and params.get("type") == "Document":
            sent = params["request"]
            url = sent["url"] + sent.get("urlFragment", "")
            self._requests.append(PageVisit(sent["method"], url))
        elif method == "Page.frameNavigated" and self._requests:
            self._requests[-1] = self._requests[-1]._replace(was_shown=True)

    def _web_tabs(self) -> list[Tab]:
        return [tab for tab in self._tabs.open if tab.page.startswith("http") and not tab.dialog]

    async def _items_of(self, tab: Tab) -> list[StoredItem]:
        with contextlib.suppress(*_UNREAD):
            async with asyncio.timeout(_ANSWER_S), self._dom.document(tab, placed=False) as page:
                origin, items = await self._dom.ask(page, "reading.storedItems", _LARGEST_ITEM)
                return [
                    StoredItem(area=area, origin=origin, name=name, value=value)
                    for area, name, value in items
                    if _is_text(name + value)
                ]
        return []

    async def _leave_own_page(self, tab: Tab) -> None:
        """Left by its own script, it keeps its process, which the site's next page then uses."""
        left = tab.document
        await self._call("Runtime.evaluate", tab.session, expression=_LEAVE)
        await until(lambda: tab.document != left)

    async def _clear_history(self, tab: Tab) -> None:
        """A page says that it has come before the browser knows, which refuses until then."""
        for _ in range(_HISTORY_TRIES):
            with contextlib.suppress(DevToolsError):
                await self._call("Page.resetNavigationHistory", tab.session)
                return
            await asyncio.sleep(_ANSWER_S / _HISTORY_TRIES)

    async def _set_cookie(self, cookie: Cookie) -> None:
        given = cookie.model_dump(exclude_defaults=True) | {"path": cookie.path}
        # Each by itself, since one that the browser refuses would take the others with it.
        with contextlib.suppress(DevToolsError):
            await self._call("Storage.setCookies", cookies=[given])

    async def _show_empty(self, tab: Tab, url: str, items: Sequence[StoredItem] = ()) -> None:
        """Only a page can write its origin's storage. This one comes from no server."""
        devtools = self._tabs.devtools
        attached = await self._call("Target.attachToTarget", targetId=tab.target, flatten=True)
        own = attached["sessionId"]

        def answer(method: str, params: Json, session: str | None) -> None:
            if method == "Fetch.requestPaused" and session == own:
                empty = {"responseCode": 200, "responseHeaders": _HTML, "body": ""}
                devtools.send("Fetch.fulfillRequest", own, requestId=params["requestId"], **empty)
            elif method == "Page.javascriptDialogOpening" and session == tab.session:
                devtools.send("Page.handleJavaScriptDialog", session, accept=True)

        try:
            with devtools.listening(answer):
                if tab.dialog:
                    devtools.send("Page.handleJavaScriptDialog", tab.session, accept=False)
                if items:
                    await self._call("Network.enable", own)
                    await self._call("Network.setBypassServiceWorker", own, bypass=True)
                    await self._call("Fetch.enable", own)
                went = await self._call("Page.navigate", own, url=url)
                if problem := went.get("errorText"):
                    raise DevToolsError(problem)
                await until(lambda: tab.document == went.get("loaderId", tab.document))
                if items:
                    listed = json.dumps([[item.area, item.name, item.value] for item in items])
                    await self._call("Runtime.evaluate", own, expression=_STORE % listed)
        finally:
            devtools.send("Target.detachFromTarget", sessionId=own)


def _is_text(text: str) -> bool:
    """JSON cannot carry half of a surrogate pair."""
    return text == text.encode(errors="replace").decode()
