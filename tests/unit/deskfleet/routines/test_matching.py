"""A page that is not as a step expects it is named as such, before anything is done on it."""

import pytest

from deskfleet.routines import matching
from deskfleet.routines.matching import MismatchError
from deskfleet.routines.templates import RowValues, read
from deskfleet.schema.lesson import PageControl, PageView
from tests.support.lessons import SITE, TODAY, Clerk, field, learned, result

VALUES = RowValues({"who": "Phil", "amount": "12.50"}, TODAY)
_, CHOOSING, SAVING, ENDING = learned(Clerk(n).pay() for n in (1, 2, 3)).routine.branches[0].steps


def test_only_the_one_record_with_exactly_the_rows_value_is_chosen():
    def chosen(*names):
        view = PageView(controls=[result(name, at) for at, name in enumerate(names)])
        return matching.find(CHOOSING.target, view, VALUES).leads_to

    assert chosen("Philip", "Phil Jr", "Phil", "phil") == "/pay/2"
    for names in (["Philip"], ["Phil", "Phil"], []):
        with pytest.raises(MismatchError) as raised:
            chosen(*names)
        assert raised.value.cause == "identity"


def test_two_records_whose_links_lead_to_one_address_are_still_two():
    with pytest.raises(MismatchError, match="more than one"):
        matching.find(CHOOSING.target, PageView(controls=[result("Phil", 1) for _ in "ab"]), VALUES)


def judge(amount="12.50", urgent="false", more=(), **changes):
    fields = field("Amount", amount), field("Memo"), field("Urgent", urgent, "toggle"), *more
    given = {"address": f"{SITE}pay/77", "headings": ["Pay Phil"], "lines": ["Pay Phil"]}
    view = PageView(**given | {"controls": fields} | changes)
    try:
        matching.check_page(SAVING, view, VALUES)
        matching.unshown(SAVING, view, VALUES)
        matching.misread(SAVING, view, VALUES)
        matching.check_notices(SAVING, view)
    except MismatchError as error:
        return error.cause
    return None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, None),
        ({"address": f"{SITE}pay/78?from=list"}, None),
        ({"address": f"{SITE}sign-in"}, "page"),
        ({"unread": "it hangs"}, "page"),
        ({"dialog": "Are you sure?"}, "dialog"),
        ({"alerts": ["On credit hold"]}, "page"),
        ({"lines": ["Pay Phil", "Do not pay this customer."]}, "page"),
        ({"headings": ["Pay Philip"], "lines": ["Pay Philip"]}, "identity"),
        ({"amount": "1,250"}, "read_back"),
        ({"urgent": "true"}, "read_back"),
        ({"more": [field("Fee", "5")]}, "read_back"),
        ({"more": [field("Repeat", "true", "toggle", is_listed=True)]}, "read_back"),
        ({"controls": [field("Amount", "12.50", hint="in cents")]}, "target"),
    ],
)
def test_a_form_is_submitted_only_as_the_lessons_had_it(change, cause):
    assert judge(**change) == cause


def test_two_buttons_of_one_form_are_one_and_of_two_forms_are_not():
    def save(*forms):
        buttons = [PageControl(role="button", name="Save", leads_to=each) for each in forms]
        return matching.find(SAVING.target, PageView(controls=buttons), VALUES)

    assert save("form 0", "form 0")
    with pytest.raises(MismatchError, match="more than one"):
        save("form 0", "form 1")


def test_a_value_is_read_only_where_the_page_shows_one():
    def receipt(*lines):
        found = read(ENDING.readings[0], PageView(lines=lines), VALUES)
        return found and found[1]

    assert receipt("Earlier: R-1", "Saved as R-900.") == "R-900"
    assert receipt("Saved as R-900.", "Saved as R-899.") is None
