"""What goes wrong, and when.

A fault is a generator. It yields the seconds until it is to go on, and returns whether it was seen
to bite.
"""

import random
import time
from functools import partial
from typing import NamedTuple

from benchmarks.overnight.application import PAUSE, PAUSED, UNAVAILABLE
from deskfleet.schema.api import HoldKind
from deskfleet.schema.result import Reason

_ROWS_A_ROUND = 500
_PATIENCE_S = 300
_DOWN_S = (2, 10, 30)
"""The last is longer than a lease."""


def _until(condition, every_s=1):
    deadline = time.monotonic() + _PATIENCE_S
    while not (value := condition()) and time.monotonic() < deadline:
        yield every_s
    return value


def _kill_pod_of(site, key):
    """It has bitten if the fleet records that attempt as lost."""

    def attempts():
        history = site.ask(lambda client: client.job_key(site.job["job"], key))
        return [each for task in history.tasks for each in task.history] if history else []

    def ended():
        return [a for a in attempts() if a.ended_at and a.started_at == running[0].started_at]

    running = [each for each in (yield from _until(attempts)) if not each.ended_at]
    is_killed = running and site.kill_pod(running[0].pod)
    (site.application.folder / PAUSED).unlink(missing_ok=True)
    if not is_killed:
        return False
    lost = (Reason.POD_FAILED, Reason.INTERRUPTED)
    return any(each.reason in lost for each in (yield from _until(ended, 2)))


def kill_busy_pod(site, chance):
    """Its row may end just before the signal, so it has a few tries."""
    for _ in range(3):
        yield chance.uniform(0, 3)
        running = yield from _until(site.running)
        if running and (yield from _kill_pod_of(site, chance.choice(running).key)):
            return True
    return False


def kill_pod_at_save(when, site, chance):
    """The application has its form. It drops that, or has saved it and not yet answered."""
    folder = site.application.folder

    def paused_row():
        said = (folder / PAUSED).read_text() if (folder / PAUSED).exists() else ""
        return said.endswith("\n") and said.strip()

    site.application.tell(PAUSE, when)
    try:
        key = yield from _until(paused_row, 0)
        return bool(key) and (yield from _kill_pod_of(site, key))
    finally:
        (folder / PAUSE).unlink(missing_ok=True)


def kill_controller(site, chance):
    """It has bitten if rows were running, and the fleet then gave no answer."""
    running = yield from _until(site.running)
    site.controller.kill()
    is_gone = site.ask(lambda client: client.fleet()) is None
    try:
        yield chance.choice(_DOWN_S)
    finally:
        site.start_controller()
    return bool(running) and is_gone


def _outage(site, chance):
    """It has bitten if the fleet holds the host."""

    def is_held():
        fleet = site.ask(lambda client: client.fleet())
        return bool(fleet) and any(hold.kind == HoldKind.HOST_DOWN for hold in fleet.holds)

    has_bitten = yield from _until(is_held)
    yield chance.choice(_DOWN_S)
    return has_bitten


def _until_a_row_is_entered(site, chance):
    """So that the fault meets rows at work, and no hold of an earlier one."""
    before = site.application.count()
    yield from _until(lambda: site.application.count() > before)
    yield chance.uniform(0, 3)


def kill_application(site, chance):
    yield from _until_a_row_is_entered(site, chance)
    site.application.kill()
    try:
        return (yield from _outage(site, chance))
    finally:
        site.start_application()


def answer_503(site, chance):
    yield from _until_a_row_is_entered(site, chance)
    site.application.tell(UNAVAILABLE)
    try:
        return (yield from _outage(site, chance))
    finally:
        (site.application.folder / UNAVAILABLE).unlink()


def end_sessions(site, chance):
    """It has bitten if the application logs another sign-in."""
    yield from _until_a_row_is_entered(site, chance)
    before = len(site.application.events("sign_in"))
    site.application.end_sessions()
    return (yield from _until(lambda: len(site.application.events("sign_in")) > before, 2))


def change_form(site, chance):
    """It has bitten if a routine that worked hands over, and a later one does whole rows."""

    def versions():
        history = site.ask(lambda client: client.routine(site.job["job"]))
        return history.versions if history else []

    def working():
        return [each for each in versions() if each.state == "active" and each.rows.whole]

    def is_relearned():
        since = [each for each in versions() if each.version >= old[0].version]
        rescued = sum(n for v in since for c, n in v.rows.hand_overs.items() if c.is_mismatch)
        before = sum(n for cause, n in old[0].rows.hand_overs.items() if cause.is_mismatch)
        return rescued > before and any(each.rows.whole for each in since[:-1])

    if not (old := (yield from _until(working, 2))):
        return False
    site.application.change_form()
    return (yield from _until(is_relearned, 2))


class Kind(NamedTuple):
    strike: object
    target: str
    """Faults with the same target come one at a time."""
    share: int = 1


KINDS = {
    "Busy pod killed": Kind(kill_busy_pod, "pod", share=3),
    "Pod killed just before its save": Kind(partial(kill_pod_at_save, "before"), "pod"),
    "Pod killed just after its save": Kind(partial(kill_pod_at_save, "after"), "pod"),
    "Controller killed": Kind(kill_controller, "controller"),
    "Application killed": Kind(kill_application, "application"),
    "Application answers 503": Kind(answer_503, "application"),
    "Sessions ended": Kind(end_sessions, "sessions"),
    "Form changed": Kind(change_form, "form"),
}


class PlannedFault(NamedTuple):
    row: int
    """It is due when the application has so many."""
    kind: str
    seed: float


def plan_faults(rows, seed):
    """Each round has every kind. The last rows have none, so that each has rows to hit."""
    chance, span = random.Random(seed), rows - min(rows // 4, 50)
    rounds = max(round(span / _ROWS_A_ROUND), min(3, span // 40), 1)
    return sorted(
        PlannedFault(int((number + chance.random()) * span / rounds), name, chance.random())
        for number in range(rounds)
        for name, kind in KINDS.items()
        for _ in range(kind.share)
    )
