"""A site that hands out files and takes saves, and a real desktop that reaches it under a name."""

import asyncio
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

from aiohttp import web

from tests.support.desktop import eventually, open_workbench
from tests.support.page_server import PageServer

CONTENT = b"7,kg\n" * 4000
BUTTON = (200, 200)


def button(script, more=""):
    """A page with a button at `BUTTON`."""
    return f'<button style="width:500px;height:250px" onclick="{script}">Go</button>{more}'


def link_download(address, name=""):
    link = f"{{href: {address}, download: '{name}'}}"
    return f"Object.assign(document.createElement('a'), {link}).click();"


class OfficeSite(PageServer):
    """`/files/NAME` is `CONTENT`. `/save` keeps its body in `saved`, after `?after=SECONDS`.

    A file with `?hold=head` or `?hold=body` stops there while `holding` is set. One with `?cut`
    ends half way while `cutting` is set, and one with `?chunked` gives no length.
    """

    def __init__(self, pages=None):
        super().__init__(pages)
        self.saved = []
        self.holding = self.cutting = True

    async def _answer(self, request):
        ordinary = await super()._answer(request)
        if request.path.startswith("/files/"):
            return await self._file(request)
        if request.path == "/save":
            body = await request.text()
            await asyncio.sleep(float(request.query.get("after", 0)))
            self.saved.append(body)
        return ordinary

    async def _file(self, request):
        query, half = request.query, len(CONTENT) // 2
        answer = web.StreamResponse(headers={"Content-Disposition": "attachment"})
        if "chunked" not in query:
            answer.content_length = len(CONTENT)
        with suppress(ConnectionError):
            await self._hold(query.get("hold") == "head")
            await answer.prepare(request)
            await answer.write(CONTENT[:half])
            await self._hold(query.get("hold") == "body")
            if "cut" in query and self.cutting:
                request.transport.close()
            else:
                await answer.write(CONTENT[half:])
        return answer

    async def _hold(self, applies):
        while applies and self.holding:
            await asyncio.sleep(0.02)


class Office:
    """Unlike loopback, a name over plain HTTP is a site that Chromium calls insecure."""

    def __init__(self, bench, site):
        self.site, self.desktop, self.do, self.shell = site, bench.desktop, bench.do, bench.shell
        self.origin = f"http://office.test:{site.port}"
        self.notices = []

    async def show(self, html, origin=None):
        path = f"/page{len(self.site.pages)}"
        self.site.pages[path] = html
        await self.desktop.open_url((origin or self.origin) + path)
        await self.desktop.screenshot()
        self.desktop.take_notices()
        self.notices.clear()
        self.site.saved.clear()

    async def press(self, script, more="", origin=None):
        await self.show(button(script, more), origin)
        await self.do("left_click", coordinate=BUTTON)

    async def told(self, kind, times=1):
        """The details of the notices of that kind, once there are that many."""

        async def look():
            await self.desktop.unfinished_downloads()
            self.notices += self.desktop.take_notices()
            details = [each.detail for each in self.notices if each.kind == kind]
            return details if len(details) >= times else None

        return await eventually(look, 30)

    async def saves(self):
        async def look():
            return self.site.saved

        return await eventually(look, 30)


@asynccontextmanager
async def open_office():
    async def loopback(_):
        return [ip_address("127.0.0.1")]

    with OfficeSite() as site:
        hosts = [f"{name}:{site.port}" for name in ("office.test", "other.test", "127.0.0.1")]
        async with open_workbench(more_hosts=hosts, resolve=loopback) as bench:
            yield Office(bench, site)
