"""A page loaded for an owner's command, in a background tab that shares the model's sign-in.

It is a real tab because a hidden target draws no frames, and applications render in them.
"""

import asyncio
import base64
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlsplit

from agent_pod.concurrency import first_of
from agent_pod.desktop.browser.devtools import DevTools, DevToolsError, Json
from agent_pod.desktop.browser.dom import MAX_DEPTH, SCRIPTS, Dom
from agent_pod.desktop.browser.loading.events import Loading
from agent_pod.desktop.browser.page_reading import page_signs, page_text
from agent_pod.desktop.browser.page_reading.page_requests import (
    NOT_THERE,
    PageRequests,
    note_answer,
    note_error,
)
from agent_pod.desktop.browser.page_reading.page_text import PagePart
from agent_pod.desktop.browser.page_reading.session_storage import copy_session_storage
from agent_pod.desktop.browser.page_tree.nodes import PageTree
from agent_pod.desktop.browser.page_tree.walking import Walk, WalkLimits
from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.desktop.processes import until
from agent_pod.desktop_protocol.interface import PageError, PageLoad

# Large, so that a narrow layout drops no column and a list draws more than a screenful of rows.
_VIEWPORT = {"width": 1920, "height": 4000, "deviceScaleFactor": 1, "mobile": False}
_SHOWN_IN_FRAMES = ("text/plain", "application/json")
_PAGE_TYPES = ("text/html", "application/xhtml+xml")
_LOOK_S = 0.1
_QUIET_S = 0.4
_RESTLESS_S = 5
"""How long a page with no request open may go on changing. After that, it is a clock."""
_PLACEHOLDER_S = 10
"""How long a page must be unchanged before what may be a placeholder is taken for data."""
_CLOSE_S = 5


@dataclass(frozen=True)
class RawAnswer:
    """An answer that is no page, such as JSON or a download."""

    body: bytes
    charset: str | None


class PrivatePages:
    def __init__(self, tabs: Tabs, dom: Dom, loading: Loading) -> None:
        self._loading = loading
        self._tabs = tabs
        self._dom = dom
        tabs.on_session.append(self._prepare)

    @contextlib.asynccontextmanager
    async def new(self, ignored: Sequence[str]) -> AsyncIterator["PrivatePage"]:
        """Requests whose address holds one of the `ignored` texts count for nothing."""
        tabs, devtools = self._tabs, self._tabs.devtools
        try:
            await devtools.call("Target.createTarget", url=tabs.private_url, background=True)
            await until(lambda: tabs.private)
            page = PrivatePage(
                tabs, self._dom, tabs.private[-1], PageRequests(self._loading.requests, ignored)
            )
            await copy_session_storage(tabs, self._dom, page.tab)
            with devtools.listening(page.on_event):
                yield page
        finally:
            for tab in tabs.private:
                devtools.send("Target.closeTarget", targetId=tab.target)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(until(lambda: not tabs.private), _CLOSE_S)

    async def is_signed_out(self) -> bool:
        """Whether a tab of the model's asks to sign in. The caller limits the time."""
        for tab in [tab for tab in self._tabs.open if not tab.dialog]:
            if page_signs.asks_to_sign_in(await snapshot(self._tabs.devtools, tab, tab.session)):
                return True
        return False

    def _prepare(self, tab: Tab, session: str) -> None:
        if not tab.is_private:
            return
        send = self._tabs.devtools.send
        script = (SCRIPTS / "private_tab.js").read_text()
        send("Page.addScriptToEvaluateOnNewDocument", session, source=script, runImmediately=True)
        # The answer must be the server's, and of now.
        send("Network.setCacheDisabled", session, cacheDisabled=True)
        send("Network.setBypassServiceWorker", session, bypass=True)
        if session == tab.session:
            send("Emulation.setFocusEmulationEnabled", session, enabled=True)
            send("Emulation.setDeviceMetricsOverride", session, **_VIEWPORT)


class PrivatePage:
    def __init__(self, tabs: Tabs, dom: Dom, tab: Tab, requests: PageRequests) -> None:
        self.tab = tab
        self.requests = requests
        self.load = PageLoad(url="")
        """Of the page itself."""
        self.waits_for = "its server has not answered"
        self._devtools = tabs.devtools
        self._dom = dom
        self._answers: asyncio.Queue[Json] = asyncio.Queue()
        self._intercepting = ""
        self._workers: set[str] = set()

    async def open(self, url: str, wanted: str | None) -> PagePart | RawAnswer:
        """Return when it has finished, and shows `wanted`. The caller limits the time.

        Raises PageError if it does not load.
        """
        call, self.load.url = self._devtools.call, url
        # A session of its own, since each has one set of patterns and sign-in uses the tab's.
        attached = await call("Target.attachToTarget", targetId=self.tab.target, flatten=True)
        self._intercepting = attached["sessionId"]
        pattern = {"resourceType": "Document", "requestStage": "Response"}
        await call("Fetch.enable", self._intercepting, patterns=[pattern])
        return await first_of(self._intercept(), self._render(url, wanted))

    async def tree(self) -> PageTree:
        scope = WalkLimits(wants_all=True, wants_elements=False)
        async with self._dom.document(self.tab, placed=False) as document:
            return await Walk(self._devtools, self._dom, scope).of(document)

    def on_event(self, method: str, params: Json, session: str | None) -> None:
        if method == "Fetch.requestPaused" and session == self._intercepting:
            self._answers.put_nowait(params)
        elif session and (session in self.tab.sessions or session in self._workers):
            if method == "Target.attachedToTarget":
                self._workers.add(params["sessionId"])
            self.requests.on_event(method, params, session)
            if method == "Page.javascriptDialogOpening":
                leaves = params["type"] == "beforeunload"
                self._devtools.send("Page.handleJavaScriptDialog", session, accept=leaves)

    async def _intercept(self) -> RawAnswer:
        """Let pages through. Anything else is kept from the browser, which might download it."""
        while True:
            answer = await self._answers.get()
            request, status = answer["requestId"], answer.get("responseStatusCode", 0)
            headers = Message()
            for header in answer.get("responseHeaders", ()):
                headers[header["name"]] = header["value"]
            is_top = answer["frameId"] == self.tab.target
            leads_on = not status or (300 <= status < 400 and "location" in headers)
            if is_top:
                self._note_answer(answer["request"]["url"], status, headers, leads_on)
            is_download = headers.get_content_disposition() == "attachment"
            is_page = headers.get_content_type() in _PAGE_TYPES and not is_download
            if is_top and not (is_page or leads_on):
                body = await self._body(request)
                if "content-encoding" not in headers and _is_short(body, headers["content-length"]):
                    note_error(self.load, "its answer was cut short")
                    raise PageError(self.load)
                if "content-type" in headers or is_download or not body.lstrip().startswith(b"<"):
                    return RawAnswer(body, headers.get_content_charset())
                is_page = True
            if (
                is_page
                or leads_on
                or (headers.get_content_type() in _SHOWN_IN_FRAMES and not is_download)
            ):
                self._devtools.send("Fetch.continueRequest", self._intercepting, requestId=request)
            else:
                self._devtools.send(
                    "Fetch.failRequest",
                    self._intercepting,
                    requestId=request,
                    errorReason="Aborted",
                )

    def _note_answer(self, url: str, status: int, headers: Message, leads_on: bool) -> None:
        self.load = PageLoad(url=url)
        if not leads_on:
            note_answer(self.load, status, dict(headers))
            if status >= 300 and status not in NOT_THERE:
                self.load.problem = self.load.problem or f"its server answered HTTP {status}"
                raise PageError(self.load)

    async def _body(self, request: str) -> bytes:
        self.waits_for = "its answer has not ended"
        got = await self._devtools.call(
            "Fetch.getResponseBody", self._intercepting, requestId=request
        )
        return base64.b64decode(got["body"]) if got["base64Encoded"] else str(got["body"]).encode()

    async def _render(self, url: str, wanted: str | None) -> PagePart:
        outcome = await self._devtools.call("Page.navigate", self.tab.session, url=url)
        note_error(self.load, outcome.get("errorText", ""))
        self._raise_if_failed(self.load)
        last, since, still_at = None, time.monotonic(), 0.0
        while True:
            await asyncio.sleep(max(_LOOK_S, still_at - time.monotonic()))
            for request in self.requests.latest():
                if request.kind == "Document" and request.frame == self.tab.target:
                    self._raise_if_failed(request.load)
            await self._end_unread_answers()
            if awaited := self.requests.awaited():
                path = urlsplit(awaited[0].asked).path
                self.waits_for = f"{path} has not answered. If it never does, add --ignore {path}"
                continue
            began = time.monotonic()
            if not (seen := await self._look()):
                continue
            page, is_restless = seen
            if (text := page_text.text_of(page)) != last:
                last, since = text, time.monotonic()
            is_data = not wanted and began - since > _PLACEHOLDER_S and page_signs.may_be_data(text)
            if not is_data and (sign := self._unfinished(page, text, wanted)):
                self.waits_for = sign
            elif not self.requests.awaited():
                idle_s = began - self.requests.changed
                is_still = not is_restless and min(idle_s, began - since) > _QUIET_S
                if is_still or idle_s > _RESTLESS_S:
                    return page
                self.waits_for = "it keeps changing"
                # A look is costly, and none before this could end the wait.
                still_at = 0 if is_restless else max(self.requests.changed, since) + _QUIET_S

    async def _end_unread_answers(self) -> None:
        """A body that the page never reads never finishes. But DevTools has it once it is whole."""
        for request in self.requests.awaited():
            if request.kind == "Fetch" and request.load.status:
                with contextlib.suppress(DevToolsError):
                    await self._devtools.call(
                        "Network.getResponseBody", request.session, requestId=request.id
                    )
                    self.requests.finish(request)

    def _unfinished(self, page: PagePart, text: str, wanted: str | None) -> str | None:
        if self.load.status in NOT_THERE:
            return None
        if wanted:
            is_over = wanted in text or page_signs.asks_to_sign_in(page)
            return None if is_over else f"it does not show {wanted!r}"
        return page_signs.waiting_sign(page, text) if text else "it shows no text"

    def _raise_if_failed(self, load: PageLoad) -> None:
        # A 404 with no body is a failure to the browser, and an answer here.
        if load.problem and self.load.status not in NOT_THERE:
            raise PageError(load)

    async def _look(self) -> tuple[PagePart, bool] | None:
        """The page, and whether a short timer or a spinner runs. None while it is replaced."""
        self.waits_for = "its script does not end"
        try:
            async with self._dom.document(self.tab, placed=False) as document:
                state = await self._dom.ask(document, "reading.prepare")
            page = await snapshot(self._devtools, self.tab, self.tab.session)
        except DevToolsError as error:
            if "too large" in str(error) or "closed" in str(error):
                raise
            self.waits_for = str(error)
            return None
        self.waits_for = "its answer has not ended"
        if state["url"].startswith("http"):
            self.load.url = state["url"]
        is_restless = state["isRestless"] and self.load.status not in NOT_THERE
        return (page, is_restless) if state["isParsed"] else None


def _is_short(body: bytes, length: str | None) -> bool:
    return bool(length and length.isdecimal() and len(body) < int(length))


async def snapshot(devtools: DevTools, tab: Tab, session: str, depth: int = 0) -> PagePart:
    call = devtools.call
    page = page_text.from_snapshot(
        await call("DOMSnapshot.captureSnapshot", session, computedStyles=page_text.STYLES)
    )
    for owner in [part for part in page.walk() if part.is_frame and part.is_shown]:
        if not owner.children and depth < MAX_DEPTH:
            node = (await call("DOM.describeNode", session, backendNodeId=owner.id))["node"]
            if inner := tab.frame_sessions.get(node.get("frameId")):
                owner.children = [await snapshot(devtools, tab, inner, depth + 1)]
    return page
