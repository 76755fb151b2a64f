"""Whether a failure was a host's and not the task's, and waiting for that host."""

import asyncio
import re
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from agent_pod.agent.attempt.credentials import hosts_of_login
from agent_pod.agent.clocks import TaskClock
from agent_pod.agent.outages import Outage
from agent_pod.agent.proxy.host_health import Contact
from agent_pod.agent.proxy.host_policy import Target
from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.proxy.task_hosts import start_targets, target_of_url
from agent_pod.desktop_protocol.interface import PageLoad
from deskfleet.schema.hosts import HostPattern
from deskfleet.schema.task import Task

_EVER = -1


class HostWatch:
    """A `mark` says from when on the proxy's observations bear on a failure."""

    def __init__(self, task: Task, proxy: Proxy, clock: TaskClock) -> None:
        self._start_url = urlsplit(task.start_url or "")
        self._start_targets = start_targets(task)
        self._login_hosts = [*map(HostPattern.parse, hosts_of_login(task))]
        self._proxy = proxy
        self._health = proxy.health
        self._clock = clock
        self.mark = proxy.health.mark
        self.exchanges = proxy.exchanges

    def behind_page(self, page: PageLoad, mark: int) -> Outage | None:
        """The desktop's word counts only for an allowed host that it did ask."""
        target = target_of_url(page.url)
        if target is None or (contact := self._health.last_of(target)) is None:
            return None
        signs_in = any(host.matches(target.host, target.port) for host in self._login_hosts)
        if page.status and (
            outage := Outage.of_status(str(target), page.status, had_credentials=signs_in)
        ):
            return outage
        if page.problem and contact.order > mark and contact.outage:
            return contact.outage
        return Outage(str(target), cause="it gave no answer") if page.silent else None

    def refusal_behind(self, page: PageLoad) -> str | None:
        """Over TLS, the browser cannot tell a refused host from one that is down."""
        target = target_of_url(page.url)
        if target not in self._proxy.refused:
            return None
        return f"it leads to {target}, which the task may not reach."

    async def behind_command(
        self, mark: int, said: str, target: Target | None = None
    ) -> Outage | None:
        """A command stops at its first failure, so only the last host that it asked is suspect."""
        contact = self._health.last_of(target) if target else self._health.last_since(mark)
        if contact is None:
            return None
        outage = await self._outage_of(contact, mark)
        if outage and outage.status and not (contact.known or self._is_start(contact)):
            # The probe had to guess a path, and many gateways answer 503 where they have no route.
            return outage if re.search(rf"\b{outage.status}\b", said) else None
        return outage

    async def of_start_host(self, mark: int = _EVER) -> Outage | None:
        contacts = filter(None, map(self._health.last_of, self._start_targets))
        return await self._outage_of(max(contacts, key=lambda c: c.order, default=None), mark)

    async def of_start_page(self) -> Outage | None:
        """It is asked afresh, since some other address of a host may always answer 503."""
        return await self.of_start_host(self.mark())

    def may_come_back(self, outage: Outage) -> bool:
        """A host that this attempt has never reached may be a mistake in the task."""
        contact = self._contact(outage)
        return contact is not None and contact.was_ever_up and not outage.is_sign_in

    async def wait_out(self, outage: Outage, delays: Iterator[float]) -> bool:
        """Return when it is worth trying again. False if no probe found the host down.

        Only for the start page is a path known whose answer is worth waiting for.
        """
        contact, was_down = self._contact(outage), False
        with self._clock.stopped(str(outage)):
            while contact:
                await asyncio.sleep(next(delays))
                still = await self._probe(contact)
                was_down |= still is not None
                if not still or still.is_sign_in or not self._is_start(contact):
                    break
        return was_down

    def _is_start(self, contact: Contact) -> bool:
        return contact.target in self._start_targets

    def _contact(self, outage: Outage) -> Contact | None:
        target = target_of_url(f"http://{outage.host}")
        return self._health.last_of(target) if target else None

    async def _outage_of(self, contact: Contact | None, mark: int) -> Outage | None:
        if contact is None:
            return None
        if contact.known and contact.order > mark:
            return contact.outage
        with self._clock.stopped():
            return await self._probe(contact)

    async def _probe(self, contact: Contact) -> Outage | None:
        if not self._is_start(contact):
            return await self._proxy.probe(contact.target, contact.scheme)
        # The query may hold a token, and says little about whether the application is up.
        path = quote(self._start_url.path or "/", safe="/%:@!$&'()*+,;=")
        scheme = self._start_url.scheme if contact.target == self._start_targets[0] else "https"
        return await self._proxy.probe(contact.target, scheme, path)
