"""A job is learned from a trial, and replayed, in applications that we did not write.

`benchmarks.routines` runs the same at full size.
"""

import pytest

from deskfleet.standin import StandIn
from tests.support.controller_process import Controller
from tests.support.in_process_controller import ok
from tests.support.routine_scenarios.django_orders import DjangoOrders
from tests.support.routine_scenarios.measures import RowPolicy, judged, run_sheet, trial_and_rest
from tests.support.routine_scenarios.workplace import write_files

# Whole runs on real desktops take minutes on a busy machine.
pytestmark = [pytest.mark.timeout(600), pytest.mark.usefixtures("forked_programs")]


def test_rows_after_a_trial_are_replayed_exactly_with_no_model(tmp_path):
    figures = trial_and_rest(tmp_path, "roundup", size=1, played=1)
    assert [each for each in figures if not each.is_met] == []
    measured = {each.name: each.value for each in figures}
    assert measured["later rows replayed whole"] == 1
    assert measured["model calls for later rows"] == 0


def test_once_the_session_has_ended_the_model_only_signs_in(tmp_path):
    with DjangoOrders() as place:
        write_files(tmp_path, rows := place.rows(6), place.job())
        with StandIn(RowPolicy(place, rows)) as model:
            run_sheet(tmp_path, model, "--concurrency=1", "--limit=4", size=4)
            place.end_sessions()
            results = run_sheet(tmp_path, model, "--concurrency=1", size=2)
        assert [each for each in judged(place, rows, results) if not each.is_met] == []

    # Every step has a picture from a row that taught it, with the control that the step presses.
    with Controller(tmp_path / "data") as controller:
        shown = ok(controller.http.get(f"/v1/batches/{results[0].batch}/routine/1"))
    for text, picture in zip(shown["branches"][0]["steps"], shown["pictures"][0], strict=True):
        assert not picture["replayed"]
        if (press := text.splitlines()[-1]).startswith("Click button"):
            assert picture["actions"][-1]["target"]["label"] in press

    *_, signed_in, last = sorted(results, key=lambda each: each.key)
    assert signed_in.steps > signed_in.replayed_steps == last.replayed_steps == last.steps > 0
