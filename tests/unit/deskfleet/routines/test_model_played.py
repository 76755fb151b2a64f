"""The learner on rows that a model did in its own ways, in three applications."""

from datetime import date

import pytest

from deskfleet.routines.describing import describe
from deskfleet.routines.fitting import branch_for
from deskfleet.routines.learner import learn
from tests.support.routine_scenarios.measures import WORKPLACES
from tests.support.routine_scenarios.played_lessons import played_lessons

EXPECTED = {
    "django": (4, 'Click option "{supplier}"', "{due: day first, as YYYY-MM-DD}"),
    "roundup": (3, 'in the row of "{customer}"', "{deadline: month named, as YYYY-MM-DD}"),
    "tryton": (3, 'Click option "{parent}"', "{since: year first, as MM/DD/YYYY}"),
}


@pytest.mark.parametrize("application", EXPECTED)
def test_a_few_rows_teach_a_routine_for_all_the_rest(application):
    lessons, briefing = played_lessons(application)
    needed, *phrases = EXPECTED[application]
    place = WORKPLACES[application]
    rows = place.rows(place.__new__(place), 105)

    for count in range(needed, len(lessons) + 1):
        routine = learn(lessons[:count], briefing).routine
        (branch,) = routine.branches
        assert branch.is_whole and branch.output.source == "page"
        assert all(phrase in " ".join(describe(routine)[0].steps) for phrase in phrases)
        assert all(branch_for(routine, row, date.min) == branch for row in rows[5:])
        stored, cells = routine.model_dump_json(), lessons[0].cells.values()
        assert not [cell for cell in cells if len(cell) > 6 and cell in stored]
