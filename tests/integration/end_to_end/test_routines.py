"""A job is learned from a trial, and replayed, in applications that we did not write.

`benchmarks.routines` runs the same at full size.
"""

import pytest

from tests.support.routine_scenarios.measures import trial_and_rest


@pytest.mark.parametrize("application", ["django", "roundup"])
def test_rows_after_a_trial_are_replayed_exactly_with_no_model(tmp_path, application):
    figures = trial_and_rest(tmp_path, application, size=2, played=1)
    assert [each for each in figures if not each.is_met] == []
    measured = {each.name: each.value for each in figures}
    assert measured["later rows replayed whole"] == 2
    assert measured["model calls for later rows"] == 0
