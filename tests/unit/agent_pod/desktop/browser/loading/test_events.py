"""Requests that end with no event of their own, and those that may write."""

import json
from types import SimpleNamespace

import pytest

from agent_pod.desktop.browser.loading.events import Loading, may_write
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


def posts_write(body):
    return may_write({"method": "POST", "postData": json.dumps(body)})


def test_a_post_is_a_read_only_if_each_of_its_calls_is():
    reads = ["model.party.party.search_read", "model.party.party.on_change_with", "getUser"]
    reads += ["model.party.party.fields_view_get", "default_get", "onchange", "getOrder"]
    writes = ["model.party.party.create", "model.mailing.list.write", "get_or_create"]
    writes += ["getOrCreate", "search_and_replace", "readmit", "card", ""]
    assert [name for name in reads + writes if posts_write({"method": name})] == writes

    assert not posts_write({"method": "call", "params": {"method": "search_read"}})
    assert not posts_write([{"query": "{ me }"}, {"query": "query Me { me }"}])
    assert posts_write({"method": "call", "params": {}})
    assert posts_write([{"method": "read"}, {"method": "write"}])
    assert posts_write([{"query": "{ me }"}, {"query": "mutation { pay }"}])
    assert posts_write({"note": '"method": "get"'})
    assert may_write({"method": "POST"}) and not may_write({"method": "GET"})
