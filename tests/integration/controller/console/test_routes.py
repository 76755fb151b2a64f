"""The console's own files, uploading a sheet, and exporting results."""

import base64
import io
import json
import re
import threading

import pytest
from openpyxl import Workbook, load_workbook

from controller.api import sheet_uploads
from deskfleet import limits
from tests.support import hostile_files
from tests.support.in_process_controller import ok, open_fleet, task
from tests.support.manual import REPOSITORY

SHEET = "Suppliers\n\nID;Name\n00501;=Quillmoor\n00502;Tarnwick\n00503;\n"


@pytest.fixture
async def fleet(tmp_path):
    async with open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db") as fleet:
        yield fleet


def upload(content=SHEET, file_name="suppliers.csv", **fields):
    data = content.encode() if isinstance(content, str) else content
    template = {"template": "Add {name} as {id}."} if file_name.startswith("suppliers") else {}
    given = {"file_name": file_name, "base64": base64.b64encode(data).decode(), "allow_hosts": []}
    return given | template | fields


async def test_every_file_that_the_console_names_is_served_with_its_policy(fleet):
    anyone, folder = fleet.client(None), REPOSITORY / "controller" / "console"
    index = await anyone.get("/")
    assert "default-src 'none'" in index.headers["content-security-policy"]
    (edition,) = set(re.findall(r'"console/(\w+)/', index.text))
    reached, named = set(), re.findall(rf'"console/{edition}/(.+?)"', index.text)
    while named:
        if (path := (folder / named.pop()).resolve()) not in reached:
            reached.add(path)
            answer = await anyone.get(f"/console/{edition}/{path.relative_to(folder)}")
            assert answer.content == path.read_bytes()
            named += [path.parent / each for each in re.findall(r'from "(.+)";', answer.text)]
    assert reached == set(folder.rglob("*.*")) - {folder / "index.html"}

    other = await anyone.get(f"/console/{'0' * 12}/main.js")
    assert "immutable" in answer.headers["cache-control"]
    assert index.headers["cache-control"] == other.headers["cache-control"] == "no-cache"
    assert (await anyone.get("/console/..%2Fsettings.py")).status_code == 404


async def test_a_preview_shows_the_tasks_and_stores_nothing(fleet):
    job = "max_steps: 7\noptional: name"
    request = upload(start_url="http://127.0.0.1/?q={name}", defaults=job)
    assert ok(await fleet.http.post("/v1/sheets/columns", json=request)) == ["ID", "Name"]
    sample = ok(await fleet.http.post("/v1/sheets/sample", json=request))
    assert sample["rows"][0] == {"ID": "00501", "Name": "=Quillmoor"}
    preview = ok(await fleet.http.post("/v1/sheets/preview", json=request))
    assert (preview["name"], preview["total"]) == ("suppliers", 3)
    assert preview["notes"] == ["The column 'Name' is empty in row 6."]
    assert preview["tasks"][0] == {
        "id": "00501",
        "instruction": "Add =Quillmoor as 00501.",
        "start_url": "http://127.0.0.1/?q=%3DQuillmoor",
        "allow_hosts": [],
        "max_steps": 7,
        "row": {"ID": "00501", "Name": "=Quillmoor"},
    }
    assert ok(await fleet.http.get("/v1/batches"))["batches"] == []


async def test_the_rest_of_a_workbook_follows_a_trial_without_repeating_it(fleet):
    book, file = Workbook(), io.BytesIO()
    for row in (["id", "name"], *([f"n{number}", "Tarnwick"] for number in range(30))):
        book.active.append(row)
    book.save(file)
    request = upload(file.getvalue(), "suppliers.xlsx", max_cost_usd=5)
    assert ok(await fleet.http.post("/v1/sheets", json=request | {"limit": 3}))["added"] == 3
    preview = ok(await fleet.http.post("/v1/sheets/preview", json=request))
    assert (preview["total"], len(preview["tasks"])) == (30, 20)
    assert "will not run again" in preview["notes"][0]
    batch = ok(await fleet.http.post("/v1/sheets", json=request))
    assert (batch["added"], batch["total"], batch["max_cost_usd"]) == (27, 30, 5)


async def test_a_bad_upload_is_refused_with_its_cause(fleet, tmp_path):
    (private := tmp_path / "private.txt").write_text("Confidential")
    local = json.dumps(task(files=[str(private)]))
    for request, cause in [
        (upload(local, "tasks.json"), "is a local path"),
        (upload(defaults=f"examples: ['{private}']"), "is a local path"),
        (upload(template="Add {nmae}."), "the nearest is 'Name'"),
        (upload(defaults="model: no-such-model"), "no-such-model"),
        (upload(defaults="[unclosed"), "defaults"),
        (upload(encoding="no-such-encoding"), "no-such-encoding"),
        (upload(b"not a zip", "suppliers.xlsx"), "is not an xlsx workbook"),
        (upload(json.dumps(task()), "a\tb.json"), "control character"),
        (upload() | {"base64": "é"}, "base64"),
    ]:
        for route in ("/v1/sheets", "/v1/sheets/preview"):
            answer = await fleet.http.post(route, json=request)
            assert answer.status_code == 422 and cause in answer.json()["detail"], answer.text
    assert ok(await fleet.http.get("/v1/batches"))["batches"] == []


@pytest.mark.parametrize("limit", ["FILE_BYTES", "TASKS_PER_REQUEST"])
async def test_an_upload_past_a_limit_is_refused(fleet, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    assert (await fleet.http.post("/v1/sheets", json=upload())).status_code == 413


@pytest.mark.parametrize("name", ["merged-value", "aliased-text", "long-template"])
async def test_an_upload_that_stands_for_too_much_is_refused_by_name(fleet, name):
    file = hostile_files.FILES[name]
    request = upload(file.content(), f"big{file.suffix}", template=None, defaults=file.defaults)
    for route in ("/v1/sheets", "/v1/sheets/preview"):
        answer = await fleet.http.post(route, json=request)
        assert answer.status_code == 413 and file.expected in answer.json()["detail"], answer.text


async def test_a_sheet_is_read_away_from_the_event_loop(fleet, monkeypatch):
    threads, read = [], sheet_uploads.read_tasks

    def noting(*arguments):
        threads.append(threading.current_thread())
        return read(*arguments)

    monkeypatch.setattr(sheet_uploads, "read_tasks", noting)
    for route in ("/v1/sheets", "/v1/sheets/preview"):
        ok(await fleet.http.post(route, json=upload()))
    assert len(threads) == 2 and threading.current_thread() not in threads


async def test_an_export_holds_every_row_in_order_and_no_formula(fleet):
    rows = "".join(f"{number:05},=A{number}\n" for number in range(1001))
    ok(await fleet.http.post("/v1/sheets", json=upload(f"id,name\n{rows}", name='é/"b"')))
    answer = await fleet.http.get("/v1/batches/%C3%A9%2F%22b%22/export?format=xlsx")
    assert re.fullmatch(
        r"attachment; filename\*=UTF-8''[\w%-]+\.xlsx", answer.headers["content-disposition"]
    )
    _, *cells = load_workbook(io.BytesIO(answer.content)).active.iter_rows(max_col=3)
    assert [[cell.value for cell in row] for row in cells] == [
        [f"{number:05}", f"=A{number}", "queued"] for number in range(1001)
    ]
    assert {cell.data_type for row in cells for cell in row} == {"s"}
