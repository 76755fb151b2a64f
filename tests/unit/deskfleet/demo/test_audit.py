from dataclasses import replace

import pytest

from deskfleet.demo.invoices import Entry, Invoice, discrepancies, invoices
from deskfleet.schema.result import Result

(INVOICE,) = invoices(1)
STORED = Entry(INVOICE, "123456")
RESULT = Result(batch="demo", id=INVOICE.number, status="succeeded", answer="Receipt 123456.")


def test_one_exact_entry_with_its_receipt_passes():
    assert not list(discrepancies([INVOICE], [STORED], [RESULT]))


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([], "was not stored"),
        ([STORED, Entry(INVOICE, "654321")], "was stored 2 times"),
        ([Entry(INVOICE, "654321")], "its task did not report"),
        ([STORED, Entry(replace(INVOICE, amount="1"), "654321")], "no task gave"),
    ],
)
def test_anything_else_is_named_although_the_task_succeeded(entries, words):
    (problem,) = discrepancies([INVOICE], entries, [RESULT])
    assert words in problem


def test_each_invoice_can_be_read_back_from_its_task():
    for invoice in invoices(12):
        assert Invoice.named_in(invoice.task("http://127.0.0.1:8000").instruction) == invoice
