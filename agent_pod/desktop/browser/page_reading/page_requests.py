"""How each request of a page that `deskfleet-page` reads has gone, kept from events alone.

`loading` forgets a request once it ends, and stops waiting when the model has waited enough. A
check needs the outcome of each, and has to wait for all that may bring data.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.loading import load_problems
from agent_pod.desktop.browser.loading.open_requests import OpenRequests
from agent_pod.desktop.browser.loading.request_history import HANGS_S, is_named_as_poll, shape_of
from agent_pod.desktop_protocol.interface import PageLoad

NOT_THERE = (404, 410)

_BY_SCRIPT = ("XHR", "Fetch")
_BRING_CONTENT = ("Document", "Script", "Stylesheet", *_BY_SCRIPT)
_MAY_BE_HELD = re.compile(r"(event|update|notif|change|wait|watch|stream|live)", re.I)
_TIMESTAMP = re.compile(r"\d{10,}|0\.\d{6,}")
_REPEATS = 2


@dataclass
class PageRequest:
    id: str
    session: str
    kind: str
    frame: str
    asked: str
    """Before any redirect."""
    shape: str
    key: str
    """The same for a request that is made again. Unlike a shape, it tells page 1 from page 2."""
    began: float
    load: PageLoad
    is_open: bool = True
    is_html: bool = False
    is_background: bool = False
    """A poll or a stream, which the page does not wait for."""

    @property
    def is_poll(self) -> bool:
        return self.kind in _BY_SCRIPT and is_named_as_poll(self.shape)


class PageRequests:
    def __init__(
        self,
        of_model: OpenRequests,
        ignored: Sequence[str] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._of_model = of_model
        self._ignored = ignored
        self._clock = clock
        self._by_id: dict[str, PageRequest] = {}
        self._repeats: Counter[str] = Counter()
        self.changed = clock()

    def awaited(self) -> list[PageRequest]:
        open_now = (each for each in self._by_id.values() if each.is_open)
        return [each for each in open_now if not (each.is_background or self._seems_held(each))]

    def latest(self) -> list[PageRequest]:
        """Of one that was made again, as after a token was renewed, only the last that ended."""
        ended = {each.key: each for each in self._by_id.values() if not each.is_open}
        return [*ended.values(), *(each for each in self._by_id.values() if each.is_open)]

    def finish(self, request: PageRequest) -> None:
        request.is_open = False
        self._repeats[request.key] += _REPEATS if self._clock() - request.began > HANGS_S else 1

    def on_event(self, method: str, params: Json, session: str) -> None:
        request = self._by_id.get(params.get("requestId", ""))
        match method:
            case "Network.requestWillBeSent" if request:
                request.load = PageLoad(url=params["request"]["url"])
            case "Network.requestWillBeSent" if params.get("type") in _BRING_CONTENT:
                request = self._begin(params, session)
            case "Network.responseReceived" if request:
                response = params["response"]
                note_answer(request.load, response["status"], response["headers"])
                request.is_html = response["mimeType"] == "text/html"
                request.is_background |= response["mimeType"] == "text/event-stream"
                request.is_open &= response["status"] < 400
            case "Network.loadingFinished" if request:
                self.finish(request)
            case "Network.loadingFailed" if request:
                request.is_open = False
                if not params.get("canceled"):
                    note_error(request.load, params["errorText"] or "it was blocked")
            case "Page.frameNavigated":
                self._replaced(params["frame"])
            case "Page.frameDetached" if params["reason"] == "remove":
                self._replaced({"id": params["frameId"], "parentId": "", "loaderId": ""})
        if request and not request.is_background:
            self.changed = self._clock()

    def _replaced(self, frame: Json) -> None:
        """The old document's requests end without an event, and no longer matter."""
        self._by_id = {
            key: each
            for key, each in self._by_id.items()
            if key == frame["loaderId"] or ("parentId" in frame and each.frame != frame["id"])
        }

    def _seems_held(self, request: PageRequest) -> bool:
        """Whether it is more likely a long poll than slow data. It stays open, as a doubt."""
        if request.kind not in _BY_SCRIPT or self._clock() - request.began < HANGS_S:
            return False
        is_also_models = any(each.shape == request.shape for each in self._of_model.by_id.values())
        return is_also_models or bool(_MAY_BE_HELD.search(urlsplit(request.asked).path))

    def _begin(self, params: Json, session: str) -> PageRequest | None:
        sent, url = params["request"], params["request"]["url"]
        if not url.startswith("http") or (params["type"] == "Script" and not params["loaderId"]):
            return None  # The end of a worker's script is told only to the worker.
        if any(text in url for text in self._ignored):
            return None
        parts = sent["method"], url, sent.get("postData", "")
        request = self._by_id[params["requestId"]] = PageRequest(
            id=params["requestId"],
            session=session,
            kind=params["type"],
            frame=params.get("frameId", ""),
            asked=url,
            shape=shape_of(*parts),
            key=_TIMESTAMP.sub("", " ".join(parts)),
            began=self._clock(),
            load=PageLoad(url=url),
        )
        # A long body is left out of the event, so two such requests may differ unseen.
        is_known = "postData" in sent or not sent.get("hasPostData")
        is_repeated = request.kind in _BY_SCRIPT and self._repeats[request.key] >= _REPEATS
        request.is_background = request.is_poll or (is_known and is_repeated)
        return request


def note_answer(load: PageLoad, status: int, headers: Json) -> None:
    """Over plain HTTP, the proxy's refusal would pass for the server's answer."""
    load.problem = load_problems.fault("", [*map(str.lower, headers)], load.url)
    load.status = None if load.problem else status


def note_error(load: PageLoad, error: str) -> None:
    load.problem = load.problem or load_problems.explain(error, (), load.url)
    load.silent = error in load_problems.SILENCES
