import pytest

from agent_pod.agent.attempt.check import CheckResult, check_result
from agent_pod.agent.attempt.collect import refusal
from agent_pod.agent.attempt.result import Observations, final_result
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import CommandOutput
from deskfleet import limits
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.record import CollectedFile

PASSED, FAILED = (
    CheckResult(),
    check_result(CommandOutput(text="looking\nno such invoice\n", status=1)),
)


@pytest.mark.parametrize(
    ("status", "reason"),
    [(0, None), (1, "check_failed"), (22, "check_failed")]
    + [(status, "check_error") for status in (126, 127, 137, -9, None)],
)
def test_a_check_that_says_no_is_told_from_one_that_could_not_run(status, reason):
    assert check_result(CommandOutput(text="", status=status)).reason == reason


def test_a_failed_check_gives_its_last_line_as_the_message():
    assert FAILED.message == "The check exited with status 1: no such invoice"


@pytest.mark.parametrize(
    ("loop_says", "verdict", "denied", "reason", "verified"),
    [
        (None, None, False, None, False),
        (None, PASSED, False, None, True),
        (None, FAILED, False, "check_failed", False),
        ("gave_up", FAILED, False, "gave_up", False),
        (None, None, True, "denied", False),
        ("gave_up", None, True, "denied", False),
        (None, FAILED, True, "denied", False),
        ("cancelled", None, True, "cancelled", False),
        (None, PASSED, True, None, True),
    ],
)
def test_only_a_passing_check_verifies_or_outweighs_a_denial(
    loop_says, verdict, denied, reason, verified
):
    findings = Observations(verdict, ["Denied by ap: Pay."] * denied)
    ending = final_result(Ending(reason=loop_says, answer="Saved."), findings, Secrets({}))
    assert (ending.reason, ending.verified, ending.answer) == (reason, verified, "Saved.")
    assert ("Denied by ap" in (ending.message or "")) == denied


@pytest.mark.parametrize(
    ("said", "reason", "noted"),
    [
        ({"output": "120264"}, "invalid_output", True),
        ({"output": {"total": 120264}}, "invalid_output", True),
        ({"output": {"2026": 1}}, "invalid_output", True),
        ({"output": ["1{{secret:PIN}}4"]}, "invalid_output", True),
        ({"answer": "Receipt 120264."}, "invalid_output", True),
        ({"answer": "It is due on 2026-03-01."}, "invalid_output", True),
        ({"answer": "The year is 2026."}, None, True),
        ({"answer": "I signed in with {{secret:PIN}}."}, None, False),
        ({"output": 120274, "answer": "120274"}, None, False),
    ],
)
def test_a_value_that_masking_would_change_is_no_plain_success(said, reason, noted):
    ending = final_result(Ending(**said), Observations(PASSED), Secrets({"PIN": "2026"}))
    assert (ending.reason, ending.verified, bool(ending.message)) == (reason, not reason, noted)
    assert not reason or ("secret PIN" in ending.message and ending.output is None)


@pytest.mark.parametrize(
    ("loop_says", "reason"), [(None, "collect_failed"), ("timeout", "timeout")]
)
def test_a_file_that_was_left_out_is_named_at_any_ending(loop_says, reason):
    findings = Observations(PASSED, left_out=["big.zip is larger than 32 MiB."])
    ending = final_result(Ending(reason=loop_says), findings, Secrets({}))
    assert (ending.reason, ending.verified) == (reason, False) and "big.zip" in ending.message


def test_a_pattern_that_matched_nothing_is_named():
    ending = final_result(Ending(), Observations(unmatched=["*.pdf"]), Secrets({}))
    assert (ending.reason, ending.message) == (None, "No file matches '*.pdf' of collect.")


def taken(count, size):
    return [CollectedFile(path=str(n), digest="0" * 64, size=size) for n in range(count)]


@pytest.mark.parametrize(
    ("path", "size", "before", "why"),
    [
        ("/etc/passwd", 1, [], "not inside"),
        ("a/../../b", 1, [], "not inside"),
        ("", 1, [], "not inside"),
        ("big", limits.FILE_BYTES + 1, [], "larger than 32 MiB"),
        ("one more", 1, taken(limits.COLLECTED_FILES, 1), "200 files"),
        ("one more", 1, taken(8, limits.FILE_BYTES), "256 MiB in all"),
    ],
)
def test_a_file_past_a_limit_or_outside_home_is_not_collected(path, size, before, why):
    assert why in refusal(path, size, before)


def test_a_file_right_at_the_limits_is_collected():
    assert refusal("Downloads/a.pdf", limits.FILE_BYTES, taken(7, limits.FILE_BYTES)) is None
