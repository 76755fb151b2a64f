"""Properties of the queue for permits, on a fake clock."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from controller.budgets.enforcement import Budget
from controller.config.settings import LimitSettings
from controller.permits.queueing import HEAD_START_S, Waiter, decide
from controller.rate_limits.limiter import AdaptiveLimiter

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
    limiter = AdaptiveLimiter(0, warmth=1, answered_at=0)
    waiting = [Waiter(n, "", priority, 0, size, 1, 0, 0) for n, (priority, size) in enumerate(pods)]
    # The head start, and then one call for each pod.
    longest_wait_s = HEAD_START_S + sum(size / 1900 + 2 for _, size in pods)
    for now in range(int(2 * longest_wait_s)):
        limiter.advance(now, limits)
        for attempt in decide(waiting, {"": limiter}, limits).grants:
            waiting[attempt].asked_at = now
        assert now - min(waiter.asked_at for waiter in waiting) <= longest_wait_s


@settings(quick, max_examples=150)
@given(
    budgets=st.lists(st.tuples(st.floats(0, 1), st.floats(0, 0.3)), min_size=3, max_size=3),
    waiters=st.lists(
        st.tuples(st.sets(st.integers(0, 2)), st.floats(0, 0.4), st.integers(1, 20_000)),
        max_size=8,
    ),
)
def test_grants_fit_in_every_budget_and_only_what_never_could_is_refused(budgets, waiters):
    budgets = [Budget("batch", 1, 1 - left, min(left, reserved)) for left, reserved in budgets]
    free = {budget: budget.left_usd - budget.reserved_usd for budget in budgets}
    numbers = itertools.count()
    waiting = [
        Waiter(next(numbers), "", 0, 0, 0, max_tokens, usd, TOKEN_USD, [budgets[n] for n in payers])
        for payers, usd, max_tokens in waiters
    ]
    decisions = decide(waiting, {"": AdaptiveLimiter(0, answered_at=0)}, LimitSettings())
    for waiter in waiting:
        least_usd = waiter.prompt_usd + TOKEN_USD * min(1024, waiter.max_tokens)
        never_fits = any(budget.left_usd < least_usd for budget in waiter.budgets)
        assert (waiter.attempt in decisions.refusals) == never_fits
        if grant := decisions.grants.get(waiter.attempt):
            assert min(1024, waiter.max_tokens) <= grant.max_tokens <= waiter.max_tokens
            for budget in waiter.budgets:
                free[budget] -= waiter.prompt_usd + TOKEN_USD * grant.max_tokens
    assert min(free.values()) >= -1e-12
