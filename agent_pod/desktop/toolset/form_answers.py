"""Which tabs show the answer to a POST. DevTools would reload one without asking."""

from weakref import WeakKeyDictionary

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.tabs import Tab, Tabs


class FormAnswers:
    def __init__(self, tabs: Tabs) -> None:
        self._tabs = tabs
        self._posted: WeakKeyDictionary[Tab, set[str]] = WeakKeyDictionary()
        """The documents whose last request, after redirects, was no GET."""
        tabs.devtools.listeners.append(self._on_event)

    def is_shown_in(self, tab: Tab) -> bool:
        return tab.document in self._posted.get(tab, ())

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        if method != "Network.requestWillBeSent" or params.get("type") != "Document":
            return
        if (tab := self._tabs.of_session(session)) and params.get("frameId") == tab.target:
            posted = self._posted.setdefault(tab, set())
            note = posted.discard if params["request"]["method"] == "GET" else posted.add
            note(params["loaderId"])
