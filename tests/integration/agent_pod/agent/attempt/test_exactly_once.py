"""What a real pod reports of `already_done`, a check after a failure, outcomes and rehearsals."""

import asyncio
from contextlib import ExitStack

import pytest

from agent_pod.agent.attempt import already_done, run
from agent_pod.agent.attempt.run import AttemptRun
from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.desktop_protocol.interface import CommandOutput
from deskfleet.standin import Reply, Script, click, give_up, look_only, tool
from tests.support.controller_process import Controller
from tests.support.fake_desktop import FakeDesktop
from tests.support.pods import PodsInProcess
from tests.support.services import wait_until
from tests.support.submitted_task import BlockedReply, SubmittedTask

SAVE = click(1, 1)
LOOKS_UP = {"already_done": "look", "check": "passes"}
OUTPUT = {"output_schema": {"type": "object"}}
OUTCOMES = {"outcomes": {"no_customer": "The customer is not listed.", "closed": "Period closed."}}


class Ledger(FakeDesktop):
    """`look` prints the next of `answers`, and repeats the last. Other commands do as named."""

    def __init__(self, answers):
        super().__init__(on_command=self._run)
        self.answers, self.ran = list(answers), []

    async def _run(self, command, env):
        self.ran.append(command)
        if command == "look":
            command = self.answers.pop(0) if self.answers[1:] else self.answers[0]
        if command == "hangs":
            await asyncio.Future()
        return CommandOutput(text=command, status=int(command == "fails"))


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Controller(tmp_path_factory.mktemp("fleet"), max_consecutive_failures=0) as running:
        yield running


@pytest.fixture
def attempt(controller, model, monkeypatch):
    """Starts one attempt, with these fields in its claim. `ending()` is what the pod sent."""
    endings, provisional, claimed = [], [], {}
    begin, finish = AttemptRun.__init__, RunningAttempt.finish
    report = RunningAttempt.report_provisional

    def beginning(self, granted, *others):
        vars(granted.claim).update({"trust_no": True, "prove_for_s": None} | claimed)
        begin(self, granted, *others)

    async def finishing(self, ending):
        await finish(self, ending)
        endings.append(ending)

    async def reporting(self, ending):
        await report(self, ending)
        provisional.append(ending)

    def ending():
        wait_until(lambda: endings, "the attempt to end")
        return endings[0]

    monkeypatch.setattr(AttemptRun, "__init__", beginning)
    monkeypatch.setattr(RunningAttempt, "finish", finishing)
    monkeypatch.setattr(RunningAttempt, "report_provisional", reporting)
    monkeypatch.setattr(already_done, "_FIRST_DELAY_S", 0.01)
    with ExitStack() as stack:

        def start(*script, says=("no",), claim=(), **task):
            claimed.update(claim)
            model.policy = Script([*script, "Done."])
            job, desktop = SubmittedTask(controller, **task), Ledger(says)
            job.ending, job.provisional, job.desktop = ending, provisional, desktop
            stack.callback(controller.http.post, f"/v1/batches/{job.batch}/cancel", json={})
            job.pods = stack.enter_context(ExitStack())
            job.pods.enter_context(
                PodsInProcess(controller, model, total=1, desktop=lambda: desktop)
            )
            return job

        yield start


def test_work_that_is_found_done_is_verified_without_the_model(attempt, model):
    job = attempt(SAVE, says=["yes"], claim={"prove_for_s": 5}, setup="up", **LOOKS_UP, **OUTPUT)
    ending, result = job.ending(), job.result()
    assert (result.status, result.verified, result.acted) == ("succeeded", True, False)
    assert "found already done" in result.message and "no output" in result.message
    assert (ending.lookup, model.served.count) == ("yes", 0)
    assert job.desktop.ran == ["up", "look", "passes"]
    assert job.events("already_done") == ["The already_done command exited with status 0.\nyes"]


@pytest.mark.parametrize(
    ("says", "trust_no", "reason", "lookup", "words"),
    [
        ("yes", True, "check_failed", None, "half made"),
        ("no", False, "interrupted", "untrusted_no", "never said yes"),
        ("maybe", True, "check_error", None, "printed 'maybe'"),
        ("fails", True, "check_error", None, "exited with status 1"),
    ],
)
def test_nothing_is_done_in_doubt(attempt, model, says, trust_no, reason, lookup, words):
    task = {"already_done": "look", "check": "fails", "check_retries": 2}
    job = attempt(SAVE, says=[says], claim={"trust_no": trust_no}, **task)
    ending = job.ending()
    assert (ending.reason, ending.lookup, ending.fault) == (reason, lookup, None)
    assert words in ending.message
    assert (model.served.count, job.now().acted) == (0, False)


@pytest.mark.parametrize(
    ("says", "for_s", "lookup", "asked"),
    [
        (["no", "no", "fails", "yes"], 30, "yes", 4),
        (["no"], 0, "missed", 2),
        (["no", "yes"], None, None, 1),
    ],
)
def test_it_is_asked_again_after_a_passed_check(attempt, says, for_s, lookup, asked):
    job = attempt(SAVE, says=says, claim={"prove_for_s": for_s}, teardown="down", **LOOKS_UP)
    ending = job.ending()
    assert (ending.reason, ending.verified, ending.lookup) == (None, True, lookup)
    assert job.desktop.ran == ["look", "passes", *["look"] * (asked - 1), "down"]


def test_a_pod_that_is_lost_while_it_asks_again_loses_nothing(attempt):
    job = attempt(SAVE, says=["no", "hangs"], claim={"prove_for_s": 60}, **LOOKS_UP)
    wait_until(lambda: job.desktop.ran.count("look") == 2, "the second look")
    job.pods.close()
    assert (job.result().status, job.result().verified) == ("succeeded", True)


def test_a_cancel_ends_the_asking_and_is_no_miss(attempt):
    job = attempt(SAVE, claim={"prove_for_s": 600}, **LOOKS_UP)
    wait_until(lambda: job.desktop.ran.count("look") > 2, "more looks")
    job.post("/cancel")
    assert (job.ending().lookup, job.result().status) == (None, "succeeded")


@pytest.mark.parametrize(
    ("then", "task", "reason"),
    [
        (give_up("The page hung."), {}, "gave_up"),
        (SAVE, {"max_steps": 2}, "step_limit"),
        (Reply(stop_reason="refusal"), {}, "refused"),
        (BlockedReply("Done."), {"timeout_s": 2}, "timeout"),
    ],
)
def test_work_that_was_saved_before_a_failure_is_a_verified_success(attempt, then, task, reason):
    job = attempt(SAVE, then, says=["no", "yes"], claim={"prove_for_s": 5}, **LOOKS_UP, **task)
    result = job.result()
    assert (result.status, result.verified, result.answer) == ("succeeded", True, None)
    assert f"it had ended as {reason}" in result.message
    assert (job.provisional[0].reason, job.ending().lookup) == (reason, "yes")


@pytest.mark.parametrize(
    ("script", "task", "ran", "words"),
    [
        ([SAVE, give_up("No.")], {"check": "fails", "check_retries": 1}, 1, "and failed."),
        ([SAVE, give_up("No.")], {"check": "passes", **OUTPUT}, 1, "must not be repeated"),
        ([SAVE, give_up("No.", "closed")], {"check": "passes", **OUTCOMES}, 1, "must not be"),
        ([give_up("No.")], {"check": "passes"}, 0, "The model gave up: No."),
    ],
)
def test_the_reason_stays_unless_the_check_makes_it_a_whole_success(
    attempt, script, task, ran, words
):
    job = attempt(*script, **task)
    result = job.result()
    assert (result.reason, result.verified, len(job.desktop.ran)) == ("gave_up", False, ran)
    assert words in result.message


@pytest.mark.parametrize(
    ("check", "status", "words"),
    [("passes", "succeeded", "ended as cancelled"), ("hangs", "cancelled", "could not tell")],
)
def test_a_cancelled_task_gets_a_short_check(attempt, monkeypatch, check, status, words):
    monkeypatch.setattr(run, "_STOPPING_S", 0.5)
    job = attempt(SAVE, blocked := BlockedReply(SAVE), check=check)
    blocked.wait()
    job.post("/cancel")
    result = job.result()
    assert (result.status, len(job.desktop.actions)) == (status, 1) and words in result.message


def test_the_model_is_told_the_outcomes_and_held_to_them(attempt, model):
    job = attempt(give_up("Who?", "unknown"), give_up("No Ann.", "no_customer"), **OUTCOMES)
    result = job.result()
    assert (result.reason, job.ending().outcome) == ("gave_up", "no_customer")
    assert result.message == "The application turned it down (no_customer): No Ann."
    assert "no_customer: The customer is not listed." in str(model.served.requests[0].body["tools"])
    refused = job.record().attempts[0].steps[1].actions[0]
    assert refused.state == "failed" and "one of no_customer, closed" in refused.output


QUESTION, APPROVAL = tool("ask", text="No Ann. Who?", question=True), tool("ask", text="Add Ann?")


@pytest.mark.parametrize(
    ("script", "denies", "reason", "outcome"),
    [
        ([QUESTION, give_up("No Ann.")], False, "gave_up", None),
        ([QUESTION, QUESTION], False, "gave_up", None),
        ([APPROVAL, give_up("No Ann.", "no_customer")], False, "gave_up", "no_customer"),
        ([APPROVAL, give_up("No Ann.", "no_customer")], True, "denied", None),
        ([QUESTION, "I took Anna."], True, "denied", None),
    ],
)
def test_a_rejection_that_the_model_asked_about_is_no_denial(
    attempt, script, denies, reason, outcome
):
    job = attempt(*script, approval_timeout_s=60 if denies else 1, **OUTCOMES)
    if denies:
        job.reaches("waiting")
        asked = job.record().attempts[0].approvals[0]
        job.post("/deny", attempt=asked.attempt, index=asked.index)
    assert (job.ending().reason, job.ending().outcome) == (reason, outcome)


@pytest.mark.parametrize(("policy", "rehearsal"), [(look_only, True), ("Done.", False)])
def test_only_the_stand_in_that_attempts_nothing_is_a_rehearsal(attempt, policy, rehearsal):
    job = attempt(policy, policy, claim={"prove_for_s": 0}, teardown="down", **LOOKS_UP)
    ending = job.ending()
    assert {each.rehearsal for each in (ending, *job.provisional)} == {rehearsal}
    assert ending.lookup == (None if rehearsal else "missed")
    assert ("marks nothing as done" in (ending.message or "")) == rehearsal


def test_retries_does_not_repeat_checked_work_that_lacks_its_output(attempt, controller):
    job = attempt(SAVE, blocked := BlockedReply(SAVE), check="passes", retries=1, **OUTPUT)
    blocked.wait()
    controller.http.post(f"/v1/batches/{job.batch}/interrupt").raise_for_status()
    assert "must not be repeated" in job.ending().message
    assert (job.now().status, job.now().reason) == ("failed", "interrupted")
