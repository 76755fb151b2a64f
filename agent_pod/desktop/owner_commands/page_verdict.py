"""Whether a page that has loaded may pass for the application's answer. Pure decisions.

A fault stops the page from being printed. A doubt does not, since what the page does show is true.
But it may show too little, so `already_done` cannot build a `no` on it.
"""

from collections.abc import Iterator, Sequence
from http import HTTPStatus
from urllib.parse import urlsplit

from agent_pod.desktop.browser.page_reading import page_signs
from agent_pod.desktop.browser.page_reading.page_requests import NOT_THERE, PageRequest
from agent_pod.desktop.browser.page_reading.page_text import PagePart, text_of
from agent_pod.desktop_protocol.interface import PageLoad
from deskfleet.schema.hosts import host_of_url

_OVERRIDE = "If it is the right page all the same, add --any-page"
_SIGNED_OUT = f"so the browser is not signed in. {_OVERRIDE}"
_NEVER_THERE = (*NOT_THERE, HTTPStatus.METHOD_NOT_ALLOWED)
_BRING_DATA = ("Document", "XHR", "Fetch", "Script")


def plain_address(url: str) -> str:
    """Without the password or the token that it may hold."""
    parts = urlsplit(url)
    route = f"#{parts.fragment.partition('?')[0]}" if parts.fragment.startswith(("/", "!")) else ""
    path = parts.path.partition(";")[0]
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}{route}"


def sign_in_fault(asked: str, load: PageLoad, page: PagePart | None) -> PageLoad | None:
    if page_signs.led_to_sign_in(asked, load.url):
        return _with(load, f"it led to the sign-in page {plain_address(load.url)}, {_SIGNED_OUT}")
    if page and page_signs.asks_to_sign_in(page):
        return _with(load, f"it asks to sign in, {_SIGNED_OUT}")
    return None


def request_fault(load: PageLoad, requests: Sequence[PageRequest]) -> PageLoad | None:
    for request, failed in _failures(requests):
        is_own = host_of_url(failed.url) == host_of_url(load.url)
        # Many a page asks for some extra that this user may not have.
        is_extra = request.kind != "Document" and failed.status in (400, 403)
        if is_own and not is_extra:
            return failed
    return None


def page_doubts(asked: str, load: PageLoad, page: PagePart | None) -> Iterator[PageLoad]:
    if page_signs.has_moved(asked, load.url):
        yield _with(load, f"it led to another page, {plain_address(load.url)}. {_OVERRIDE}")
    if page and page_signs.offers_sign_in(page):
        yield _with(load, f"it offers to sign in, {_SIGNED_OUT}")


def placeholder_doubts(load: PageLoad, page: PagePart | None) -> Iterator[PageLoad]:
    if page and (sign := page_signs.waiting_sign(page, text_of(page))):
        yield _with(load, f"{sign}. If that is data, add --wait-for with a text that comes last")


def request_doubts(requests: Sequence[PageRequest]) -> Iterator[PageLoad]:
    for request in requests:
        if request.kind == "Document":
            continue
        if request.is_open and not request.is_background:
            yield _needs(request, "it has not answered")
        elif request.is_html and page_signs.has_moved(request.asked, request.load.url):
            yield _needs(request, "it led to another page, which may be for signing in")
    yield from (failed for _, failed in _failures(requests))


def _failures(requests: Sequence[PageRequest]) -> Iterator[tuple[PageRequest, PageLoad]]:
    for request in requests:
        load, status = request.load, request.load.status or HTTPStatus.OK
        if request.kind not in _BRING_DATA or request.is_poll or status in _NEVER_THERE:
            continue
        if status >= HTTPStatus.BAD_REQUEST:
            how = f"its server answered HTTP {status}"
        elif page_signs.led_to_sign_in(request.asked, load.url):
            how = "it led to a sign-in page"
        elif not (how := load.problem or ""):
            continue
        yield request, _needs(request, how)


def _needs(request: PageRequest, how: str) -> PageLoad:
    advice = "If the page is whole without it, give that address to --ignore"
    return _with(request.load, f"it asked for {plain_address(request.asked)}: {how}. {advice}")


def _with(load: PageLoad, problem: str) -> PageLoad:
    return load.model_copy(update={"problem": problem})
