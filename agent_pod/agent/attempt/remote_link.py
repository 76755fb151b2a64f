"""An attempt's link to its `remote` machine: made under the lease, and blamed when it fails."""

import asyncio
import importlib
import socket
from collections.abc import Callable
from typing import cast

from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.outages import Outage
from agent_pod.agent.proxy import task_hosts
from agent_pod.agent.proxy.dialling import HostRefusedError
from agent_pod.agent.proxy.host_policy import Target
from agent_pod.agent.proxy.server import Proxy
from agent_pod.agent.remote.link import (
    Link,
    LinkError,
    LinkLostError,
    LinkSettings,
    LinkSignInError,
)
from agent_pod.agent.remote.screen import RemoteScreen
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.browser_interface import BrowserDesktop
from deskfleet.schema.pod_protocol import Claim, Ending, ErrorKind, Fault
from deskfleet.schema.record import EventKind
from deskfleet.schema.remote import RemoteAddress
from deskfleet.schema.result import Reason
from deskfleet.schema.task import Screen

_CONNECT_S = 120


class RemoteLink:
    def __init__(
        self, claim: Claim, address: RemoteAddress, local: BrowserDesktop, proxy: Proxy
    ) -> None:
        self._claim = claim
        self._address = address
        self._target = Target(address.host, address.port)
        self._proxy = proxy
        self._screen = RemoteScreen(local)
        self._is_public = True
        self.desktop = cast(BrowserDesktop, self._screen)

    async def open(self, attempt: RunningAttempt, secrets: Secrets) -> Ending | None:
        """Gives the ending if it fails. Otherwise the claim's task gets the machine's `screen`."""
        claim, machine = self._claim, str(self._target)
        await attempt.lease.held()
        try:
            async with asyncio.timeout(_CONNECT_S):
                link = await self._connect(secrets, paused=lambda: not attempt.lease.holds)
        except HostRefusedError:
            # A row does not choose its login's machine, and may reach the others.
            fault = Fault(source="link", host=machine) if claim.login else None
            return _not_set_up(f"The task may not reach its machine, {machine}.", fault)
        except LinkSignInError as error:
            fault = Fault(source="sign_in", host=machine, answered=True)
            return _not_set_up(f"The sign-in to {machine} failed. {error}", fault)
        except LinkError as error:
            fault = Fault(source="link", host=machine, answered=True)
            return _not_set_up(f"The machine {machine} was not connected. {error}", fault)
        except OSError as error:
            outage = Outage.of_error(machine, error)
            return _not_set_up(str(outage), outage.fault)
        width, height = size = link.frame().size
        screen = Screen.model_construct(width=width, height=height)
        claim.task = claim.task.model_copy(update={"screen": screen})
        protocol = self._address.protocol.upper()
        attempt.note_event(
            EventKind.REMOTE, f"Connected to {machine} by {protocol}, at {width}x{height}."
        )
        await self._screen.attach(link, claim.model.screenshot_size(size), claim.task.settle_ms)
        return None

    async def close(self) -> None:
        await self._screen.hang_up()

    def ending(self, lost: LinkLostError, attempt: RunningAttempt) -> Ending:
        message = f"The link to {self._target} was lost, so input stopped: {str(lost).rstrip('.')}."
        attempt.note_error(ErrorKind.LINK_LOST)
        attempt.note_event(EventKind.REMOTE, message)
        fault = Fault(source="host", host=str(self._target), answered=True)
        return Ending(reason=Reason.DESKTOP_FAILED, message=message, fault=fault)

    async def _connect(self, secrets: Secrets, paused: Callable[[], bool]) -> Link:
        # Imported late: few tasks need these.
        from agent_pod.agent.remote.certificates import check_certificate

        address, screen = self._address, self._claim.task.screen
        module = f"agent_pod.agent.remote.{address.protocol}"
        protocol = await asyncio.to_thread(importlib.import_module, module)
        settings = LinkSettings(
            address.host,
            address.port,
            self._dial,
            (screen.width, screen.height),
            lambda chain: check_certificate(address, chain, is_public=self._is_public),
            user=secrets.login_from_url(address.user),
            password=secrets.value(address.password_secret) if address.password_secret else "",
            wants_certificate=bool(address.fingerprint),
            paused=paused,
        )
        link: Link = await protocol.connect(settings)
        return link

    async def _dial(self) -> socket.socket:
        allowed = task_hosts.hosts_for_link(self._claim.task, self._target)
        near_end, self._is_public = await self._proxy.tunnel(self._target, allowed)
        return near_end


def _not_set_up(message: str, fault: Fault | None = None) -> Ending:
    return Ending(reason=Reason.SETUP_FAILED, message=message, fault=fault)
