"""Requests as the browser sends them, whichever tab, frame or worker they come from.

Only here does a link's download show before its server has answered.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agent_pod.desktop.browser.devtools import DevTools, Json

_DOCUMENTS = [{"resourceType": "Document"}]


def is_answer(paused: Json) -> bool:
    return "responseStatusCode" in paused or "responseErrorReason" in paused


def is_link_download(paused: Json) -> bool:
    """Of `<a download>`. Every navigation has this header."""
    return "Upgrade-Insecure-Requests" not in paused["request"]["headers"]


class Interception:
    def __init__(self, devtools: DevTools) -> None:
        self.on_document: Callable[[Json], None] = lambda _: None
        """Hears of each request for a document or a download, and of a link download's answer."""
        self._devtools = devtools
        self._session = ""
        self._is_refused: Callable[[str], bool] = lambda _: False
        devtools.listeners.append(self._on_event)

    async def start(self) -> None:
        """Before any page: one that is older would escape `refusing`."""
        # A session of its own, since each has one set of patterns.
        self._session = (await self._devtools.call("Target.attachToBrowserTarget"))["sessionId"]
        await self._devtools.call("Fetch.enable", self._session, patterns=_DOCUMENTS)

    @contextmanager
    def refusing(self, is_refused: Callable[[str], bool]) -> Iterator[None]:
        """Meanwhile, no request of any kind goes to such an address."""
        self._is_refused = is_refused
        self._devtools.send("Fetch.enable", self._session, patterns=[{}])
        try:
            yield
        finally:
            self._is_refused = lambda _: False
            self._devtools.send("Fetch.enable", self._session, patterns=_DOCUMENTS)

    def _on_event(self, method: str, paused: Json, session: str | None) -> None:
        if method != "Fetch.requestPaused" or session != self._session:
            return
        send, request = self._devtools.send, paused["requestId"]
        if self._is_refused(paused["request"]["url"]):
            # Unlike any other failure, this leaves a page that tried to navigate as it was.
            send("Fetch.failRequest", session, requestId=request, errorReason="Aborted")
        elif paused["resourceType"] == "Document":
            follows = is_link_download(paused) and not is_answer(paused)
            send("Fetch.continueRequest", session, requestId=request, interceptResponse=follows)
            self.on_document(paused)
        else:
            send("Fetch.continueRequest", session, requestId=request)
