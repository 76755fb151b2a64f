"""The README's way from a sheet to results, with a supplier list of our own as the application."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from aiohttp import web
from openpyxl import load_workbook

from deskfleet.standin import Script, StandIn, key, type_text
from deskfleet.standin.background_server import BackgroundServer
from tests.support.manual import EXAMPLES, REPOSITORY, blocks
from tests.support.page_server import list_page

FORM = """<meta charset=utf-8><form method=post action=/suppliers>
<input name=name autofocus><input name=postcode><button>Save</button></form>"""


def supplier_list(saved):
    async def form(_):
        return web.Response(text=FORM, content_type="text/html")

    async def save(request):
        fields = await request.post()
        saved.append((fields["name"], fields["postcode"]))
        return web.Response(text="Saved.")

    async def find(request):
        rows = [row for row in saved if request.query["name"] in row[0]]
        return web.Response(text=list_page(request.query["name"], rows), content_type="text/html")

    application = web.Application()
    application.add_routes(
        [web.get("/suppliers/new", form), web.post("/suppliers", save), web.get("/suppliers", find)]
    )
    return BackgroundServer(application, "127.0.0.1", 0)


def enter_supplier(conversation):
    name, postcode = re.search(r'"(.*)", with postcode (\d+)', conversation.task).groups()
    keys = [type_text(name), key("Tab"), type_text(postcode), key("Return")]
    return Script([keys, "Saved."])(conversation)


def test_a_newcomer_gets_from_a_sheet_to_checked_results(tmp_path):
    (job,) = blocks("../README.md", "yaml")
    demo, commands, tests = blocks("../README.md", "sh")
    assert all(os.access(REPOSITORY / script.strip(), os.X_OK) for script in (demo, tests))
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    saved = []
    with supplier_list(saved) as application, StandIn(enter_supplier) as model:
        here = job.replace("https://erp.example.com", application.url)
        here = here.replace("erp.example.com", f"127.0.0.1:{application.port}")
        (tmp_path / "job.yaml").write_text(here)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        ran = subprocess.run(
            ["bash", "-e", "-c", commands],
            cwd=tmp_path,
            env=os.environ | model.env | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    header, *rows = load_workbook(tmp_path / "results.xlsx").active.values
    results = [dict(zip(header, row, strict=True)) for row in rows]
    assert [result["verified"] for result in results] == [True] * 3
    assert sorted(saved) == [(result["name"], result["postcode"]) for result in results]
    assert ("Müller, Söhne & Co", "01067") in saved
