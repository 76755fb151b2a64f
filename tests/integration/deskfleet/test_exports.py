"""A long list, from the model through a pod and a controller to each way of exporting it."""

import csv
import io
import json
from datetime import datetime, time, timedelta
from pathlib import Path

import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.utils.datetime import MAC_EPOCH

from deskfleet.standin import Script, StandIn, hand_in, tool
from tests.support.command import deskfleet
from tests.support.controller_process import Controller
from tests.support.fake_desktop import FakeDesktop
from tests.support.in_process_controller import ok, open_fleet, task
from tests.support.pods import PodsInProcess
from tests.support.services import wait_until

INVOICES = [{"number": f"{n:090}", "amount": n + 0.25} for n in range(400)]
SCHEMA = {"properties": {"invoices": {"type": "array", "items": {"required": ["amount"]}}}}
PAGES = [hand_in(INVOICES[n * 50 : n * 50 + 50], page=n + 1) for n in range(8)]
EXPORT = "/v1/batches/b/export"


def clerk(conversation):
    if "Acme" in conversation.task:
        return Script([*PAGES, '{"invoices": []}'])(conversation)
    return tool("give_up", reason="There is no such supplier.", outcome="unknown")


def desktop():
    made = FakeDesktop()
    made.files = {"statement.pdf": b"%PDF"}
    return made


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    due = {"due": {"type": "date", "value": "45352", "format": "dd/mm/yyyy"}}
    shared = {"output_schema": SCHEMA, "collect": "*.pdf", "outcomes": {"unknown": "Not listed"}}
    row = {"phone": "+33 1 23", "due": "2024-03-01"}
    tasks = [
        task(instruction=name, row=row, row_types=due, labels={"name": name}, **shared)
        for name in ("Acme", "Nobody")
    ]
    with Controller(tmp_path_factory.mktemp("fleet")) as running, StandIn(clerk) as model:
        ok(running.http.post("/v1/batches", json={"name": "b", "tasks": tasks}))
        with PodsInProcess(running, model, total=2, desktop=desktop):
            finished = lambda: ok(running.http.get("/v1/batches/b/results"))["results"]  # noqa: E731
            wait_until(lambda: len(finished()) == 2, "both results")
        yield running


@pytest.fixture
def export(controller, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DESKFLEET_URL", controller.url)
    monkeypatch.setenv("DESKFLEET_TOKEN", controller.token)
    return lambda *flags, **more: deskfleet("export", "b", *flags, **more)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def test_400_lines_become_a_sheet_and_the_task_has_not_acted(export):
    assert "Long text" in export("-o", "b.xlsx").err
    book = load_workbook("b.xlsx")
    first = {heading.value: cell for heading, cell, _ in book["Results"].columns}
    shown = [first[name].value for name in ("status", "acted", "files", "label.name")]
    assert shown == ["succeeded", False, "statement.pdf", "Acme"]
    assert (first["due"].is_date, first["due"].number_format) == (True, "dd/mm/yyyy")
    _, *lines = book["invoices"].values
    assert [{"number": line[-2], "amount": line[-1]} for line in lines] == INVOICES


def test_the_command_and_the_route_give_the_same_file_and_notes(export, controller):
    for flags, query, phone in (((), {}, "'+33 1 23"), (["--exact"], {"exact": True}, "+33 1 23")):
        ran = export("--list", "output.invoices", *flags)
        answer = controller.http.get(EXPORT, params={"list": "output.invoices", **query})
        assert ran.out == answer.content.decode()
        assert [row["phone"] for row in rows_of(ran.out)] == [phone] * 400
        notes = " ".join(json.loads(answer.headers["deskfleet-notes"]))
        assert notes.split() == ran.err.split() and ("400 cells" in notes) == (not flags)


@pytest.mark.parametrize(
    ("name", "value", "ids"),
    [
        ("status", "succeeded", ["1"]),
        ("reason", "gave_up", ["2"]),
        ("outcome", "unknown", ["2"]),
        ("outcome", "other", []),
        ("label", "name=Acme", ["1"]),
    ],
)
def test_an_export_is_filtered(export, controller, name, value, ids):
    for text in (
        export(f"--{name}", value).out,
        controller.http.get(f"{EXPORT}?{name}={value}").text,
    ):
        assert [row["id"] for row in rows_of(text)] == ids


def test_an_unknown_list_is_refused_and_replaces_no_file(export, controller):
    Path("b.csv").write_text("mine")
    ran = export("--list", "lines", "-o", "b.csv", "--force", expect=2)
    assert "'output.invoices'" in ran.err and Path("b.csv").read_text() == "mine"
    answer = controller.http.get(f"{EXPORT}?list=lines")
    assert answer.status_code == 422 and "'output.invoices'" in answer.json()["detail"]


async def test_a_page_of_long_outputs_is_short_and_the_next_goes_on_from_it(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        await fleet.submit(*[task()] * 4)
        for _ in range(4):
            ok(await (await fleet.claim()).post("finish", output=["x" * 900_000]))
        for route, cursor, more in (("tasks", "next", "next"), ("results", "cursor", "more")):
            first = ok(await fleet.http.get(f"/v1/batches/b/{route}"))
            last = ok(await fleet.http.get(f"/v1/batches/b/{route}?after={first[cursor]}"))
            ids = [[result["id"] for result in page["results"]] for page in (first, last)]
            assert ids == [["1", "2", "3"], ["4"]] and first[more] and not last[more]


def test_a_submitted_workbooks_cells_come_back_as_they_were(controller, export):
    cells = {
        "amount": (1234.5, '#,##0.00 "€"'),
        "share": (0.15, "0%"),
        "zip": (501, "00000"),
        "due": (datetime.fromisoformat("2024-03-01"), "dd/mm/yyyy"),
        "at": (time(14, 30), "h:mm"),
        "worked": (timedelta(hours=36), "[h]:mm"),
        "paid": (True, "General"),
        "card": ("4111111111111111", "@"),
    }
    book = Workbook()
    # Its own days count from 1904, and the export's do not.
    book.epoch = MAC_EPOCH
    book.active.append(list(cells))
    for column, (value, number_format) in enumerate(cells.values(), 1):
        book.active.cell(2, column, value).number_format = number_format
    book.save("typed.xlsx")
    deskfleet("submit", "typed.xlsx", "--template", "Pay {amount}", "--allow-host", "a.test")
    deskfleet("export", "typed", "-o", "back.xlsx")
    back = load_workbook("back.xlsx").active.iter_cols(max_col=len(cells))
    assert {name.value: (cell.value, cell.number_format) for name, cell in back} == cells
