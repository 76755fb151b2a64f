"""Notices of what the browser does beside the page, or refuses to do without showing it."""

import re
from urllib.parse import urlsplit

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.tabs import Tab, Tabs
from agent_pod.desktop.notices import Notices
from agent_pod.desktop_protocol.interface import NoticeKind

_OWN_SCHEMES = ("", "http", "https", "about", "blob", "data", "file", "javascript", "chrome")
_REFUSAL = re.compile(
    r"Mixed Content: .* has been blocked|Unsafe attempt to initiate navigation"
    r"|Not allowed to (load local resource|navigate top frame)|Download is disallowed"
    r"|Blocked (opening|form submission)|net::ERR_UNSAFE_PORT|File chooser dialog can only"
)
_MAX_REFUSALS = 20


def is_for_another_program(url: str) -> bool:
    scheme = url.partition(":")[0].lower() if ":" in url else ""
    return scheme not in _OWN_SCHEMES and not scheme.startswith("chrome-")


class FrameEvents:
    def __init__(self, tabs: Tabs, notices: Notices) -> None:
        self._tabs = tabs
        self._notices = notices
        self._sessions: set[str] = set()
        """Of the model's tabs. `tabs` has forgotten one by the time we hear that it closed."""
        self._refusals: set[str] = set()
        tabs.on_session.append(self._watch)
        tabs.devtools.listeners.append(self._on_event)

    def _watch(self, tab: Tab, session: str) -> None:
        if not tab.is_private:
            self._tabs.devtools.send("Log.enable", session)
            self._sessions.add(tab.session)

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        if method == "Target.detachedFromTarget" and params["sessionId"] in self._sessions:
            self._sessions.remove(params["sessionId"])
            self._notices.add(NoticeKind.TAB_CLOSED)
        if not (tab := self._tabs.of_session(session)) or tab.is_private:
            return
        match method:
            case "Page.windowOpen" | "Page.frameRequestedNavigation" if is_for_another_program(
                params["url"]
            ):
                self._notices.add(NoticeKind.OTHER_PROGRAM, params["url"])
            case "Page.windowOpen":
                self._notices.add(NoticeKind.TAB_OPENED, params["url"])
            case "Inspector.targetCrashed":
                self._notices.add(NoticeKind.TAB_CRASHED)
            case "Log.entryAdded" if _REFUSAL.search(params["entry"]["text"]):
                self._refused(params["entry"])

    def _refused(self, entry: Json) -> None:
        """Each once, since a page may meet the same refusal on every load."""
        text = entry["text"]
        if entry["source"] == "network":
            text = f"{text} {urlsplit(entry.get('url', '')).netloc}"
        if text not in self._refusals and len(self._refusals) < _MAX_REFUSALS:
            self._refusals.add(text)
            self._notices.add(NoticeKind.BLOCKED, text)
