"""Where a page stands in a sign-in. Pure decisions.

Input on a page of a sign-in does not count as acting, so such a page needs two signs.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agent_pod.desktop.browser.page_reading import page_signs
from agent_pod.desktop.browser.page_reading.page_text import PagePart
from agent_pod.desktop_protocol.interface import SignInState
from deskfleet.schema.hosts import host_of_url, site_of

_CODE_FIELD = re.compile(
    r"one-time-code|(?<![a-z])(t?otp|2fa|mfa)(?![a-z])|two.?factor|(verification|auth).?code",
    re.IGNORECASE,
)
_GOES_ON = re.compile("ok|next|continue|weiter|suivant|continuer|siguiente|continuar|avanti", re.I)
_MAY_BE_CODE = ("code", "pin", "token")
_SIGN_IN_FIELDS = 4
_CODE_BOXES = 8
"""Some pages have a box for each digit."""


def state_of_page(start_url: str, url: str, page: PagePart) -> SignInState:
    was_led = page_signs.led_to_sign_in(start_url, url)
    asks, offers = page_signs.asks_to_sign_in(page), page_signs.offers_sign_in(page)
    if asks and (offers or was_led):
        return SignInState.ALSO_ASKS if _holds_more(page) else SignInState.ASKS
    if asks:
        # A second step may have only the password, and a button that names no work.
        is_lone = len(page_signs.typed_fields(page)) == 1 and not _holds_more(page)
        goes_on = any(map(_GOES_ON.fullmatch, page_signs.labels(page, "button")))
        return SignInState.LATER_STEP if is_lone and goes_on else SignInState.UNKNOWN
    fields, is_home = page_signs.typed_fields(page), _site(url) == _site(start_url)
    if not page_signs.has_list(page):
        wants_code = [
            each
            for each in fields
            if any(_CODE_FIELD.search(each.attributes.get(n, "")) for n in ("autocomplete", "name"))
        ]
        if wants_code and (len(fields) == 1 or was_led) and len(fields) <= _CODE_BOXES:
            return SignInState.LATER_STEP
        if was_led and not is_home and len(fields) <= _CODE_BOXES:
            return SignInState.LATER_STEP
        is_lone = len(fields) == 1 and fields[0].attributes.get("name", "").lower() in _MAY_BE_CODE
        if is_lone and page_signs.has_moved(start_url, url):
            return SignInState.UNKNOWN
    return SignInState.INSIDE if is_home and not (offers or was_led) else SignInState.UNKNOWN


def state_of_tabs(states: Sequence[SignInState]) -> SignInState:
    """Input may reach any of them. A sign-in often opens a second window."""
    if states and all(each.is_signing_in for each in states):
        order = (SignInState.ALSO_ASKS, SignInState.ASKS, SignInState.LATER_STEP)
        return min(states, key=order.index)
    if SignInState.INSIDE in states and not any(each.is_signing_in for each in states):
        return SignInState.INSIDE
    return SignInState.UNKNOWN


class PageVisit(NamedTuple):
    method: str
    url: str
    was_shown: bool = False


def page_wanted(start_url: str, requests: Sequence[PageVisit]) -> str:
    """The page in place of which a tab was sent to sign in.

    Empty for a form's request, or one that was answered: repeating either could repeat its effect.
    """
    for method, url, was_shown in reversed(requests):
        if _site(url) == _site(start_url) and not page_signs.led_to_sign_in(start_url, url):
            return url if method == "GET" and not was_shown else ""
    return ""


def _holds_more(page: PagePart) -> bool:
    """Than one form for signing in, as a shop's page does that has one in its header."""
    forms = [part for part in page.walk() if part.name == "form"]
    searches = (form for form in forms if form.attributes.get("method", "").lower() == "get")
    fields = set(page_signs.typed_fields(page)).difference(*map(page_signs.typed_fields, searches))
    is_split = any(set() < fields.intersection(form.walk()) < fields for form in forms)
    has_text_area = any(part.is_shown and part.name == "textarea" for part in page.walk())
    return (
        is_split
        or has_text_area
        or len(fields) > _SIGN_IN_FIELDS
        or page_signs.has_list(page)
        or page_signs.offers_to_save(page)
    )


def _site(url: str) -> str:
    return site_of(host_of_url(url))
