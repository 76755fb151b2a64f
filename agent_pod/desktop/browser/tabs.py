"""The browser's tabs, the sessions of their frames, and their dialogs, kept from events alone."""

import itertools
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from agent_pod.desktop.browser.devtools import DevTools, Json


@dataclass(frozen=True)
class Dialog:
    """An `alert`, `confirm`, `prompt` or `beforeunload`. Its page answers nothing meanwhile."""

    kind: str
    message: str
    url: str
    default: str = ""
    """What a prompt's box holds at first."""


@dataclass(eq=False)
class Tab:
    target: str
    """Also the id of its top frame."""
    session: str
    is_private: bool = False
    """`deskfleet-page` reads a page in it. It is not the model's, who is told nothing of it."""
    id: str = ""
    """As the model knows it."""
    dialog: Dialog | None = None
    page: str = ""
    """The address of its document, without the query."""
    document: str = ""
    """The id of that document's load."""
    address: str = ""
    """Whole, and as the page's scripts have changed it since."""
    has_crashed: bool = False
    frame_sessions: dict[str, str] = field(default_factory=dict)
    """By frame. One from another site runs in another process, and has a session of its own."""

    @property
    def sessions(self) -> list[str]:
        return [self.session, *self.frame_sessions.values()]


class Tabs:
    def __init__(self, devtools: DevTools) -> None:
        self.devtools = devtools
        self.open: list[Tab] = []
        """The model's, oldest first."""
        self.private: list[Tab] = []
        self.private_url = f"about:blank#{secrets.token_hex(8)}"
        """A tab that is made with this address is private."""
        self.on_session: list[Callable[[Tab, str], None]] = []
        """Each hears of a new tab's or frame's session. What it sends comes before any script."""
        self.on_worker: list[Callable[[str], None]] = []
        """The same for the session of a worker."""
        self._numbers = itertools.count(1)
        devtools.listeners.append(self._on_event)
        self._attach_to(None, "page", "shared_worker")

    def of_session(self, session: str | None) -> Tab | None:
        return next((tab for tab in self.open + self.private if session in tab.sessions), None)

    def _attach_to(self, session: str | None, *kinds: str) -> None:
        self.devtools.send(
            "Target.setAutoAttach",
            session,
            autoAttach=True,
            waitForDebuggerOnStart=True,
            flatten=True,
            filter=[{"type": kind} for kind in kinds],
        )

    def _on_event(self, method: str, params: Json, session: str | None) -> None:
        match method:
            case "Target.attachedToTarget":
                self._attached(params["targetInfo"], params["sessionId"], session)
            case "Target.detachedFromTarget" if tab := self.of_session(params["sessionId"]):
                if tab.session == params["sessionId"]:
                    (self.private if tab.is_private else self.open).remove(tab)
                elif tab.frame_sessions.get(params["targetId"]) == params["sessionId"]:
                    del tab.frame_sessions[params["targetId"]]
            case "Page.javascriptDialogOpening" if tab := self.of_session(session):
                tab.dialog = Dialog(
                    params["type"],
                    params["message"],
                    params["url"],
                    params.get("defaultPrompt", ""),
                )
            case "Page.javascriptDialogClosed" if tab := self.of_session(session):
                tab.dialog = None
            case "Page.frameNavigated" if tab := self.of_session(session):
                if params["frame"]["id"] == tab.target:
                    tab.page, tab.has_crashed = params["frame"]["url"].partition("?")[0], False
                    tab.document = params["frame"]["loaderId"]
                    tab.address = params["frame"]["url"] + params["frame"].get("urlFragment", "")
            case "Page.navigatedWithinDocument" if tab := self.of_session(session):
                if params["frameId"] == tab.target:
                    tab.address = params["url"]
            case "Inspector.targetCrashed" if tab := self.of_session(session):
                tab.has_crashed |= tab.session == session

    def _attached(self, info: Json, session: str, parent: str | None) -> None:
        if any(tab.target == info["targetId"] for tab in self.open + self.private):
            return  # A second session, which whoever asked for it looks after.
        tab = self.of_session(parent)
        if info["type"].endswith("worker"):
            tab = None
            for hears in self.on_worker:
                hears(session)
        elif info["type"] == "page":
            tab = Tab(info["targetId"], session, is_private=info["url"] == self.private_url)
            tab.id = "" if tab.is_private else f"tab_{next(self._numbers)}"
            (self.private if tab.is_private else self.open).append(tab)
        elif tab:
            tab.frame_sessions[info["targetId"]] = session
        if tab:
            self.devtools.send("Page.enable", session)
            self.devtools.send("Page.setLifecycleEventsEnabled", session, enabled=True)
            self._attach_to(session, "iframe", "worker")
            for listener in self.on_session:
                listener(tab, session)
        self.devtools.send("Runtime.runIfWaitingForDebugger", session)
