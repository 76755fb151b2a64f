"""A data-entry application that stores whatever it is sent, a second copy included.

`python -m deskfleet.demo.application --port 8000` runs it alone. `GET /entries` lists what it has,
and `GET /entries?number=INV-2001` narrows that by any field.
"""

import random
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

import typer
from aiohttp import web

from deskfleet.demo import markers
from deskfleet.demo.invoices import Entry, Invoice
from deskfleet.standin.background_server import BackgroundServer
from deskfleet.standin.command_line import Host, Port, serve_until_signal

_PAGE = Template(files("deskfleet.demo").joinpath("page.html").read_text(encoding="utf-8"))
_ROWS_SHOWN = 9
_LABELS = {"supplier": "Supplier", "number": "Invoice number", "amount": "Amount"}
_ICONS = {
    "supplier": "M3 18V3h9v15M12 8h5v10M1 18h18M6.5 7h2M6.5 11h2",
    "number": "M8 2 6 18M14 2l-2 16M3 7h15M2 13h15",
    "amount": "M1 5h18v11H1zM10 8.2a2.3 2.3 0 1 0 .01 0",
}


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
        order = random.sample(list(markers.FIELD_COLOURS), k=len(markers.FIELD_COLOURS))
        return web.Response(text=form_page(order, self.entries), content_type="text/html")

    async def _save(self, request: web.Request) -> web.Response:
        form = await request.post()
        invoice = Invoice(**{name: str(form.get(name, "")) for name in markers.FIELD_COLOURS})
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
    return str(random.randrange(10 ** (markers.RECEIPT_DIGITS - 1), 10**markers.RECEIPT_DIGITS))


def form_page(order: Sequence[str], entries: Sequence[Entry]) -> str:
    fields = "".join(
        f'<label for="{name}">{_LABELS[name]}</label><div class="field">'
        f'<svg viewBox="0 0 20 20" style="background:{markers.FIELD_COLOURS[name]}">'
        f'<path d="{_ICONS[name]}"/></svg><input id="{name}" name="{name}" required></div>'
        for name in order
    )
    return _page(
        '<h1>New invoice</h1><form method="post" action="/invoices" autocomplete="off" '
        f'spellcheck="false">{fields}'
        f'<button style="background:{markers.SAVE_COLOUR}">Save invoice</button></form>',
        entries,
    )


def receipt_page(entry: Entry, entries: Sequence[Entry]) -> str:
    segments = "".join(
        f'<rect x="{x}" y="{y}" width="{w}" height="{h}" rx="2" fill="{markers.LIT_COLOUR}"/>'
        for place, digit in enumerate(entry.receipt)
        for name, (x, y, w, h) in markers.segment_boxes(place).items()
        if name in markers.DIGIT_SEGMENTS[digit]
    )
    width, height = markers.RECEIPT_SIZE
    return _page(
        f"<h1>Invoice saved</h1><p>{escape(entry.invoice.number)} from "
        f"{escape(entry.invoice.supplier)} is in the ledger, "
        f"with receipt number {entry.receipt}.</p>"
        # A routine reads the number from that sentence, and the policy from this drawing.
        f'<svg class="receipt" width="{width}" height="{height}" aria-hidden="true" '
        f'style="background:{markers.RECEIPT_COLOUR}">{segments}</svg>'
        '<a href="/">Enter another invoice</a>',
        entries,
    )


def _page(panel: str, entries: Sequence[Entry]) -> str:
    rows = "".join(
        f"<tr><td>{escape(i.number)}<td>{escape(i.supplier)}<td>{escape(i.amount)}"
        for i in (entry.invoice for entry in reversed(entries[-_ROWS_SHOWN:]))
    )
    nothing = '<tr><td class="empty" colspan="3">Nothing has been entered yet.'
    return _PAGE.substitute(panel=panel, count=len(entries), rows=rows or nothing)


def main(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Serve the demo's invoice application, and print its address."""
    application = Application(host, port)
    serve_until_signal(application, lambda: application.url)


if __name__ == "__main__":
    typer.run(main)
