"""The browser's cookies in the Netscape format that `curl -b` reads and `curl -c` writes."""

import re
from collections.abc import Iterable

from agent_pod.desktop.browser.devtools import Json

_HTTP_ONLY = "#HttpOnly_"
_BREAKS_A_LINE = re.compile("[\0-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
_LINE = re.compile(
    rf"^({_HTTP_ONLY})?([^#\s]+)\t(TRUE|FALSE)\t(/[^\t\n]*)\t(TRUE|FALSE)\t(\d{{1,12}})"
    r"\t([^\t\n]+)\t([^\t\n]*)$",
    re.MULTILINE,
)


def written(cookies: Iterable[Json]) -> str:
    """With no mark for HttpOnly, which `wget` would take for a comment."""
    lines = ["# Netscape HTTP Cookie File"]
    for cookie in cookies:
        fields = (
            cookie["domain"].strip("[]"),
            str(cookie["domain"].startswith(".")).upper(),
            cookie["path"],
            str(cookie["secure"]).upper(),
            str(max(int(cookie["expires"]), 0)),
            cookie["name"],
            cookie["value"],
        )
        if cookie["name"] and not _BREAKS_A_LINE.search("".join(fields)):
            lines.append("\t".join(fields))
    return "\n".join(lines) + "\n"


def changed(before: str, after: str) -> list[Json]:
    """The cookies that a command has added or changed, for `Storage.setCookies`."""
    known = {line[1:] for line in _LINE.findall(before)}
    return [_cookie(*line) for line in _LINE.findall(after) if line[1:] not in known]


def _cookie(http_only: str, *fields: str) -> Json:
    domain, is_wide, path, secure, expires, name, value = fields
    host = f"[{domain}]" if ":" in domain else domain.lstrip(".")
    return {
        "url": f"{'https' if secure == 'TRUE' else 'http'}://{host}/",
        "name": name,
        "value": value,
        "path": path,
        "secure": secure == "TRUE",
        "httpOnly": bool(http_only),
        **({"domain": f".{host}"} if is_wide == "TRUE" else {}),
        **({"expires": int(expires)} if int(expires) else {}),
    }
