"""What the browser is loading, kept from DevTools events, so that asking costs nothing."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable

from agent_pod.desktop.browser.devtools import DevToolsError, Json, headers_of
from agent_pod.desktop.browser.loading.load_problems import REFUSED_HEADER
from agent_pod.desktop.browser.loading.open_requests import OpenRequest, OpenRequests, RequestKind
from agent_pod.desktop.browser.loading.request_history import shape_of
from agent_pod.desktop.browser.tabs import Tab, Tabs

_DRAWN_FROM = ("XHR", "Fetch", "Script", "Stylesheet", "Image", "Font")
"""Not beacons, media, event sources, prefetches or the tab's icon."""
_ENDLESS = ("text/event-stream", "multipart/x-mixed-replace", "video/", "audio/")
_WITHIN_DOCUMENT = ("sameDocument", "historySameDocument")
_REFUSED = "net::ERR_TUNNEL_CONNECTION_FAILED"
_KEPT_BODY_BYTES = 1024 * 1024
_BODY_POLL_S = (0.005, 0.02, 0.05, 0.1)
_UNKEPT_BODY_S = 1.0
_ACKNOWLEDGES_S = 0.1
_RPC_METHOD = re.compile(r'"method":\s*"(?:[^"]*\.)?(?!call")([^".]*)"')
"""Its last part. Odoo's `call` only wraps another."""
_READING_METHOD = re.compile(
    r"(read|search|get|list|view|fields|default|on_?change|autocomplete)"
    r"(?![a-z])(?!.*(_or_|_and_|Or[A-Z]|And[A-Z]))"
)
_GRAPHQL_OPERATION = re.compile(r'"query":\s*"\s*(query\b|\{|mutation\b)')


def may_write(request: Json) -> bool:
    """JSON-RPC and GraphQL post their reads too, and may send several calls at once."""
    if request["method"] in ("GET", "HEAD", "OPTIONS"):
        return False
    body = request.get("postData", "")
    reads = [bool(_READING_METHOD.match(name)) for name in _RPC_METHOD.findall(body)]
    reads += [operation != "mutation" for operation in _GRAPHQL_OPERATION.findall(body)]
    return not (reads and all(reads))


class Loading:
    def __init__(self, tabs: Tabs) -> None:
        self.requests = OpenRequests()
        self.is_signing_in = False
        """The browser's sign-in prompt holds a request, and no event says so."""
        self.also_awaited: list[Callable[[], bool]] = []
        """What else an action may have begun, such as a file chooser that has yet to appear."""
        self.writes = 0
        """How many requests that could change something the model's pages have sent."""
        self._tabs = tabs
        self._devtools = tabs.devtools
        self._sockets: dict[str, tuple[str, float]] = {}
        """Each WebSocket's shape, and when it last received."""
        self._body_watchers: set[asyncio.Task[None]] = set()
        tabs.on_session.append(lambda _, session: self._watch(session))
        tabs.on_worker.append(self._watch)
        tabs.devtools.listeners.append(self._on_event)

    def is_replacing(self, tab: Tab) -> bool:
        """A navigation of the page, or of a frame, has begun and its document is not yet parsed."""
        return not tab.dialog and any(
            each.is_navigation and each.warns and each.tab == tab.target
            for each in self.requests.by_id.values()
        )

    def is_overdue(self) -> bool:
        """Between actions: a navigation, or something that the last one started, is still open."""
        return self.requests.is_unfinished() and not self._waits_for_model()

    def is_awaited(self) -> bool:
        if any(is_awaited() for is_awaited in self.also_awaited):
            return True
        return self.requests.is_awaited() and not self._waits_for_model()

    def _waits_for_model(self) -> bool:
        return self.is_signing_in or any(tab.dialog for tab in self._tabs.open)

    def _watch(self, session: str) -> None:
        self._devtools.send(
            "Network.enable",
            session,
            maxTotalBufferSize=_KEPT_BODY_BYTES,
            maxResourceBufferSize=_KEPT_BODY_BYTES,
            maxPostDataSize=2000,
            enableDurableMessages=True,
        )

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        if method in ("Target.detachedFromTarget", "Inspector.targetCrashed"):
            gone = params.get("sessionId", session)
            self.requests.drop(lambda each: each.session == gone)
            return
        tab = self._tabs.of_session(session)
        if session is None or (tab and tab.is_private):
            return
        if method.startswith("Network.webSocket"):
            self._on_socket_event(method, params, session, tab)
        elif method.startswith("Network."):
            self._on_network_event(method, params, session, tab)
        elif tab:
            self._on_page_event(method, params, session, tab)

    def _on_page_event(self, method: str, params: Json, session: str, tab: Tab) -> None:
        requests, frame = self.requests, params.get("frameId", "")
        match method:
            case "Page.frameStartedNavigating" if params["navigationType"] not in _WITHIN_DOCUMENT:
                requests.drop(lambda each: each.is_navigation and each.frame == frame)
                kind = RequestKind.PAGE if frame == tab.target else RequestKind.FRAME
                shape, loader = shape_of("OPEN", params["url"]), params["loaderId"]
                requests.begin(loader, OpenRequest(kind, shape, session, tab.target, frame, loader))
            case "Page.frameNavigated":
                self._replaced(tab, params["frame"]["id"], params["frame"]["loaderId"])
            case "Page.lifecycleEvent" if params["name"] == "DOMContentLoaded":
                requests.end(params["loaderId"])
            case "Page.frameStoppedLoading":
                for key, each in list(requests.by_id.items()):
                    if each.is_navigation and each.frame == frame:
                        requests.end(key)
            case "Page.frameDetached" if params["reason"] == "remove":
                requests.drop(lambda each: each.frame == frame)

    def _replaced(self, tab: Tab, frame: str, loader: str) -> None:
        """The old document's requests end without an event."""

        def is_old(each: OpenRequest) -> bool:
            is_next = each.is_navigation and each.frame == frame and not each.is_shown
            is_within = frame in (each.frame, each.tab)
            return is_within and each.loader != loader and not is_next

        self.requests.drop(is_old)
        if navigation := self.requests.by_id.get(loader):
            navigation.is_shown = True

    def _on_network_event(self, method: str, params: Json, session: str, tab: Tab | None) -> None:
        requests, key = self.requests, params.get("requestId", "")
        if method == "Network.requestWillBeSent" and params.get("type") != "Ping":
            self.writes += may_write(params["request"])
        request = requests.by_id.get(key)
        if request is None:
            if method == "Network.requestWillBeSent" and params.get("type") in _DRAWN_FROM:
                self._begin(key, params, session, tab)
        elif method == "Network.loadingFailed":
            if params["errorText"] == _REFUSED and not request.is_navigation:
                requests.drop(lambda each: each is request)
            requests.end(key, answered=not params.get("canceled"))
        elif method == "Network.responseReceived":
            self._responded(key, request, params, session)
        elif method == "Network.loadingFinished" and not request.is_navigation:
            requests.end(key)

    def _begin(self, key: str, params: Json, session: str, tab: Tab | None) -> None:
        sent = params["request"]
        if sent["url"].startswith("http"):
            shape = shape_of(sent["method"], sent["url"], sent.get("postData", ""))
            place = tab.target if tab else "", params.get("frameId", ""), params["loaderId"]
            self.requests.begin(key, OpenRequest(RequestKind.RESOURCE, shape, session, *place))

    def _responded(self, key: str, request: OpenRequest, params: Json, session: str) -> None:
        response = params["response"]
        headers = headers_of(response)
        if REFUSED_HEADER in headers and not request.is_navigation:
            # Analytics, most often. Time for the page to draw that would slow every click.
            self.requests.drop(lambda each: each is request)
        elif response["mimeType"].startswith(_ENDLESS):
            self.requests.end(key)
        elif not request.is_navigation:
            self.requests.responded(key)
            if params["type"] == "Fetch" and "no-store" in headers.get("cache-control", "").lower():
                size = headers.get("content-length", "")
                is_large = size.isdecimal() and float(size) > _KEPT_BODY_BYTES
                is_kept = not is_large and not response.get("fromServiceWorker")
                watcher = asyncio.create_task(self._watch_body(key, request, session, is_kept))
                self._body_watchers.add(watcher)
                watcher.add_done_callback(self._body_watchers.discard)

    async def _watch_body(
        self, key: str, request: OpenRequest, session: str, is_kept: bool
    ) -> None:
        """A `no-store` body that the page never reads never finishes.

        DevTools gives it out once it is whole. One that DevTools does not keep gets a fixed time.
        """
        pauses = iter(_BODY_POLL_S if is_kept else [_UNKEPT_BODY_S])
        while True:
            await asyncio.sleep(next(pauses, _BODY_POLL_S[-1]))
            is_wanted = request.warns or time.monotonic() < request.awaited_until
            if key not in self.requests.by_id or not is_wanted:
                return
            with contextlib.suppress(DevToolsError):
                if is_kept:
                    await self._devtools.call("Network.getResponseBody", session, requestId=key)
                self.requests.end(key)

    def _on_socket_event(self, method: str, params: Json, session: str, tab: Tab | None) -> None:
        key, now = params["requestId"], time.monotonic()
        shape, received = self._sockets.get(key, ("", -math.inf))
        match method:
            case "Network.webSocketCreated":
                self._sockets[key] = shape_of("SOCKET", params["url"]), received
            case "Network.webSocketFrameSent" if now - received > _ACKNOWLEDGES_S:
                message = OpenRequest(
                    RequestKind.MESSAGE, shape, session, tab.target if tab else ""
                )
                earlier = self.requests.by_id.get(key)
                if not earlier or earlier.awaited_until <= now:
                    self.requests.begin(key, message)
            case "Network.webSocketFrameReceived":
                self._sockets[key] = shape, now
                self.requests.end(key)
            case "Network.webSocketClosed":
                self._sockets.pop(key, None)
                self.requests.end(key)
