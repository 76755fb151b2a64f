"""Tells the model what a page's dialog says, since a screenshot may show only its beginning."""

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.browser.tabs import Tabs
from agent_pod.desktop.notices import Notices
from agent_pod.desktop_protocol.interface import NoticeKind


def announce_dialogs(tabs: Tabs, notices: Notices) -> None:
    def on_event(method: str, params: Json, session: str | None) -> None:
        if method == "Page.javascriptDialogOpening" and tabs.of_session(session) in tabs.open:
            if params["type"] == "beforeunload":
                notices.add(NoticeKind.LEAVE_DIALOG)
            else:
                notices.add(NoticeKind.DIALOG, params["message"])

    tabs.devtools.listeners.append(on_event)
