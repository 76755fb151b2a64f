"""Signs that a page is not the one that was asked for, or is not ready. Pure decisions."""

import re
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from agent_pod.desktop.browser.page_reading.page_text import PagePart, text_of

_SIGN_IN = (
    r"(sign|log)[ _-]?(in|on)|anmeld(en|ung)|einloggen|se connecter|connexion|iniciar sesi[oó]n"
    r"|accedi|inloggen|aanmelden|logga in|zaloguj( się)?|войти|ログイン|登录|로그인"
)
_OFFER = re.compile(
    rf"(please |you must |click here to )?({_SIGN_IN})( (with|using|via|to|again|required)\b.*)?"
    r"|.*\b(session|sign-in|login) (has )?(expired|timed out)\b.*|single sign-on",
    re.IGNORECASE,
)
_SIGN_IN_ADDRESS = re.compile(
    rf"(?<![a-z])({_SIGN_IN}|sso|saml2?|oauth2?|openid|auth(enticate|orize)?|adfs|idp)(?![a-z])",
    re.IGNORECASE,
)
_WAIT = (
    r"loading|please wait|one moment|searching|fetching|wird geladen|laden|lädt|bitte warten"
    r"|chargement|cargando|caricamento|carregando|загрузка|読み込み中|加载中"
)
_PLACEHOLDER = re.compile(
    rf"[^\w\t]{{0,5}}({_WAIT})(\b[^\t]{{0,40}}(\.\.\.|…))?[^\w\t]{{0,5}}", re.IGNORECASE
)
_LEADS_ON_SOON = re.compile(r"\s*\d(\.\d*)?\s*[;,]\s*\S")
_NOT_TYPED = ("hidden", "submit", "button", "reset", "image", "checkbox", "radio", "search")
_SIGN_IN_FIELDS = 3
"""Beside the password: a name, a company and a code. A form with more edits a record."""
_SHORT_PAGE_LINES = 8


def asks_to_sign_in(page: PagePart) -> bool:
    shown = [part for part in page.walk() if part.is_shown]
    forms = [part for part in page.walk() if part.name == "form"]
    for password in (part for part in shown if part.type == "password"):
        around = next((form for form in forms if password in form.walk()), page)
        fields = [f for f in around.walk() if f.is_shown and f.type and f.type not in _NOT_TYPED]
        is_new = "new-password" in password.attributes.get("autocomplete", "")
        is_repeated = sum(each.type == "password" for each in fields) > 1
        if offers_sign_in(around) or not (is_new or is_repeated or fields[_SIGN_IN_FIELDS + 1 :]):
            return True
    # The first step of a sign-in may ask only for a name, or have only a button.
    return text_of(page).count("\n") <= _SHORT_PAGE_LINES and any(
        offers_sign_in(part) for part in shown if part.name in ("h1", "h2", "button", "input")
    )


def offers_sign_in(page: PagePart) -> bool:
    """It may then show less than it would to someone who has signed in."""
    controls = (
        text_of(part)
        for part in page.walk()
        if part.name in ("a", "button") or part.type in ("submit", "button")
    )
    lines = (line for text in (text_of(page), *controls) for line in text.splitlines())
    return any(_OFFER.fullmatch(line.strip(" .!")) for line in lines if len(line) < 200)


def has_moved(asked: str, reached: str) -> bool:
    """Going to HTTPS, adding a slash or a query, and choosing a first route are no moves."""
    before, after = urlsplit(asked), urlsplit(reached)
    if (before.hostname, _path(before.path)) != (after.hostname, _path(after.path)):
        return True
    if _route(before) and _route(before) != _route(after):
        return True
    return not _parameters(before) <= _parameters(after)


def led_to_sign_in(asked: str, reached: str) -> bool:
    def names_it(url: str) -> bool:
        parts = urlsplit(url)
        return bool(_SIGN_IN_ADDRESS.search(f"{parts.hostname} {parts.path} {_route(parts)}"))

    return names_it(reached) and not names_it(asked)


def waiting_sign(page: PagePart, text: str) -> str | None:
    """What says that the page's content is still to come, as the end of a sentence."""
    for line in filter(_PLACEHOLDER.fullmatch, text.splitlines()):
        return f"it still says {line!r}"
    if any(part.is_shown and part.attributes.get("aria-busy") == "true" for part in page.walk()):
        return "it is still marked as busy"
    metas = (part.attributes for part in page.walk() if part.name == "meta")
    for meta in (each for each in metas if each.get("http-equiv", "").lower() == "refresh"):
        if _LEADS_ON_SOON.match(meta.get("content", "")):
            return "it is about to lead to another page"
    return None


def _path(path: str) -> str:
    return unquote(path).partition(";")[0].strip("/!").lower()


def _route(url: SplitResult) -> str:
    return _path(url.fragment.partition("?")[0])


def _parameters(url: SplitResult) -> set[tuple[str, str]]:
    return {*parse_qsl(url.query), *parse_qsl(url.fragment.partition("?")[2])}
