"""Requests that end with no event of their own."""

from types import SimpleNamespace

import pytest

from agent_pod.desktop.browser.loading.events import Loading
from agent_pod.desktop.browser.tabs import Tabs


@pytest.mark.parametrize(
    "ending",
    [
        ("Inspector.targetCrashed", {}, "session"),
        ("Target.detachedFromTarget", {"sessionId": "session", "targetId": "tab"}, None),
    ],
    ids=["crashed", "closed"],
)
def test_a_tab_that_has_gone_is_loading_nothing(ending):
    devtools = SimpleNamespace(listeners=[], send=lambda *_, **__: None)
    tabs = Tabs(devtools)
    loading = Loading(tabs)

    def tell(*event):
        for listener in devtools.listeners:
            listener(*event)

    info = {"type": "page", "targetId": "tab", "url": ""}
    tell("Target.attachedToTarget", {"targetInfo": info, "sessionId": "session"}, None)
    navigation = {"frameId": "tab", "loaderId": "1", "navigationType": "reload", "url": "http://a/"}
    tell("Page.frameStartedNavigating", navigation, "session")
    assert loading.is_awaited() and loading.is_overdue()
    tell(*ending)
    assert not loading.is_awaited() and not loading.is_overdue()
