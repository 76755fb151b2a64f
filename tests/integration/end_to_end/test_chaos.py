"""Short runs of `benchmarks.chaos`."""

import pytest

from benchmarks import chaos
from tests.support.searchable_forms import Lookup

# Servers are started many times over, which is slow on a busy machine.
pytestmark = pytest.mark.timeout(900)

KILLS = {"kill_pod_after_entry": 1, "kill_pod_before_entry": 1}


def with_kills(folder, lookup):
    return chaos.run(
        folder, rows=24, faults=8, seed=1, pods=6, broker=False, mix=KILLS, lookup=lookup
    )


def assert_settled_both_ways(outcome):
    """A row that is done again may be cut short once more, and then ends as found done."""
    assert outcome.settled[chaos.FOUND_DONE]
    assert any(row.acted_again for row in outcome.rows.values())


def test_under_every_kind_of_fault_each_row_of_overlapping_files_is_entered_once(tmp_path):
    outcome = chaos.run(tmp_path, rows=60, faults=20, seed=1, pods=6, lookup=Lookup(wait_s=3))
    assert outcome.broken == {}
    assert set(outcome.faults) == set(chaos.MIX)
    assert {row.entries for row in outcome.rows.values()} == {1}
    assert_settled_both_ways(outcome)
    assert outcome.submitted_as["new"] == 60 < outcome.submitted_as.total()


def test_a_late_click_and_a_search_that_lags_within_the_wait_repeat_nothing(tmp_path):
    # Longer than it takes to notice a dead pod, so that only the wait prevents a repeat.
    outcome = with_kills(tmp_path, Lookup(wait_s=5, late_s=0.5, lag_s=4))
    assert outcome.broken == {}
    assert outcome.missed_by_search
    assert_settled_both_ways(outcome)


def test_an_already_done_that_always_says_no_repeats_nothing(tmp_path):
    outcome = with_kills(tmp_path, Lookup("always-no", wait_s=1))
    assert outcome.broken == {}
    assert set(outcome.settled) == {chaos.LEFT}
    assert {row.entries for row in outcome.rows.values() if row.settled} == {0, 1}


def test_without_fencing_the_same_check_finds_repeated_entries(tmp_path):
    unfenced = {"fenced": False, "mix": {"freeze_pod_until_replaced": 1}, "broker": False}
    outcome = chaos.run(
        tmp_path, rows=20, faults=10, seed=1, pods=4, lookup=Lookup(wait_s=1), **unfenced
    )
    assert "Repeated" in outcome.broken
