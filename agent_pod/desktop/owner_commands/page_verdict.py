"""Whether a page that has loaded may pass for the application's answer. Pure decisions.

A fault stops the page from being printed. A doubt does not, since what the page does show is true.
But it may show too little, so `already_done` cannot build a `no` on it.
"""

from collections.abc import Iterator, Sequence
from http import HTTPStatus
from urllib.parse import urlsplit

from agent_pod.desktop.browser import page_signs
from agent_pod.desktop.browser.page_requests import NOT_THERE, Request
from agent_pod.desktop.browser.page_text import Part
from agent_pod.desktop_protocol.interface import PageLoad

_OVERRIDE = "If it is the right page all the same, add --any-page"
_SIGNED_OUT = f"so the browser is not signed in. {_OVERRIDE}"
_BRING_DATA = ("Document", "XHR", "Fetch", "Script")


def plain_address(url: str) -> str:
    """Without the password or the token that it may hold."""
    parts = urlsplit(url)
    route = f"#{parts.fragment.partition('?')[0]}" if parts.fragment.startswith(("/", "!")) else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{route}"


def fault(
    asked: str, load: PageLoad, page: Part | None, requests: Sequence[Request]
) -> PageLoad | None:
    if page_signs.led_to_sign_in(asked, load.url):
        return _with(load, f"it led to the sign-in page {plain_address(load.url)}, {_SIGNED_OUT}")
    if page and page_signs.asks_to_sign_in(page):
        return _with(load, f"it asks to sign in, {_SIGNED_OUT}")
    for request, failed in _failures(requests):
        is_own = urlsplit(failed.url).hostname == urlsplit(load.url).hostname
        # Many a page asks for some extra that this user may not have, or that is not there.
        is_extra = request.kind != "Document" and failed.status in (400, 403, 405)
        if is_own and not is_extra:
            return failed
    return None


def doubts(
    asked: str, load: PageLoad, page: Part | None, requests: Sequence[Request]
) -> Iterator[PageLoad]:
    if page_signs.has_moved(asked, load.url):
        yield _with(load, f"it led to another page, {plain_address(load.url)}. {_OVERRIDE}")
    if page and page_signs.offers_sign_in(page):
        yield _with(load, f"it offers to sign in, {_SIGNED_OUT}")
    for request in requests:
        if request.is_open and request.kind != "Document" and not request.is_background:
            yield _with(load, f"{plain_address(request.asked)} has not answered. {_OVERRIDE}")
    yield from (failed for _, failed in _failures(requests))


def _failures(requests: Sequence[Request]) -> Iterator[tuple[Request, PageLoad]]:
    for request in requests:
        load, status = request.load, request.load.status or HTTPStatus.OK
        if request.kind not in _BRING_DATA or request.is_poll or status in NOT_THERE:
            continue
        if status >= HTTPStatus.BAD_REQUEST:
            how = f"its server answered HTTP {status}"
        elif page_signs.led_to_sign_in(request.asked, load.url):
            how = "it led to a sign-in page"
        elif not (how := load.problem or ""):
            continue
        part = plain_address(request.asked)
        yield request, _with(load, f"it needs {part}, which failed: {how}. {_OVERRIDE}")


def _with(load: PageLoad, problem: str) -> PageLoad:
    return load.model_copy(update={"problem": problem})
