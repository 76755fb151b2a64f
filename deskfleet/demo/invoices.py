"""The demo's work: a sheet of invented invoices, its job, and the audit afterwards."""

import csv
import io
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from typing import Self
from urllib.parse import urlsplit

from deskfleet.schema.result import Result, Status
from deskfleet.schema.task import Task
from deskfleet.taskfiles import ReadOptions, TaskFile, read_tasks

_SUPPLIERS = (
    "Quillmoor Paper Co.",
    "Brûlerie du Quai Bleu",
    "Tarnwick Bolt & Rivet",
    "Fernhollow Glassworks",
    "Möwenfels Logistik GmbH",
    "Saltmarsh Cable Ltd",
    "Cerámicas Río Lento",
    "Ashgrove Lift Repairs",
    "Pebblegate Print Studio",
    "Žlutý Jeřáb s.r.o.",
    "Larkspur Cold Storage",
    "Ninefold Office Plants",
)
_INSTRUCTION = (
    "Enter this invoice in the open application and save it once.\n"
    "Supplier: {supplier}\nInvoice number: {number}\nAmount: {amount}\n"
    "Answer with the receipt number that the application shows."
)
_CHECK_STORED_ONCE = (
    'curl -fsSG "$APPLICATION/entries" --data-urlencode "supplier=$SUPPLIER" '
    '-d "number=$NUMBER" -d "amount=$AMOUNT" | grep -o \'"receipt"\' | wc -l | grep -x 1'
)
_IN_INSTRUCTION = re.compile(r"Supplier: (.+)\nInvoice number: (.+)\nAmount: (.+)")


@dataclass(frozen=True)
class Invoice:
    supplier: str
    number: str
    amount: str

    @classmethod
    def named_in(cls, instruction: str) -> Self | None:
        found = _IN_INSTRUCTION.search(instruction)
        return cls(*found.groups()) if found else None

    def task(self, application_url: str) -> Task:
        """As a ready-made task, which is never replayed."""
        return sheet_of([self], application_url, "invoices").tasks[0]


@dataclass(frozen=True)
class Entry:
    """An invoice as the application stored it."""

    invoice: Invoice
    receipt: str


def invoices(count: int) -> list[Invoice]:
    """The same ones every time."""
    amounts = random.Random(0)
    return [
        Invoice(
            supplier=_SUPPLIERS[index % len(_SUPPLIERS)],
            number=f"INV-{2001 + index}",
            amount=f"{amounts.uniform(40, 9000):.2f}",
        )
        for index in range(count)
    ]


def sheet_of(wanted: Sequence[Invoice], application_url: str, name: str) -> TaskFile:
    """The invoices as the rows of a job. `name` is the job's and the batch's."""
    columns = [column.name for column in fields(Invoice)]
    job = {
        "job": name,
        "key": "{number}",
        "id_column": "number",
        "instruction": _INSTRUCTION,
        "start_url": application_url,
        "allow_hosts": [urlsplit(application_url).netloc],
        "tools": ["computer"],
        "max_steps": 15,
        "env": {"APPLICATION": application_url, **{c.upper(): f"{{{c}}}" for c in columns}},
        "check": _CHECK_STORED_ONCE,
    }
    text = io.StringIO()
    csv.writer(text).writerows([columns, *map(astuple, wanted)])
    return read_tasks(text.getvalue().encode(), f"{name}.csv", ReadOptions(defaults=job))


def discrepancies(
    wanted: Sequence[Invoice], entries: Sequence[Entry], results: Sequence[Result]
) -> Iterator[str]:
    """A sentence for each way in which the entries and the answers differ from the invoices."""
    answers = {r.id: r.answer or "" for r in results if r.status is Status.SUCCEEDED}
    for invoice in wanted:
        receipts = [entry.receipt for entry in entries if entry.invoice == invoice]
        if not receipts:
            yield f"{invoice.number} was not stored as given."
        elif len(receipts) > 1:
            yield f"{invoice.number} was stored {len(receipts)} times."
        elif receipts[0] not in answers.get(invoice.number, ""):
            yield f"{invoice.number} has receipt {receipts[0]}, which its task did not report."
    for entry in entries:
        if entry.invoice not in wanted:
            yield f"Receipt {entry.receipt} is for something that no task gave: {entry.invoice}."
