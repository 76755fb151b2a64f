"""An application that counts what it is sent, and a fake desktop that uses it through the proxy.

A task's `start_url` is its form. The page is fetched when it opens, and a click submits it.
"""

import asyncio
import os
import signal
import socket
import zlib
from collections import Counter, deque
from contextlib import contextmanager
from functools import cache

from aiohttp import web

from agent_pod.agent import controller_client
from agent_pod.agent.attempt.lease import Lease
from agent_pod.desktop_protocol.interface import ActionError
from deskfleet.schema.pod_protocol import Directives, PermitAnswer
from deskfleet.standin.background_server import BackgroundServer
from tests.support.fake_desktop import FakeDesktop


class Forms(BackgroundServer):
    def __init__(self):
        self.submitted = Counter()
        self.visitors = deque(maxlen=100)
        """The pods that opened a form, the latest last."""
        self.opened_by = {}
        """The form that each pod opened last, the latest last."""
        self.unavailable = False
        """Every request is answered with 503, and has no effect."""
        self.turned_away = 0
        super().__init__(self._new_application(), "127.0.0.1", 0)

    @contextmanager
    def refusing_connections(self):
        self.__exit__()
        try:
            # Bound but not listening, so that no other program is given the port meanwhile.
            with socket.socket() as reserved:
                reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                reserved.bind((self.host, self.port))
                yield
        finally:
            self._application = self._new_application()
            self.__enter__()

    def task(self, form, **fields):
        return {
            "id": form,
            "instruction": f"Submit the form {form}.",
            "start_url": f"{self.url}/{form}",
            "allow_hosts": [f"{self.host}:{self.port}"],
            **fields,
        }

    def _new_application(self):
        application = web.Application(middlewares=[self._unless_unavailable])
        application.router.add_get("/{form}", self._show)
        application.router.add_post("/{form}", self._submit)
        return application

    @web.middleware
    async def _unless_unavailable(self, request, handler):
        if self.unavailable:
            self.turned_away += 1
            return web.Response(status=503)
        return await handler(request)

    async def _show(self, request):
        # A pod that only asks whether the application is up gives no name.
        if pod := request.headers.get("From"):
            self.opened_by.pop(pod, None)
            self.opened_by[pod] = request.match_info["form"]
            self.visitors.append(pod)
        return web.Response()

    async def _submit(self, request):
        self.submitted[request.match_info["form"]] += 1
        return web.Response()


class FormDesktop(FakeDesktop):
    def __init__(self):
        super().__init__(on_action=self._on_action, on_url=self._on_url)

    async def _on_url(self, url):
        # Each form looks different, so that every task has screenshots to store.
        self.scene = zlib.crc32(url.encode())
        await self.request("GET", url)
        if url.endswith("/poison"):
            os.kill(os.getpid(), signal.SIGKILL)

    async def _on_action(self, action):
        if action.name == "left_click":
            await self.request("POST", self.url)

    async def request(self, method, url):
        if b" 200 " not in (status := await self.status_line(method, url)):
            raise ActionError(f"{url} answered {status.decode().strip()}")

    async def status_line(self, method, url):
        reader, writer = await asyncio.open_unix_connection(self.proxy_socket)
        pod = os.environ.get("DESKFLEET_POD_NAME", "a pod")
        head = f"{method} {url} HTTP/1.1\r\nHost: forms\r\nFrom: {pod}\r\nContent-Length: 0\r\n\r\n"
        try:
            writer.write(head.encode())
            return await reader.readline()
        finally:
            writer.close()


@cache
def unfence():
    """Makes this process's pod one without fencing: it ignores its own clock and every 410."""
    fenced_request = controller_client.ControllerClient._request
    as_if_leased = {
        "/renew": Directives(version=0).model_dump_json(),
        "/permit": PermitAnswer(verdict="granted", max_tokens=1024).model_dump_json(),
    }

    async def request(self, method, route, *arguments):
        try:
            return await fenced_request(self, method, route, *arguments)
        except controller_client.TokenRevokedError:
            if "/attempts/" not in self.base:
                raise
            await asyncio.sleep(0.1)
            return as_if_leased.get(route, "{}")

    controller_client.ControllerClient._request = request
    Lease.holds = True
    Lease._lapse = lambda self: None
