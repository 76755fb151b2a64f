"""Teaching a routine on the unchanged site, and trying it on a changed one.

    async with open_trials() as trials:
        routine = await trials.teach()
        tried = await trials.run(routine, row_of(100), "mask")

The routine stays in use whatever happens to a row. A fleet would withdraw it.
"""

import datetime
import sys
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from unittest import mock

from deskfleet.routines import learner, matching
from deskfleet.routines.briefing import briefing_of
from deskfleet.routines.fitting import Unlike, branch_for
from deskfleet.routines.templates import is_of_row
from deskfleet.schema.routine import ReplayTerms
from deskfleet.standin import StandIn
from tests.support.changing_site import ChangingSite, payment_job, row_of
from tests.support.payment_clerk import clerk
from tests.support.reused_pod import reused_pod

TEACHING_ROWS = 6


@dataclass(frozen=True)
class Tried:
    entry: str
    change: str
    verdict: str
    """By the application's own records."""
    succeeded: bool
    """As the pod reported it."""
    has_own_receipt: bool
    cause: str | None
    """Of its hand-over."""
    replayed_steps: int
    model_calls: int
    seconds: float
    story: str


class Trials:
    def __init__(self, site, pod):
        self.site, self.pod = site, pod
        # Most of a row's time goes on pixels.
        self.job = payment_job(site, screen="800x640")

    async def lesson(self, row):
        done = await self.pod.run(self.job, self.site.expect(row), teaches=True)
        assert self.site.verdict(row) == "right", done.story()
        assert done.ending.lesson, f"{done.ending.no_lesson}\n{done.story()}"
        return done.ending.lesson

    async def teach(self):
        lessons = [await self.lesson(row_of(number)) for number in range(TEACHING_ROWS)]
        learned = learner.learn(lessons, briefing_of(self.job))
        assert learned.routine, learned.why_not
        return learned.routine

    async def run(self, routine, row, change):
        branch = branch_for(routine, row, datetime.datetime.now(datetime.UTC).date())
        terms = None if isinstance(branch, Unlike) else ReplayTerms(version=1, branch=branch)
        began = time.monotonic()
        done = await self.pod.run(self.job, self.site.expect(row, change), replay=terms)
        receipts = [{"receipt": each.receipt} for each in self.site.payments(row)]
        cause = done.hand_over and done.hand_over.cause.value
        return Tried(
            entry=row["entry"],
            change=change,
            verdict=self.site.verdict(row),
            succeeded=done.ending.reason is None,
            has_own_receipt=[done.ending.output] == receipts,
            cause=cause if terms else "unlike",
            replayed_steps=done.replayed_steps,
            model_calls=len(done.calls),
            seconds=round(time.monotonic() - began, 2),
            story=f"{row}\n{self.site.payments(row)}\n{'' if terms else branch}\n{done.story()}",
        )


@asynccontextmanager
async def open_trials():
    with ChangingSite() as site, StandIn(clerk, keep_bodies=False, keep_requests=10) as model:
        async with reused_pod(model) as pod:
            yield Trials(site, pod)


@contextmanager
def rules_off():
    """No field is read back, and the first result is taken for the row's record."""
    exact = matching.find

    def first_match(locator, view, values):
        if any(map(is_of_row, (*locator.names, *locator.row))):
            listed = (each for each in view.controls if each.is_listed)
            if first := next((each for each in listed if each.role == locator.role), None):
                return first
        return exact(locator, view, values)

    def accept(*_):
        pass

    with ExitStack() as patches:
        for name, careless in {"find": first_match, "unshown": accept, "misread": accept}.items():
            real = getattr(matching, name)
            # Also wherever it was imported by its name.
            for module in list(sys.modules.values()):
                if getattr(module, "__dict__", {}).get(name) is real:
                    patches.enter_context(mock.patch.object(module, name, careless))
        yield
