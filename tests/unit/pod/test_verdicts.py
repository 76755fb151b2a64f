import pytest

from agent_pod.checking import Verdict, judged, verdict_on
from agent_pod.collecting import refusal
from agent_pod.desktop.interface import CommandOutput
from deskfleet import limits
from deskfleet.protocol import Ending
from deskfleet.record import CollectedFile

PASSED, FAILED = Verdict(), verdict_on(CommandOutput(text="looking\nno such invoice\n", status=1))


@pytest.mark.parametrize(
    ("status", "reason"),
    [(0, None), (1, "check_failed"), (22, "check_failed")]
    + [(status, "check_error") for status in (126, 127, 137, -9, None)],
)
def test_a_check_that_says_no_is_told_from_one_that_could_not_run(status, reason):
    assert verdict_on(CommandOutput(text="", status=status)).reason == reason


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
        (None, PASSED, True, None, True),
    ],
)
def test_only_a_passing_check_verifies_or_outweighs_a_denial(
    loop_says, verdict, denied, reason, verified
):
    ending = judged(Ending(reason=loop_says, answer="Saved."), verdict, denied)
    assert (ending.reason, ending.verified, ending.answer) == (reason, verified, "Saved.")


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
