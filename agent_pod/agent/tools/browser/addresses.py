"""What `navigate` may open.

Browsers mend addresses in ways that other parsers do not. So whatever Chromium would read
differently is refused, and the scheme and host are written out as it will use them.
"""

import ipaddress
import re
import unicodedata

from agent_pod.agent.tools.base import InvalidCallError
from agent_pod.desktop_protocol.browser_interface import BLANK_PAGE, HISTORY_WORDS
from deskfleet.schema.hosts import normal_host

MAX_CHARS = 8000
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):", re.IGNORECASE | re.ASCII)
_PORT_FIRST = re.compile(r"[0-9]+([/?#]|$)")
_NEVER_A_HOST = re.compile("about|blob|chrome|data|devtools|file|https?|javascript|view-source")
"""Before a colon and digits, any other word is a host with its port."""
_PARTS = re.compile(r"(?P<authority>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)")
_AUTHORITY = re.compile(r"(?P<host>\[[0-9a-fA-F:.]+\]|[^:\[\]]+)(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)$")
_DOT_SEGMENT = re.compile(r"/(\.|%2e){1,2}(/|$)", re.IGNORECASE)
_WHAT_TO_GIVE = "Give a whole http:// or https:// address, or back, forward or reload."


def checked_address(given: str) -> str:
    """A history word, about:blank, or the web address to open. Raises InvalidCallError."""
    if given.lower() in (*HISTORY_WORDS, BLANK_PAGE):
        return given.lower()
    if len(given) > MAX_CHARS:
        raise InvalidCallError(f"The address is longer than {MAX_CHARS:,} characters.")
    if any(c == "\\" or unicodedata.category(c)[0] in "CZ" for c in given):
        raise InvalidCallError(
            "The address holds a space, a backslash or an invisible character. "
            "Leave it out, or percent-encode it, as in %20."
        )
    scheme, remainder = _split_scheme(given)
    parts = _PARTS.fullmatch(remainder)
    assert parts
    if _DOT_SEGMENT.search(parts["path"]):
        raise InvalidCallError("The address has . or .. in its path. Write the path out.")
    return f"{scheme}://{_authority(parts['authority'])}{parts['path'] or '/'}{parts['rest']}"


def _split_scheme(given: str) -> tuple[str, str]:
    if not (found := _SCHEME.match(given)):
        return "https", given.removeprefix("//")
    scheme, remainder = found[1].lower(), given[found.end() :]
    if scheme in ("http", "https") and remainder.startswith("//"):
        return scheme, remainder[2:]
    if not _NEVER_A_HOST.fullmatch(scheme) and _PORT_FIRST.match(remainder):
        return "https", given
    raise InvalidCallError(f"Only web pages can be opened. {_WHAT_TO_GIVE}")


def _authority(given: str) -> str:
    if "@" in given:
        raise InvalidCallError("The address may not hold a user name or a password. Leave it out.")
    try:
        if not (found := _AUTHORITY.fullmatch(given)) or not 0 < int(found["port"] or 1) < 65536:
            raise ValueError
        return _host(found["host"]) + (f":{int(found['port'])}" if found["port"] else "")
    except ValueError:
        raise InvalidCallError(f"The address has no valid host. {_WHAT_TO_GIVE}") from None


def _host(given: str) -> str:
    """Spelt as `allow_hosts` spells it. Raises ValueError."""
    if given.startswith("["):
        return f"[{ipaddress.IPv6Address(given[1:-1])}]"
    if not _NAME.fullmatch(host := normal_host(given)):
        raise ValueError
    # Chromium reads 0x7f.1 and 2130706433 as 127.0.0.1.
    return str(ipaddress.IPv4Address(host)) if _ENDS_IN_NUMBER.search(host) else host
