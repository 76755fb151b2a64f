"""The application's two pages."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from string import Template

from deskfleet.demo.invoices import Entry
from deskfleet.demo.visual_markers import (
    DIGIT_SEGMENTS,
    FIELD_COLOURS,
    LIT_COLOUR,
    RECEIPT_COLOUR,
    RECEIPT_SIZE,
    SAVE_COLOUR,
    segment_boxes,
)

_PAGE = Template(files("deskfleet.demo").joinpath("page.html").read_text(encoding="utf-8"))
_ROWS_SHOWN = 9
_LABELS = {"supplier": "Supplier", "number": "Invoice number", "amount": "Amount"}
_ICONS = {
    "supplier": "M3 18V3h9v15M12 8h5v10M1 18h18M6.5 7h2M6.5 11h2",
    "number": "M8 2 6 18M14 2l-2 16M3 7h15M2 13h15",
    "amount": "M1 5h18v11H1zM10 8.2a2.3 2.3 0 1 0 .01 0",
}


def form_page(order: Sequence[str], entries: Sequence[Entry]) -> str:
    fields = "".join(
        f'<label for="{name}">{_LABELS[name]}</label><div class="field">'
        f'<svg viewBox="0 0 20 20" style="background:{FIELD_COLOURS[name]}">'
        f'<path d="{_ICONS[name]}"/></svg><input id="{name}" name="{name}" required></div>'
        for name in order
    )
    return _page(
        '<h1>New invoice</h1><form method="post" action="/invoices" autocomplete="off" '
        f'spellcheck="false">{fields}'
        f'<button style="background:{SAVE_COLOUR}">Save invoice</button></form>',
        entries,
    )


def receipt_page(entry: Entry, entries: Sequence[Entry]) -> str:
    segments = "".join(
        f'<rect x="{x}" y="{y}" width="{w}" height="{h}" rx="2" fill="{LIT_COLOUR}"/>'
        for place, digit in enumerate(entry.receipt)
        for name, (x, y, w, h) in segment_boxes(place).items()
        if name in DIGIT_SEGMENTS[digit]
    )
    width, height = RECEIPT_SIZE
    return _page(
        f"<h1>Invoice saved</h1><p>{escape(entry.invoice.number)} from "
        f"{escape(entry.invoice.supplier)} is in the ledger.</p><label>Receipt number</label>"
        f'<svg class="receipt" width="{width}" height="{height}" role="img" '
        f'aria-label="{entry.receipt}" style="background:{RECEIPT_COLOUR}">{segments}</svg>'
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
