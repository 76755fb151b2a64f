"""The chart's test of a task's pod. It runs in place of the agent, beside a real desktop.

It needs no key or controller, and talks only to a page that it serves on the pod's loopback.
"""

import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from agent_pod.agent.desktop_client.client import connect
from agent_pod.agent.proxy.server import Proxy
from agent_pod.desktop_protocol.interface import ActionError, DesktopError
from agent_pod.desktop_protocol.wire import PROXY_SOCKET_NAME

_COMMAND_S = 60


async def check(folder: Path) -> None:
    """Raises DesktopError or ActionError, which says what is missing."""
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

        proxy = Proxy()
        parts.push_async_callback(proxy.close)
        await proxy.serve(folder / PROXY_SOCKET_NAME)
        proxy.open([f"127.0.0.1:{port}"], lambda _: None)

        desktop = await connect(folder)
        parts.push_async_callback(desktop.close)
        await desktop.open_url(f"http://127.0.0.1:{port}/browser")
        await desktop.screenshot()
        said = await desktop.bash(
            f"curl -qsS -m 30 -o /dev/null http://127.0.0.1:{port}/shell; "
            f"curl -qs -m 3 -o /dev/null --noproxy '*' http://127.0.0.1:{port}/direct",
            _COMMAND_S,
        )
    if "/direct" in asked:
        raise DesktopError(
            "The desktop can go round its proxy, and so round allow_hosts. "
            "Build its image from the same version as the chart."
        )
    if "/shell" not in asked:
        raise DesktopError(f"The desktop's shell does not reach its proxy: {said.text.strip()}")


if __name__ == "__main__":
    try:
        asyncio.run(check(Path(sys.argv[1])))
    except (DesktopError, ActionError) as error:
        sys.exit(str(error))
    print("A desktop started, showed a page, and reached nothing but its proxy.")
