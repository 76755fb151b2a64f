"""Host names and addresses, and the patterns of `allow_hosts`."""

import ipaddress
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self
from urllib.parse import urlsplit

PUBLIC = "public"
"""In `allow_hosts`, every host at a public address."""

_PORTS = {"http": 80, "https": 443}
_LINE = re.compile(r'allow_hosts: (\["[-\w.:*\[\]", ]+"\])$', re.MULTILINE)
_PATTERN = re.compile(r"(?P<host>\[[^\]]+\]|[^:/\s\[\]@]+)(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


def hosts_line(hosts: Iterable[str]) -> str:
    """A line to paste into a task file."""
    return f"allow_hosts: {json.dumps(list(dict.fromkeys(hosts)), ensure_ascii=False)}"


def hosts_in_line(message: str) -> list[str]:
    """Those of the `hosts_line` that ends a result's message, if one does."""
    lines = _LINE.findall(message)
    return re.findall(r'"([^", ]+)"', lines[-1]) if lines else []


@lru_cache(maxsize=1024)
def normal_host(host: str) -> str:
    """One spelling for each host: lower case, ASCII, no brackets and no final dot."""
    host = host.strip("[]").removesuffix(".")
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return host.encode("idna").decode().lower()


def host_of_url(url: str | None) -> str:
    """Its `host:port` in normal form. Empty unless it is a web address."""
    try:
        parts = urlsplit(url or "")
        if parts.scheme not in _PORTS or not parts.hostname:
            return ""
        host = normal_host(parts.hostname)
        return f"{f'[{host}]' if ':' in host else host}:{parts.port or _PORTS[parts.scheme]}"
    except ValueError:
        return ""


def site_of(host: str) -> str:
    """Names the application at a `host:port`. A move from HTTP to HTTPS does not change it."""
    return host.removesuffix(":443").removesuffix(":80")


def is_loopback(host: str) -> bool:
    """Whether it is `localhost` or a loopback address without brackets. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class HostPattern:
    """A name, `*.name` or an address, on one port or on any."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        problem = ValueError(
            f"{text!r} is not a host; write example.com, *.example.com or 127.0.0.1:8000"
        )
        found = _PATTERN.fullmatch(text.strip())
        if not found:
            raise problem
        try:
            host = normal_host(found["host"])
            if not _NAME.fullmatch(host):
                ipaddress.IPv6Address(host)
        except ValueError:
            raise problem from None
        port = int(found["port"]) if found["port"] else None
        if port is not None and not 0 < port < 65536:
            raise problem
        return cls(host, port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def matches(self, host: str, port: int) -> bool:
        """`host` is in normal form. `*.example.com` does not cover `example.com` itself."""
        if self.port not in (None, port):
            return False
        if self.host.startswith("*."):
            return host.endswith(self.host[1:])
        return host == self.host
