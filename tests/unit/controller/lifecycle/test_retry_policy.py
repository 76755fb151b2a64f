import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.lifecycle.retry_policy import (
    MAX_LOOKUPS,
    MAX_SETBACKS,
    RetryDecision,
    RetryState,
    decide,
)
from deskfleet.schema.result import Reason, Status

endings = st.tuples(
    st.sampled_from([None, *Reason, *[Reason.POD_FAILED] * 20]),
    st.booleans(),
    st.sampled_from([None, None, None, "cancel", "interrupt"]),
)


@settings(derandomize=True, max_examples=300)
@given(st.lists(endings, max_size=12), st.integers(0, 2))
def test_no_run_of_endings_repeats_acts_beyond_retries_or_goes_on_for_ever(history, retries):
    losses = repeats = acts = unasked_losses = 0
    for reason, acted, stop in history:
        acts += acted
        unasked_losses += not acted and stop is None
        assert acts <= 1 + retries and unasked_losses <= 3
        decision = decide(reason, RetryState(acted, stop, losses, repeats, retries), max_losses=3)
        assert (decision.status == Status.SUCCEEDED) == (reason is None)
        if decision.status.is_final:
            assert (decision.reason is None) == (reason is None)
            break
        assert stop != "cancel" and acts <= retries
        losses, repeats = decision.losses, decision.repeats


@pytest.mark.parametrize("reason", [r for r in Reason if r != Reason.CANCELLED])
def test_an_outside_fault_never_uses_up_a_task_that_has_not_acted_nor_repeats_one_that_has(reason):
    def after(*, acted=False, stop=None, fault="outside"):
        state = RetryState(acted, stop, 2, 0, 0, setbacks=MAX_SETBACKS - 1, fault=fault)
        return decide(reason, state, max_losses=3)

    assert after() == RetryDecision(Status.QUEUED, losses=2, setbacks=MAX_SETBACKS - 1)
    assert after(acted=True).status == after(fault="suspect").status == Status.FAILED
    assert after(stop="cancel").status == Status.CANCELLED


def test_a_task_that_acted_in_an_earlier_attempt_is_not_reported_as_untouched():
    state = RetryState(False, None, 2, 1, 1, ever_acted=True)
    assert decide(Reason.POD_FAILED, state, max_losses=3).reason == Reason.INTERRUPTED


def test_already_done_settles_an_interrupted_task_but_not_for_ever():
    def after(repeats, stop=None):
        state = RetryState(True, stop, 0, repeats, 0, can_look_up=True)
        return decide(Reason.POD_FAILED, state, max_losses=3)

    assert after(0) == RetryDecision(Status.QUEUED, repeats=1, in_doubt=True, waits=True)
    assert after(MAX_LOOKUPS).reason == Reason.INTERRUPTED
    assert after(MAX_LOOKUPS, "interrupt").status == Status.QUEUED
    assert after(0, "cancel").status == Status.CANCELLED


def test_a_task_with_already_done_may_lose_twice_as_many_pods_before_it_acts():
    def status(losses, *, can_look_up):
        state = RetryState(False, None, losses, 0, 0, can_look_up=can_look_up)
        return decide(Reason.POD_FAILED, state, max_losses=3).status

    assert [status(n, can_look_up=False) for n in (1, 2)] == ["queued", "failed"]
    assert [status(n, can_look_up=True) for n in (2, 4, 5)] == ["queued", "queued", "failed"]
