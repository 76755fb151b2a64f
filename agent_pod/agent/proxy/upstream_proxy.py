"""A company's proxy, through which the desktop's traffic goes on."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Self
from urllib.parse import unquote, urlsplit

from pydantic_settings import BaseSettings, SettingsConfigDict

from agent_pod.agent.proxy.host_policy import Address, Network, Target, address_class
from deskfleet.schema.hosts import HostPattern


class UpstreamSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DESKFLEET_", env_ignore_empty=True)

    upstream_proxy: str | None = None
    no_proxy: str = ""


@dataclass(frozen=True)
class Upstream:
    server: Target
    headers: list[tuple[bytes, bytes]] = field(repr=False)
    direct_hosts: list[HostPattern]
    direct_networks: list[Network]

    @classmethod
    def from_settings(cls, settings: UpstreamSettings) -> Self | None:
        entries = settings.no_proxy.replace(",", " ").split()
        if (given := settings.upstream_proxy) is None or "*" in entries:
            return None
        # The value may hold a password, so the error does not repeat it.
        problem = ValueError("DESKFLEET_UPSTREAM_PROXY must be http://[USER:PASSWORD@]HOST:PORT.")
        try:
            url = urlsplit(given if "://" in given else f"http://{given}")
            port = url.port or 80
        except ValueError:
            raise problem from None
        if url.scheme != "http" or not url.hostname:
            raise problem
        headers = []
        if url.username:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}".encode()
            headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login)))
        return cls(Target(url.hostname, port), headers, *_read_no_proxy(entries))

    def carries(self, target: Target, addresses: Sequence[Address]) -> bool:
        """Loopback is never sent on: there it would mean the company proxy's own machine."""
        return not (
            any(pattern.matches(target.host, target.port) for pattern in self.direct_hosts)
            or any(address in network for address in addresses for network in self.direct_networks)
            or any(address_class(address) == "loopback" for address in addresses)
        )


def _read_no_proxy(entries: list[str]) -> tuple[list[HostPattern], list[Network]]:
    hosts, networks = [], []
    for entry in entries:
        try:
            networks.append(ip_network(entry, strict=False))
        except ValueError:
            try:
                domain = HostPattern.parse(entry.removeprefix("*").removeprefix("."))
            except ValueError as error:
                raise ValueError(f"DESKFLEET_NO_PROXY: {error}.") from None
            hosts += [domain, HostPattern(f"*.{domain.host}", domain.port)]
    return hosts, networks
