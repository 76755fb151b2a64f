import statistics

import pytest

from agent_pod.agent.tools.base import ToolResult
from deskfleet import limits
from deskfleet.schema.result import Tokens
from deskfleet.standin import Faults, Script, StandIn, click, key, type_text
from deskfleet.standin.fault_injection import FAULTS
from tests.support.loop import RecordingDesktop, Work, models, run_on

SONNET = models()["claude-sonnet-5-5"]


async def test_500_steps_are_never_refused_and_late_ones_cost_no_more_than_early_ones():
    with StandIn(Work(500), keep_bodies=False) as model:
        run = await run_on(model, max_steps=limits.STEPS)
    assert (run.ending.answer, len(run.desktop.done)) == ("Done.", 499)
    assert model.served.statuses.keys() == {200}
    early, late = run.requests[:150], run.requests[-150:]
    assert max(r.body_bytes for r in late) <= max(r.body_bytes for r in early)
    assert statistics.mean(r.cost_usd for r in late) <= statistics.mean(r.cost_usd for r in early)
    assert sum(r.cost_usd for r in run.requests[:50]) < 5.10 / 7
    assert sum(step.cost_usd for step in run.attempt.steps.values()) == pytest.approx(
        model.served.cost_usd
    )


async def test_incompressible_screenshots_never_pass_the_limit_on_bytes():
    spec = SONNET.model_copy(update={"request_bytes": 4_000_000})
    with StandIn(Work(40), body_bytes=spec.request_bytes, keep_bodies=False) as model:
        run = await run_on(
            model, spec=spec, max_steps=60, desktop=RecordingDesktop(padding=250_000)
        )
    assert (run.ending.answer, model.served.statuses.keys()) == ("Done.", {200})


class Ledger:
    """An application in which a lost, repeated or half-read action leaves a mark."""

    def __init__(self):
        self.rows, self.field, self.draft = [], None, {}

    def __call__(self, call):
        match call.name:
            case "left_click":
                self.field = tuple(call.input.get("coordinate", ()))
            case "type":
                self.draft[self.field] = self.draft.get(self.field, "") + call.input["text"]
            case "key":
                self.rows.append(self.draft)
                self.draft = {}
            case _:
                return ToolResult(is_error=True)
        return None


async def enter_rows(faults, name):
    steps = [
        step
        for n in range(5)
        for step in (
            [click(10, 10), type_text(f"Item {n}")],
            click(10, 90),
            type_text("7"),
            key("F2"),
        )
    ]
    ledger, spec = Ledger(), models()[name].model_copy(update={"max_images": 10})
    with StandIn(Script([*steps, "Done."]), faults=faults, keep_bodies=False) as model:
        run = await run_on(model, model=name, spec=spec, desktop=RecordingDesktop(ledger))
    assert (run.ending.answer, model.served.refusals) == ("Done.", [])
    reported = sum((call.tokens for call in run.attempt.calls), Tokens())
    # A cut can overtake the first event, which holds the usage. That call stays unconfirmed.
    unseen = any(not call.confirmed and not call.tokens.prompt for call in run.attempt.calls)
    missing = model.served.tokens.prompt - reported.prompt
    assert missing == 0 or (missing > 0 and unseen)
    return ledger.rows, model.served.faults


@pytest.mark.parametrize("name", ["claude-sonnet-5-5", "claude-sonnet-4-6"])
async def test_a_fault_in_one_reply_of_five_leaves_the_application_as_a_clean_run_does(name):
    clean, _ = await enter_rows(Faults(), name)
    assert clean == [{(10, 10): f"Item {n}", (10, 90): "7"} for n in range(5)]
    met = set()
    for seed in range(6):
        rows, faults = await enter_rows(Faults(0.2, seed=seed, stall_s=0.01), name)
        assert rows == clean, f"seed {seed}"
        met |= faults.keys()
    assert met == set(FAULTS)
