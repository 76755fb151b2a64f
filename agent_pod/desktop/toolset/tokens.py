"""Takes what may sign someone in out of a line of the console or of the network."""

import re
from collections.abc import Iterable

_NAME = (
    r"token|secret|passw|pwd|credential|jwt|csrf|xsrf|cookie|ticket|saml|session|sessid"
    r"|signature|authorization|(?:key|sig|auth)(?![a-z])"
)
_TOKENS = re.compile(
    rf"""(?P<login>://)[^/?#\s]*(?=@)
    | (?P<query>[?&#;](?:code|sid|state|hmac|policy|x-amz-[\w-]*|x-goog-[\w-]*)=)[^&#\s"']+
    | (?P<opaque>[?&#][\w.-]{{1,40}}=)(?=[^&#\s"']*\d)[\w.%~+/=-]{{20,}}
    | (?P<param>[?&#;][\w.-]{{0,40}}(?:{_NAME})[\w.-]{{0,40}}=)[^&#\s"']+
    | (?P<named>(?:{_NAME})[\w-]{{0,20}}["']?\ ?[:=]\ ?["']?(?:(?:bearer|basic)\ )?)[^\s"'&,]+
    | (?P<scheme>\bbearer\ )[\w.~+/=-]{{8,}}
    | \b(?-i:eyJ)[\w-]{{4,}}\.[\w.-]+""",
    re.IGNORECASE | re.VERBOSE,
)


def without_tokens(line: str, secrets: Iterable[str] = ()) -> str:
    """The task's `secrets` stay whole, for the agent would not know a part of one."""
    kept = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    parts = re.split(f"({kept})", line) if kept else [line]
    parts[::2] = [_TOKENS.sub(_removed, part) for part in parts[::2]]
    return "".join(parts)


def _removed(found: re.Match[str]) -> str:
    return f"{found[found.lastgroup] if found.lastgroup else ''}[removed]"
