"""Fills a store with a job that is nine tenths done, so that every page of the console is full.

Its rows pass through the controller's own submission, claim, permit and ending, without HTTP.
Three teach a routine, which replays most of the others. Some are turned down, and some in doubt.
"""

import asyncio
import io
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from PIL import Image, ImageDraw

from controller.lifecycle import claims, endings
from controller.permits.grant import grant_round
from controller.scheduling import fair_order
from controller.store.file_store import digest_of
from controller.store.queries import pods
from deskfleet.schema.pod_protocol import Ending, PermitRequest
from tests.support.in_process_controller import InProcessFleet, ok
from tests.support.routine_pods import JOB, lesson_of, rows

BATCH = "january"
DEFINITION = JOB | {
    "outcomes": {"unknown_customer": "The form does not know the customer."},
    "labels": {"region": "{region}"},
}
_AT_ONCE = 100
_DAYS, _ROW_S = 3, 8
_SMALL = PermitRequest(index=0, prompt_tokens=100, uncached_tokens=100, max_tokens=100)


def screen(kind="PNG"):
    image, content = Image.new("RGB", (1280, 800), "#f4f4f4"), io.BytesIO()
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 1280, 64), "#417690")
    for top, label in ((160, "Invoice"), (260, "Customer")):
        draw.text((120, top + 8), label, "#333", font_size=22)
        draw.rectangle((280, top, 900, top + 44), "white", "#999")
    image.save(content, kind)
    return content.getvalue()


def store_worked_job(folder, count):
    # Playwright may have an event loop running in this thread.
    with ThreadPoolExecutor(1) as other:
        other.submit(asyncio.run, _fill(folder, count)).result()


async def _fill(folder, count):
    fleet = InProcessFleet(folder, f"sqlite:///{folder}/deskfleet.db")
    fleet.now -= _DAYS * 86400
    regions = itertools.cycle(["north", "south", "east"])
    cells = [rows([n], region=next(regions))[0] for n in range(count)]
    body = {"name": BATCH, "job": DEFINITION, "rows": cells}
    ok(await fleet.http.post("/v1/batches", json=body))
    await fleet.files.put(digest := digest_of(screen()), screen())
    done, most = 0, count * 9 // 10
    while done < most:
        at_once = min(_AT_ONCE, max(done // 2, 1), most - done)
        with fleet.database.writing() as tx:
            started = _start(tx, fleet.controller.rules, at_once)
        fleet.now += _ROW_S
        with fleet.database.writing() as tx:
            _end(tx, fleet.controller.rules, started, digest)
        fleet.now += (time.time() - fleet.now) * len(started) / (most - done)
        done += len(started)
    fleet.database.close()


def _start(tx, rules, count):
    keys = fair_order.startable(tx, rules, count)
    pods.register(tx, [f"pod-{key}" for key in keys])
    answers = [claims.claim(tx, rules, f"pod-{key}", key) for key in keys]
    assert any(answer.claim for answer in answers), answers
    return [answer.claim for answer in answers if answer.claim]


def _end(tx, rules, started, digest):
    by_model = [claim.attempt for claim in started if not claim.replay or _number(claim) % 10 == 9]
    called = grant_round(tx, rules.models, dict.fromkeys(by_model, _SMALL)).answers
    ended = [(claim.attempt, _ending(claim, claim.attempt in called, digest)) for claim in started]
    assert not any(endings.finish(tx, rules, ended))


def _number(claim):
    return int(claim.task.id.removeprefix("INV-"))


def _ending(claim, has_called, digest):
    version = None if has_called or not claim.replay else claim.replay.version
    click = {"tool": "computer", "name": "left_click", "state": "done"}
    steps = [
        {
            "index": index,
            "routine": version,
            "complete": True,
            "screenshot": digest,
            "seconds": {"model": 0 if version else 2.5, "action": 0.2, "settle": 0.3},
            "actions": [click | {"input": {"coordinate": [500, 80 + 100 * index]}}] * bool(index),
        }
        for index in range(4)
    ]
    calls = [{"permit": 0, "tokens": {"input": 9000, "output": 400}}] * has_called
    ending = {"screenshot": digest, "report": {"acted": True, "steps": steps, "calls": calls}}
    if _number(claim) % 20 == 9:
        said = {"outcome": "unknown_customer", "message": "No customer has that name."}
        return Ending.model_validate(ending | said | {"reason": "gave_up"})
    if _number(claim) % 100 == 19:
        said = {"reason": "step_limit", "message": "It took 50 steps without finishing."}
        return Ending.model_validate(ending | said)
    lesson = lesson_of(claim.task.row) if claim.teaches and has_called else None
    return Ending.model_validate(ending | {"verified": True, "answer": "Saved.", "lesson": lesson})
