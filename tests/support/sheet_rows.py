"""Submits small sheets to a fleet in the test's process, and works through them as its pods."""

from controller.scheduling import fair_order
from tests.support.in_process_controller import ok

PAY = {
    "instruction": "Pay {name} {amount}.",
    "start_url": "http://127.0.0.1:1/",
    "allow_hosts": ["127.0.0.1:1"],
}
KEYED = PAY | {"job": "pay", "key": "{name}"}
LOOKS_UP = {"check": "true {name}", "already_done": "lookup {name}", "already_done_wait_s": 2}
REJECTED = {"reason": "gave_up", "outcome": "no_such_customer", "acted": True}


def rows(text, columns="name,amount"):
    named = (dict(zip(columns.split(","), row.split(","), strict=True)) for row in text.split())
    return [{"cells": cells, "line": line} for line, cells in enumerate(named, 2)]


def request(text, job=KEYED, file="a", columns="name,amount", **more):
    source = {"name": file.split("/")[-1], "file": file}
    return {"job": job, "rows": rows(text, columns), "source": source, "left": "report"} | more


async def submit(fleet, *args, **more):
    return ok(await fleet.http.post("/v1/batches", json=request(*args, **more)))["comparison"]


async def counts(fleet, *args, **more):
    return (await submit(fleet, *args, **more))["counts"]


async def refusal(fleet, *args, **more):
    response = await fleet.http.post("/v1/batches", json=request(*args, **more))
    assert response.status_code in (409, 422), response.text
    return response.json()["detail"]


async def startable(fleet):
    return await fleet.database.read(fair_order.startable, fleet.controller.rules, 100)


async def end(attempt, acted=True, **ending):
    ok(await attempt.post("finish", report={"acted": acted}, **ending))
    return attempt.claim["task"]["instruction"]


async def work(fleet, most=100, **ending):
    """Gives the instructions that ran."""
    done = []
    while len(done) < most and await startable(fleet):
        done.append(await end(await fleet.claim(), **ending))
    return done


async def retry(fleet, batch="a", **body):
    return ok(await fleet.http.post(f"/v1/batches/{batch}/retry", json=body))
