"""Properties of the line, on a fake clock."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from controller.permits.line import HEAD_START_S, Ask, Purse, decide
from controller.permits.pace import Pace
from controller.permits.settings import LimitSettings

quick = settings(derandomize=True, deadline=None, database=None)
TOKEN_USD = 1e-5


@settings(quick, max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(-1_000_000, 1_000_000), st.sampled_from([100, 2000, 40_000])),
        min_size=2,
        max_size=8,
    )
)
def test_no_mix_of_priorities_and_sizes_starves_a_task(pods):
    """Every pod asks again the moment it is served, so the limit always binds."""
    limits = LimitSettings(input_tokens_per_minute=120_000)
    pace = Pace(0, warmth=1, answered_at=0)
    line = [Ask(n, "", priority, 0, size, 1, 0, 0) for n, (priority, size) in enumerate(pods)]
    # The head start, and then one turn for each pod.
    longest_wait_s = HEAD_START_S + sum(size / 1900 + 2 for _, size in pods)
    for now in range(int(2 * longest_wait_s)):
        pace.advance(now, limits)
        for attempt in decide(line, {"": pace}, limits).grants:
            line[attempt].asked_at = now
        assert now - min(ask.asked_at for ask in line) <= longest_wait_s


@settings(quick, max_examples=150)
@given(
    purses=st.lists(st.tuples(st.floats(0, 1), st.floats(0, 0.3)), min_size=3, max_size=3),
    asks=st.lists(
        st.tuples(st.sets(st.integers(0, 2)), st.floats(0, 0.4), st.integers(1, 20_000)),
        max_size=8,
    ),
)
def test_grants_fit_in_every_budget_and_only_what_never_could_is_refused(purses, asks):
    budgets = [Purse("batch", 1, 1 - left, min(left, reserved)) for left, reserved in purses]
    free = {purse: purse.left_usd - purse.reserved_usd for purse in budgets}
    numbers = itertools.count()
    line = [
        Ask(next(numbers), "", 0, 0, 0, max_tokens, usd, TOKEN_USD, [budgets[n] for n in payers])
        for payers, usd, max_tokens in asks
    ]
    decisions = decide(line, {"": Pace(0, answered_at=0)}, LimitSettings())
    for ask in line:
        least_usd = ask.prompt_usd + TOKEN_USD * min(1024, ask.max_tokens)
        never_fits = any(purse.left_usd < least_usd for purse in ask.purses)
        assert (ask.attempt in decisions.refusals) == never_fits
        if grant := decisions.grants.get(ask.attempt):
            assert min(1024, ask.max_tokens) <= grant.max_tokens <= ask.max_tokens
            for purse in ask.purses:
                free[purse] -= ask.prompt_usd + TOKEN_USD * grant.max_tokens
    assert min(free.values()) >= -1e-12
