"""Tells whether a request plainly comes from the controller's own machine."""

import re
from ipaddress import ip_address

from starlette.types import Scope

from controller.api.wire import header

# Such as Forwarded, X-Forwarded-For, X-Real-IP, CF-Connecting-IP and X-Envoy-Original-Path.
_ADDED_BY_PROXIES = re.compile(rb"forwarded|original|proxy|^via$|-ip$")
_HOST_AND_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")


def is_plainly_local(listens_on: str, scope: Scope) -> bool:
    """The peer's address proves nothing: a reverse proxy connects from loopback too."""
    host = _HOST_AND_PORT.fullmatch(header(scope, b"host"))
    return (
        _is_loopback(listens_on)
        # Another name is a proxy's, or that of a page which has pointed its own name here.
        and host is not None
        and _is_loopback(host[1] or host[2])
        # Left to its defaults, nginx adds no header, but speaks HTTP/1.0.
        and scope["http_version"] != "1.0"
        and not any(_ADDED_BY_PROXIES.search(name) for name, _ in scope["headers"])
    )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
