"""The chart's test of a task's pod. It runs in place of the agent, beside a real desktop.

It needs no key or controller, and talks only to a page that it serves on the pod's loopback.
"""

import asyncio
import os
import shlex
import sys
from contextlib import AsyncExitStack
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web

from agent_pod.agent.desktop_client.sandbox import await_container
from agent_pod.agent.proxy.host_policy import Address
from agent_pod.agent.proxy.server import Proxy
from agent_pod.desktop_protocol.interface import ActionError, DesktopError
from agent_pod.desktop_protocol.wire import PROXY_SOCKET_NAME

_COMMAND_S = 60
_NAME = "check.deskfleet.test"
# Kubernetes writes a projected volume's files under ..data, and its tokens are JWTs. So this finds
# the token of any webhook, wherever it is mounted.
_FIND_TOKENS = r"""
while read -r _ folder _; do
  grep -RlsE '^eyJ[A-Za-z0-9_-]+\.eyJ' "$folder/..data/"
done </proc/mounts
"""


async def check(folder: Path, token: Path | None = None) -> None:
    """Raises DesktopError or ActionError, which says what is missing.

    `token` is the file of the agent's workload identity.
    """
    if token and not os.access(token, os.R_OK):
        raise DesktopError(f"The agent cannot read its workload identity's token, {token}.")
    asked: set[str] = set()

    async def page(request: web.BaseRequest) -> web.Response:
        asked.add(request.path)
        return web.Response(text="<h1>deskfleet</h1>", content_type="text/html")

    async with AsyncExitStack() as parts:
        site = web.ServerRunner(web.Server(page), shutdown_timeout=0.1)
        await site.setup()
        parts.push_async_callback(site.cleanup)
        await web.TCPSite(site, "127.0.0.1", 0).start()
        port = site.addresses[0][1]

        proxy = Proxy(_to_loopback)
        parts.push_async_callback(proxy.close)
        await proxy.serve(folder / PROXY_SOCKET_NAME)
        proxy.open([f"127.0.0.1:{port}", f"{_NAME}:{port}"], lambda _: None)

        desktop = await (await await_container(folder)).only_desktop()
        parts.push_async_callback(desktop.close)
        await desktop.open_url(f"http://127.0.0.1:{port}/browser")
        await desktop.screenshot()
        said = await desktop.bash(
            f"curl -qsS -m 30 -o /dev/null http://127.0.0.1:{port}/shell; "
            f"curl -qsS -m 30 -o /dev/null --noproxy '*' http://{_NAME}:{port}/plain; "
            f"LD_PRELOAD= curl -qs -m 3 -o /dev/null --noproxy '*' http://127.0.0.1:{port}/direct",
            _COMMAND_S,
        )
        found = await desktop.bash(_search_for(token), _COMMAND_S)
    if paths := [line for line in found.text.splitlines() if line.startswith("/")]:
        raise DesktopError(
            f"The desktop can read an identity's token: {', '.join(paths[:3])}. An admission "
            "webhook has probably changed the pod. Have it leave the container named desktop alone."
        )
    if "/direct" in asked:
        raise DesktopError(
            "The desktop can go round its proxy, and so round allow_hosts. "
            "Build its image from the same version as the chart."
        )
    if not {"/shell", "/plain"} <= asked:
        raise DesktopError(f"The desktop's shell does not reach its proxy: {said.text.strip()}")


async def _to_loopback(_: str) -> list[Address]:
    return [ip_address("127.0.0.1")]


def _search_for(token: Path | None) -> str:
    """A command that prints the path of each token that the desktop can read."""
    if token is None:
        return f"{_FIND_TOKENS}true"
    # In a pod whose containers share their processes, /proc leads to the agent's files.
    return f"{_FIND_TOKENS}grep -ls . /proc/[0-9]*/root{shlex.quote(str(token))}; true"


if __name__ == "__main__":
    try:
        asyncio.run(check(*map(Path, sys.argv[1:])))
    except (DesktopError, ActionError) as error:
        sys.exit(str(error))
    print("A desktop started, showed a page, and reached nothing but its proxy.")
