"""Requests that may become downloads. The browser tells of a download only once it has headers."""

import math
import re
import time
from dataclasses import dataclass

from agent_pod.desktop.browser.devtools import Json, headers_of
from agent_pod.desktop.browser.interception import Interception, is_answer, is_link_download
from agent_pod.desktop.browser.tabs import Tabs

_BEGINS_WITHIN_S = 3.0
"""From a request's end until the browser, or the page's script, has made a download of it."""
_REMEMBERED = 200
_FILE_TYPE = re.compile(r"text/csv|application/(pdf|zip|msword|vnd\.(ms-|openxml|oasis).*)")


@dataclass
class AwaitedFile:
    url: str
    frame: str
    outlives_page: bool = False
    size: int = 0
    until: float = math.inf


class AwaitedFiles:
    def __init__(self, tabs: Tabs, interception: Interception) -> None:
        self._tabs = tabs
        self._by_key: dict[str, AwaitedFile] = {}
        """A navigation by its frame, and any other request by its id."""
        interception.on_document = self._on_document
        tabs.devtools.listeners.append(self._on_event)

    def now(self) -> dict[str, AwaitedFile]:
        now = time.monotonic()
        return {key: each for key, each in self._by_key.items() if now < each.until}

    def _on_document(self, paused: Json) -> None:
        url, frame = paused["request"]["url"], paused["frameId"]
        if is_answer(paused):
            self._ended(paused["requestId"])
        elif is_link_download(paused):
            self._by_key.pop(paused.get("redirectedRequestId", ""), None)
            self._add(paused["requestId"], AwaitedFile(url, frame, outlives_page=True))
        else:
            self._add(frame, AwaitedFile(url, frame))

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        match method:
            case "Network.responseReceived" if _is_file_for_script(params):
                awaited = AwaitedFile(params["response"]["url"], params.get("frameId", ""))
                if (tab := self._tabs.of_session(session)) and not tab.is_private:
                    self._add(params["requestId"], awaited)
            case "Network.dataReceived" if params["requestId"] in self._by_key:
                self._by_key[params["requestId"]].size += params["dataLength"]
            case "Network.loadingFinished" | "Network.loadingFailed":
                self._ended(params["requestId"])
            case "Page.frameStoppedLoading":
                self._ended(params["frameId"])
            case "Page.frameNavigated":
                self._page_went(params["frame"]["id"])
            case "Page.frameDetached":
                self._page_went(params["frameId"])
            case "Target.detachedFromTarget":
                self._page_went(params.get("targetId", ""))
            case "Browser.downloadWillBegin":
                frame = params["frameId"]
                self._by_key = {
                    key: each
                    for key, each in self._by_key.items()
                    if key != frame and (each.frame != frame or each.until == math.inf)
                }

    def _add(self, key: str, awaited: AwaitedFile) -> None:
        self._by_key = dict(list(self.now().items())[-_REMEMBERED:]) | {key: awaited}

    def _ended(self, key: str) -> None:
        if awaited := self._by_key.get(key):
            awaited.until = min(awaited.until, time.monotonic() + _BEGINS_WITHIN_S)

    def _page_went(self, frame: str) -> None:
        self._by_key = {
            key: each
            for key, each in self._by_key.items()
            if each.frame != frame or each.outlives_page
        }


def _is_file_for_script(received: Json) -> bool:
    """A page may fetch a file itself, and offer it as a `blob:` only once it has it all."""
    response = received["response"]
    if received["type"] not in ("XHR", "Fetch") or response["status"] != 200:
        return False
    headers = headers_of(response)
    is_attached = headers.get("content-disposition", "").lower().startswith("attachment")
    # Some servers mark all their JSON as an attachment, so that no browser will show it.
    is_data = "json" in response["mimeType"]
    return (is_attached and not is_data) or bool(_FILE_TYPE.fullmatch(response["mimeType"]))
