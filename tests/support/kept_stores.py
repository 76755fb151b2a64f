"""A fleet with something of everything in it, and what its API then says.

`python -m tests.support.kept_stores NAME` keeps one as this version stores it, for later ones to
open: see tests/integration/controller/test_stored_data.py. Add one for each new format, and never
rewrite that of a release.
"""

import asyncio
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import routine_pods, sheet_rows
from tests.support.in_process_controller import ok, open_fleet, task
from tests.support.services import Postgres

STORED = Path(__file__).parents[1] / "integration/controller/stored"


async def make_history(fleet):
    """Gives the secret of a token, and the paths whose answers must never be lost."""
    attached = [{"path": "note.txt", "text": "Zürich"}]
    await fleet.submit(
        task(id="done", labels={"team": "ap"}, row={"zip": "00501"}, files=attached),
        task(id="cut short"),
        task(id="cancelled"),
        task(id="queued", files=attached),
        max_cost_usd=50,
    )
    done = await fleet.claim()
    screen, receipt = await done.store(b"a screen"), await done.store(b"a receipt")
    ok(await done.post("permit", index=0, prompt_tokens=9, uncached_tokens=9, max_tokens=2000))
    click = {"tool": "computer", "name": "left_click", "input": {"coordinate": [3, 4]}}
    step = {"index": 1, "text": "Saving.", "actions": [click], "screenshot": screen}
    report = {
        "acted": True,
        "calls": [{"permit": 0, "tokens": {"input": 9, "output": 100}}],
        "steps": [step | {"complete": True, "seconds": {"model": 2.5}}],
        "events": [{"index": 0, "kind": "check", "text": "It is there."}],
    }
    ok(await done.post("ask", index=0, kind="approval", text="Pay?", action=click))
    verdict = {"attempt": 1, "index": 0, "note": "Yes."}
    ok(await fleet.http.post("/v1/batches/b/tasks/done/approve", json=verdict))
    collected = [{"path": "receipt.pdf", "digest": receipt, "size": 9}]
    ok(await done.post("finish", report=report, output={"n": 1}, verified=True, files=collected))

    cut_short = await fleet.claim()
    ok(await cut_short.post("report", acted=True, steps=[step]))
    ok(await cut_short.pod.post("/pod/exit", json={}))
    ok(await fleet.http.post("/v1/batches/b/tasks/cancelled/cancel"))

    ok(await fleet.http.put("/v1/projects/finance", json={"daily_budget_usd": 20}))
    ok(await fleet.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/hook"}))
    token = ok(await fleet.http.post("/v1/tokens", json={"name": "reader", "roles": ["read"]}))
    of_tasks = ["done/record", "cut%20short/record", "cancelled", "queued"]
    of_tasks += [f"done/files/{digest}" for digest in (screen, receipt)]
    paths = ["/v1/projects", "/v1/tokens", "/v1/webhooks", "/v1/batches/b/report"]
    return token["secret"], paths + [f"/v1/batches/b/tasks/{path}" for path in of_tasks]


async def add_job(fleet):
    """With rows that have moved to a second batch. Gives the paths that show them."""
    job = task(job="pay", key="{invoice}", instruction="Pay {invoice}.", priority=-1)
    rows = [{"cells": {"invoice": number}} for number in ("A1", "A2")]
    for name in ("monday", "tuesday"):
        ok(await fleet.http.post("/v1/batches", json={"name": name, "job": job, "rows": rows}))
    return ["/v1/jobs/pay", "/v1/jobs/pay/keys?key=A1", "/v1/batches/monday/tasks"]


async def add_routine(fleet):
    """With its lessons, a row that it replayed and one that it handed over."""
    job = {"job": "enter", "priority": 1}
    await routine_pods.learn(fleet, routine_pods.rows([3, 4]), job=job, name="replayed")
    await routine_pods.replay(fleet)
    rescued = await routine_pods.hand_over(await routine_pods.begin(fleet), "dialog")
    await routine_pods.by_model(fleet, rescued, lesson=None)
    return ["/v1/batches/replayed/tasks"]


async def add_settled_rows(fleet):
    """One that was corrected and then done, one that was set aside, and one that still waits."""
    await sheet_rows.submit(fleet, "Ann,1 Bob,2 Cy,3", sheet_rows.PAY | {"priority": 2}, "settled")
    await sheet_rows.work(fleet, 3, **sheet_rows.REJECTED)
    for row, found in (
        ("1", {"finding": "not_done", "cells": {"amount": "9"}}),
        ("2", {"finding": "set_aside"}),
    ):
        ok(await fleet.http.post(f"/v1/batches/settled/tasks/{row}/settle", json=found))
    await sheet_rows.work(fleet, 1)
    return ["/v1/inbox", "/v1/batches/settled/tasks"]


async def answers(fleet, paths):
    found = {}
    for path in paths:
        response = await fleet.http.get(path)
        assert response.status_code == 200, (path, response.text)
        found[path] = response.text if "/files/" in path else response.json()
    return found


async def _keep(name, folder, database_url, pg_dump=None):
    async with open_fleet(folder, database_url) as fleet:
        token, paths = await make_history(fleet)
        paths += await add_job(fleet) + await add_routine(fleet) + await add_settled_rows(fleet)
        said = {"now": fleet.now, "token": token, "answers": await answers(fleet, paths)}
    (folder / "said.json").write_text(json.dumps(said))
    if pg_dump:
        subprocess.run([pg_dump, "-Fc", "-O", "-f", folder / "dump", database_url], check=True)
    with tarfile.open(STORED / f"{name}.tar.gz", "w:gz") as archive:
        archive.add(folder, ".")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data:
        asyncio.run(_keep(f"{sys.argv[1]}-sqlite", Path(data), f"sqlite:///{data}/deskfleet.db"))
    with tempfile.TemporaryDirectory() as data, Postgres() as server:
        url, pg_dump = server.new_database(), server.bin / "pg_dump"
        asyncio.run(_keep(f"{sys.argv[1]}-postgresql", Path(data), url, pg_dump))
