"""Pages on loopback, and a log of every request for them."""

from html import escape

from aiohttp import web

from deskfleet.standin.background_server import BackgroundServer


def list_page(query, rows):
    """A search's result, which repeats the query as real ones do."""
    query = escape(query)
    cells = "".join("<tr>" + "".join(f"<td>{escape(cell)}" for cell in row) for row in rows)
    return f'<h1>Results for {query}</h1><table><tr><td><input value="{query}"><td>{cells}</table>'


class PageServer(BackgroundServer):
    """`pages` gives each path its HTML, or a status to fail with."""

    def __init__(self, pages=None, host="127.0.0.1"):
        self.pages = pages or {}
        self.requests = []
        """Each as `METHOD /path?query body`."""
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._answer)
        super().__init__(application, host, 0)

    @property
    def address(self):
        return f"{self.host}:{self.port}"

    @property
    def posts(self):
        return [request for request in self.requests if request.startswith("POST")]

    async def _answer(self, request):
        self.requests.append(f"{request.method} {request.path_qs} {await request.text()}".strip())
        page = self.pages.get(request.path, "")
        if isinstance(page, int):
            return web.Response(status=page)
        return web.Response(text=page, content_type="text/html")
