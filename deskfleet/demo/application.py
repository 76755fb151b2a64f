"""A data-entry application that stores whatever it is sent, a second copy included.

`python -m deskfleet.demo.application --port 8000` runs it alone. `GET /entries` lists what it has,
and `GET /entries?number=INV-2001` narrows that by any field.
"""

import random

import typer
from aiohttp import web

from deskfleet.demo.invoices import Entry, Invoice
from deskfleet.demo.pages import form_page, receipt_page
from deskfleet.demo.visual_markers import FIELD_COLOURS, RECEIPT_DIGITS
from deskfleet.standin.background_server import BackgroundServer
from deskfleet.standin.command_line import Host, Port, serve_until_signal


class Application(BackgroundServer):
    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        self._entries: dict[str, Entry] = {}
        application = web.Application()
        application.router.add_get("/", self._show_form)
        application.router.add_post("/invoices", self._save)
        application.router.add_get("/receipts/{receipt}", self._show_receipt)
        application.router.add_get("/entries", self._list_entries)
        super().__init__(application, host, port)

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    async def _show_form(self, _: web.Request) -> web.Response:
        # A new order for each visit, so that only looking at this screen finds the right field.
        order = random.sample(list(FIELD_COLOURS), k=len(FIELD_COLOURS))
        return web.Response(text=form_page(order, self.entries), content_type="text/html")

    async def _save(self, request: web.Request) -> web.Response:
        form = await request.post()
        invoice = Invoice(**{name: str(form.get(name, "")) for name in FIELD_COLOURS})
        while (receipt := _any_receipt()) in self._entries:
            pass
        self._entries[receipt] = Entry(invoice, receipt)
        raise web.HTTPSeeOther(f"/receipts/{receipt}")

    async def _show_receipt(self, request: web.Request) -> web.Response:
        if not (entry := self._entries.get(request.match_info["receipt"])):
            raise web.HTTPNotFound(text="There is no such receipt.")
        return web.Response(text=receipt_page(entry, self.entries), content_type="text/html")

    async def _list_entries(self, request: web.Request) -> web.Response:
        rows = [{**vars(entry.invoice), "receipt": entry.receipt} for entry in self.entries]
        wanted = request.query.items()
        return web.json_response([r for r in rows if all(r.get(k) == v for k, v in wanted)])


def _any_receipt() -> str:
    return str(random.randrange(10 ** (RECEIPT_DIGITS - 1), 10**RECEIPT_DIGITS))


def main(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Serve the demo's invoice application, and print its address."""
    application = Application(host, port)
    serve_until_signal(application, lambda: application.url)


if __name__ == "__main__":
    typer.run(main)
