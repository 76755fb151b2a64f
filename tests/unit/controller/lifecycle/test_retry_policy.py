from hypothesis import given, settings
from hypothesis import strategies as st

from controller.lifecycle.retry_policy import RetryState, decide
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
