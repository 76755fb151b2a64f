"""One routine, learned on the unchanged application, meets changes of that application.

The desktop and Chromium are real. What was entered is read from the application's own records.
"""

from unittest import mock

import pytest
import pytest_asyncio

from agent_pod.agent.replay import driver
from tests.support.change_trials import open_trials, rules_off
from tests.support.changing_site import CHANGES, row_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

RIGHT, NOTHING = "right", "not entered"
# One change for each rule. `benchmarks.routine_changes` has them all.
EXPECTED = {
    # What the application holds afterwards, and the cause of the hand-over.
    "unchanged": (RIGHT, None),
    "fields_moved": (RIGHT, None),
    "labels_swapped": (RIGHT, "target"),
    "listed_default": (RIGHT, "read_back"),
    "changed_default": (RIGHT, "read_back"),
    "date_placeholder": (RIGHT, "target"),
    "mask_on_leaving": (NOTHING, "read_back"),
    "later_field_by_timer": (RIGHT, "read_back"),
    "dialog_at_save": (RIGHT, "dialog"),
    "confirm_at_save": (RIGHT, "dialog"),
    "plain_warning": (NOTHING, "page"),
    "late_form": (RIGHT, None),
    "reordered": (RIGHT, None),
    "missing": (NOTHING, "identity"),
    "same_name_and_town": (NOTHING, "identity"),
    "other_record": (NOTHING, "identity"),
    "expired_at_save": (RIGHT, "page"),
    "false_saved": (NOTHING, "check"),
    "error_after_save": (RIGHT, "page"),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def try_row():
    async with open_trials() as trials:
        routine = await trials.teach()

        async def run(change):
            # Each of these rows has a note.
            row = row_of(102 + 5 * list(CHANGES).index(change))
            # Most of a hand-over's time is the wait for a page that may yet come right.
            patience_s = driver.STILL_S if change == "late_form" else 0.2
            with mock.patch.object(driver, "STILL_S", patience_s):
                return await trials.run(routine, row, change)

        yield run


@pytest.mark.parametrize("change", EXPECTED)
async def test_a_row_is_entered_rightly_and_once_or_fails_with_nothing_entered(try_row, change):
    tried = await try_row(change)

    assert (tried.verdict, tried.cause) == EXPECTED[change], tried.story
    assert tried.succeeded == tried.has_own_receipt == (tried.verdict == RIGHT), tried.story
    assert tried.replayed_steps > 0
    assert (tried.model_calls == 0) == (tried.cause in (None, "check"))


@pytest.mark.parametrize("change", ["reordered", "changed_default"])
async def test_without_the_identity_and_read_back_rules_it_is_entered_wrongly(try_row, change):
    with rules_off():
        tried = await try_row(change)

    assert (tried.verdict, tried.model_calls) == ("wrong", 0), tried.story
