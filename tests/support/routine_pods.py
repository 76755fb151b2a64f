"""Plays the pods of a job that learns a routine, against an `InProcessFleet`."""

from datetime import UTC, datetime

from controller.holds import upkeep
from controller.lifecycle import routine_changes
from controller.metrics import catalogue
from controller.metrics_export.gauges import read_gauges
from controller.routines import standing
from controller.scheduling import fair_order
from controller.store import queries
from deskfleet.schema.lesson import Lesson, LessonMove, PageControl, PageView
from tests.support.in_process_controller import Attempt, ok, task

SITE = "127.0.0.1:1"
JOB = task(
    job="pay",
    key="{invoice}",
    instruction="Enter {invoice} for {customer}.",
    start_url=f"http://{SITE}/new",
    allow_hosts=[SITE],
    check="true",
)
MODEL_ROW_S = 3


def rows(numbers, **cells):
    return [
        {"cells": {"invoice": f"INV-{1000 + n}", "customer": f"Firm{n}x Ltd"} | cells}
        for n in numbers
    ]


def lesson_of(cells, button="Save"):
    """A row that typed two cells into a form, and submitted it."""
    values = {"invoice": "", "customer": ""}

    def form(target):
        boxes = {
            name: PageControl(role="textbox", name=name.title(), key=name, kind="text", value=value)
            for name, value in values.items()
        }
        aim = boxes.get(target) or PageControl(role="button", name=target)
        return PageView(address=JOB["start_url"], controls=[*boxes.values()], target=aim)

    moves = []
    for name in values:
        moves.append(LessonMove(action="form_input", text=cells[name], view=form(name)))
        values[name] = cells[name]
    moves.append(LessonMove(action="left_click", view=form(button)))
    for number, move in enumerate(moves, 1):
        move.at = (1, number)
    said = f"Saved {cells['invoice']}."
    end = PageView(address=f"http://{SITE}/saved", lines=[said], writes=1)
    lesson = Lesson(cells=cells, today="2026-01-05", moves=moves, end=end, check_gave_output=True)
    return lesson.model_dump(mode="json")


async def submit(fleet, these, name="b", job=None, **fields):
    body = {"name": name, "job": JOB | (job or {}), "rows": these, **fields}
    return ok(await fleet.http.post("/v1/batches", json=body))


async def edit(fleet, **fields):
    ok(await fleet.http.put("/v1/jobs/pay", json={"definition": JOB | fields}))


async def call(attempt, index=0, **ending):
    sizes = {"prompt_tokens": 100, "uncached_tokens": 100, "max_tokens": 100}
    assert ok(await attempt.post("permit", index=index, **sizes))["verdict"] == "granted"
    ending = ending or {"tokens": {"input": 10_000}}
    ok(await attempt.post("report", calls=[{"permit": index, **ending}]))


def step(index, version=None):
    at = datetime.now(UTC).isoformat()
    return {"index": index, "routine": version, "complete": True, "at": at}


async def by_model(fleet, attempt=None, button="Save", **ending):
    """The model does the row, or the rest of it, and its check passes."""
    attempt = attempt or await fleet.claim()
    await call(attempt)
    fleet.now += MODEL_ROW_S
    lesson = lesson_of(attempt.claim["task"]["row"], button) if attempt.claim["teaches"] else None
    report = {"acted": True, "steps": [step(3)]}
    ok(await attempt.post("finish", **{"verified": True, "lesson": lesson} | ending, report=report))
    return attempt


async def learn(fleet, more=(), job=None, **fields):
    """Three rows teach version 1, and `more` are left in the queue."""
    await submit(fleet, [*rows(range(3)), *more], job=job, **fields)
    for _ in range(3):
        await by_model(fleet)


async def begin(fleet, attempt=None):
    """Two steps are replayed."""
    attempt = attempt or await fleet.claim()
    version = attempt.claim["replay"]["version"]
    ok(await attempt.post("report", acted=True, steps=[step(1, version), step(2, version)]))
    return attempt


async def replay(fleet, attempt=None):
    attempt = await begin(fleet, attempt)
    ok(await attempt.post("finish", verified=True))
    return attempt


async def hand_over(attempt, cause):
    ok(await attempt.post("report", hand_over={"cause": cause, "message": "It differs."}))
    return attempt


async def startable(fleet):
    return await fleet.database.read(fair_order.startable, fleet.controller.rules, 99)


async def try_claim(fleet, key):
    """The attempt, or why there is none."""
    pod = await fleet.pod()
    answer = ok(await pod.post("/pod/claim", json={"task": key}))
    claim = answer["claim"]
    return Attempt(fleet.client(claim["token"]), pod, claim) if claim else answer["refusal"]


async def wait(fleet, seconds):
    fleet.now += seconds
    await fleet.database.write(upkeep.tick, fleet.controller.rules)


async def causes(fleet):
    gauges = await fleet.database.read(read_gauges, fleet.controller.rules, [], None)
    return {cause: n for (cause,), n in gauges[catalogue.QUEUED_TASKS].items() if n}


def _job(tx):
    return queries.jobs.get(tx, queries.batches.named(tx, "default", "b").job)


async def now(fleet):
    return await fleet.database.read(lambda tx: standing.of_job(tx, _job(tx)))


async def versions(fleet):
    """Oldest first."""
    return await fleet.database.read(lambda tx: queries.routines.versions(tx, _job(tx).key)[::-1])


async def states(fleet):
    return [each.state for each in await versions(fleet)]


async def rows_of(fleet, number):
    return await fleet.database.read(
        lambda tx: queries.tasks.of_routine(tx, _job(tx).key, number, 0, 99)
    )


async def approve(fleet, number):
    return await fleet.database.write(
        lambda tx: routine_changes.approve(tx, _job(tx), number, "ann")
    )


async def withdraw(fleet, number=1):
    return await fleet.database.write(
        lambda tx: routine_changes.withdraw(tx, _job(tx), number, "ann")
    )
