import pytest

from agent_pod.desktop.browser.loading.open_requests import OpenRequests
from agent_pod.desktop.browser.page_reading import page_signs
from agent_pod.desktop.browser.page_reading.page_requests import PageRequests
from agent_pod.desktop.browser.page_reading.page_text import PagePart

SHOWN = {"display": "block", "white-space-collapse": "collapse"}


def element(name, *children, **attributes):
    parts = [
        PagePart("#text", text=each, style=SHOWN, is_shown=True) if isinstance(each, str) else each
        for each in children
    ]
    return PagePart(name, attributes=attributes, style=SHOWN, is_shown=True, children=parts)


NAME, PASSWORD = element("input"), element("input", type="password")
MENU = [element("p", "An entry")] * 20
HEADINGS = element("tr", element("th", "Name"), element("th", element("a", "Login")))
VISITOR = element("tr", element("td", "Ada"), element("td", element("button", "Sign in")))


@pytest.mark.parametrize(
    ("parts", "asks"),
    [
        ([element("form", NAME, PASSWORD), *MENU], True),
        ([element("h1", "Anmelden"), NAME], True),
        ([element("button", "Sign in with Contoso")], True),
        ([element("h1", "Your session has expired.")], True),
        ([element("form", NAME, PASSWORD, PASSWORD)], False),
        ([element("form", *[NAME] * 4, PASSWORD)], False),
        ([element("form", NAME, PASSWORD, element("button", "Save"))], False),
        ([element("form", element("p", "Login"), *[NAME] * 4, PASSWORD)], False),
        ([element("form", *[NAME] * 4, PASSWORD, element("button", "Log on"))], True),
        ([element("h1", "Login history")], False),
        ([element("h1", "Login with a badge fails")], False),
        ([element("h1", "Session expired while saving")], False),
        ([element("table", HEADINGS, VISITOR)], False),
        ([element("button", "Log in"), *MENU], False),
    ],
)
def test_a_sign_in_page_is_told_from_a_record_with_a_password(parts, asks):
    assert page_signs.asks_to_sign_in(element("body", *parts)) == asks


def test_a_list_of_records_does_not_offer_to_sign_in_but_a_layout_table_may():
    records = element("table", HEADINGS, VISITOR)
    assert not page_signs.offers_sign_in(element("body", records))
    layout = element("table", VISITOR, element("tr", element("td", records)))
    assert page_signs.offers_sign_in(element("body", layout))


@pytest.mark.parametrize(
    ("text", "is_data"),
    [("Status\nLoading\n", True), ("Status\nLoading...\n", False), ("Loading\n", False)],
)
def test_only_a_bare_word_among_other_text_may_be_data(text, is_data):
    assert page_signs.may_be_data(text) == is_data


@pytest.mark.parametrize(
    ("asked", "reached", "moved"),
    [
        ("http://a/list?q=A%20B", "https://a/List/;jsessionid=1?q=A+B&page=1", False),
        ("http://a/", "http://a/#/home", False),
        ("http://a/#/list", "http://a/#/home", True),
        ("http://a/list?name=7", "http://a/list?e=1", True),
        ("http://a/list", "http://b/list", True),
    ],
)
def test_only_another_page_is_a_move(asked, reached, moved):
    assert page_signs.has_moved(asked, reached) == moved


@pytest.mark.parametrize(
    ("text", "waits"),
    [
        ("Orders\nLoading orders…\n", True),
        ("Bitte warten\n", True),
        ("Truck 7\tLoading\n", False),
        ("Loading\tTruck 7\n", False),
        ("Loading\t\n", False),
        ("Loading bay 4\n", False),
    ],
)
def test_a_placeholder_is_told_from_data(text, waits):
    assert bool(page_signs.waiting_sign(element("body"), text)) == waits


def test_slow_data_is_waited_for_and_a_likely_long_poll_only_for_a_while():
    now = 0
    requests = PageRequests(OpenRequests(), clock=lambda: now)
    for path in ("/rows", "/updates", "/longpoll"):
        sent = {"method": "GET", "url": f"http://a{path}"}
        event = {"requestId": path, "type": "XHR", "loaderId": "l", "request": sent}
        requests.on_event("Network.requestWillBeSent", event, "session")
    assert [each.id for each in requests.awaited()] == ["/rows", "/updates"]
    now = 50
    assert [each.id for each in requests.awaited()] == ["/rows"]
